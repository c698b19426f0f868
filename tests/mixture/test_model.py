"""What a fit says of the clean signal, beside the truth."""

import numpy as np
import pytest
from scipy.special import softmax

from equiquant.clean.mixture.source import CleanSource
from equiquant.clean.mixture.spectrum import Spectrum
from tests.mixture.signals import bursts, clusters, corners, correlated, counts, gaussian, student


def fitted(rng, signal, noise, rows=20_000, noise_rows=10_000):
    return CleanSource().model(signal(rng, rows) + noise(rng, rows), noise(rng, noise_rows))


def error_left(rng, model, signal, noise, rows=10_000):
    """The squared error after denoising, as a share of the noise's variance."""
    clean = signal(rng, rows)
    added = noise(rng, rows)
    return np.mean((model.denoise(clean + added) - clean) ** 2) / added.var(axis=0).mean()


def test_a_constellation_is_denoised_nearly_as_by_one_who_knows_it(rng):
    points = np.array([(i, q) for i in (-3, -1, 1, 3) for q in (-3, -1, 1, 3)], float)
    model = CleanSource().model(
        rng.choice(points, 40_000) + rng.normal(5, 0.7, (40_000, 2)), rng.normal(5, 0.7, (20_000, 2))
    )
    clean = rng.choice(points, 10_000)
    noisy = clean + rng.normal(5, 0.7, clean.shape)
    best = softmax(-np.sum((noisy[:, None] - 5 - points) ** 2, axis=2) / (2 * 0.7**2), axis=1) @ points
    assert len(model.signal) == 16
    assert np.mean((model.denoise(noisy) - clean) ** 2) < 1.02 * np.mean((best - clean) ** 2)
    assert np.mean(np.min(np.sum((model.draw(5000, rng)[:, None] - points) ** 2, axis=2), axis=1)) < 0.06


def test_a_thin_ring_comes_out_of_noise_with_heavy_tails(rng):
    def ring(rng, count):
        angles = rng.uniform(0, 2 * np.pi, count)
        return np.column_stack([np.cos(angles), np.sin(angles)])

    model = fitted(rng, ring, lambda rng, count: rng.laplace(0, 0.2, (count, 2)), 60_000, 30_000)
    radii = np.linalg.norm(model.draw(10_000, rng), axis=1)
    assert radii.mean() == pytest.approx(1, abs=0.02)
    assert radii.std() < 0.08  # The noise's is 0.28.


@pytest.mark.parametrize(
    ("scales", "offset"), [([1e-200, 1e-200], 0), ([1e200, 1e200], 0), ([1e-9, 1e9], 0), ([1, 1], 1e12)]
)
def test_offset_and_scale_change_nothing(rng, scales, offset):
    observed = corners(2)(rng, 5000) + rng.normal(size=(5000, 2))
    noise = rng.normal(size=(5000, 2))
    plain = CleanSource().model(observed, noise).denoise(observed)
    moved = CleanSource().model(observed * scales + offset, noise * scales - offset)
    np.testing.assert_allclose((moved.denoise(observed * scales + offset) - 2 * offset) / scales, plain, atol=0.05)


def times(source, factors):
    return lambda rng, count: source(rng, count) * factors


# A signal, its noise, and a little more than the least share of the noise that any denoiser leaves.
CASES = {
    "one dimension": (corners(1), gaussian(1), 0.3),
    "duplicate columns": (times(corners(1), [1, 1, 2]), times(gaussian(1), [1, 1, 2]), 0.3),
    "noise along one line": (corners(3), times(gaussian(1), [1, 1, 2]), 0.01),
    "a column without noise": (corners(2), times(gaussian(2), [1, 0]), 0.32),
    "weak": (gaussian(3, 0.4), gaussian(3), 0.145),
    "far above the noise": (gaussian(3, 1e4), gaussian(3), 1.01),
    "clusters beyond single precision": (lambda *at: corners(2, 1e8)(*at) + gaussian(2, 3)(*at), gaussian(2), 1.01),
    "counts": (counts(2, 2), counts(2, 0.5), 0.84),
    "counts with hardly any noise": (counts(2, 3), counts(2, 0.02), 1.02),
    "heavy tails": (corners(2), student(2, 5), 0.45),
    "hum": (gaussian(2, 0.3), corners(2, 1), 0.01),
    "clicks": (corners(2), bursts(2, 0.01, 10), 0.15),
}


@pytest.mark.parametrize(("signal", "noise", "share"), CASES.values(), ids=CASES)
def test_denoising_leaves_little_more_than_it_must(rng, signal, noise, share):
    assert error_left(rng, fitted(rng, signal, noise), signal, noise) < share


def test_constant_noise_is_only_a_shift_and_a_constant_column_stays_so(rng):
    clean = rng.normal(size=(3000, 3)) * [1, 2, 0] + 0.125
    model = CleanSource().model(clean + 0.25, np.full((10, 3), 0.25))
    np.testing.assert_allclose(model.denoise(clean + 0.25), clean, atol=1e-9)
    drawn = model.draw(20_000, rng)
    np.testing.assert_allclose(drawn.std(axis=0), clean.std(axis=0), rtol=0.03, atol=1e-12)
    assert np.all(drawn[:, 2] == 0.125)


@pytest.mark.parametrize(("dim", "rows", "noise_rows"), [(2, 20, 20), (30, 30, 30), (30, 5000, 30), (100, 12, 12)])
def test_few_rows_do_no_harm(rng, dim, rows, noise_rows):
    model = fitted(rng, gaussian(dim, 4), gaussian(dim), rows, noise_rows)
    assert error_left(rng, model, gaussian(dim, 4), gaussian(dim), 2000) < 1.15


@pytest.mark.parametrize(
    ("dim", "rows", "noise"), [(40, 4000, gaussian), (300, 1200, correlated), (4096, 96, gaussian)]
)
def test_clusters_in_many_dimensions(rng, dim, rows, noise):
    signal = clusters(dim, 4)
    model = fitted(rng, signal, noise(dim), rows, rows // 3)
    assert error_left(rng, model, signal, noise(dim), 200) < 0.12
    assert model.draw(1000, rng).var(axis=0).sum() == pytest.approx(signal(rng, 1000).var(axis=0).sum(), rel=0.2)


def test_a_signal_that_fills_many_dimensions_gets_wieners_filter(rng):
    model = fitted(rng, gaussian(200), gaussian(200), 1500, 500)
    assert error_left(rng, model, gaussian(200), gaussian(200), 500) < 0.52
    assert model.draw(500, rng).var() == pytest.approx(1, rel=0.06)


@pytest.mark.parametrize(("rate", "size"), [(3e-4, 30), (2e-3, 10)])
def test_rare_bursts_are_kept_and_drawn(rng, rate, size):
    model = fitted(rng, bursts(3, rate, size), gaussian(3), 60_000)
    pulses = bursts(3, 1, size)(rng, 500)
    assert np.mean((model.denoise(pulses + rng.normal(size=(500, 3))) - pulses) ** 2) < 1.5
    assert np.mean(model.denoise(rng.normal(size=(500, 3))) ** 2) < 0.01
    assert np.mean(np.linalg.norm(model.draw(200_000, rng), axis=1) > size / 3) == pytest.approx(rate, rel=0.5)


@pytest.mark.parametrize("dim", [2, 100])
@pytest.mark.parametrize("distance", [50, 1e6, 1e305])
def test_a_row_beyond_all_that_was_seen_keeps_its_signal(rng, dim, distance):
    model = fitted(rng, clusters(dim, 3, 3), gaussian(dim), 2000, 1000)
    rows = bursts(dim, 1, distance)(rng, 20)
    assert np.linalg.norm(model.denoise(rows) - rows, axis=1).max() < 0.5


@pytest.mark.parametrize("dim", [2, 100])
def test_glitches_in_either_channel_bend_nothing(rng, dim):
    signal = clusters(dim, 3, 4)
    observed = signal(rng, 4000) + rng.normal(size=(4000, dim))
    noise = rng.normal(size=(2000, dim))
    observed[:3, 0] = 1e4, -1e30, 1.7e308
    noise[:2, 1] = 1e5, -1.7e308
    assert error_left(rng, CleanSource().model(observed, noise), signal, gaussian(dim), 1000) < 0.3


def test_noise_with_vast_glitches_along_a_line_is_fitted(rng):
    noise = rng.normal(size=(4000, 6))
    noise[:12] += rng.normal(0, 3e8, (12, 1)) * rng.normal(size=6)
    model = CleanSource().model(corners(6, 4)(rng, 4000) + rng.permutation(noise), noise)
    assert error_left(rng, model, corners(6, 4), gaussian(6), 1000) < 1


def test_a_rows_result_does_not_depend_on_its_batch(rng):
    model = fitted(rng, corners(2), student(2, 5))
    rows = rng.normal(0, 3, (3000, 2))
    np.testing.assert_allclose(model.denoise(rows)[1500:1503], model.denoise(rows[1500:1503]), atol=1e-6)


def test_a_spectrum_is_flat_for_white_rows_however_few(rng):
    rows = rng.normal(size=(100, 400))
    rows[:, 0] *= 10
    spectrum = Spectrum.of(rows)
    assert spectrum.values[0] == pytest.approx(100, rel=0.3)
    np.testing.assert_allclose([*spectrum.values[2:-2], spectrum.rest], 1, atol=0.25)
