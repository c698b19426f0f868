"""The stream's recent centre and radius, which let one set of settings serve data of any offset and scale.

A *point* is a row less the centre, over the radius, in single precision. Rules that step at every row see only points,
and keep their units as points too.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from equiquant.jit import kernel
from equiquant.simd.inlining import inlined, inlined_sum
from equiquant.simd.lanes import LANES
from equiquant.vector.nearest.exact import LARGEST
from equiquant.vector.rules.arrays import within
from equiquant_api.arrays import Array, Floats

# In radii. A point beyond this is drawn in to it. A cluster with over 1 / REACH^2 of the rows widens the radius until
# it is within reach.
REACH = 8.0
FARTHEST = 1e12  # In radii. Its square still fits single precision.
SMALLEST_RADIUS = 1e-300  # Its inverse is still finite.
CUBE_DIAGONAL = 3.5  # In radii, for an evenly filled cube of any dimension: about sqrt(12).
TRUSTED_SHARE = 0.98  # Of the first rows. The others count as if they were no farther out than these.
HIGHEST_KURTOSIS = 6.0  # So that one outlier counts for no more than a heavy tail.
ENOUGH_VARIETY = 16  # A window needs this many rows that are no repeats for its spread to be judged.
STEADY_OFFSET = 0.02  # A window has not jumped if its mean's squared offset is under this share of its variance.
WORST_RATIO = 2.0**16  # Of the units' extent to a window's spread. It bounds what one window adds to the misfit.
# The weight of each new window in the centre and radius, which must be quick, and in the kurtosis, which is noisy.
RENEWAL = 0.5
KURTOSIS_RENEWAL = 0.125


class Scaling(NamedTuple):
    """Where the stream has lately been, and how well the units fit that."""

    radius: float
    """The root-mean-square distance of the rows from the centre."""
    extent: float
    """The typical distance of the units from the centre, in radii; at least 1."""
    misfit: float
    """Grows with each window in a row whose spread is tiny beside the extent, the faster the tinier it is."""
    kurtosis: float
    """Of the distances from the centre: 1 on a sphere, 1.4 in a square, 2 for a Gaussian in a plane."""
    centre: Floats
    variance_shares: Floats
    """Each axis's share of the squared radius."""

    @staticmethod
    def array_length(dim: int) -> int:
        return 4 + 2 * dim

    @classmethod
    def from_array(cls, array: Floats) -> Self:
        radius, extent, misfit, kurtosis = array[:4].tolist()
        centre, variance_shares = np.split(array[4:], 2)
        return cls(radius, extent, misfit, kurtosis, centre, variance_shares)

    def to_array(self) -> Floats:
        """The fields one after another, as a snapshot holds them."""
        return np.asarray(np.hstack(self))

    def is_sound(self) -> bool:
        return (
            self.radius >= SMALLEST_RADIUS
            and 1 <= self.extent <= FARTHEST
            and self.misfit >= 0
            and 0.5 <= self.kurtosis <= 2 * HIGHEST_KURTOSIS
            and within(self.variance_shares, 0, 1)
        )

    def to_points(self, rows: Floats, points: Array) -> int:
        """Fill in the points of these rows, and count those that were beyond reach."""
        return _to_points(rows, self.centre, self.radius, points)

    def to_rows(self, points: Array) -> Floats:
        with np.errstate(over="ignore"):
            rows = self.centre + points.astype(np.float64) * self.radius
        return np.asarray(rows.clip(-LARGEST, LARGEST))


def without_repeats(rows: Floats) -> Floats:
    """The rows that differ from the one before. A stream that rests on one value says nothing of its spread."""
    differs = (rows[1:] != rows[:-1]).any(axis=1)
    return np.compress(np.concatenate([[True], differs]), rows, axis=0)


def first_scaling(rows: Floats) -> Scaling:
    """A scaling around these rows that the farthest few do not sway."""
    median = np.sort(rows, axis=0)[len(rows) // 2]
    with np.errstate(over="ignore"):
        offsets = np.abs(rows - median).clip(max=LARGEST)
    sizes = offsets.max(axis=1)
    trusted_size = float(np.quantile(sizes[sizes > 0], TRUSTED_SHARE, method="lower")) if sizes.any() else 0.0
    trusted_size = max(trusted_size, SMALLEST_RADIUS)

    # In multiples of the trusted size, with larger rows drawn in to it, so that no square overflows.
    squares = (offsets / np.maximum(sizes, trusted_size)[:, None]) ** 2
    variances = squares.mean(axis=0)
    row_squares = squares.sum(axis=1)
    kurtosis = np.mean((row_squares / (row_squares.mean() or 1)) ** 2)
    radius = trusted_size * math.sqrt(variances.sum())
    return Scaling(
        radius=min(max(radius, SMALLEST_RADIUS), LARGEST),
        extent=1.0,
        misfit=0.0,
        kurtosis=float(kurtosis.clip(1, HIGHEST_KURTOSIS)),
        centre=median.copy(),
        variance_shares=variances / (variances.sum() or 1),
    )


@inlined
def _clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@kernel(reorder=True)
def _to_points(rows: Floats, centre: Floats, radius: float, points: Array) -> int:
    inverse_radius = 1 / radius
    beyond_reach = 0
    for row in range(len(rows)):
        square = 0.0
        for axis in range(rows.shape[1]):
            offset = (rows[row, axis] - centre[axis]) * inverse_radius
            points[row, axis] = min(max(offset, -FARTHEST), FARTHEST)
            square += points[row, axis] ** 2
        if square > REACH * REACH:
            beyond_reach += 1
            for axis in range(rows.shape[1]):
                points[row, axis] *= REACH / math.sqrt(square)
    return beyond_reach


class WindowSums(NamedTuple):
    """Of the points of a window that are no repeats."""

    variety: int
    """How many there are."""
    kurtosis: float
    sums: Floats
    """By axis."""
    squares: Floats
    """By axis, the sums of their squares."""


@inlined
def _is_repeat(rows: Floats, row: int) -> bool:
    for axis in range(rows.shape[1]):  # noqa: SIM110 - numba compiles no generators here.
        if rows[row, axis] != rows[row - 1, axis]:
            return False
    return True


@inlined_sum
def _add_point(points: Array, row: int, sums: Floats, squares: Floats) -> float:
    """Add a point to the sums by axis, and return its squared length."""
    total = 0.0
    for axis in range(points.shape[1]):
        value = np.float64(points[row, axis])
        sums[axis] += value
        squares[axis] += value * value
        total += value * value
    return total


@kernel()
def _sum_window(rows: Floats, points: Array) -> WindowSums:
    sums = np.zeros(rows.shape[1])
    squares = np.zeros(rows.shape[1])
    variety = 0
    second_powers = 0.0
    fourth_powers = 0.0
    for row in range(1, len(rows)):
        if not _is_repeat(rows, row):
            square = _add_point(points, row, sums, squares)
            variety += 1
            second_powers += square
            fourth_powers += square * square
    kurtosis = min(variety * fourth_powers / second_powers**2, HIGHEST_KURTOSIS) if fourth_powers else 1.0
    return WindowSums(variety, kurtosis, sums, squares)


@inlined
def _misfit_and_kurtosis(scaling: Scaling, window: WindowSums) -> tuple[float, float]:
    """Their values after this window, judged by its own spread."""
    if window.variety < ENOUGH_VARIETY:
        return scaling.misfit, scaling.kurtosis
    squared_offset = 0.0
    variance = 0.0
    for axis in range(len(window.sums)):
        mean = window.sums[axis] / window.variety
        squared_offset += mean**2
        variance += max(window.squares[axis] / window.variety - mean**2, 0)

    # A window adds 1 where the units are just out of its own reach, and 1 more for each doubling beyond that.
    ratio = min(scaling.extent / math.sqrt(variance), WORST_RATIO)
    misfit = scaling.misfit + math.log2(2 * ratio / REACH) if ratio > REACH else 0.0
    kurtosis = scaling.kurtosis
    if squared_offset < STEADY_OFFSET * variance:  # A jump is no tail. Nor is one outlier, hence the harmonic mean.
        kurtosis /= 1 + KURTOSIS_RENEWAL * (kurtosis / window.kurtosis - 1)
    return misfit, kurtosis


@inlined
def _rescale_units(tiles: Array, units: int, shifts: Floats, zoom: float) -> float:
    """Express the units in a new scaling. Returns their extent: a geometric mean, which a few far units hardly move."""
    log_squares = 0.0
    for unit in range(units):
        tile = unit // LANES
        lane = unit % LANES
        square = 0.0
        for axis in range(len(shifts)):
            value = _clip((tiles[tile, axis, lane] - shifts[axis]) * zoom, -FARTHEST, FARTHEST)
            tiles[tile, axis, lane] = value
            square += value * value
        if square > 1:
            log_squares += math.log(square)
    return min(math.exp(log_squares / units / 2), FARTHEST)


@kernel()
def follow(scaling: Scaling, rows: Floats, points: Array, tiles: Array, units: int) -> tuple[Scaling, int]:
    """Move the scaling towards a window of rows. The tiled units are rewritten so that, as rows, they stay in place.

    Returns the new scaling, and how many of the rows are no repeats.
    """
    window = _sum_window(rows, points)
    misfit, kurtosis = _misfit_and_kurtosis(scaling, window)

    # Mix the old mean and variance with the window's, in the old radii. The old mean is then 0.
    dim = rows.shape[1]
    centre = np.empty(dim)
    shifts = np.empty(dim)
    variances = np.empty(dim)
    row_weight = RENEWAL / len(rows)
    old_weight = 1 - row_weight * window.variety
    total_variance = 0.0
    for axis in range(dim):
        mean = row_weight * window.sums[axis]
        mean_square = old_weight * scaling.variance_shares[axis] + row_weight * window.squares[axis]
        variances[axis] = max(mean_square - mean**2, 0)
        total_variance += variances[axis]
        centre[axis] = _clip(scaling.centre[axis] + mean * scaling.radius, -LARGEST, LARGEST)
        shifts[axis] = (centre[axis] - scaling.centre[axis]) / scaling.radius  # The mean, as the centre rounded it.
    if total_variance > 0:
        for axis in range(dim):
            variances[axis] /= total_variance

    radius = _clip(scaling.radius * math.sqrt(total_variance), SMALLEST_RADIUS, LARGEST)
    extent = _rescale_units(tiles, units, shifts, scaling.radius / radius)
    return Scaling(radius, extent, misfit, kurtosis, centre, variances), window.variety
