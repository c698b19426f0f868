"""Each kernel and curve helper, against a slow and obvious version."""

import numpy as np
import pytest

from equiquant.clean import curves
from equiquant.clean.channels import Channels
from equiquant.clean.convolution import response_matrix, richardson_lucy
from equiquant.clean.denoising.denoiser import SEGMENTS, Denoiser, Table
from equiquant.clean.fit.gauss_newton import Prior, descend, predict
from equiquant.clean.fit.problem import Problem
from equiquant.clean.fit.shapes import BENT, SINGLES, mixture_cdf
from equiquant.clean.fit.triangular import cholesky, solve, whiten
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
    np.testing.assert_allclose(response_matrix(cells, LUMPY, edges), expected, atol=1e-4)


def test_a_response_keeps_its_digits_in_a_narrow_cell_beside_an_outlier():
    noise = curves.from_curve(np.array([-1e15, -1, 1]), np.array([0, 0.2, 1]))
    np.testing.assert_allclose(
        response_matrix(np.array([0, 1e-13]), noise, np.array([0.5]))[:, 0], [0.8, 0.2], atol=1e-9
    )


def test_richardson_lucy_is_expectation_maximisation():
    rng = np.random.default_rng(0)
    chances, shares, start = rng.dirichlet(np.ones(9), 20).T.copy(), rng.dirichlet(np.ones(9)), np.full(20, 0.05)
    expected = start
    for _ in range(7):
        expected = expected * (chances.T @ (shares / (chances @ expected)))
    np.testing.assert_allclose(richardson_lucy(start, chances, shares, 7), expected, rtol=1e-6)


def test_triangular_kernels_agree_with_lapack():
    columns = np.random.default_rng(0).normal(size=(11, 30))
    matrix, vector = columns @ columns.T, columns[:, 0].copy()
    lower = cholesky(matrix)
    np.testing.assert_allclose(lower, np.linalg.cholesky(matrix), atol=1e-12)
    np.testing.assert_allclose(whiten(lower, columns), np.linalg.solve(lower, columns), atol=1e-12)
    np.testing.assert_allclose(solve(lower, vector), np.linalg.solve(matrix, vector), atol=1e-12)


@pytest.mark.parametrize("shape", SINGLES)
def test_predict_gives_a_mixtures_bins_and_their_derivatives(problem, shape):
    basis = shape.basis
    components = np.random.default_rng(0).normal(0, 0.1, (2, 2 + len(basis)))
    predicted, jacobian = predict(components, basis, problem.response)
    masses = np.diff(np.r_[0, mixture_cdf(components, basis, problem.mesh)[1:-1], 1])
    assert np.linalg.norm(predicted - masses @ problem.response.in_cells) < 1  # In standard errors.

    steps = 1e-7 * np.eye(components.size).reshape(-1, *components.shape)
    slopes = [(predict(components + step, basis, problem.response)[0] - predicted) / 1e-7 for step in steps]
    np.testing.assert_allclose(jacobian, slopes, atol=1e-3 * np.abs(jacobian).max())


def test_descend_finds_the_parameters_behind_exact_bins(problem):
    basis, truth = BENT.basis, np.array([[0, 0.3, -0.2, 0.4, -0.1]])
    target, _ = predict(truth, basis, problem.response)
    hopeless_and_cold = np.array([np.full((1, 5), 9.0), np.zeros((1, 5))])
    prior = Prior(means=np.zeros((1, 5)), precisions=np.ones((1, 5)))
    found = descend(hopeless_and_cold, prior, basis, problem.response, target)
    np.testing.assert_allclose(found.components, truth, atol=0.01)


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
