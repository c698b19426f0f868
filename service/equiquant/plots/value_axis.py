"""The axis of a column's values: linear, or for heavy tails logarithmic away from 0."""

import math
from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from equiquant_api.arrays import Floats
from equiquant_api.distribution import Distribution
from equiquant_api.errors import LimitExceeded

Scale = Literal["linear", "asinh"]

POINTS = 600  # About one for each pixel.
TAIL = 0.002  # This share on either side may lie off the axis, so that outliers do not squeeze the rest.
HEAVY_TAILS = 20  # The span of an axis, in interquartile ranges, past which a linear one shows only a spike.
FARTHEST = 1e300  # Matplotlib's own arithmetic overflows a little further out.
MOST_DECADE_TICKS = 8


class ValueAxis(NamedTuple):
    points: Floats
    """Values that are evenly spaced on the axis."""
    density_factor: Floats
    """What a density is multiplied by at each, so that equal areas are still equal shares."""


def fit_value_axis(axes: Axes, distributions: Iterable[Distribution], scale: Scale | None) -> ValueAxis:
    """Set the scale and limits of the x axis, so that it shows all of these distributions."""
    landmarks = np.array([each.quantiles([TAIL, 0.25, 0.75, 1 - TAIL]) for each in distributions])
    low, high = landmarks[:, 0].min(), landmarks[:, -1].max()
    quartiles = landmarks[:, 1:3]
    if max(-low, high) > FARTHEST:
        raise LimitExceeded("values beyond 1e300 cannot be drawn; scale them down")
    if math.isclose(low, high, rel_tol=1e-12):
        low -= abs(low) / 100 or 1
        high += abs(high) / 100 or 1

    widest = np.ptp(quartiles, axis=1).max()
    has_heavy_tails = widest > 0 and high - low > HEAVY_TAILS * widest
    if scale == "asinh" or (scale is None and has_heavy_tails):
        axis = _asinh_axis(axes, low, high, _linear_decade(quartiles, high - low))
    else:
        margin = (high - low) / 30
        axis = ValueAxis(np.linspace(low - margin, high + margin, POINTS), np.ones(POINTS))
    axes.set_xlim(axis.points[0], axis.points[-1])
    return axis


def _linear_decade(quartiles: Floats, span: float) -> int:
    """The power of ten up to which the axis is linear."""
    ranges = np.ptp(quartiles, axis=1)
    # Stretching an axis where a distribution has its peak would carve that into two humps. A Gaussian keeps one peak
    # if the linear part reaches a standard deviation, which is less than its interquartile range.
    around_zero = ranges[(quartiles[:, 0] < 0) & (quartiles[:, 1] > 0)]
    if len(around_zero):
        return math.ceil(math.log10(around_zero.max()))
    narrowest = ranges[ranges > 0].min(initial=span)
    nearest_quartile = np.abs(quartiles).min()
    return math.floor(math.log10(nearest_quartile.clip(narrowest / 100, narrowest)))


def _asinh_axis(axes: Axes, low: float, high: float, linear_decade: int) -> ValueAxis:
    width = 10.0**linear_decade
    axes.set_xscale("asinh", linear_width=width)
    last_decade = math.ceil(math.log10(max(-low, high, width)))
    decades = range(linear_decade, last_decade + 1)
    ticks = 10.0 ** np.array(decades[:: math.ceil(len(decades) / MOST_DECADE_TICKS)])
    axes.set_xticks([*-ticks[::-1], 0, *ticks])
    margin = 0.1
    points = width * np.sinh(np.linspace(np.arcsinh(low / width) - margin, np.arcsinh(high / width) + margin, POINTS))
    return ValueAxis(points, np.hypot(points, width))
