"""Codes are exactly the nearest unit, whichever way the search goes."""

import numpy as np
import pytest

from equiquant import InvalidArgument
from equiquant.jit import kernel_rows
from equiquant.vector import VectorMap, VectorQuantizer
from equiquant.vector.cosine import comparable
from equiquant.vector.nearest import Search, second_nearest
from equiquant.vector.nearest.rounding import STEPS
from equiquant.vector.nearest.search import CHEAP_INTEGERS, quickest_way
from equiquant_api.codebooks import VectorCodebook, directions
from equiquant_api.options import VectorOptions
from equiquant_api.rows import RowFormat
from tests.vector import naive


def quantizer(units):
    count, dim = np.shape(units)
    book = VectorCodebook(units, np.full(count, 1 / count), (count,))
    return VectorQuantizer(RowFormat(VectorOptions(dim=dim, shape=(count,))), (book,))


def assert_nearest(units, rows):
    """On one row by a plain scan, on all, and on a few."""
    quantize, lengths = quantizer(units), naive.distances(units, rows)
    for count in 1, len(rows), 7, 1:
        result, expected = quantize(rows[:count], distances=True), lengths[:count].min(axis=1)
        np.testing.assert_allclose(lengths[range(count), result.codes], expected, rtol=1e-13)
        np.testing.assert_allclose(result.distances, expected, rtol=1e-13)
        np.testing.assert_array_equal(quantize(rows[:count]).codes, result.codes)


@pytest.mark.parametrize("count", [1, 2, 5, 33, 200])
@pytest.mark.parametrize("dim", [1, 3, 8, 65, 301])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_size(rng, count, dim, dtype):
    assert_nearest(rng.normal(size=(count, dim)), rng.normal(size=(75, dim)).astype(dtype))


@pytest.mark.parametrize("dim", [1, 3, 40, 250])
@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1e9, 1), (0, 1e-250), (1e250, 1e248)])
def test_rows_almost_midway_between_two_units(rng, dim, offset, scale):
    units = rng.normal(size=(50, dim))
    nearest = np.argsort(naive.distances(units, units), axis=1)[:, 1]
    share = 0.5 + rng.normal(size=(50, 1)) * 10.0 ** rng.uniform(-11, -5, (50, 1))
    assert_nearest(units * scale + offset, (units * share + units[nearest] * (1 - share)) * scale + offset)


@pytest.mark.parametrize("dim", [2, 250])
def test_units_and_rows_of_wildly_different_magnitudes(rng, dim):
    for _ in range(20):
        units = rng.normal(size=(40, dim)) * 10.0 ** rng.choice([-200, -20, 0, 0, 7, 13, 16, 30, 300], (40, 1))
        assert_nearest(units, np.r_[units * rng.uniform(0.5, 1.5, units.shape), units])


WAYS = {"rows": (6, 50), "units": (70, 130), "axes": (5, 2100)}


@pytest.fixture(params=WAYS)
def size(request):
    """Units and dim, for each way to search."""
    assert quickest_way(*WAYS[request.param]) == request.param or not CHEAP_INTEGERS
    return WAYS[request.param]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("spread", [1e-1, 1e-2, 1e-3, 1e-5])
def test_units_that_crowd_in_clusters(rng, size, spread, dtype):
    """The first rows lie on lone units. For the later ones, the search in 16 bits has to give up."""
    count, dim = size
    centres = rng.normal(size=(2, dim))
    units = centres[np.arange(count) % 2] + spread * rng.normal(size=size)
    units[:2] = rng.normal(size=(2, dim))
    rows = centres[np.arange(60) % 2] + spread * rng.normal(size=(60, dim))
    assert_nearest(units, np.r_[units[:2].repeat(10, axis=0), rows].astype(dtype))


@pytest.mark.parametrize("rounded", ["row", "unit"])
def test_roundings_that_all_favour_the_second_nearest_unit(rounded):
    """In `spiked`, one value sets the step. The others fall just short of half a step, and so are rounded to 0."""
    dim = 145
    spiked = np.r_[1, np.full(dim - 1, 0.49 / STEPS)]
    flat = np.r_[0, np.full(dim - 1, 1 / 12)]
    row, direction = (spiked, flat) if rounded == "row" else (flat, spiked)
    # The origin, with a score of 0, is nearest unless their product counts.
    units = np.zeros((8, dim))
    units[-1] = direction * (row @ direction)
    assert quantizer(units)(np.tile(row, (7, 1))).codes.tolist() == [7] * 7


@pytest.mark.parametrize(("offset", "scale"), [(1e7 + 0.5, 0.1), (0, 1e-42), (0, 1e36), (1e60, 1e59)])
def test_single_rows_among_units_that_single_precision_cannot_place(rng, size, offset, scale):
    rows = rng.normal(size=(40, size[1])) * scale + offset
    assert_nearest(rng.normal(size=size) * scale + offset, rows.clip(-1e38, 1e38).astype(np.float32))


def test_units_whose_differences_overflow(rng):
    units = np.array([[-1.7e308], [-1e308], [0], [1e308], [1.7e308]])
    rows = units.repeat(10, axis=0) * rng.uniform(0.9, 1, (50, 1))
    assert quantizer(units)(rows).codes.tolist() == np.arange(5).repeat(10).tolist()


def test_a_gap_in_a_row_spoils_no_other_row(rng, size):
    units = rng.normal(size=size)
    rows = rng.normal(size=(101, size[1])).astype(np.float32)
    expected = naive.distances(units, rows).argmin(axis=1)
    rows[::7, -1] = np.nan
    rows[3::20, 0] = np.inf
    expected[::7] = expected[3::20] = -1
    np.testing.assert_array_equal(quantizer(units)(rows).codes, expected)


def test_large_coordinates():
    assert quantizer([[1e7, 0], [1e7 + 4, 0]])(np.array([[1e7 + 3, 0]] * 40, np.float32)).codes.tolist() == [1] * 40


@pytest.mark.parametrize("count", [3, 9, 500])
def test_the_first_unit_wins_a_tie_as_in_the_codebook(rng, count):
    quantize, rows = quantizer(rng.integers(4, size=(70, 3)) * 2), rng.integers(8, size=(count, 3))
    np.testing.assert_array_equal(quantize(rows).codes, quantize.codebooks[0].quantize(rows))


@pytest.mark.parametrize("repeats", [1, 3, 20])
@pytest.mark.parametrize("distances", [False, True])
def test_rows_that_are_not_finite(repeats, distances):
    result = quantizer([[0, 0], [3, 4]])([[np.nan, 0], [6, 8], [0, np.inf], [-np.inf, np.inf]] * repeats, distances)
    assert result.codes.tolist() == [-1, 1, -1, -1] * repeats
    if distances:
        np.testing.assert_array_equal(result.distances, [np.nan, 5, np.nan, np.nan] * repeats)


def test_any_layout_gives_the_same_codes(rng):
    quantize, rows = quantizer(rng.random((20, 3)) * 9), rng.integers(9, size=(60, 3))
    unaligned = np.frombuffer(b"\0" + rows.astype(float).tobytes(), offset=1).reshape(-1, 3)
    for form in rows.astype(">f4"), np.asfortranarray(rows, float), rows.tolist(), rows.astype(np.float16), unaligned:
        np.testing.assert_array_equal(quantize(form).codes, quantize(rows).codes)
    assert quantize(np.empty((0, 3)), distances=True).distances.shape == (0,)


def test_codes_take_the_smallest_type_and_have_lattice_positions(rng):
    model = VectorMap(2, (3, 50))
    model.update(rng.random((2000, 2)))
    result = model.quantize(model.codebook().values[[0, 51, 149]])
    assert result.codes.dtype == np.int16
    assert result.positions().tolist() == [[0, 0], [1, 1], [2, 49]]


@pytest.mark.parametrize("count", [1, 2, 7, 90])
@pytest.mark.parametrize("rows", [5, 30, 3000])
def test_the_second_nearest_unit_with_the_first_winning_a_tie(rng, count, rows):
    units = kernel_rows(rng.integers(5, size=(count, 3)))
    rows = kernel_rows(rng.integers(9, size=(rows, 3)) / 2)
    order = np.argsort(np.sum((rows[:, None] - units) ** 2, axis=2), axis=1, kind="stable")
    np.testing.assert_array_equal(second_nearest(rows, units, Search(units)(rows)), order[:, min(1, count - 1)])


@pytest.mark.parametrize("dim", [1, 3, 70])
def test_directions_are_those_of_the_codebook(rng, dim):
    rows = rng.normal(size=(50, dim)) * 10.0 ** rng.uniform(-300, 300, (50, 1))
    rows[0] = 0
    rows[1:4, -1] = np.nan, np.inf, -np.inf
    np.testing.assert_allclose(comparable(kernel_rows(rows), "cosine"), directions(rows), rtol=1e-15, atol=1e-16)


def test_a_codebook_of_another_size_is_refused():
    with pytest.raises(InvalidArgument, match="2 units with dim=3"):
        VectorQuantizer(RowFormat(VectorOptions(dim=3, shape=(2,))), quantizer([[0, 0], [1, 1]]).codebooks)
