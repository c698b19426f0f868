"""Which component of a mixture each row came from, and the moments of each component's rows.

This is where a fit spends its time, so rows are handled in single precision, a run of `LANES` at once.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from equiquant.clean.mixture.gaussians import Mixture
from equiquant.jit import kernel
from equiquant.simd.exponential import half_to_the
from equiquant.simd.inlining import inlined
from equiquant.simd.lanes import (
    LANES,
    any_less,
    if_less,
    lesser,
    load,
    multiply_add,
    repeat,
    runs,
    store,
    total,
)
from equiquant_api.arrays import Array, Floats

BLOCK_ROWS = 1024  # So that a block's likelihoods stay in the processor's cache.
# Single precision has seven digits. A component is widened by this share of its own variance along each axis, and by
# the square of it times its squared distance from the origin, so that rounding is never taken for structure.
ROUNDING = 1e-6
UNSEEN = 1e-6  # A row is beyond a mixture, if no component gives one so far out with this probability.
FAINT = 1e-5  # A run of rows is passed over by a component that has less than this share in every one.
BITS_PER_SQUARE = 0.5 / math.log(2)  # exp(-x / 2) is 2^-(this x).
NEGLIGIBLE_BITS = 60  # A smaller part is zero, so that no product of it is subnormal and slow.


class Block:
    """Up to `BLOCK_ROWS` rows, laid out for the kernels."""

    def __init__(self, rows: Floats) -> None:
        self.rows = rows
        self.count, dim = rows.shape
        padded = np.zeros((-(-self.count // LANES) * LANES, dim), np.float32)
        padded[: self.count] = rows
        self.tiles = runs(padded.size // LANES).reshape(-1, dim, LANES)
        self.tiles[...] = padded.reshape(-1, LANES, dim).mT

    @property
    def width(self) -> int:
        """The count of rows, with the zeros that fill the last run."""
        return len(self.tiles) * LANES


class Likelihoods(NamedTuple):
    """For each row of a block, padding included."""

    parts: Array
    """(components, rows): each one's weighted density, over the largest of them."""
    totals: Array
    """The sum of the parts."""
    depths: Array
    """Minus the binary logarithm of the largest weighted density."""
    squares: Array
    """The least squared Mahalanobis distance to a component."""

    def logarithms(self) -> Floats:
        """Of the mixture's density, up to a constant."""
        return np.asarray(np.log(self.totals) - math.log(2) * self.depths.astype(np.float64))


class Moments(NamedTuple):
    """Weighted sums over each component's rows, of their offsets from its mean."""

    counts: Floats
    offsets: Floats
    products: Floats

    @classmethod
    def zeros(cls, components: int, dim: int) -> "Moments":
        return cls(np.zeros(components), np.zeros((components, dim)), np.zeros((components, dim, dim)))


class Density:
    """A mixture whose covariances are not singular, ready to be evaluated."""

    def __init__(self, mixture: Mixture) -> None:
        variances = mixture.covariances.diagonal(axis1=1, axis2=2)
        slack = ROUNDING * variances + (ROUNDING * mixture.means) ** 2
        self.covariances: Floats = mixture.covariances + slack[:, None] * np.eye(mixture.dim)
        roots = np.linalg.cholesky(self.covariances)
        whiteners = np.linalg.inv(roots)
        self.precisions: Floats = whiteners.mT @ whiteners
        peak_depths = np.log2(roots.diagonal(axis1=1, axis2=2)).sum(axis=1) - np.log2(mixture.weights)
        self._means = mixture.means.astype(np.float32, order="C")
        self._whiteners = whiteners.astype(np.float32, order="C")
        self._peak_depths = peak_depths.astype(np.float32)

    def likelihoods(self, block: Block) -> Likelihoods:
        parts = runs(len(self._means) * len(block.tiles)).reshape(-1, block.width)
        found = Likelihoods(parts, *np.empty((3, block.width), np.float32))
        _evaluate(block.tiles, self._means, self._whiteners, self._peak_depths, *found)
        return found

    def add_moments(self, moments: Moments, block: Block, weights: Array, found: Likelihoods) -> None:
        """Share out each row's weight among the components, by its likelihoods."""
        _add_moments(block.tiles, self._means, found.parts, weights / found.totals, *moments)

    def blend(self, block: Block, found: Likelihoods, gains: Array, intercepts: Array) -> Floats:
        """Each row's expectation of `intercept + gain @ (row - mean)`, with float32 tables of those by component."""
        tiles = runs(block.tiles.size // LANES).reshape(block.tiles.shape)
        _blend(block.tiles, self._means, found.parts, 1 / found.totals, gains, intercepts, tiles)
        return tiles.mT.reshape(block.width, -1)[: block.count].astype(np.float64)


def reach(dim: int) -> float:
    """The squared Mahalanobis distance from which on a row is beyond a component."""
    return float(chdtri(dim, UNSEEN))


@kernel()
def _evaluate(
    tiles: Array,
    means: Array,
    whiteners: Array,
    peak_depths: Array,
    parts: Array,
    totals: Array,
    depths: Array,
    squares: Array,
) -> None:
    """Fill the last four arrays, which are those of `Likelihoods`. The whiteners are lower triangular."""
    run_count, dim, _ = tiles.shape
    offsets = runs(dim)
    for run in range(run_count):
        least_square = repeat(np.inf)
        least_depth = repeat(np.inf)
        for component in range(len(means)):
            square = repeat(0)
            for i in range(dim):
                offset = load(tiles, run * dim + i) - means[component, i]
                store(offsets, i, offset)
                white = offset * whiteners[component, i, i]
                for j in range(i):
                    white = multiply_add(load(offsets, j), whiteners[component, i, j], white)
                square = multiply_add(white, white, square)
            depth = multiply_add(square, BITS_PER_SQUARE, peak_depths[component])
            store(parts, component * run_count + run, depth)
            least_square = lesser(square, least_square)
            least_depth = lesser(depth, least_depth)
        summed = repeat(0)
        for component in range(len(means)):
            part = half_to_the(load(parts, component * run_count + run) - least_depth, NEGLIGIBLE_BITS)
            store(parts, component * run_count + run, part)
            summed = summed + part
        store(totals, run, summed)
        store(depths, run, least_depth)
        store(squares, run, least_square)


@inlined
def _dot(left: Array, right: Array, first: int, count: int) -> float:
    """The sum of products of runs, which start at `first` on the right. Two sums take turns, so that neither waits."""
    older = newer = repeat(0)
    for run in range(count):
        older, newer = newer, multiply_add(load(left, run), load(right, first + run), older)
    return float(total(older + newer))


@kernel(reorder=True)
def _add_moments(
    tiles: Array, means: Array, parts: Array, scales: Array, counts: Floats, sums: Floats, products: Floats
) -> None:
    """Add to the last three arrays, which are those of `Moments`. A row's share is its part times its scale."""
    run_count, dim, _ = tiles.shape
    stride = run_count + 1  # Odd for a full block, so that the axes do not compete for the same lines of the cache.
    shares = runs(stride)
    offsets = runs(dim * stride)
    weighted = runs(stride)
    for component in range(len(means)):
        kept = 0
        count = repeat(0)
        for run in range(run_count):
            share = load(parts, component * run_count + run) * load(scales, run)
            if any_less(FAINT, share):
                store(shares, kept, share)
                for i in range(dim):
                    store(offsets, i * stride + kept, load(tiles, run * dim + i) - means[component, i])
                count = count + share
                kept += 1
        if not kept:
            continue
        counts[component] += total(count)
        for i in range(dim):
            summed = repeat(0)
            for run in range(kept):
                term = load(shares, run) * load(offsets, i * stride + run)
                store(weighted, run, term)
                summed = summed + term
            sums[component, i] += total(summed)
            for j in range(i + 1):
                products[component, i, j] += _dot(weighted, offsets, j * stride, kept)
                products[component, j, i] = products[component, i, j]


@kernel()
def _blend(
    tiles: Array, means: Array, parts: Array, scales: Array, gains: Array, intercepts: Array, blended: Array
) -> None:
    """Fill the last array, which is laid out like the first. A row's share is its part times its scale."""
    run_count, dim, _ = tiles.shape
    offsets = runs(dim)
    for run in range(run_count):
        for i in range(dim):
            store(blended, run * dim + i, repeat(0))
        for component in range(len(means)):
            share = load(parts, component * run_count + run) * load(scales, run)
            if not any_less(FAINT, share):
                continue
            # So that a row's result does not depend on which others are in its run.
            share = if_less(FAINT, share, share, 0)
            for i in range(dim):
                store(offsets, i, load(tiles, run * dim + i) - means[component, i])
            for i in range(dim):
                value = repeat(intercepts[component, i])
                for j in range(dim):
                    value = multiply_add(load(offsets, j), gains[component, i, j], value)
                store(blended, run * dim + i, multiply_add(share, value, load(blended, run * dim + i)))
