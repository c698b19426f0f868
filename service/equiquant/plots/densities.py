"""A scalar map's picture: for each column, the densities and spikes of its three sources, above their thresholds."""

import math
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from equiquant.plots.spectra import draw_spectra
from equiquant.plots.style import COLOURS, NOTHING_LEARNED, as_label
from equiquant.plots.value_axis import Scale, ValueAxis, fit_value_axis
from equiquant_api.arrays import Floats
from equiquant_api.checks import SOURCES, Method, Source, check_choice, check_limit
from equiquant_api.distribution import Distribution
from equiquant_api.errors import NotReady
from equiquant_api.results import ColumnReport
from equiquant_api.verbs import Column, ScalarVerbs

USUAL_COLUMNS, MOST_COLUMNS = 6, 64
MOST_THRESHOLDS = 256  # More would merge into a bar.
# Narrow noise, or a peak of the clean signal, may stand far taller than the observed density. One that is over
# TALLEST_PEAK times as tall is cut off, at CUT_PEAK times.
TALLEST_PEAK, CUT_PEAK = 6, 2.5
HEADROOM = 1.08  # So that the tallest peak does not touch the top.
# Spikes of different sources often stand on the same value, so each is thinner than the one behind it.
SPIKE_WIDTHS = {"observed": 5.0, "noise": 3.0, "clean": 1.4}


class Drawn(NamedTuple):
    """What is drawn of one source."""

    distribution: Distribution
    thresholds: Floats


def draw_columns(
    model: ScalarVerbs, columns: Sequence[Column] | None, method: Method | None, scale: Scale | None
) -> Figure:
    row_format = model.info().row_format
    width = row_format.options.width
    chosen = [row_format.column_index(column) for column in columns or range(min(width, USUAL_COLUMNS))]
    check_limit("columns in a plot", len(chosen), MOST_COLUMNS)
    if scale is not None:
        check_choice("scale", scale, ("linear", "asinh"))

    across = min(len(chosen), 2)
    down = math.ceil(len(chosen) / across)
    # Each column has its densities, then its thresholds and, if it is a waveform, its spectra.
    is_waveform = row_format.options.kind == "scalar" and row_format.options.sample_rate
    heights = (6, 1, 4) if is_waveform else (6, 1)
    figure = Figure(figsize=(6 + 3 * across, 1 + sum(heights) / 2 * down), layout="constrained")
    panels = figure.add_gridspec(len(heights) * down, across, height_ratios=heights * down)
    for index, column in enumerate(chosen):
        row, place = divmod(index, across)
        top = len(heights) * row
        curves = figure.add_subplot(panels[top, place])
        ticks = figure.add_subplot(panels[top + 1, place], sharex=curves)
        if is_waveform:
            draw_spectra(figure.add_subplot(panels[top + 2, place]), model, column)
        unnamed = f"column {column}" if width > 1 else "value"
        ticks.set_xlabel(as_label(row_format.names[column]) if row_format.names else unnamed, parse_math=False)
        _draw_column(curves, ticks, model, column, method, scale)
    return figure


def _draw_column(
    curves: Axes, ticks: Axes, model: ScalarVerbs, column: int, method: Method | None, scale: Scale | None
) -> None:
    sources: dict[Source, Drawn] = {}
    refusal = None
    for source in SOURCES:
        question = source, column, method if source == "clean" else None
        try:
            sources[source] = Drawn(model.distribution(*question), model.codebook(*question).thresholds)
        except NotReady as cause:
            refusal = str(cause)
    if not sources:
        curves.text(0.5, 0.5, NOTHING_LEARNED, ha="center", transform=curves.transAxes)
        curves.set_axis_off()
        ticks.set_axis_off()
        return

    axis = fit_value_axis(curves, (drawn.distribution for drawn in sources.values()), scale)
    _draw_curves(curves, axis, sources)
    _draw_spikes(curves, sources)
    _draw_thresholds(ticks, sources)
    caption = textwrap.fill(f"No clean distribution: {refusal}", 70) if refusal else _caption(model.report(column))
    curves.set_title(caption, fontsize="medium", loc="left", parse_math=False)


def _draw_curves(axes: Axes, axis: ValueAxis, sources: dict[Source, Drawn]) -> None:
    peaks = {}
    for source, drawn in sources.items():
        density = drawn.distribution.density(axis.points) * axis.density_factor
        axes.plot(axis.points, density, color=COLOURS[source], label=source, linewidth=2 if source == "clean" else 1.3)
        axes.fill_between(axis.points, density, color=COLOURS[source], alpha=0.1, linewidth=0)
        peaks[source] = float(np.nan_to_num(density, posinf=0).max())
    usual = peaks.get("observed") or math.inf
    top = max(peak if peak <= TALLEST_PEAK * usual else CUT_PEAK * usual for peak in peaks.values())
    axes.set_ylim(0, HEADROOM * top or 1)
    if top:
        axes.set_ylabel("density" if axes.get_xscale() == "linear" else "density on this axis")
    else:
        axes.set_yticks([])
    axes.legend(frameon=False, loc="upper right")
    axes.tick_params(labelbottom=False)
    axes.spines[["top", "right"]].set_visible(False)


def _draw_spikes(curves: Axes, sources: dict[Source, Drawn]) -> None:
    """Spikes have an axis of their own, since their heights are shares and not densities."""
    spikes = {source: drawn.distribution.spikes for source, drawn in sources.items()}
    tallest = max(each.shares.max(initial=0) for each in spikes.values())
    if not tallest:
        return
    axes = curves.twinx()
    for source, (values, shares) in spikes.items():
        axes.vlines(values, 0, shares, color=COLOURS[source], linewidth=SPIKE_WIDTHS[source], label=source)
    axes.set(ylim=(0, HEADROOM * tallest), ylabel="share on a repeated value")
    axes.spines[["top", "left"]].set_visible(False)


def _draw_thresholds(axes: Axes, sources: dict[Source, Drawn]) -> None:
    for row, (source, drawn) in enumerate(sources.items()):
        stride = math.ceil(len(drawn.thresholds) / MOST_THRESHOLDS) or 1
        axes.vlines(drawn.thresholds[::stride], row - 0.38, row + 0.38, color=COLOURS[source], linewidth=0.8)
    axes.set_yticks(range(len(sources)), [f"{source} thresholds" for source in sources], fontsize="small")
    axes.set_ylim(len(sources) - 0.5, -0.5)
    axes.tick_params(left=False)
    axes.spines[["top", "right", "left"]].set_visible(False)


def _caption(report: ColumnReport) -> str:
    figures = {
        "signal to noise {:.1f} dB": report.snr_db,
        "noise level {:.3g}": report.noise_level,
        "fit {:.3f}": report.fit,
    }
    return ", ".join(text.format(figure) for text, figure in figures.items() if figure is not None)
