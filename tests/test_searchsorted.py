import numpy as np
import pytest

from equiquant.searchsorted import WITH_TIES, WITHOUT_TIES, search

KEYS = {
    "gaussian": lambda rng, n: rng.normal(size=n),
    "every magnitude": lambda rng, n: rng.choice([-1, 1], n) * 10 ** rng.uniform(-320, 308, n),
    "clusters": lambda rng, n: rng.choice([-7.0, 0, 1e9], n) + rng.random(n) / 1e4,
    "dense tails": lambda rng, n: rng.uniform(-1.08, 1.08, n).clip(-1, 1) + rng.random(n) / 1e9,
    "huge": lambda rng, n: rng.uniform(-1, 1, n) * 1.79e308,
    "denormal": lambda rng, n: rng.integers(-n, n + 1, n) * 5e-324,
}


@pytest.mark.parametrize("kind", KEYS)
@pytest.mark.parametrize("size", [0, 1, 7, 8, 9, 63, 64, 65, 72, 511, 512, 576, 4097, 40_000])
def test_search_agrees_with_numpy(rng, kind, size):
    keys = np.unique(KEYS[kind](rng, size))
    near = [keys, np.nextafter(keys, np.inf), np.nextafter(keys, -np.inf), [0.0, -0.0, np.inf, -np.inf]]
    pool = np.concatenate([KEYS[kind](rng, 500), *near])
    for count in (0, 1, 100, 20_000):
        x, places = rng.choice(pool, count), np.empty(count, np.uint32)
        search(keys, x, places, WITHOUT_TIES)
        assert np.array_equal(places, keys.searchsorted(x, "right"))
        search(keys, x, places, WITH_TIES)
        assert np.array_equal(places, keys.searchsorted(x, "right") + keys.searchsorted(x))


@pytest.mark.parametrize("kind", KEYS)
@pytest.mark.parametrize("size", [1, 2, 31, 576])
def test_search_agrees_with_numpy_where_few_samples_are_near_a_key(rng, kind, size):
    """The search then makes few comparisons or none, and the odd samples are its stragglers."""
    keys = np.unique(np.r_[KEYS[kind](rng, size - 1), -0.0])
    odd = np.r_[keys, np.nextafter(keys, np.inf), np.nextafter(keys, -np.inf), 0.0, np.inf, -np.inf, np.nan]
    x = KEYS[kind](rng, 50_001)
    x[rng.integers(len(x), size=200)] = rng.choice(odd, 200)
    x[-1] = keys[0]
    known, places = ~np.isnan(x), np.empty(len(x), np.uint32)
    for ties in (WITHOUT_TIES, WITH_TIES):
        search(keys, x, places, ties)
        assert np.array_equal(places[known], (keys.searchsorted(x, "right") + ties * keys.searchsorted(x))[known])
        assert places.max() <= (1 + ties) * len(keys)


@pytest.mark.parametrize("kind", KEYS)
@pytest.mark.parametrize("distinct", [1, 2, 30, 500])
def test_keys_may_repeat(rng, kind, distinct):
    """A fit's slices can be too thin for their edges to differ."""
    keys = np.sort(rng.choice(KEYS[kind](rng, distinct), 769))
    x = np.r_[keys, KEYS[kind](rng, 2000)]
    places = np.empty(len(x), np.uint32)
    search(keys, x, places, WITHOUT_TIES)
    assert np.array_equal(places, keys.searchsorted(x, "right"))
