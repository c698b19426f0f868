"""How good a map's quantizers are just now."""

from typing import NamedTuple

from equiquant.kinds import Model
from equiquant.scalar import ScalarMap
from equiquant.server.monitor.latest import drawn_by_weight
from equiquant.server.monitor.recent import Recent
from equiquant.server.monitor.scores import gauges

GAUGES = {
    "code_entropy_ratio": "Entropy of recent samples' codes before they were learned, as a share of the most possible.",
    "drift_ratio": "The largest gap between recent samples' distribution function and the codebook's before them.",
    "pin_psi": "Population stability index of recent samples over the cells of the newest observed pin, less chance.",
    "pin_ks_ratio": "The largest gap between recent samples' distribution function and the newest observed pin's.",
    "distortion": "Mean squared error of recent samples, quantized before they were learned.",
    "topographic_error_ratio": "Share of a vector map's recent samples whose two nearest units were not neighbours.",
    "noise_level": "Standard deviation of the noise.",
    "snr_decibels": "Variance of the clean signal over that of the noise.",
    "mutual_information": "The bits that a noisy sample's code tells of its clean cell.",
}


class Reading(NamedTuple):
    gauge: str
    column: int
    value: float


def measure(model: Model, recent: Recent) -> list[Reading]:
    """Every gauge that the map is ready for. This may solve for the clean signal, so it takes a while."""
    options = model.options
    cells = options.levels if options.kind == "scalar" else options.units
    scores = recent.scores()
    if scores is not None:
        scores = scores[drawn_by_weight(scores["weight"][:, 0, 0])]
    readings = []
    for column in range(recent.columns):
        figures = {} if scores is None else gauges(scores[:, column], cells, vector=options.kind == "vector")
        figures |= _noise_gauges(model, column)
        readings += [Reading(gauge, column, value) for gauge, value in figures.items()]
    return readings


def _noise_gauges(model: Model, column: int) -> dict[str, float]:
    if isinstance(model, ScalarMap):
        report = model.report(column)
        figures = {
            "noise_level": report.noise_level,
            "snr_decibels": report.snr_db,
            "mutual_information": report.mutual_information,
        }
    else:
        levels = model.noise_levels()
        figures = {"noise_level": levels.noise_level, "snr_decibels": levels.snr_db}
    return {gauge: value for gauge, value in figures.items() if value is not None}
