"""Pictures of a map, in process or on a server.

Figures are made without pyplot, so they need no display and may be drawn in any thread.
"""

import io
from collections.abc import Sequence
from typing import cast

from matplotlib.figure import Figure

from equiquant.plots.densities import USUAL_COLUMNS, draw_columns
from equiquant.plots.value_axis import Scale
from equiquant.plots.vector_map import draw_vector_map
from equiquant_api.checks import Method
from equiquant_api.errors import InvalidArgument
from equiquant_api.verbs import Column, ScalarVerbs, VectorVerbs

__all__ = ["USUAL_COLUMNS", "plot", "render"]


def plot(
    model: ScalarVerbs | VectorVerbs,
    columns: Sequence[Column] | None = None,
    *,
    title: str = "",
    method: Method | None = None,
    scale: Scale | None = None,
) -> Figure:
    """Draw a scalar map's three densities with their thresholds, or a vector map's units, shares and planes.

    Args:
        model: A map in process or on a server.
        columns: Which columns to draw; of a vector map, as component planes. The default is the first six, for a
            vector map only if it has an ordered lattice and more than two columns.
        title: Shown as it is.
        method: How a scalar map's clean source is inferred.
        scale: Of a scalar map's values. `asinh` is linear near 0 and logarithmic beyond. By default heavy tails get it.
    """
    if model.info().options.kind == "scalar":
        figure = draw_columns(cast(ScalarVerbs, model), columns, method, scale)
    elif method or scale:
        raise InvalidArgument("method and scale are for scalar maps, and this is a vector map")
    else:
        figure = draw_vector_map(cast(VectorVerbs, model), columns)
    figure.suptitle(title, parse_math=False, fontweight="bold")
    return figure


def render(figure: Figure, format: str = "png", dpi: int = 110) -> bytes:
    """Give a figure as the bytes of a file.

    Args:
        figure: From `plot`.
        format: `png`, `svg` or `pdf`.
        dpi: Pixels an inch, for `png`.
    """
    picture = io.BytesIO()
    figure.savefig(picture, format=format, dpi=dpi)
    return picture.getvalue()
