"""What the status page says of a map in words and numbers, so that nobody has to read them from a picture."""

from contextlib import suppress
from typing import NamedTuple

from equiquant.kinds import Model
from equiquant.scalar import ScalarMap
from equiquant.vector import VectorMap
from equiquant_api.errors import LimitExceeded, NotReady


class Figures(NamedTuple):
    shown: dict[str, str]
    """Each figure that the map can give, by its label."""
    not_ready: str | None
    """Why there is no clean codebook."""


def figures_of(model: Model, column: int) -> Figures:
    """This may solve for the clean source, so call it in a thread."""
    return _of_column(model, column) if isinstance(model, ScalarMap) else _of_vector_map(model)


def _of_column(model: ScalarMap, column: int) -> Figures:
    shown = {}
    with suppress(NotReady):
        least, median, greatest = model.quantiles([0, 0.5, 1], column=column)
        shown = {"Observed median": f"{median:.6g}", "Observed range": f"{least:.6g} to {greatest:.6g}"}
    report = model.report(column)
    shown |= _formatted(
        ("Noise level", "{:.4g}", report.noise_level),
        ("Noise mean", "{:.4g}", report.noise_mean),
        ("Signal to noise", "{:.1f} dB", report.snr_db),
        ("Fit", "{:.3f}", report.fit),
        ("Mutual information", "{:.2f} bits", report.mutual_information),
    )
    return Figures(shown, report.not_ready)


def _of_vector_map(model: VectorMap) -> Figures:
    shown = {}
    with suppress(NotReady):
        report = model.report()
        shown = _formatted(
            ("Distortion", "{:.4g}", report.distortion),
            ("Topographic error", "{:.1%}", report.topographic_error),
            ("Entropy", "{:.2f} bits", report.entropy),
        )
    try:
        model.codebook("clean")
    except (NotReady, LimitExceeded) as refusal:
        return Figures(shown, str(refusal))
    return Figures(shown, None)


def _formatted(*figures: tuple[str, str, float | None]) -> dict[str, str]:
    """Each figure is a label, a format and a value. One without a value is left out."""
    return {label: form.format(value) for label, form, value in figures if value is not None}
