"""Options, reports and warming up."""

import doctest
import sys

import numpy as np
import pytest
from numba.core.dispatcher import Dispatcher

from equiquant import InvalidArgument, LimitExceeded
from equiquant.vector import VectorMap, warm_up
from equiquant.vector import map as map_module
from equiquant.vector.channel import train
from equiquant.vector.rules import RULES
from tests.vector import naive


def fed(observed, noise, rule="kmeans", shape=(20,)):
    model = VectorMap(observed.shape[1], shape, rule)
    model.update(observed)
    model.update(noise, "noise")
    return model


def test_the_docstring_example():
    assert doctest.testmod(map_module) == (0, 3)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"rule": "lvq"}, InvalidArgument, "choose from dsom, mer"),
        (
            {"halflife": 5},
            InvalidArgument,
            "halflife is not an option here; choose from metric, topology, learning_rate",
        ),
        ({"half_life": 5}, InvalidArgument, "half_life is not an option of the rule dsom, only of kmeans, balanced"),
        ({"elasticity": 0}, InvalidArgument, "elasticity"),
        ({"learning_rate": np.nan}, InvalidArgument, "learning_rate"),
        ({"rule": "som", "horizon": 2.5}, InvalidArgument, "horizon"),
        ({"rule": "som", "neighbourhood": "hat"}, InvalidArgument, "bubble"),
        ({"rule": "mer", "dim": 3}, InvalidArgument, r"3 dimensions and the shape \(16, 16\)"),
        ({"rule": "mer", "shape": (1, 9)}, InvalidArgument, "2 or more units"),
        ({"rule": "neural-field", "shape": (9,)}, InvalidArgument, "two axes"),
        ({"rule": "neural-field", "shape": (100, 100)}, LimitExceeded, "neural field"),
        ({"dim": 4096, "shape": (128, 128)}, LimitExceeded, "state"),
    ],
)
def test_options_that_cannot_be_honoured_are_refused(options, error, message):
    with pytest.raises(error, match=message):
        VectorMap(**{"dim": 2} | options)


@pytest.mark.parametrize("count", [50, 6000])
@pytest.mark.parametrize("rule", ["dsom", "kmeans", "mer"])
def test_a_rule_trained_outside_a_map_gives_the_maps_codebook(rng, rule, count):
    rows = rng.random((count, 2))
    model = VectorMap(2, (3, 4), rule)
    model.update(rows)
    assert train(model.options, [rows[:7], rows[7:]]) == model.codebook()


def test_the_quantizer_is_kept_until_the_map_changes(rng):
    model = fed(rng.random((99, 2)), np.zeros((0, 2)))
    first = model.quantizer()
    model.update([])
    assert model.quantizer() is first
    model.update([[5, 5]])
    assert model.codebook().values.max() == 5 > first.codebooks[0].values.max()


@pytest.mark.parametrize("count", [300, 5000])
def test_the_report_describes_the_latest_rows(rng, count):
    rows, model = rng.random((count, 6)), VectorMap(6, (4, 6), elasticity=0.5)
    model.update(rows)
    report, units = model.report(), model.codebook().values
    lengths = naive.distances(units, rows[-1024:])
    y, x = np.divmod(lengths.argsort(axis=1)[:, :2], 6)
    assert report.distortion == pytest.approx(np.mean(lengths.min(axis=1) ** 2))
    assert report.topographic_error == np.mean((np.ptp(y, axis=1) > 1) | (np.ptp(x, axis=1) > 1)) > 0
    shares = np.bincount(model.quantize(rows).codes, minlength=24) / count
    assert np.abs(report.hit_shares.ravel() - shares).sum() / 2 < 0.15
    assert 2**report.entropy == pytest.approx(np.prod(report.hit_shares**-report.hit_shares))
    between = naive.distances(units, units)
    assert report.u_matrix[0, 0] == pytest.approx(between[0, [1, 6]].mean())
    assert report.u_matrix[1, 2] == pytest.approx(between[8, [2, 7, 9, 14]].mean())
    assert report.activations is None


@pytest.mark.parametrize("rule", ["dsom", "som", "neural-gas", "kmeans"])
def test_one_unit(rule):
    model = fed(np.array([[1.0], [3.0]]), np.zeros((0, 1)), rule, (1,))
    report = model.report()
    assert (report.entropy, report.topographic_error, report.u_matrix.tolist()) == (0, 0, [0])


def test_nothing_is_compiled_after_warming_up(rng):
    def signatures():
        modules = [
            module
            for name, module in sys.modules.items()
            if name.startswith(("equiquant.vector.", "equiquant.clean.mixture."))
        ]
        return {f: len(f.signatures) for module in modules for f in vars(module).values() if isinstance(f, Dispatcher)}

    warm_up()
    before = signatures()
    for rule in RULES:
        for shape, dtype in ((3, 3), np.float32), ((4,), np.int64), ((2, 2, 2), np.uint8):
            if rule != "neural-field" or len(shape) == 2:
                model, rows = VectorMap(len(shape), shape, rule), rng.integers(3, size=(2000, len(shape))).astype(dtype)
                for count in 1, 2, 9, 2000, 2000, 2000:
                    model.update(rows[:count]), model.update(rows[:count] // 9, "noise")
                    model.quantize(rows[:count], distances=count > 1), model.report()
                model.codebook("clean"), model.denoise(rows), model.report("clean", rows)
    assert signatures() == before
