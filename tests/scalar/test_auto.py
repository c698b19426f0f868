"""`half_life="auto"` keeps as long a memory as the stream allows."""

import math

import numpy as np
import pytest

from equiquant import InvalidArgument, ScalarMap, from_bytes
from equiquant.scalar.rules.auto import scores
from equiquant.scalar.rules.auto.memories import long_ranks
from equiquant.scalar.sketch.sketches import Sketches
from tests.scalar.naive import entropy, rank_error, taught


def feed(model, x, batch, channel="observed"):
    for start in range(0, len(x), batch):
        model.update(x[start : start + batch], channel)
    return model


def served_entropy(x, half_life, batch):
    model, codes = taught(x[:100], levels=16, half_life=half_life), []
    for start in range(100, len(x), batch):
        codes.extend(model.quantize(x[start : start + batch]).codes)
        model.update(x[start : start + batch])
    windows = np.reshape(codes, (-1, 500))
    return np.mean([entropy(np.unique(each, return_counts=True)[1] / 500) for each in windows]) / math.log(16)


# With large batches there are few to learn from, and hindsight is worth more.
@pytest.mark.parametrize(("batch", "most_lost"), [(25, 0.02), (200, 0.07)])
@pytest.mark.parametrize("stream", ["walk", "steps", "cycle", "volatile"])
def test_it_is_near_the_best_fixed_half_life(rng, stream, batch, most_lost):
    noise, t = rng.normal(size=5100), np.arange(5100)
    x = {
        "walk": noise.cumsum(),
        "steps": noise + 3 * (t // 900 % 2),
        "cycle": np.sin(t / 20) + 0.1 * noise,
        "volatile": noise * np.exp(rng.normal(size=5100).cumsum() / 20),
    }[stream]
    best = max(served_entropy(x, fixed, batch) for fixed in (16, 64, 256, 1024, None))
    assert served_entropy(x, "auto", batch) > best - most_lost


@pytest.mark.parametrize("batch", [7, 300, 100_000])
@pytest.mark.parametrize("tied", [False, True])
def test_a_steady_stream_is_never_forgotten(rng, tied, batch):
    x = rng.poisson(3, 100_000) if tied else rng.normal(size=100_000)
    model = taught(x, batch, half_life="auto")
    assert model.report().half_life == math.inf
    assert model.distribution().count == pytest.approx(len(x))
    assert rank_error(model.distribution(), x) < 1e-3


@pytest.mark.parametrize("batch", [1, 100, 3000])
def test_it_recovers_from_a_jump_and_then_remembers_more(rng, batch):
    model, x = taught(rng.normal(size=500_000), half_life="auto"), rng.normal(3, 1, 400_000)
    feed(model, x[:3000], batch)
    assert model.report().half_life <= 512
    assert rank_error(model.distribution(), x) < 0.08
    feed(model, x[3000:], 5000)
    assert model.report().half_life == math.inf
    assert rank_error(model.distribution(), x) < 0.01


def test_a_shift_too_small_for_the_scores_is_followed_in_the_end(rng):
    model, x = taught(rng.normal(size=3_000_000), half_life="auto"), rng.normal(0.1, 1, 300_000)
    assert rank_error(feed(model, x, 10_000).distribution(), x) < 0.012  # Never forgetting gives 0.036.


def test_each_column_and_channel_chooses_for_itself(rng):
    model = ScalarMap(columns=2, half_life="auto")
    for batch in range(60):
        model.update(rng.normal([0, batch], 1, (100, 2)))
        model.update(rng.normal(size=(100, 2)), "noise")
    steady, moving = model.reports()
    assert (steady.half_life, moving.half_life <= 64) == (math.inf, True)
    assert model.distribution("noise", column=1).count == pytest.approx(6000)


def test_many_levels_get_enough_rows(rng):
    model = taught(rng.normal(size=6000).cumsum(), 20, levels=512, half_life="auto")
    assert (model.report().half_life, len(model.codebook())) == (256, 512)


@pytest.mark.parametrize("batch", [100, 200_000])
def test_a_column_that_goes_missing_keeps_a_distribution(rng, batch):
    x = np.concatenate([np.arange(3000.0), np.full(150_000, np.nan)])
    model = from_bytes(taught(x, batch, half_life="auto").to_bytes())
    assert model.quantiles(1) == 2999


def test_the_clean_signal_and_the_noise_follow(rng):
    model = ScalarMap(half_life="auto")
    for spread, noise in ((1, 0.5), (4, 1.5)):
        for _ in range(30):
            model.update(rng.choice([-spread, spread], 1000) + rng.normal(0, noise, 1000))
            model.update(rng.normal(0, noise, 1000), "noise")
        assert model.report().noise_level == pytest.approx(noise, rel=0.05)
        assert model.quantiles([0.25, 0.75], "clean") == pytest.approx([-spread, spread], rel=0.1)


def test_the_clean_source_outlasts_a_pause(rng):
    model = taught(rng.normal(0, 3, 50_000), 1000, half_life="auto")
    model.update(rng.normal(size=20_000), "noise")
    feed(model, rng.normal(size=40_000), 1000)
    assert model.quantiles(0.9) < 1.5
    assert model.report().not_ready is None


@pytest.mark.parametrize("dtype", [float, complex])
def test_a_restored_or_copied_map_goes_on_alike(rng, dtype):
    x = rng.normal(size=(14_000, 4)).cumsum(axis=0).view(dtype)
    x[::7, 1] = np.nan
    model, copied = (ScalarMap(columns=x.shape[1], half_life="auto", complex=dtype is complex) for _ in range(2))
    for rows in np.split(x, [5, 12, 40, 150, 3000, 3003, 9000, 9010, 11_000]):
        twin = from_bytes(model.to_bytes())
        copied.copy_channel(model, "observed")
        for each in (model, twin, copied):
            each.update(rows)
        assert twin.to_bytes() == model.to_bytes()
        assert copied.codebooks() == model.codebooks()


def test_what_cannot_be_honoured_is_refused():
    with pytest.raises(InvalidArgument, match="cannot merge"):
        ScalarMap(half_life="auto").merge(ScalarMap(half_life="auto"))
    with pytest.raises(InvalidArgument, match="the rule mer"):
        ScalarMap(half_life="auto", rule="mer-fast")
    with pytest.raises(InvalidArgument, match=r"^half_life: .* or 'auto', got 'short'$"):
        ScalarMap(half_life="short")


def test_ranks_and_cells_against_plain_sums(rng):
    history, weights, values = rng.integers(0, 20, 300).astype(float), rng.random(300), np.array([-1, 3, 7.5, 19])

    def plain(masses):
        pairs = [(masses[history < value].sum(), masses[history <= value].sum()) for value in values]
        return np.ravel(pairs) / masses.sum()

    slots = (values.searchsorted(history) + values.searchsorted(history, "right")).astype(np.uint32)
    fading = scores.FADING[2, :300]
    np.testing.assert_allclose(scores._ranks_among(slots, weights, fading, 4), plain(weights * fading[::-1]))
    sketches = Sketches.empty(1, 64)
    sketches.learn_evenly_spaced(history, 0.0, 0.0, math.inf, False)
    np.testing.assert_allclose(long_ranks(sketches, 0, values), plain(np.ones(300)))

    use = np.zeros(scores.CELLS)
    scores._fill_cells(use, np.array([0, 2.5 / 16, 0.5, 0.5, 1, 1]), np.array([5.0, 1, 3]))
    assert use.tolist() == [2, 2, 1, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 3]
    assert scores._lacking_entropy(use) == pytest.approx(1 - entropy(use[use > 0] / 9) / math.log(16))
