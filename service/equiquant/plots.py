"""Pictures of a map, in process or on a server.

Figures are made without pyplot, so they need no display and may be drawn in any thread.
"""

import io
import math
import textwrap
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from equiquant_api.arrays import Floats
from equiquant_api.checks import SOURCES, Method, Source, check_choice, check_limit
from equiquant_api.codebooks import VectorCodebook
from equiquant_api.errors import InvalidArgument, LimitExceeded, NotReady

Scale = Literal["linear", "asinh"]

USUAL_COLUMNS, MOST_COLUMNS = 6, 64
# From Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = {"observed": "#0072b2", "noise": "#777777", "clean": "#d55e00"}
POINTS = 600
LEVELS = (0.002, 0.25, 0.5, 0.75, 0.998)
HEAVY_TAILS = 20  # The span of an axis, in interquartile ranges, past which a linear one shows only a spike.
MOST_TICKS = 256
WITHOUT_LATTICE = {"kmeans", "neural-gas"}


def plot(
    model: Any,
    columns: Sequence[int | str] | None = None,
    *,
    title: str = "",
    method: Method | None = None,
    scale: Scale | None = None,
) -> Figure:
    """A scalar map's three densities with their thresholds, or a vector map's lattice, U-matrix and shares.

    Args:
        model: A `ScalarMap`, a `VectorMap`, or a client's `RemoteMap`.
        columns: Of a scalar map; the first six by default.
        title: Shown as it is.
        method: How the clean source is inferred.
        scale: Of the values. `asinh` is linear near 0 and logarithmic beyond; by default heavy tails get it.
    """
    if model.options.kind == "vector":
        if columns or method or scale:
            raise InvalidArgument("columns, method and scale are for scalar maps, and this is a vector map")
        figure = Figure(figsize=(12, 4.2), layout="constrained")
        _draw_vector(figure, model)
    else:
        options = model.options
        row_format = model.info().row_format
        chosen = list(map(row_format.column_index, columns or range(min(options.columns, USUAL_COLUMNS))))
        check_limit("columns in a plot", len(chosen), MOST_COLUMNS)
        scale = scale and check_choice("scale", scale, ("linear", "asinh"))
        across = min(len(chosen), 2)
        down = math.ceil(len(chosen) / across)
        figure = Figure(figsize=(6 + 3 * across, 1 + 3.4 * down), layout="constrained")
        grid = figure.add_gridspec(2 * down, across, height_ratios=(6, 1) * down)
        for index, column in enumerate(chosen):
            row, place = divmod(index, across)
            curves = figure.add_subplot(grid[2 * row, place])
            _draw_column(
                curves, figure.add_subplot(grid[2 * row + 1, place], sharex=curves), model, column, method, scale
            )
    figure.suptitle(title, parse_math=False, fontweight="bold")
    return figure


def render(figure: Figure, format: str = "png", dpi: int = 110) -> bytes:
    figure.savefig(picture := io.BytesIO(), format=format, dpi=dpi)
    return picture.getvalue()


def _draw_column(curves: Axes, cuts: Axes, model: Any, column: int, method: Method | None, scale: Scale | None) -> None:
    asked = {source: (source, column, method if source == "clean" else None) for source in SOURCES}
    marks, causes = {}, []
    for source in SOURCES:
        try:
            marks[source] = model.quantiles(LEVELS, *asked[source])
        except NotReady as cause:
            causes.append(str(cause))
    names = model.row_format.names
    name = names[column] if names else f"column {column}" * (model.options.columns > 1)
    cuts.set_xlabel(_shortened(name) or "value", parse_math=False)
    if not marks:
        curves.text(0.5, 0.5, "Nothing has been learned yet.", ha="center", transform=curves.transAxes)
        curves.set_axis_off()
        cuts.set_axis_off()
        return

    x, stretch = _value_axis(curves, np.array(list(marks.values())), scale)
    peaks: dict[Source, float] = {}
    for source in marks:
        with suppress(NotReady):  # The map may have moved on.
            density = model.density(x, *asked[source]) * stretch
            curves.plot(x, density, color=COLOURS[source], label=source, linewidth=2 if source == "clean" else 1.3)
            curves.fill_between(x, density, color=COLOURS[source], alpha=0.1, linewidth=0)
            thresholds = model.codebook(*asked[source]).thresholds
            shown = thresholds[:: math.ceil(len(thresholds) / MOST_TICKS) or 1]
            cuts.vlines(shown, len(peaks) - 0.38, len(peaks) + 0.38, color=COLOURS[source], linewidth=0.8)
            peaks[source] = float(np.nan_to_num(density, posinf=0).max())
    # Narrow noise or a spike in the clean signal may stand far taller than the rest, and is then cut off.
    usual = peaks.get("observed", math.inf)
    top = max((peak if peak <= 6 * usual else 2.5 * usual for peak in peaks.values()), default=0)
    curves.set(ylim=(0, 1.08 * top or 1), ylabel="density" if np.ndim(stretch) == 0 else "density on this axis")
    curves.set_title(_caption(model, column, causes), fontsize="medium", loc="left", parse_math=False)
    curves.legend(frameon=False, loc="upper right")
    curves.tick_params(labelbottom=False)
    curves.spines[["top", "right"]].set_visible(False)
    cuts.set_yticks(range(len(peaks)), [f"{source} cuts" for source in peaks], fontsize="small")
    cuts.set_ylim(len(peaks) - 0.5, -0.5)
    cuts.tick_params(left=False)
    cuts.spines[["top", "right", "left"]].set_visible(False)


def _value_axis(axes: Axes, marks: Floats, scale: Scale | None) -> tuple[Floats, Floats | float]:
    """Fit the axis to each source's `LEVELS`. Gives even points on it, and how a density must be stretched there."""
    low, high = marks[:, 0].min(), marks[:, -1].max()
    if max(-low, high) > 1e300:
        raise LimitExceeded("values beyond 1e300 cannot be drawn; scale them down")
    if high - low <= 1e-12 * abs(high):
        low, high = low - (abs(low) / 100 or 1), high + (abs(high) / 100 or 1)
    spreads = marks[:, 3] - marks[:, 1]
    heavy = spreads.max() > 0 and high - low > HEAVY_TAILS * spreads.max()
    if (scale or ("asinh" if heavy else "linear")) == "linear":
        x = np.linspace(low - (high - low) / 30, high + (high - low) / 30, POINTS)
        axes.set_xlim(x[0], x[-1])
        return x, 1.0
    narrowest = spreads[spreads > 0].min(initial=high - low)
    power = math.floor(math.log10(np.abs(marks[:, [1, 3]]).min().clip(narrowest / 100, narrowest)))
    axes.set_xscale("asinh", linear_width=(width := 10.0**power))
    decades = range(power, math.ceil(math.log10(max(-low, high, width))) + 1)
    ticks = 10.0 ** np.array(decades[:: math.ceil(len(decades) / 8)])
    axes.set_xticks([*-ticks[::-1], 0, *ticks])
    x = width * np.sinh(np.linspace(np.arcsinh(low / width) - 0.1, np.arcsinh(high / width) + 0.1, POINTS))
    axes.set_xlim(x[0], x[-1])
    return x, np.hypot(x, width)


def _caption(model: Any, column: int, causes: Sequence[str]) -> str:
    if causes:
        return textwrap.fill(f"No clean distribution: {causes[-1]}", 70)
    report = model.report(column)
    figures = {
        "signal to noise {:.1f} dB": report.snr_db,
        "noise level {:.3g}": report.noise_level,
        "fit {:.3f}": report.fit,
    }
    return ", ".join(text.format(figure) for text, figure in figures.items() if figure is not None)


def _shortened(name: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in name[:60]) + "…" * (len(name) > 60)


def _draw_vector(figure: Figure, model: Any) -> None:
    books: dict[Source, VectorCodebook] = {}
    for source in SOURCES:
        with suppress(NotReady, LimitExceeded):
            books[source] = model.codebook(source)
    if not books:
        figure.text(0.5, 0.5, "Nothing has been learned yet.", ha="center")
        return
    first = next(iter(books))
    lattice, gaps, shares = figure.subplots(1, 3, width_ratios=(1.2, 1, 1))
    _draw_units(lattice, books, joined=model.options.rule not in WITHOUT_LATTICE)
    report = model.report(source=first)
    lattice.set_title(f"units: distortion {report.distortion:.3g}", fontsize="medium")
    _draw_grid(gaps, report.u_matrix, "U-matrix: distance to lattice neighbours", "bone_r")
    _draw_grid(shares, report.hit_shares, f"share of samples: {report.entropy:.2f} bits", "viridis")


def _draw_units(axes: Axes, books: dict[Source, VectorCodebook], joined: bool) -> None:
    units = next(iter(books.values())).values
    dim, centre, plane = units.shape[1], np.zeros(units.shape[1]), np.eye(units.shape[1], 2)
    labels = ("value", "unit") if dim == 1 else ("dimension 0", "dimension 1")
    if dim > 2:
        centre, labels = units.mean(axis=0), ("first principal axis", "second principal axis")
        plane = _principal_plane(units - centre)
    for source, book in books.items():
        points = (book.values - centre) @ plane
        if dim == 1:
            points[:, 1] = np.arange(len(points))
        if joined:
            grid = points.reshape(*book.shape, 2)
            lines = [
                line for axis, n in enumerate(book.shape) for line in np.moveaxis(grid, axis, -2).reshape(-1, n, 2)
            ]
            axes.add_collection(LineCollection(lines, colors=COLOURS[source], linewidths=0.6, alpha=0.6))
        axes.scatter(points[:, 0], points[:, 1], min(20, 2000 / len(points)), COLOURS[source], label=source, lw=0)
    if dim > 2:
        axes.set_aspect("equal", "datalim")
    axes.set(xlabel=labels[0], ylabel=labels[1])
    if list(books) != ["observed"]:
        axes.legend(loc="upper right")
    axes.spines[["top", "right"]].set_visible(False)


def _principal_plane(offsets: Floats) -> Floats:
    """The two directions of most spread, by subspace iteration: a full SVD of many wide units would take minutes."""
    offsets = offsets / (np.abs(offsets).max() or 1)
    plane = np.random.default_rng(0).normal(size=(offsets.shape[1], 2))
    for _ in range(30):
        plane = np.linalg.qr(offsets.T @ (offsets @ plane)).Q
    return plane * np.where(plane.sum(axis=0) < 0, -1, 1)  # A fixed sign, so that a refreshed picture does not flip.


def _draw_grid(axes: Axes, values: Floats, title: str, colours: str) -> None:
    """A lattice of three axes is shown as its layers, side by side."""
    if values.ndim == 3:
        layers = np.pad(values, ((0, 0), (0, 0), (0, 1)), constant_values=np.nan)
        values = np.hstack(list(layers))[:, :-1]
        axes.set(xticks=[], xlabel="layers of the first lattice axis")
    else:
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    image = axes.imshow(np.atleast_2d(values), colours, aspect="auto", interpolation="nearest", vmin=0)
    axes.yaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    axes.set_title(title, fontsize="medium")
    axes.figure.colorbar(image)
