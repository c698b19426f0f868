"""One figure for each unit, as a colour at the unit's place on the lattice."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.ticker import MaxNLocator

from equiquant_api.arrays import Floats
from equiquant_api.options import Topology

# The corners of a hexagon around its centre, as (column, row), where rows are 1 apart.
HEXAGON = np.array([(0, 2), (1, 1), (1, -1), (0, -2), (-1, -1), (-1, 1)]) / [2, 3]


def draw_sheet(
    axes: Axes, values: Floats, topology: Topology, title: str, colours: str, least: float | None = None
) -> None:
    """Colour the lattice by values in its shape. `least` is the low end of the colour scale, by default their least."""
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    axes.yaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    if values.ndim == 3:
        values = _side_by_side(values)
        axes.set(xticks=[], xlabel="layers of the first lattice axis")
    if topology == "hexagonal":
        cells = axes.add_collection(_hexagons(values, colours))
        axes.margins(0)
        axes.invert_yaxis()
        axes.set(aspect=math.sqrt(3) / 2, frame_on=False)
        axes.figure.colorbar(cells).mappable.set_clim(least)
    else:
        image = axes.imshow(np.atleast_2d(values), colours, aspect="auto", interpolation="nearest", vmin=least)
        axes.figure.colorbar(image)
    axes.set_title(title, fontsize="medium", parse_math=False)


def _side_by_side(layers: Floats) -> Floats:
    with_gaps = np.pad(layers, ((0, 0), (0, 0), (0, 1)), constant_values=np.nan)
    return np.hstack(list(with_gaps))[:, :-1]


def _hexagons(values: Floats, colours: str) -> PolyCollection:
    rows, columns = np.indices(values.shape).reshape(2, -1)
    centres = np.column_stack([columns + rows % 2 / 2, rows])
    return PolyCollection(list(centres[:, None] + HEXAGON), array=values.ravel(), cmap=colours, edgecolors="face")
