"""The kernels and the step of the fit, beside slow and obvious versions."""

import numpy as np
import pytest
from scipy.spatial.distance import mahalanobis
from scipy.stats import multivariate_normal

from equiquant.clean.mixture.density import Block, Density, Moments
from equiquant.clean.mixture.em import Problem
from equiquant.clean.mixture.gaussians import Mixture
from equiquant.clean.mixture.points import Points


def random_mixture(rng, components, dim):
    roots = rng.normal(size=(components, dim, dim + 3)) / np.sqrt(dim)
    return Mixture(rng.dirichlet(np.full(components, 5)), rng.normal(size=(components, dim)), roots @ roots.mT)


def weighted_densities(mixture, rows):
    parts = zip(mixture.weights, mixture.means, mixture.covariances, strict=True)
    return np.array([weight * multivariate_normal(mean, cov).pdf(rows[:, None]) for weight, mean, cov in parts])


@pytest.mark.parametrize(("dim", "count"), [(1, 2), (2, 32), (3, 1000), (20, 77)])
def test_kernels_agree_with_plain_sums(rng, dim, count):
    mixture = random_mixture(rng, 5, dim)
    rows = mixture.draw(count, rng)
    densities = weighted_densities(mixture, rows)
    shares = densities / densities.sum(axis=0)
    offsets = rows - mixture.means[:, None]
    density = Density(mixture)
    block = Block(rows)

    found = density.likelihoods(block)
    np.testing.assert_allclose((found.parts / found.totals)[:, :count], shares, atol=1e-3)
    constant = dim / 2 * np.log(2 * np.pi)
    np.testing.assert_allclose(found.logarithms()[:count] - constant, np.log(densities.sum(axis=0)), atol=2e-3)
    pairs = list(zip(mixture.means, np.linalg.inv(mixture.covariances), strict=True))
    nearest = [min(mahalanobis(row, *pair) for pair in pairs) for row in rows]
    np.testing.assert_allclose(np.sqrt(found.squares[:count]), nearest, rtol=1e-3)

    weights = np.zeros(block.width, np.float32)
    weights[:count] = rng.integers(1, 4, count)
    moments = Moments.zeros(5, dim)
    density.add_moments(moments, block, weights, found)
    masses = shares * weights[:count]
    close = {"rtol": 1e-3, "atol": 0.02}
    np.testing.assert_allclose(moments.counts, masses.sum(axis=1), **close)
    np.testing.assert_allclose(moments.offsets, np.einsum("kr,kri->ki", masses, offsets), **close)
    np.testing.assert_allclose(moments.products, np.einsum("kr,kri,krj->kij", masses, offsets, offsets), **close)

    gains = rng.normal(size=(5, dim, dim)).astype(np.float32)
    intercepts = rng.normal(size=(5, dim)).astype(np.float32)
    expected = shares.T @ intercepts + np.einsum("kr,kij,krj->ri", shares, gains, offsets)
    np.testing.assert_allclose(density.blend(block, found, gains, intercepts), expected, atol=5e-3)


def test_one_step_is_exact_under_gaussian_noise(rng):
    noise = random_mixture(rng, 1, 5)
    rows = rng.normal(3, 4, (2000, 5))
    problem = Problem(Points(rows), noise, lambda excess, counts: (excess, counts))
    fitted = problem.step(Mixture.single(np.zeros(5), np.eye(5))).mixture
    np.testing.assert_allclose(fitted.means[0], rows.mean(axis=0) - noise.means[0], atol=1e-3)
    np.testing.assert_allclose(fitted.covariances[0], np.cov(rows.T, bias=True) - noise.covariances[0], atol=1e-2)


def test_steps_find_a_narrow_signal_under_noise_of_two_widths(rng):
    signal = Mixture.single(np.array([1.0, -1]), np.diag([0.3, 0.05]))
    noise = Mixture(np.array([0.7, 0.3]), np.zeros((2, 2)), np.array([0.5 * np.eye(2), 9 * np.eye(2)]))
    points = Points(signal.plus(noise).draw(100_000, rng))
    problem = Problem(points, noise.widened(-points.lost_variance), lambda excess, counts: (excess.clip(0), counts))
    fitted = problem.improve(Mixture.single(np.zeros(2), 5 * np.eye(2)), steps=20, tolerance=0.01).mixture
    np.testing.assert_allclose(fitted.means, signal.means, atol=0.015)
    np.testing.assert_allclose(fitted.covariances, signal.covariances, atol=0.015)


def test_a_merged_component_has_the_moments_of_both(rng):
    pair = random_mixture(rng, 2, 3)
    rows = pair.draw(200_000, rng)
    merged = pair.merged(np.array([0]), np.array([1]))
    np.testing.assert_allclose(merged.means[0], rows.mean(axis=0), atol=0.02)
    np.testing.assert_allclose(merged.covariances[0], np.cov(rows.T), atol=0.04)


def test_pooled_points_lose_the_variance_that_they_say(rng):
    rows = rng.normal(size=(50_000, 2))
    points = Points(rows)
    assert sum(block.count for block, _ in points.blocks) < 1500
    np.testing.assert_allclose(points.covariance.diagonal() + points.lost_variance, rows.var(axis=0), atol=3e-4)
