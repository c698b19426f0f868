"""Rank errors of scalar maps against exact quantiles: in one stream, under forgetting, and after merges."""

from functools import reduce

import numpy as np

from benchmarks.harness import cut, table
from benchmarks.scalar import BATCH, kinds, kll, teach
from equiquant import ScalarMap

LEVELS = np.arange(1, 256) / 256
HALF_LIFE = 50_000


def worst(quantiles, x, weights=None):
    """The furthest that a level lies from the ranks of its quantile, in millionths."""
    order = x.argsort()
    running = np.r_[0, np.cumsum(np.ones(len(x)) if weights is None else weights[order])]
    under, upto = (running[x[order].searchsorted(quantiles, side)] / running[-1] for side in ("left", "right"))
    return round(1e6 * np.abs(LEVELS.clip(under, upto) - LEVELS).max())


def merged(first, second):
    first.merge(second)
    return first


def rows():
    for name, x in kinds(2_000_000).items():
        whole, small = teach(ScalarMap(), cut(x, BATCH)), teach(ScalarMap(), cut(x, 100))
        fading = teach(ScalarMap(half_life=HALF_LIFE), cut(x, 1000))
        chain = reduce(merged, (teach(ScalarMap(), [part]) for part in np.split(x, 1000)))
        tree = [teach(ScalarMap(), [part]) for part in np.split(x, 1000)]
        while len(tree) > 1:
            tree = [reduce(merged, pair) for pair in cut(tree, 2)]
        yield [
            name,
            *(worst(model.quantiles(LEVELS), x) for model in (whole, small, tree[0], chain)),
            worst(fading.quantiles(LEVELS), x, 0.5 ** (np.arange(len(x))[::-1] / HALF_LIFE)),
            worst(teach(kll(x), [x]).get_quantiles(LEVELS.tolist()), x),
            len(whole.to_bytes()) / 1000,
        ]


if __name__ == "__main__":
    header = ["Stream", "65,536 a batch", "100 a batch", "Merged as a tree", "As a chain", "Half-life 50,000", "KLL"]
    table("Worst rank error in millionths, over 255 levels and 2 million samples", [*header, "Snapshot, kB"], rows())
