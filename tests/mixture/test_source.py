"""Levels, reuse, warm starts and threads."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from equiquant.clean.mixture.em import Problem
from equiquant.clean.mixture.source import CleanSource, measure
from equiquant.clean.mixture.threads import one_thread
from equiquant_api.errors import NotReady
from tests.mixture.signals import corners


def noisy(rng, count):
    return corners(3)(rng, count) + rng.normal(size=(count, 3))


@pytest.fixture
def channels(rng):
    return noisy(rng, 10_000), rng.normal(size=(10_000, 3))


@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
def test_levels(channels, scale):
    levels = measure(*(scale * (rows + 100) for rows in channels))
    assert levels.noise_level == pytest.approx(scale, rel=0.02, abs=0)
    assert levels.snr_db == pytest.approx(10 * np.log10(4), abs=0.15)
    assert levels.not_ready is None


def test_levels_and_the_model_give_the_same_cause(channels):
    observed, noise = channels
    nothing = np.empty((0, 3))
    for pair, cause in [
        ((nothing, noise), "observed channel is empty"),
        ((observed, nothing), "noise channel is empty"),
        ((noise[::2], noise[1::2]), "no signal"),
        ((noise, observed), "swapped"),
    ]:
        levels = measure(*pair)
        assert cause in levels.not_ready
        assert levels.snr_db is None
        assert (levels.noise_level is None) == (pair[1] is nothing)
        with pytest.raises(NotReady, match=cause):
            CleanSource().model(*pair)


def test_a_model_is_kept_while_new_rows_are_few_and_like_the_old(rng, channels):
    observed, noise = channels
    source = CleanSource()
    model = source.model(observed, noise)
    assert source.model(np.concatenate([observed, noisy(rng, 300)]), noise) is model
    assert source.model(np.concatenate([observed, noisy(rng, 1000)]), noise) is not model


@pytest.mark.parametrize(
    ("channel", "rows"),
    [(0, np.full((1, 3), 40.0)), (0, np.zeros((100, 3))), (1, np.full((100, 3), 1.5))],
    ids=["a burst", "a cluster amid the others", "other noise"],
)
def test_a_few_unlike_rows_end_it(channels, channel, rows):
    source = CleanSource()
    model = source.model(*channels)
    channels[channel][: len(rows)] = rows
    assert source.model(*channels) is not model


def test_a_later_fit_starts_from_the_last(rng, channels, monkeypatch):
    sizes = []
    step = Problem.step
    monkeypatch.setattr(Problem, "step", lambda self, mixture: sizes.append(len(mixture)) or step(self, mixture))
    source = CleanSource()
    source.model(*channels)
    cold_steps = len(sizes)
    assert len(source.model(np.concatenate([channels[0], noisy(rng, 2000)]), channels[1]).signal) == 8
    assert 0 < len(sizes) - cold_steps < cold_steps / 4


@pytest.mark.parametrize(("scale", "shift"), [(1, 1), (1, 1e7), (1e-6, 0), (1e6, 0)])
def test_a_start_from_another_signal_does_no_harm(rng, channels, scale, shift):
    source = CleanSource()
    source.model(*channels)
    clean = rng.choice([[-3.0, 0, 0], [3, 3, 0], [0, -3, 3]], 10_000)
    observed = scale * (clean + rng.normal(size=clean.shape)) + shift
    noise = scale * channels[1]
    warm, cold = (
        np.mean(((each.model(observed, noise).denoise(observed) - shift) / scale - clean) ** 2)
        for each in (source, CleanSource())
    )
    assert warm < 1.03 * cold


def test_callers_share_one_fit(channels):
    source = CleanSource()
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: source.model(*channels), range(4)))) == 1


def test_the_last_to_leave_gives_the_threads_back():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        first = one_thread()
        second = one_thread()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert threads() == {1}
        second.__exit__(None, None, None)
        assert threads() == {2}
