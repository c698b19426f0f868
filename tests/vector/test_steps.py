"""Each stepwise kernel against its formula."""

import numpy as np
import pytest

from equiquant.vector import VectorMap
from equiquant.vector.rules import RULES
from equiquant.vector.rules.scaling import CUBE_DIAGONAL, Scaling
from tests.vector import naive

LATTICES = [((5,), 1), ((7, 9), 2), ((4, 3, 3), 5), ((8, 8), 40)]


def placed(rule, shape, dim, rng, **settings):
    model = RULES[rule](VectorMap(dim, shape, rule, **settings).options)
    weights = rng.uniform(-1, 1, (np.prod(shape), dim)).astype(np.float32)
    model.scaling = Scaling(
        radius=2.0, extent=1.0, misfit=0.0, kurtosis=1.4, centre=np.zeros(dim), variance_shares=np.full(dim, 1 / dim)
    )
    model.place(weights)
    return model, weights.astype(float), rng.uniform(-1, 1, (12, dim)).astype(np.float32)


def assert_steps(model, weights, points, formula):
    before = weights
    for t, point in enumerate(points):
        weights = formula(weights, point.astype(float), t)
    model.step(points)
    moved = np.abs(weights - before).max()
    assert moved > 1e-3
    np.testing.assert_allclose(model.unit_points(), weights, atol=1e-3 * moved, rtol=0)
    assert model.units.wins.sum() == len(points)


@pytest.mark.parametrize(("shape", "dim"), LATTICES)
@pytest.mark.parametrize("diameter", [None, 3.0])
def test_dsom(shape, dim, diameter, rng):
    def formula(w, v, t):
        if dim > len(shape) and not diameter:
            return naive.folded_dsom(w, v, shape, 0.1, 3 * 2.5)
        return naive.dsom(w, v, shape, 0.1, 2.5, diameter / 2 if diameter else 3.5)

    assert_steps(*placed("dsom", shape, dim, rng, elasticity=2.5, diameter=diameter), formula)


def test_dsom_ignores_a_sample_on_a_unit(rng):
    model, weights, _ = placed("dsom", (6, 6), 2, rng)
    model.step(weights[[7]].astype(np.float32))
    np.testing.assert_array_equal(model.unit_points(), weights)


@pytest.mark.parametrize(("shape", "dim"), LATTICES)
@pytest.mark.parametrize("neighbourhood", ["gaussian", "bubble", "triangle"])
def test_som(shape, dim, neighbourhood, rng):
    def formula(w, v, t):
        return naive.som(w, v, shape, naive.annealed(0.5, 0.005, t, 9), naive.annealed(0.61, 0.01, t, 9), neighbourhood)

    assert_steps(*placed("som", shape, dim, rng, horizon=9, radius=0.61, neighbourhood=neighbourhood), formula)


@pytest.mark.parametrize(("shape", "dim"), LATTICES)
def test_neural_gas(shape, dim, rng):
    def formula(w, v, t):
        return naive.neural_gas(w, v, naive.annealed(0.5, 0.005, t, 9), naive.annealed(10, 0.01, t, 9))

    assert_steps(*placed("neural-gas", shape, dim, rng, horizon=9), formula)


@pytest.mark.parametrize(("shape", "dim"), [((16, 16), 2), ((5, 37), 3)])
def test_neural_field(shape, dim, rng):
    model, weights, points = placed("neural-field", shape, dim, rng, steps=150)
    side, settings = CUBE_DIAGONAL / np.sqrt(dim), model.settings.model_dump()
    assert_steps(model, weights, points[:4], lambda w, v, t: naive.neural_field(w, v, shape, side, **settings))


@pytest.mark.parametrize("shape", [(9,), (4, 5), (3, 2, 4)])
def test_mer_on_a_tangled_lattice(shape, rng):
    model, weights, points = placed("mer", shape, len(shape), rng)
    model.etas[:] = 0.003
    assert_steps(model, weights, points, lambda w, v, t: naive.mer(w, v, shape, 0.003))
