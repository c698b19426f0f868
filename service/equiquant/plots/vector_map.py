"""A vector map's picture: its units among its rows, then its U-matrix and shares, then its component planes."""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from equiquant.plots.densities import USUAL_COLUMNS
from equiquant.plots.sheets import draw_sheet
from equiquant.plots.style import COLOURS, NOTHING_LEARNED, as_label
from equiquant.plots.units import Cloud, draw_clouds
from equiquant_api.checks import SOURCES, Source, check_limit
from equiquant_api.codebooks import VectorCodebook
from equiquant_api.errors import LimitExceeded, NotReady
from equiquant_api.options import VectorOptions
from equiquant_api.results import MapInfo
from equiquant_api.verbs import Column, VectorVerbs

RULES_WITH_A_LATTICE = {"dsom", "mer", "som", "neural-field"}
# The rows drawn behind a source's units: enough to show its shape, and few enough to fetch at once.
CLOUD_ROWS = 3000
CLOUD_VALUES = 2**20
MOST_PLANES = 64
PLANES_ACROSS = 4
# In inches.
WIDTH = 12.0
UNITS_HEIGHT = 4.2
SHEETS_HEIGHT = 3.2
PLANE_HEIGHT = 2.4


def draw_vector_map(model: VectorVerbs, columns: Sequence[Column] | None) -> Figure:
    info = model.info()
    options = info.options
    assert options.kind == "vector"
    has_lattice = options.rule in RULES_WITH_A_LATTICE
    planes = _choose_planes(info, columns, has_lattice)
    clouds = _clouds(model, options)
    if not clouds:
        figure = Figure(figsize=(WIDTH, UNITS_HEIGHT))
        figure.text(0.5, 0.5, NOTHING_LEARNED, ha="center")
        return figure

    has_clean = "clean" in clouds
    unit_panels = 2 if has_clean else 1
    report_panels = 2 if has_lattice else 1
    report_below = has_clean and has_lattice  # Four panels are too many for one band.
    heights = [UNITS_HEIGHT]
    if report_below:
        heights.append(SHEETS_HEIGHT)
    if planes:
        heights.append(PLANE_HEIGHT * math.ceil(len(planes) / PLANES_ACROSS))
    figure = Figure(figsize=(WIDTH, sum(heights)), layout="constrained")
    bands = figure.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    if report_below:
        panels = [*bands[0].subplots(1, unit_panels), *bands[1].subplots(1, report_panels)]
    else:
        panels = list(bands[0].subplots(1, unit_panels + report_panels))
    unit_axes = panels[:unit_panels]
    report_axes = panels[unit_panels:]

    source = next(iter(clouds))
    report = model.report(source)
    draw_clouds(unit_axes, clouds, info.names, options.topology if has_lattice else None)
    unit_axes[0].set_title(f"{source} units: distortion {report.distortion:.3g}", fontsize="medium")
    if has_clean:
        snr = "" if report.snr_db is None else f": signal to noise {report.snr_db:.1f} dB"
        unit_axes[1].set_title(f"clean units{snr}", fontsize="medium")
    shares_title = f"share of {source} rows: {report.entropy:.2f} of {math.log2(options.units):.2f} bits"
    if has_lattice:
        gaps, shares = report_axes
        draw_sheet(gaps, report.u_matrix, options.topology, "U-matrix: distance to neighbours", "bone_r", least=0)
        draw_sheet(shares, report.hit_shares, options.topology, shares_title, "viridis", least=0)
    else:
        _draw_shares(report_axes[0], clouds[source].book, source, shares_title)
    if planes:
        _draw_planes(bands[-1], clouds[source].book, planes, info.names, options)
    return figure


def _choose_planes(info: MapInfo, columns: Sequence[Column] | None, has_lattice: bool) -> list[int]:
    """Unasked, planes are drawn where the units' panel cannot show each column, and the lattice is ordered."""
    if columns:
        check_limit("component planes in one plot", len(columns), MOST_PLANES)
        return [info.row_format.column_index(column) for column in columns]
    dim = info.options.width
    return list(range(min(dim, USUAL_COLUMNS))) if has_lattice and dim > 2 else []


def _clouds(model: VectorVerbs, options: VectorOptions) -> dict[Source, Cloud]:
    """Those of the sources that are ready."""
    count = min(CLOUD_ROWS, CLOUD_VALUES // options.dim)
    clouds = {}
    for source in SOURCES:
        with suppress(NotReady, LimitExceeded):
            book = model.codebook(source)
            clouds[source] = Cloud(book, book.comparable(model.sample(count, source, seed=0)))
    return clouds


def _draw_shares(axes: Axes, book: VectorCodebook, source: Source, title: str) -> None:
    """Without an ordered lattice, the shares say most when they are sorted."""
    axes.stairs(np.sort(book.probabilities)[::-1], fill=True, color=COLOURS[source], alpha=0.7)
    axes.axhline(1 / len(book), color="black", linewidth=0.8, linestyle="--", label="equal shares")
    axes.set(xlabel="units, most used first", xlim=(0, len(book)))
    axes.margins(y=0.15)
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set_title(title, fontsize="medium")
    axes.legend(loc="upper right", frameon=False)
    axes.spines[["top", "right"]].set_visible(False)


def _draw_planes(
    band: SubFigure, book: VectorCodebook, columns: list[int], names: tuple[str, ...], options: VectorOptions
) -> None:
    """A *component plane* colours each unit by its value in one column."""
    down = math.ceil(len(columns) / PLANES_ACROSS)
    across = max(math.ceil(len(columns) / down), PLANES_ACROSS - 1)  # Even rows, of panels that are not too wide.
    for place, column in enumerate(columns, start=1):
        title = as_label(names[column]) if names else f"dimension {column}"
        values = book.values[:, column].reshape(book.shape)
        draw_sheet(band.add_subplot(down, across, place), values, options.topology, title, "magma")
