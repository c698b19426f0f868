"""Solves in continuous use."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import equiquant
from equiquant import ScalarMap
from equiquant.clean import warm_up
from tests.clean.signals import LEVELS, gamma, gaussian, mixed, rank_error, two_modes


def test_a_solve_is_reused_until_the_channels_move_past_their_error():
    model, _, noisy = mixed(gamma, gaussian(1))
    first = model.distribution("clean")
    model.update(noisy[:1000])
    assert model.distribution("clean") is first
    model.update(noisy[:5000] + 1)
    assert model.distribution("clean") is not first


def test_many_more_samples_earn_a_new_solve():
    model, _, noisy = mixed(gamma, gaussian(1))
    first = model.distribution("clean")
    model.update(noisy)
    assert model.distribution("clean") is not first


def test_a_refusal_ends_when_a_signal_begins():
    model, _, _ = mixed(gaussian(0), gaussian(1))
    assert model.report().not_ready
    model.update(np.random.default_rng(1).normal(0, 3, 5000))
    assert model.report().not_ready is None


def test_threads_share_one_solve():
    warm_up()
    model, _, _ = mixed(two_modes, gaussian(0.6))
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(model.distribution, ["clean"] * 8))
    assert all(each is found[0] for each in found)


def test_a_restored_map_solves_afresh_to_the_same_answer():
    model, _, _ = mixed(two_modes, gaussian(0.6), half_life=50_000)
    rng = np.random.default_rng(1)
    for _ in range(10):
        model.codebook("clean")
        model.update(two_modes(rng, 10_000) + rng.normal(0, 0.6, 10_000))
        model.update(rng.normal(0, 0.6, 10_000), channel="noise")
    bounds, restored = model.intervals(), equiquant.from_bytes(model.to_bytes()).quantiles(LEVELS, "clean")
    assert ((bounds.lower < restored) & (restored < bounds.upper)).all()


def test_the_codebook_follows_a_noise_level_through_rare_pauses():
    rng, model = np.random.default_rng(0), equiquant.ScalarMap(half_life=100_000)
    clean = gamma(rng, 100_000)
    for level in (0.5, 1.5, 0.8):
        errors = []
        for turn in range(1, 101):
            model.update(gamma(rng, 9000) + rng.normal(0, level, 9000))
            model.update(rng.normal(0, level, 1000), channel="noise")
            if turn % 4 == 0:
                errors.append(rank_error(model, clean))
        assert model.report().noise_level == pytest.approx(level, rel=0.02)
        assert errors[-1] < 0.02
        assert max(errors) < 0.05


def test_a_small_new_mode_between_two_old_ones_ends_a_solves_reuse(rng):
    def draw(count, middle):
        return rng.choice([0, middle, 100.0], count, p=[0.13, 0.1, 0.77]) + rng.normal(size=count)

    model = ScalarMap()
    model.update(draw(100_000, 30))
    model.update(rng.normal(0, 0.5, 100_000), "noise")
    assert model.cdf(50, "clean") == pytest.approx(0.23, abs=0.005)
    model.update(draw(20_000, 70))
    assert model.cdf(50, "clean") == pytest.approx(0.13 + 0.1 * 5 / 6, abs=0.005)
