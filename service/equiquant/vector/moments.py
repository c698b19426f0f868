"""A channel's fading mean and covariance, and the affine shortcut that takes noise out of units with them.

Moments are one float64 array of shape (dim + 2, dim): the covariance, then the mean, then a row that starts with the
weight of the samples.
"""

import numpy as np

from equiquant.jit import kernel
from equiquant.simd.inlining import inlined_sum
from equiquant_api.arrays import Floats
from equiquant_api.errors import NotReady

MAX_CLEAN_DIM = 512  # Past this, a covariance would outweigh the rest of the state many times.
OUTLIER = 5.0  # In root-mean-square distances from a window's mean.
TRIMS = 8
LARGEST_VALUE = 1e140  # So that sums of squares stay finite.
FLAT = 1e-12
STANDARD_ERRORS = 4.0


def no_moments(dim: int) -> Floats:
    return np.zeros((dim + 2, dim) if dim <= MAX_CLEAN_DIM else (0, 0))


def is_sound(moments: Floats) -> bool:
    if not moments.size:
        return True
    covariance, mean, weight = moments[:-2], moments[-2], moments[-1, 0]
    bound = 4 * LARGEST_VALUE
    return bool(np.abs(covariance).max() < bound**2 and np.abs(mean).max() < bound and 1 <= weight < 2**62)


@inlined_sum
def _sum_offsets(columns: Floats, axis: int, first: int, kept: Floats) -> float:
    total, pivot = 0.0, columns[axis, first]
    for row in range(len(kept)):
        total += (columns[axis, row] - pivot) * kept[row]
    return total


@kernel(reorder=True)
def _trim(columns: Floats, kept: Floats, mean: Floats) -> float:
    """Find the mean of the kept samples, drop those far from it, and repeat. Returns how many are kept."""
    dim, count = columns.shape
    squares, total, first = np.empty(count), float(count), 0
    for _ in range(TRIMS):
        squares[:] = 0
        while not kept[first]:
            first += 1
        for axis in range(dim):
            # From a kept sample, so that a constant axis has an exact mean and no variance.
            mean[axis] = columns[axis, first] + _sum_offsets(columns, axis, first, kept) / total
            for row in range(count):
                squares[row] += (columns[axis, row] - mean[axis]) ** 2 if kept[row] else 0
        limit, left = 0.0, 0.0
        for row in range(count):
            limit += squares[row]
        for row in range(count):
            kept[row] = kept[row] if squares[row] <= limit * (OUTLIER**2 / total) else 0
            left += kept[row]
        if left == total:
            break
        total = left
    return total


@kernel(reorder=True)
def add_rows(moments: Floats, rows: Floats, stride: int, fade: float) -> None:
    """Fade the moments, and add every `stride`th row but the outliers. Values are held within LARGEST_VALUE."""
    dim, count = moments.shape[1], -(-len(rows) // stride)
    if not dim or not count:
        return
    columns, kept, mean = np.empty((dim, count)), np.ones(count), np.empty(dim)
    for axis in range(dim):
        for row in range(count):
            columns[axis, row] = min(max(rows[row * stride, axis], -LARGEST_VALUE), LARGEST_VALUE)
    added = _trim(columns, kept, mean)
    for axis in range(dim):
        for row in range(count):
            columns[axis, row] = (columns[axis, row] - mean[axis]) * kept[row]
    weight = moments[dim + 1, 0] * fade + added
    new = added / weight
    for i in range(dim):  # Chan, Golub and LeVeque's merge of two covariances.
        for j in range(i + 1):
            total = 0.0
            for row in range(count):
                total += columns[i, row] * columns[j, row]
            between = (mean[i] - moments[dim, i]) * (mean[j] - moments[dim, j])
            moments[i, j] = moments[j, i] = (1 - new) * (moments[i, j] + new * between) + total / weight
    for axis in range(dim):
        moments[dim, axis] += new * (mean[axis] - moments[dim, axis])
    moments[dim + 1, 0] = weight


def without_noise(units: Floats, observed: Floats, noise: Floats) -> Floats:
    """Move units by the affine map that takes the observed mean and covariance to those less the noise's.

    Along each direction in which both covariances are diagonal, this is the paper's w sqrt(1 - rho^2).
    """
    dim = units.shape[1]
    scales = np.sqrt(np.abs(observed.diagonal()) + np.abs(noise.diagonal()))
    scales[scales == 0] = 1
    observed_cov, noise_cov = (moments[:dim] / scales / scales[:, None] for moments in (observed, noise))
    # Whiten the sum of the two, which stays well posed where either is flat.
    sizes, axes = np.linalg.eigh(observed_cov + noise_cov)
    axes, sizes = axes[:, sizes > FLAT], np.sqrt(sizes[sizes > FLAT])
    shares, turn = np.linalg.eigh((axes / sizes).T @ noise_cov @ (axes / sizes))
    ratios = shares.clip(0) / (1 - shares).clip(FLAT)  # rho^2: noise over observed variance

    # Two estimates of one covariance differ by chance: most along the extreme directions, the more so in many.
    chance = np.sqrt(1 / observed[-1, 0] + 1 / noise[-1, 0])
    tolerance = np.exp(min(chance * (2 * np.sqrt(dim) + STANDARD_ERRORS * np.sqrt(2)), -np.log(FLAT) / 2))
    if np.any(ratios > tolerance):
        if observed[-1, 0] <= dim:
            raise NotReady(f"a covariance in {dim} dimensions needs more rows; feed the observed channel more")
        raise NotReady(
            f"the noise is wider than the observed channel, by {ratios.max():.3g} times in variance along one "
            "direction; check that the channels are not swapped, and that the noise adds to the signal"
        )
    if not np.any(ratios < 1 / tolerance):
        raise NotReady("no signal stands above the noise yet; feed both channels more samples")
    into, back = (axes / sizes) @ turn / scales[:, None], ((axes * sizes) @ turn).T * scales
    shrink = 1 - np.sqrt((1 - ratios).clip(0))
    return np.asarray(units - noise[dim] - ((units - observed[dim]) @ into * shrink) @ back)
