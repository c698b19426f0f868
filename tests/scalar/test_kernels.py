import numpy as np
import pytest

from equiquant.scalar.searchsorted import search
from equiquant.scalar.sketch.knots import insert, prune
from equiquant.scalar.sketch.sorting import extremes, merge_sort

KEYS = {
    "gaussian": lambda rng, n: rng.normal(size=n),
    "every magnitude": lambda rng, n: rng.choice([-1, 1], n) * 10 ** rng.uniform(-320, 308, n),
    "clusters": lambda rng, n: rng.choice([-7.0, 0, 1e9], n) + rng.random(n) / 1e4,
    "dense tails": lambda rng, n: rng.uniform(-1.08, 1.08, n).clip(-1, 1) + rng.random(n) / 1e9,
    "huge": lambda rng, n: rng.uniform(-1, 1, n) * 1.79e308,
    "denormal": lambda rng, n: rng.integers(-n, n + 1, n) * 5e-324,
}


@pytest.mark.parametrize("kind", KEYS)
@pytest.mark.parametrize("size", [0, 1, 7, 8, 9, 63, 64, 65, 72, 511, 512, 576, 4097])
def test_search_agrees_with_numpy(rng, kind, size):
    keys = np.unique(KEYS[kind](rng, size))
    near = [keys, np.nextafter(keys, np.inf), np.nextafter(keys, -np.inf), [0.0, -0.0, np.inf, -np.inf]]
    pool = np.concatenate([KEYS[kind](rng, 500), *near])
    for count in (1, 100, 20_000):
        x, places = rng.choice(pool, count), np.empty(count, np.uint32)
        search(keys, x, places, False)
        assert np.array_equal(places, keys.searchsorted(x, "right"))
        search(keys, x, places, True)
        assert np.array_equal(places, keys.searchsorted(x, "right") + keys.searchsorted(x))


@pytest.mark.parametrize("size", [1, 2, 3, 17, 1000])
def test_sort_and_extremes_agree_with_numpy(rng, size):
    x = rng.normal(size=size).round(1)
    assert extremes(x) == (x.min(), x.max())
    assert np.array_equal(merge_sort(x.copy()), np.sort(x))


def test_new_knots_share_out_their_gap_and_change_nothing_else():
    knots, masses = insert(np.array([0.0, 4]), np.array([0.0, 1, 8, 2]), np.array([-1.0, 0, 1, 1, 3, 9]))
    assert knots.tolist() == [-1, 0, 1, 3, 4, 9]
    assert masses.reshape(-1, 2).tolist() == [[0, 0], [0, 1], [2, 0], [4, 0], [2, 2], [0, 0]]


def test_pruning_keeps_the_ends_the_heavy_knots_and_all_ranks(rng):
    knots, masses = np.sort(rng.normal(size=3000)), np.r_[0, rng.random(5999)]
    masses[2001] = 200
    ranks, wanted = dict(zip(knots, masses.cumsum()[1::2], strict=True)), knots[[0, 1000, -1]]
    size = prune(knots, masses, 576)
    assert 500 < size <= 576
    assert np.isin(wanted, knots[:size]).all()
    assert masses[: 2 * size].cumsum()[1::2] == pytest.approx([ranks[knot] for knot in knots[:size]])
