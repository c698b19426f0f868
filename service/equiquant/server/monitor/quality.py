"""How good a map's quantizers are just now."""

import math
from typing import NamedTuple

import numpy as np

from equiquant.kinds import Model
from equiquant.scalar import ScalarMap
from equiquant.server.monitor.latest import drawn_by_weight
from equiquant.server.monitor.recent import Recent
from equiquant.server.monitor.scores import gauges
from equiquant_api.errors import NotReady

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
BAND_GAUGE = "noise_band_level"
BAND_HELP = "Standard deviation of a waveform's noise within the octave around `band` hertz."
MIDDLE_BAND = 1000.0  # In hertz. The other octaves' centres are this times a power of two, as in acoustics.


class Reading(NamedTuple):
    gauge: str
    column: int
    value: float
    band: str | None = None
    """For `BAND_GAUGE`, the octave's centre in hertz."""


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
        if isinstance(model, ScalarMap) and model.options.sample_rate:
            readings += _band_readings(model, column)
    return readings


def _band_readings(model: ScalarMap, column: int) -> list[Reading]:
    """The squares of the bands' levels add up to that of the noise level, but for 0 Hz and any unproven lines."""
    try:
        spectrum = model.noise_spectrum(column)
    except NotReady:
        return []
    parts = 2 if model.options.complex else 1
    variances = spectrum.power * (spectrum.frequencies[1] - spectrum.frequencies[0]) / parts
    with np.errstate(divide="ignore"):
        octaves = np.round(np.log2(np.abs(spectrum.frequencies) / MIDDLE_BAND))
    return [
        Reading(BAND_GAUGE, column, math.sqrt(variances[octaves == octave].sum()), f"{MIDDLE_BAND * 2**octave:.10g}")
        for octave in np.unique(octaves[np.isfinite(octaves)])
    ]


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
