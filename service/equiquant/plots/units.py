"""A vector map's units, drawn among rows of their source."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from equiquant.plots.style import COLOURS, as_label
from equiquant_api.arrays import Floats
from equiquant_api.checks import Source
from equiquant_api.codebooks import VectorCodebook
from equiquant_api.options import Topology

SUBSPACE_STEPS = 30  # Enough for a picture, where two directions of nearly equal spread serve equally well.
FAR_SHARE = 0.005  # Of the rows at each end of an axis, which are left out so that they do not set its range.


class Cloud(NamedTuple):
    """One source."""

    book: VectorCodebook
    rows: Floats


def draw_clouds(
    panels: list[Axes], clouds: dict[Source, Cloud], names: tuple[str, ...], topology: Topology | None
) -> None:
    """Draw the clean source on the last panel, and the others on the first. With a topology, units are linked.

    One dimension is drawn against the units' numbers, two as they are, and more from their widest side.
    """
    units = next(iter(clouds.values())).book.values
    dim = units.shape[1]
    centre = units.mean(axis=0) if dim > 2 else np.zeros(dim)
    plane = _principal_plane(units - centre) if dim > 2 else np.eye(dim, 2)
    for other in panels[1:]:
        other.sharex(panels[0])
        other.sharey(panels[0])
    for source, (book, rows) in clouds.items():
        axes = panels[-1 if source == "clean" else 0]
        colour = COLOURS[source]
        points = (book.values - centre) @ plane
        if dim == 1:
            points[:, 1] = np.arange(len(points)) if topology else points[:, 0].argsort().argsort()
        else:
            dots = _without_far_ones((rows - centre) @ plane)
            axes.scatter(dots[:, 0], dots[:, 1], 3, colour, alpha=0.2, linewidths=0, zorder=0, rasterized=True)
        # The noise is only a backdrop to the observed units, which its own would hide.
        if source == "noise" and "observed" in clouds and dim > 1:
            axes.scatter([], [], 9, colour, alpha=0.5, linewidths=0, label="noise rows")
            continue
        if topology:
            lines = _lattice_lines(points, book.shape, topology)
            axes.add_collection(LineCollection(lines, colors=colour, linewidths=0.6, alpha=0.7))
        area = min(28, 3500 / len(points))
        x, y = points.T
        axes.scatter(x, y, area, colour, edgecolors="white", linewidths=area / 50, zorder=3, label=source)

    across, up = _axis_labels(dim, names)
    for axes in panels:
        axes.set_xlabel(across, parse_math=False)
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel(up, parse_math=False)
    if dim > 2 and len(panels) == 1:  # Panels that share both axes cannot widen them to keep an aspect.
        panels[0].set_aspect("equal", "datalim")
    if "noise" in clouds:
        panels[0].legend(loc="upper right")


def _without_far_ones(dots: Floats) -> Floats:
    low, high = np.quantile(dots, [FAR_SHARE, 1 - FAR_SHARE], axis=0, method="nearest")
    return np.asarray(dots[((low <= dots) & (dots <= high)).all(axis=1)])


def _axis_labels(dim: int, names: tuple[str, ...]) -> tuple[str, str]:
    if dim > 2:
        return "first principal axis", "second principal axis"
    if dim == 1:
        return as_label(names[0]) if names else "value", "unit"
    across, up = names or ("dimension 0", "dimension 1")
    return as_label(across), as_label(up)


def _lattice_lines(points: Floats, shape: tuple[int, ...], topology: Topology) -> list[Floats]:
    """The points of each line of units, along each axis of the lattice."""
    grid = points.reshape(*shape, 2)
    lines = [line for axis, side in enumerate(shape) for line in np.moveaxis(grid, axis, -2).reshape(-1, side, 2)]
    if topology == "hexagonal":  # The other links zigzag between one column's odd rows and the next one's even rows.
        is_odd = np.arange(shape[0])[:, None, None] % 2
        lines.extend(np.where(is_odd, grid[:, :-1], grid[:, 1:]).swapaxes(0, 1))
    return lines


def _principal_plane(offsets: Floats) -> Floats:
    """The two directions of most spread, by subspace iteration: a full SVD of many wide units would take minutes."""
    offsets = offsets / (np.abs(offsets).max() or 1)
    plane = np.random.default_rng(0).normal(size=(offsets.shape[1], 2))
    for _ in range(SUBSPACE_STEPS):
        plane = np.linalg.qr(offsets.T @ (offsets @ plane)).Q
    return plane * np.where(plane.sum(axis=0) < 0, -1, 1)  # A fixed sign, so that a refreshed picture does not flip.
