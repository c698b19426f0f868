import numpy as np
import pytest

from equiquant import Codebook, ScalarMap
from tests.data import recordings
from tests.scalar.naive import best_split, entropy, taught
from tests.scalar.test_accuracy import STREAMS


def tied(seed):
    rng = np.random.default_rng(seed)
    counts = 1 + (rng.pareto(rng.uniform(0.7, 3), rng.integers(2, 40)) * rng.choice([0.5, 5])).clip(0, 3000).astype(int)
    return np.sort(rng.normal(size=len(counts))), counts, int(rng.integers(2, 20))


@pytest.mark.parametrize("seed", range(100))
def test_ties_get_the_highest_entropy(seed):
    values, counts, levels = tied(seed)
    x, cells = values.repeat(counts), min(levels, len(values))
    result = taught(x, levels=levels).quantize(x)
    (book,), shares = result.codebooks, np.bincount(result.codes) / len(x)
    assert len(book) == cells
    assert book.probabilities == pytest.approx(shares)
    assert entropy(shares) == pytest.approx(
        best_split(len(values), cells, lambda a, b: entropy(counts[a:b].sum() / len(x)))
    )
    above = values.searchsorted(book.thresholds)
    assert book.thresholds == pytest.approx((values[above - 1] + values[above]) / 2)


@pytest.mark.parametrize("seed", range(40))
def test_lloyd_max_has_the_least_error(seed):
    values, counts, levels = tied(seed)
    x = values.repeat(counts)

    def worth(a, b):
        return -counts[a:b] @ (values[a:b] - np.average(values[a:b], weights=counts[a:b])) ** 2

    error = np.sum((taught(x, levels=levels).quantize(x, objective="distortion").decode() - x) ** 2)
    assert error == pytest.approx(-best_split(len(values), min(levels, len(values)), worth))


def test_lloyd_max_of_a_gaussian_is_the_known_one(rng):
    model = taught(1.7e9 + rng.normal(size=2_000_000), levels=4)
    book = model.codebook(objective="distortion")
    assert book.values - 1.7e9 == pytest.approx([-1.510, -0.453, 0.453, 1.510], abs=0.01)
    assert book.thresholds - 1.7e9 == pytest.approx([-0.982, 0, 0.982], abs=0.01)


def test_lloyd_max_reaches_the_high_resolution_limit(rng):
    x = rng.normal(size=1_000_000)
    error = np.mean((taught(x, levels=256).quantize(x, objective="distortion").decode() - x) ** 2)
    assert error == pytest.approx(np.sqrt(3) * np.pi / 2 / 256**2, rel=0.05)


@pytest.mark.parametrize("objective", ["entropy", "distortion"])
@pytest.mark.parametrize("size", [40, 3000, 100_000])
@pytest.mark.parametrize("name", STREAMS)
def test_codebooks_are_sound(rng, name, size, objective):
    x = STREAMS[name](rng, size)
    result = taught(x, levels=16).quantize(x, objective=objective)
    (book,) = result.codebooks
    assert Codebook.from_json(book.to_json()) == book
    assert book.quantize(book.values).tolist() == list(range(16))
    assert np.array_equal(result.codes, book.quantize(x))
    assert book.probabilities == pytest.approx(np.bincount(result.codes, minlength=16) / size, abs=3e-3)


def test_the_cells_beside_a_dominant_value_are_equal(rng):
    book = taught(np.maximum(rng.normal(size=500_000), 0), levels=9).codebook()
    assert book.values[0] == 0 < book.thresholds[0]
    assert book.probabilities[1:] == pytest.approx((1 - book.probabilities[0]) / 8, rel=5e-3)


def test_rounding_to_single_precision_keeps_the_code(rng):
    x = rng.poisson(30, 50_000) / 10
    model = taught(x, levels=16)
    assert np.array_equal(model.quantize(x).codes, model.quantize(x.astype(np.float32)).codes)


@pytest.mark.parametrize("objective", ["entropy", "distortion"])
@pytest.mark.parametrize("start", [0.0, 1.0, -5e-324, 1.797e308])
def test_neighbouring_floats_get_a_cell_each(start, objective):
    x = [start, np.nextafter(start, np.inf), np.nextafter(np.nextafter(start, np.inf), np.inf)]
    assert taught(x * 5, levels=3).quantize(x, objective=objective).decode().tolist() == x


def test_real_streams_report_their_shares():
    for path in recordings("streams/*.csv"):
        x = np.loadtxt(path, delimiter=",", skiprows=1, usecols=1)
        result = taught(x, 64, levels=20).quantize(x)
        counts = np.bincount(result.codes)
        assert counts.all()
        assert len(counts) == min(20, len(set(x)))
        assert result.codebooks[0].probabilities == pytest.approx(counts / len(x), abs=3e-3)


@pytest.mark.parametrize(("far", "share"), [(-9999, 0.01), (1e9, 2e-5), (1e4, 0.5)])
def test_far_values_draw_no_lloyd_max_cells_into_the_void(rng, far, share):
    x, model = rng.normal(size=100_000), ScalarMap()
    x[rng.permutation(len(x))[: int(share * len(x))]] += far
    for batch in np.split(x, 100):
        model.update(batch)
    result = model.quantize(x, objective="distortion")
    assert len(np.unique(result.codes)) == 32
    assert np.mean((result.decode() - x) ** 2) < 0.015


def test_float32_keeps_the_codes_of_more_repeated_values_than_there_are_knots():
    x, model = np.arange(200_000) % 1000 * 0.1, ScalarMap()
    model.update(x)
    np.testing.assert_array_equal(model.quantize(x).codes, model.quantize(x.astype(np.float32)).codes)
