"""The rule `balanced`: equal cells on rows that it has not seen, and each of its kernels against a plain version."""

import copy

import numpy as np
import pytest

from equiquant import LimitExceeded
from equiquant.vector import VectorMap, VectorQuantizer
from equiquant.vector.rules.arrays import read_only
from equiquant.vector.rules.balanced.floors import find_floors
from equiquant.vector.rules.balanced.means import move_to_means
from equiquant.vector.rules.balanced.penalties import Bounds, equalise, first_choices
from equiquant.vector.rules.balanced.sample import Sample
from equiquant.vector.rules.balanced.shortlists import RANKS, shortlist
from equiquant.vector.rules.balanced.tree import cut_into_cells
from equiquant_api.codebooks import VectorCodebook, directions
from equiquant_api.options import VectorOptions
from equiquant_api.rows import RowFormat
from tests.vector import naive

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def taught(rows, units, rule="balanced", **options):
    model = VectorMap(rows.shape[1], (units,), rule, **options)
    model.update(rows)
    return model


def imbalance(model, rows):
    return model.options.units * np.sum(naive.shares(model, rows) ** 2)


def error(model, rows):
    return np.mean(model.quantize(rows, distances=True).distances ** 2)


def topics(rng, count, dim, kinds=20):
    sizes = 1 / np.arange(1, kinds + 1)
    return rng.choice(rng.normal(size=(kinds, dim)), count, p=sizes / sizes.sum()) + rng.normal(0, 0.6, (count, dim))


STREAMS = {
    "cauchy": lambda rng: rng.standard_cauchy((24_000, 1)),
    "lognormal": lambda rng: rng.lognormal(0, 2, (24_000, 3)),
    "all scales": lambda rng: rng.normal(size=(24_000, 16)) * rng.lognormal(0, 2, (24_000, 1)),
    "tight clusters": lambda rng: rng.choice(rng.normal(size=(11, 8)), 24_000) + rng.normal(0, 0.01, (24_000, 8)),
    "counts": lambda rng: rng.poisson(3, (24_000, 3)),
    "topics": lambda rng: topics(rng, 24_000, 64),
    "wide topics": lambda rng: topics(rng, 6000, 768),
    "widest topics": lambda rng: topics(rng, 4000, 4096, kinds=5),
}


@pytest.mark.parametrize("order", ["random", "sorted"])
@pytest.mark.parametrize("stream", STREAMS)
def test_cells_are_equal_on_unseen_rows(rng, stream, order):
    seen, unseen = np.split(STREAMS[stream](rng), 2)
    model = taught(seen[np.argsort(seen[:, 0])] if order == "sorted" else seen, 16)
    assert imbalance(model, unseen) < 1.1
    assert np.abs(model.codebook().probabilities - naive.shares(model, unseen)).sum() / 2 < 0.1


def test_the_error_on_clusters_is_near_that_of_k_means(rng):
    seen, unseen = np.split(topics(rng, 40_000, 64, kinds=50), 2)
    model = taught(seen, 128)
    assert imbalance(model, unseen) < 1.1
    assert error(model, unseen) < 1.1 * error(taught(seen, 128, "kmeans"), unseen)


def test_a_line_is_cut_at_its_quantiles(rng):
    values = np.sort(taught(rng.random((20_000, 1)), 8).codebook().values.ravel())
    np.testing.assert_allclose(values, (np.arange(8) + 0.5) / 8, atol=0.02)


def test_a_common_row_gets_a_cell_and_the_others_share_the_rest(rng):
    rows = np.where(rng.random((30_000, 1)) < 0.5, [0.1, 0.2, 0.3], rng.normal(size=(30_000, 3)))
    model = taught(rows[:15_000], 17)
    common = model.quantize([[0.1, 0.2, 0.3]]).codes[0]
    shares = naive.shares(model, rows[15_000:])
    assert shares[common] < 0.52
    assert 16 * np.sum((np.delete(shares, common) / (1 - shares[common])) ** 2) < 1.1


@pytest.mark.parametrize("distinct", [1, 5, 8])
def test_with_no_more_distinct_rows_than_units_each_is_kept_exactly(rng, distinct):
    rows = rng.choice(rng.normal(size=(distinct, 3)), 9000)
    model = taught(rows, 8)
    np.testing.assert_array_equal(model.quantize(rows).decode(), rows)
    assert np.count_nonzero(model.codebook().probabilities) == distinct


def test_a_half_life_follows_a_change_of_topics(rng):
    before, after = topics(rng, 20_000, 16), topics(rng, 40_000, 16)
    rows = np.concatenate([before, after[:30_000]])
    assert imbalance(taught(rows, 32, half_life=3000), after[30_000:]) < 1.1
    assert imbalance(taught(rows, 32), after[30_000:]) > 1.3


@pytest.mark.parametrize("shift", [0, 0.5])
def test_codes_keep_their_meaning_as_the_stream_goes_on(rng, shift):
    rows = rng.normal(size=(30_000, 2))
    model = taught(rows[:5000], 16, half_life=3000)
    earlier = model.quantize(rows).codes
    model.update(rows[5000:] + shift)
    assert np.mean(model.quantize(rows).codes == earlier) > (4 / 16 if shift else 0.8)  # The shift is a cell wide.


def test_a_wide_map_is_the_same_whatever_the_batches_reads_and_snapshots(rng):
    rows = topics(rng, 6000, 200)
    model = VectorMap(200, (12,), "balanced", half_life=2000)
    for part in np.array_split(rows, 7):
        model.update(part)
        model.codebook()
        model = copy.copy(model)
    whole = taught(rows, 12, half_life=2000)
    assert (model.to_bytes(), model.codebook()) == (whole.to_bytes(), whole.codebook())


def test_the_report_measures_to_the_unit_of_the_code(rng):
    rows = rng.lognormal(size=(1000, 2))
    model = taught(rows, 8)
    assert model.report().distortion == pytest.approx(error(model, rows))
    assert model.report().distortion > naive.distortion(model, rows)


def test_a_map_with_no_room_for_its_sample_is_refused():
    VectorMap(4096, (16, 16), "balanced")
    with pytest.raises(LimitExceeded, match="at most 416 units"):
        VectorMap(4096, (64, 64), "balanced")


@pytest.mark.parametrize(("count", "dim"), [(1, 3), (30_000, 3), (100, 8), (300, 700)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_search_heeds_penalties(rng, count, dim, dtype):
    book = VectorCodebook(rng.normal(size=(40, dim)), np.full(40, 1 / 40), (40,), rng.random(40) * dim)
    rows = rng.normal(size=(count + 1, dim)).astype(dtype)
    rows[-1, 0] = np.nan
    result = VectorQuantizer(RowFormat(VectorOptions(dim=dim, shape=(40,))), (book,))(rows, distances=True)
    lengths = naive.distances(book.values, rows[:-1])
    codes = (lengths**2 + book.penalties).argmin(axis=1)
    assert result.codes.tolist() == book.quantize(rows).tolist() == [*codes, -1]
    np.testing.assert_allclose(result.distances, [*lengths[range(count), codes], np.nan])


def test_a_sample_merges_repeated_rows(rng):
    rows = read_only(rng.integers(-3, 4, (500, 3)) * np.where(rng.random((500, 1)) < 0.5, -1.0, 1.0))
    sample = Sample.of(rows, on_sphere=False)
    assert sorted(sample.counts) == sorted(np.unique(rows + 0.0, axis=0, return_counts=True)[1])
    np.testing.assert_allclose(sample.to_rows(sample.points)[sample.point_of_row], rows, atol=1e-6)
    np.testing.assert_array_equal(sample.point_of_row[sample.row_of_point()], range(len(sample.points)))


def test_the_tree_cuts_equal_cells_across_the_widest_direction(rng):
    rows = read_only(rng.normal(size=(700, 2)) * [0.001, 1])
    cells = cut_into_cells(Sample.of(rows, on_sphere=False), 7, seed=0)
    assert np.bincount(cells).tolist() == [100] * 7
    assert np.count_nonzero(np.diff(cells[np.argsort(rows[:, 1])])) == 6


@pytest.mark.parametrize("on_sphere", [False, True])
def test_a_held_out_distance_is_to_the_mean_of_the_other_points(rng, on_sphere):
    shaped = directions if on_sphere else np.asarray
    sample = Sample.of(read_only(shaped(rng.normal(1, 1, (30, 5)))), on_sphere)
    unit = np.zeros((1, 5), np.float32)
    held_out = move_to_means(sample, np.zeros(30, np.int32), unit)
    points = sample.points.astype(float)
    np.testing.assert_allclose(unit, shaped(points.mean(axis=0, keepdims=True)), atol=1e-6)
    others = shaped((points.sum(axis=0) - points) / 29)
    np.testing.assert_allclose(held_out.squares, np.sum((points - others) ** 2, axis=1), rtol=1e-4)


def placed(rng, units):
    """A sample, units at the means of first cells, and all the held-out squared distances between them."""
    sample = Sample.of(read_only(rng.lognormal(size=(50 * units + 1, 3))), on_sphere=False)
    means = np.zeros((units, 3), np.float32)
    held_out = move_to_means(sample, cut_into_cells(sample, units, seed=0), means)
    squares = naive.distances(means.astype(float), sample.points.astype(float)) ** 2
    held = held_out.units >= 0
    squares[held, held_out.units[held]] = held_out.squares[held]
    return sample, means, held_out, squares


@pytest.mark.parametrize("units", [2, 6, 45])
def test_shortlists_hold_the_cheapest_units(rng, units):
    sample, means, held_out, squares = placed(rng, units)
    penalties = rng.random(units)
    lists = shortlist(sample.points, means, penalties, held_out)
    expected = np.argsort(squares + penalties, axis=1)[:, :RANKS]
    np.testing.assert_array_equal(lists.units[:, :units], expected)
    np.testing.assert_allclose(lists.squares[:, :units], np.take_along_axis(squares, expected, axis=1), rtol=1e-5)


@pytest.mark.parametrize("bound", [0.01, np.inf])
def test_equalised_cells_are_those_that_the_penalties_give(rng, bound):
    sample, means, held_out, squares = placed(rng, RANKS)
    penalties = np.zeros(RANKS)
    lists = shortlist(sample.points, means, penalties, held_out)
    cells = first_choices(lists, sample.counts, RANKS)
    equalise(lists, sample.counts, cells, penalties, Bounds(penalties - bound, penalties + bound), 50.0, 50)
    np.testing.assert_array_equal(cells.units, (squares + penalties).argmin(axis=1))
    np.testing.assert_array_equal(cells.sizes, np.bincount(cells.units))
    assert np.abs(penalties).max() <= bound
    assert (np.abs(cells.sizes - 50).max() <= 2) == (bound == np.inf)


def test_at_its_floor_a_unit_takes_about_a_cell_of_rows(rng):
    sample, means, held_out, squares = placed(rng, 45)
    cells = squares.argmin(axis=1).astype(np.int32)
    floors = find_floors(sample, cells, means, np.zeros(45), held_out, rng)
    taken = np.sum((squares + floors < squares.min(axis=1, keepdims=True)) & (cells[:, None] != range(45)), axis=0)
    assert 25 < np.median(taken) < 50
    assert taken.max() < 150
