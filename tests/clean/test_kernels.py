"""Each kernel and curve helper, against a slow and obvious version."""

import numpy as np
import pytest
from scipy.special import logit, ndtr, softmax

from equiquant.clean import curves
from equiquant.clean.channels import Channels
from equiquant.clean.convolution import response_matrix, richardson_lucy
from equiquant.clean.denoising.denoiser import SEGMENTS, Denoiser, Table
from equiquant.clean.detection import SLACK, WINDOW_SHARES, _fullest_ranks, _narrowest_widths
from equiquant.clean.fit import shapes
from equiquant.clean.fit.gauss_newton import Prior, descend
from equiquant.clean.fit.likelihood import BEND_STEP, TAIL_STEP, _merged_cells
from equiquant.clean.fit.prediction import predict
from equiquant.clean.fit.problem import Problem, misfit_of
from equiquant.clean.fit.response import response_of
from equiquant.clean.fit.seeds import MOST_SHARE, SHARE_PRECISION, best_alone, first_prior, seeds_of, with_best_seed
from equiquant.clean.fit.shapes import BENT, COARSE, FINE, GAUSSIAN, SINGLES, mixture_cdf
from equiquant.clean.fit.weighting import MOST_MISSING
from equiquant.clean.matrices import cholesky, eigensystem, gram, product, solve, whiten
from equiquant.clean.report import POINTS, mutual_information
from equiquant_api.codebooks import entropy_bits
from equiquant_api.options import ScalarOptions
from equiquant_api.rows import RowFormat
from tests.clean.signals import gamma, gaussian, mixed

# Even from -1 to 0 and from 2 to 3, with a void between and an atom of 0.3 at 0.
LUMPY = curves.from_curve(np.array([-1.0, 0, 0, 2, 3]), np.array([0, 0.2, 0.5, 0.5, 1]))


@pytest.fixture(scope="module")
def problem():
    model, _, _ = mixed(gamma, gaussian(1))
    return Problem(Channels(model.distribution("observed"), model.distribution("noise"), curves.UNBOUNDED))


def test_a_response_is_the_mean_over_points_of_each_cell():
    cells, edges = np.array([-5, -0.7, 0.1, 0.1, 0.4, 6]), np.array([-1.2, 0.3, 0.35, 2.9])
    points = cells[:-1, None] + np.diff(cells)[:, None] * (np.arange(20_000) + 0.5) / 20_000
    under = LUMPY.cdf(edges[:, None, None] - points).mean(axis=2)
    expected = np.diff(under, axis=0, prepend=0, append=1)
    np.testing.assert_allclose(response_matrix(cells, LUMPY, edges), expected.T, atol=1e-4)


def test_a_response_keeps_its_digits_in_a_narrow_cell_beside_an_outlier():
    noise = curves.from_curve(np.array([-1e15, -1, 1]), np.array([0, 0.2, 1]))
    np.testing.assert_allclose(response_matrix(np.array([0, 1e-13]), noise, np.array([0.5]))[0], [0.8, 0.2], atol=1e-9)


def test_richardson_lucy_is_expectation_maximisation():
    rng = np.random.default_rng(0)
    chances, shares, start = rng.dirichlet(np.ones(9), 20).T.copy(), rng.dirichlet(np.ones(9)), np.full(20, 0.05)
    expected = start
    for _ in range(7):
        expected = expected * (chances.T @ (shares / (chances @ expected)))
    np.testing.assert_allclose(richardson_lucy(start, chances.T.copy(), shares, 7), expected, rtol=1e-6)


def test_matrix_kernels_agree_with_lapack():
    columns = np.random.default_rng(0).normal(size=(11, 30))
    matrix, vector = columns @ columns.T, columns[:, 0].copy()
    lower = cholesky(matrix)
    np.testing.assert_allclose(lower, np.linalg.cholesky(matrix), atol=1e-12)
    np.testing.assert_allclose(whiten(lower, columns), np.linalg.solve(lower, columns), atol=1e-12)
    np.testing.assert_allclose(solve(lower, vector), np.linalg.solve(matrix, vector), atol=1e-12)
    np.testing.assert_allclose(gram(columns), matrix, atol=1e-12)
    np.testing.assert_allclose(product(matrix, columns), matrix @ columns, atol=1e-12)


@pytest.mark.parametrize("values", [np.arange(7.0), np.zeros(7), np.ones(7), [0, 0, 1, 1, 1, 1e3, 1e9]])
def test_an_eigensystem_rebuilds_its_matrix(values):
    axes, _ = np.linalg.qr(np.random.default_rng(0).normal(size=(7, 7)))
    matrix = axes * values @ axes.T
    found, vectors = eigensystem(matrix)
    np.testing.assert_allclose(found, values, atol=1e-13 * max(values))
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(7), atol=1e-13)
    np.testing.assert_allclose(vectors * found @ vectors.T, matrix, atol=1e-13 * max(values))


def slow_edges(component, basis, slices):
    log_slopes = np.interp(slices.scores, COARSE.scores, component[2:] @ basis)
    edges = np.r_[0, np.cumsum(slices.widths * np.exp(log_slopes))]
    return component[1] + edges - edges[len(edges) // 2]


def slow_cdf(components, basis, slices, x):
    ranks = np.r_[0, slices.masses.cumsum()]
    return softmax(components[:, 0]) @ [np.interp(x, slow_edges(each, basis, slices), ranks) for each in components]


def slow_bins(components, basis, mesh, in_cells):
    """In double precision, from the mass that the coarse slices put in each cell."""
    return np.diff(np.r_[0, slow_cdf(components, basis, COARSE, mesh[1:-1]), 1]) @ in_cells


@pytest.mark.parametrize("shape", SINGLES)
def test_predict_gives_a_mixtures_bins_and_their_derivatives(problem, shape):
    components = np.random.default_rng(0).normal(0, 0.1, (2, 2 + len(shape.basis)))
    found = predict(components, shape.basis, problem.least_squares.response)
    in_cells = problem.response_matrix @ problem.weighting.whitener.T
    expected = slow_bins(components, shape.basis, problem.mesh, in_cells)
    np.testing.assert_allclose(found.bins, expected, atol=1e-3)  # In standard errors.

    steps = 1e-7 * np.eye(components.size).reshape(-1, *components.shape)
    slopes = [(slow_bins(components + step, shape.basis, problem.mesh, in_cells) - expected) / 1e-7 for step in steps]
    np.testing.assert_allclose(found.jacobian, slopes, atol=1e-5 * np.abs(slopes).max())


@pytest.mark.parametrize("bins", [1, 7, 32, 33, 130])
@pytest.mark.parametrize(("median", "width"), [(0, 1), (1e8, 1), (-1e8, 1), (1e8 + 0.01, 1e-3), (0.3, 1e-5), (0, 1e9)])
def test_single_precision_holds_for_far_narrow_and_wide_components(bins, median, width):
    rng = np.random.default_rng(0)
    mesh = np.sort(np.add.outer([-1e8, 0, 1e8], np.r_[0.01, 0.3, rng.normal(0, 2, 200)]), axis=None)
    chances, whitener = rng.random((len(mesh) - 1, bins)), np.tril(rng.normal(size=(bins, bins))) / bins**0.5
    components = np.array([[0, median, np.log(width)]])
    found = predict(components, GAUSSIAN.basis, response_of(mesh, chances, whitener))
    np.testing.assert_allclose(found.bins, slow_bins(components, GAUSSIAN.basis, mesh, chances @ whitener.T), atol=1e-5)


@pytest.mark.parametrize("shape", SINGLES)
def test_a_mixtures_cdf_and_a_components_dip(shape):
    components = np.random.default_rng(1).normal(0, 0.4, (3, 2 + len(shape.basis)))
    x = np.linspace(-30, 30, 1001)
    expected = slow_cdf(components, shape.basis, FINE, x)
    np.testing.assert_allclose(mixture_cdf(components, shape.basis, x), expected, atol=1e-12)
    for component in 2 * components:
        density = np.exp(-(COARSE.scores**2) / 2 - component[2:] @ shape.basis)
        dip = max(min(density[: i + 1].max(), density[i:].max()) - density[i] for i in range(len(density)))
        cost = shapes.DIP_COST * min(dip / density.max() / shapes.FULL_DIP, 1)
        assert shapes.dip_cost(component, shape.basis) == pytest.approx(cost, abs=1e-9)


def test_descend_finds_the_parameters_behind_exact_bins(problem):
    basis, response, truth = BENT.basis, problem.least_squares.response, np.array([[0, 0.3, -0.2, 0.4, -0.1]])
    target = predict(truth, basis, response).bins
    hopeless, cold, none = np.full((1, 5), 9.0), np.zeros((1, 5)), np.empty((0, 5))
    prior = Prior(means=np.zeros((1, 5)), precisions=np.ones((1, 5)))
    for start, rival in ((hopeless, cold), (cold, hopeless), (cold, none)):
        found = descend(predict(start, basis, response), rival, prior, basis, response, target)
        np.testing.assert_allclose(found.prediction.components, truth, atol=0.01)
        np.testing.assert_allclose(found.factor @ found.factor.T, found.prediction.gram + np.eye(5), atol=1e-6)


def test_the_next_seed_is_the_one_that_lowers_the_misfit_most(problem):
    target, response, _ = problem.least_squares
    seeds = seeds_of(problem)
    alone = best_alone(seeds)
    assert alone[0, 1] == seeds.medians[np.argmin((seeds.departures**2).sum(axis=0))]

    fit = descend(predict(alone, GAUSSIAN.basis, response), alone[:0], first_prior(), GAUSSIAN.basis, response, target)
    residuals = target - fit.prediction.bins
    changes = seeds.departures + residuals[:, None]
    undone = np.linalg.solve(fit.factor, fit.prediction.jacobian @ changes)
    shares = residuals @ changes / ((changes**2).sum(axis=0) - (undone**2).sum(axis=0) + SHARE_PRECISION)
    best = np.argmax(np.abs(shares) * (residuals @ changes))
    grown = with_best_seed(fit, seeds, target)
    np.testing.assert_allclose(grown[1, 1:], [seeds.medians[best], np.log(seeds.widths[best])])
    assert softmax(grown[:, 0])[1] == pytest.approx(min(shares[best], MOST_SHARE))


def test_the_misfit_is_a_chi_square_and_poissons_excess(problem):
    shares, factor, samples = problem.weighting.errors
    fitted = shares * np.random.default_rng(0).uniform(0, 2, len(shares))
    fitted[3] = 0
    chi_square, excess = misfit_of(problem.weighting.whitener @ fitted, problem.least_squares)
    assert chi_square == pytest.approx((shares - fitted) @ np.linalg.solve(factor @ factor.T, shares - fitted))
    missing = (1 - fitted / shares).clip(0, MOST_MISSING)
    assert excess == pytest.approx(samples @ (-2 * np.log1p(-missing) - 2 * missing - missing**2))


def test_windows_are_the_best_of_those_that_start_at_a_knot(problem):
    for channel in (LUMPY, problem.observed):
        end_ranks = channel.below + WINDOW_SHARES[:, None]
        all_widths = np.where(end_ranks <= 1, channel.quantiles(end_ranks.clip(0, 1)) - channel.knots, np.inf)
        widths = _narrowest_widths(channel.knots, channel.ranks)
        np.testing.assert_allclose(widths, all_widths.min(axis=1) * SLACK)
        starts, ends = _fullest_ranks(channel.knots, channel.ranks, widths)
        all_shares = channel.cdf(channel.knots + widths[:, None]) - channel.below
        np.testing.assert_allclose(ends - starts, all_shares.max(axis=1))
        np.testing.assert_allclose(starts, channel.below[all_shares.argmax(axis=1)])


def test_thinning_keeps_an_edge_for_each_step_in_bend_and_log_odds():
    edges = np.sinh(np.linspace(-2, 2, 900))
    ranks = ndtr(edges)
    bends = np.abs(np.diff(np.diff(ranks) / np.diff(edges))) * np.maximum(np.diff(edges)[:-1], np.diff(edges)[1:])
    steps = np.floor(np.sqrt(bends).cumsum() / BEND_STEP + logit(ranks[1:-1]) / TAIL_STEP)
    is_kept = np.r_[True, True, np.diff(steps) > 0, True]
    kept, masses = _merged_cells(edges, ranks)
    np.testing.assert_array_equal(kept, edges[is_kept])
    np.testing.assert_allclose(masses, np.diff(ranks[is_kept]))


def test_mutual_information_is_the_codes_entropy_less_its_equivocation(problem):
    observed, noise, levels = problem.observed, problem.noise, 8
    clean = curves.from_curve(np.array([-1.0, 0, 3]), np.array([0, 0.6, 1]))
    values = clean.quantiles((np.arange(POINTS) + 0.5) / POINTS).reshape(levels, -1, 1)
    under = noise.cdf(curves.edges_at(observed, np.arange(1, levels) / levels) - values).mean(axis=1)
    given_cell = np.diff(under, prepend=0, append=1)
    expected = entropy_bits(given_cell.mean(axis=0)) - np.mean([entropy_bits(each) for each in given_cell])
    assert mutual_information(observed, noise, clean, levels) == pytest.approx(expected)


@pytest.mark.parametrize("dtype", ["f4", ">f8", "i2"])
def test_the_denoiser_reads_each_columns_table(dtype):
    rng = np.random.default_rng(0)
    noisy = rng.normal(0, 2, (3, 300)).astype(dtype).T
    tables = [Table(np.sort(rng.normal(size=SEGMENTS)), *rng.normal(size=(2, SEGMENTS))) for _ in range(3)]
    cleaned = Denoiser(RowFormat(ScalarOptions(columns=3)), tables, (-2.0, 3.0))(noisy)
    for table, y, x in zip(tables, noisy.T, cleaned.T, strict=True):
        segments = table.starts[1:].searchsorted(y, "right")
        start, level, slope = (field[segments] for field in table)
        np.testing.assert_allclose(x, np.clip(level + slope * (y - start), -2, 3))


def test_clipping_piles_mass_on_the_bounds():
    inside = curves.clipped(LUMPY, (-0.5, 2.5))
    assert inside.knots.tolist() == [-0.5, 0, 2, 2.5]
    np.testing.assert_allclose(inside.upto - inside.below, [0.1, 0.3, 0, 0.25])


@pytest.mark.parametrize("unit", [1, 1e-300, 1e300])
def test_moments_hold_at_any_scale(unit):
    values, ranks = curves.to_curve(LUMPY)
    samples = LUMPY.quantiles((np.arange(100_000) + 0.5) / 100_000)
    found = np.array(curves.moments(curves.from_curve(values * unit, ranks))) / unit
    np.testing.assert_allclose(found, [samples.mean(), samples.std()], rtol=1e-6)


def test_edges_step_off_a_repeated_value():
    assert curves.edges_at(LUMPY, np.array([0.1, 0.3, 0.4, 0.75])).tolist() == [-0.5, 1, 2.5]
