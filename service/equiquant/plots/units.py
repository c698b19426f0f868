"""A vector map's picture: its units among the data's dimensions, and its U-matrix and shares on the lattice."""

from contextlib import suppress

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from equiquant.plots.style import COLOURS, NOTHING_LEARNED, as_label
from equiquant_api.arrays import Floats
from equiquant_api.checks import SOURCES, Source
from equiquant_api.codebooks import VectorCodebook
from equiquant_api.errors import LimitExceeded, NotReady
from equiquant_api.results import MapInfo
from equiquant_api.verbs import VectorVerbs

RULES_WITH_A_LATTICE = {"dsom", "mer", "som", "neural-field"}
SUBSPACE_STEPS = 30  # Enough for a picture, where two directions of nearly equal spread serve equally well.


def draw_vector_map(model: VectorVerbs) -> Figure:
    figure = Figure(figsize=(12, 4.2), layout="constrained")
    books: dict[Source, VectorCodebook] = {}
    for source in SOURCES:
        with suppress(NotReady, LimitExceeded):
            books[source] = model.codebook(source)
    if not books:
        figure.text(0.5, 0.5, NOTHING_LEARNED, ha="center")
        return figure

    report = model.report(next(iter(books)))
    units, gaps, shares = figure.subplots(1, 3, width_ratios=(1.2, 1, 1))
    _draw_units(units, books, model.info())
    units.set_title(f"units: distortion {report.distortion:.3g}", fontsize="medium")
    _draw_on_lattice(gaps, report.u_matrix, "U-matrix: distance to lattice neighbours", "bone_r")
    _draw_on_lattice(shares, report.hit_shares, f"share of samples: {report.entropy:.2f} bits", "viridis")
    return figure


def _draw_units(axes: Axes, books: dict[Source, VectorCodebook], info: MapInfo) -> None:
    """One dimension is drawn against the units' numbers, two as they are, and more from their widest side."""
    units = next(iter(books.values())).values
    dim = units.shape[1]
    centre = units.mean(axis=0) if dim > 2 else np.zeros(dim)
    plane = _principal_plane(units - centre) if dim > 2 else np.eye(dim, 2)
    for source, book in books.items():
        points = (book.values - centre) @ plane
        if dim == 1:
            points[:, 1] = np.arange(len(points))
        if info.options.rule in RULES_WITH_A_LATTICE:
            lines = _lattice_lines(points, book.shape)
            axes.add_collection(LineCollection(lines, colors=COLOURS[source], linewidths=0.6, alpha=0.6))
        area = min(20, 2000 / len(points))
        axes.scatter(points[:, 0], points[:, 1], area, COLOURS[source], label=source, linewidths=0)
    if dim > 2:
        axes.set_aspect("equal", "datalim")
    across, up = _axis_labels(dim, info.names)
    axes.set_xlabel(across, parse_math=False)
    axes.set_ylabel(up, parse_math=False)
    if list(books) != ["observed"]:
        axes.legend(loc="upper right")
    axes.spines[["top", "right"]].set_visible(False)


def _axis_labels(dim: int, names: tuple[str, ...]) -> tuple[str, str]:
    if dim > 2:
        return "first principal axis", "second principal axis"
    if dim == 1:
        return as_label(names[0]) if names else "value", "unit"
    across, up = names or ("dimension 0", "dimension 1")
    return as_label(across), as_label(up)


def _lattice_lines(points: Floats, shape: tuple[int, ...]) -> list[Floats]:
    """The points of each line of units, along each axis of the lattice."""
    grid = points.reshape(*shape, 2)
    return [line for axis, side in enumerate(shape) for line in np.moveaxis(grid, axis, -2).reshape(-1, side, 2)]


def _principal_plane(offsets: Floats) -> Floats:
    """The two directions of most spread, by subspace iteration: a full SVD of many wide units would take minutes."""
    offsets = offsets / (np.abs(offsets).max() or 1)
    plane = np.random.default_rng(0).normal(size=(offsets.shape[1], 2))
    for _ in range(SUBSPACE_STEPS):
        plane = np.linalg.qr(offsets.T @ (offsets @ plane)).Q
    return plane * np.where(plane.sum(axis=0) < 0, -1, 1)  # A fixed sign, so that a refreshed picture does not flip.


def _draw_on_lattice(axes: Axes, values: Floats, title: str, colours: str) -> None:
    """Colour each unit by its value. A lattice of three axes is shown as its layers, side by side."""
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
