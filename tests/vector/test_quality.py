"""What each rule is for."""

import numpy as np
import pytest
from minisom import MiniSom
from PIL import Image
from sklearn.datasets import load_digits, load_sample_image
from sklearn.preprocessing import scale

from equiquant.vector import VectorMap
from tests.data import recordings
from tests.vector.naive import distances, distortion, shares


def learned(rows, shape, rule, **settings):
    model = VectorMap(rows.shape[1], shape, rule, **settings)
    model.update(rows)
    return model


def folded_share(model):
    grid = model.codebook().values.reshape(*model.options.shape, 2)
    a, b = grid[1:, 1:] - grid[:-1, :-1], grid[:-1, 1:] - grid[1:, :-1]
    flipped = np.mean(a[..., 0] * b[..., 1] < a[..., 1] * b[..., 0])
    return min(flipped, 1 - flipped)


@pytest.mark.parametrize(("rule", "limit"), [("dsom", 3.0), ("som", 2.8), ("neural-gas", 2.8), ("kmeans", 2.8)])
def test_distortion_on_the_unit_square(rng, rule, limit):
    assert 1000 * distortion(learned(rng.random((20_000, 2)), (8, 8), rule), rng.random((20_000, 2))) < limit


@pytest.mark.parametrize(("rule", "rows"), [("dsom", 9000), ("som", 20_000)])
def test_a_long_lattice_lies_along_long_data(rng, rule, rows):
    model = learned(rng.random((rows, 2)) * [1, 2] @ [[0.8, 0.6], [-0.6, 0.8]], (16, 8), rule)
    assert model.report().topographic_error < 0.05
    assert folded_share(model) == 0


def test_the_neural_field_orders_a_random_sheet(rng):
    model = learned(rng.random((1024, 2)), (16, 16), "neural-field")
    model._channels["observed"].rule().place(rng.uniform(-1.2, 1.2, (256, 2)))
    assert model.report().topographic_error > 0.9
    model.update(rng.random((7000, 2)))
    assert model.report().topographic_error < 0.1


@pytest.mark.parametrize("dim", [1, 2, 3, 10])
def test_dsom_does_not_shrink_to_a_knot_on_a_gaussian(rng, dim):
    rows, shape = rng.normal(size=(20_000, dim)), (8, 8)[:dim]
    assert distortion(learned(rows, shape, "dsom"), rows) < 2 * distortion(learned(rows, shape, "kmeans"), rows)


@pytest.mark.parametrize(("rule", "settings"), [("dsom", {"elasticity": 2.5}), ("kmeans", {"half_life": 400})])
def test_drift_is_followed(rng, rule, settings):
    quadrants = np.concatenate([rng.random((5000, 2)) / 2 + at for at in ((0, 0), (0.5, 0.5), (0, 0.5), (0.5, 0))])
    assert 1000 * distortion(learned(quadrants, (8, 8), rule, **settings), quadrants[-5000:]) < 1.4


@pytest.mark.parametrize("rule", ["dsom", "som", "neural-gas"])
def test_a_stream_that_rests_on_one_value_keeps_its_map(rng, rule):
    rows = rng.random((20_000, 2))
    assert 1000 * distortion(learned(np.r_[rows, np.full((100_000, 2), 0.5)], (8, 8), rule), rows) < 3.5


def test_a_settled_map_outlasts_a_quiet_stretch_and_a_burst_of_outliers(rng):
    loud = rng.normal(size=(20_000, 2))
    stream = np.r_[loud, loud / 20, loud[:5000], loud[:30] * 1e9]
    assert distortion(learned(stream, (8, 8), "som"), loud) < 1.3 * distortion(learned(loud, (8, 8), "som"), loud)


def test_dsom_covers_the_support_and_mer_follows_the_density(rng):
    rows = rng.random((100_000, 2))
    rows[:, 0] = (rows[:, 0] + (rng.random(len(rows)) < 0.2)) / 2
    dense = {rule: np.mean(learned(rows, (10, 10), rule).codebook().values[:, 0] < 0.5) for rule in ("dsom", "mer")}
    assert dense["dsom"] < 0.65
    assert dense["mer"] == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize("settings", [{}, {"learning_rate": 4e-4}])
def test_mer_unfolds_a_tangled_lattice(rng, settings):
    model = learned(rng.random((4096, 2)), (5, 5), "mer", **settings)
    model._channels["observed"].rule().place(rng.uniform(-1, 1, (25, 2)))
    assert folded_share(model) > 0.2
    model.update(rng.random((500_000, 2)))
    assert folded_share(model) == 0
    np.testing.assert_allclose(model.report().activations, 1 / 25, rtol=0.2)


@pytest.mark.parametrize("shape", [(12,), (5, 6), (3, 4, 3)])
def test_mer_moves_to_the_quantiles_of_a_new_density(rng, shape):
    scales = np.array([1e6, 2e6, 1e6])[: len(shape)]
    model = learned(rng.random((5000, len(shape))) * scales, shape, "mer")
    model.update(rng.random((100_000, len(shape))) ** 2 * scales)
    levels = (np.indices(shape).reshape(len(shape), -1).T + 0.5) / shape
    np.testing.assert_allclose(np.sqrt(model.codebook().values / scales), levels, atol=0.08)


@pytest.mark.parametrize("repeats", [1, 100, 1000])
def test_sixteen_points_fill_eleven_kmeans_units(repeats):
    book = learned(np.indices((4, 4)).reshape(2, -1).T.repeat(repeats, axis=0), (11,), "kmeans").codebook()
    assert len(np.unique(book.values, axis=0)) == 11
    assert book.probabilities.min() >= 1 / 16 - 1e-12


@pytest.mark.parametrize("sizes", [[5000, 5000], [6000, 50, 3000, 1, 2000, 700]])
def test_kmeans_keeps_exact_means_and_shares_of_clusters_that_come_in_turn(rng, sizes):
    clusters = [rng.normal(size=(size, 3)) + 1e7 * index**2 for index, size in enumerate(sizes)]
    book = learned(np.concatenate(clusters), (len(sizes),), "kmeans").codebook()
    order = book.values[:, 0].argsort()
    np.testing.assert_allclose(book.values[order], [cluster.mean(axis=0) for cluster in clusters], atol=1e-4, rtol=0)
    np.testing.assert_allclose(book.probabilities[order] * sum(sizes), sizes)


def test_kmeans_ages_by_the_rows_of_both_channels(rng):
    rows = rng.random((5100, 1))
    model = learned(rows[:5000], (1,), "kmeans", half_life=40)
    model.update(np.zeros(30), "noise")
    model.update(rows[5000:])
    ages = np.r_[np.arange(5000)[::-1] + 130, np.arange(100)[::-1]]
    assert model.codebook().values.item() == pytest.approx(np.average(rows[:, 0], weights=0.5 ** (ages / 40)), 1e-12)


@pytest.mark.parametrize("shuffled", [True, False])
def test_one_pass_over_a_photograph_is_close_to_converged_kmeans(rng, shuffled):
    pixels = np.asarray(Image.open(recordings("photos/coffee.png")[0]), float).reshape(-1, 3)[::3]
    book = learned(rng.permutation(pixels) if shuffled else pixels, (32,), "kmeans").codebook()
    errors, units = [], book.values.copy()
    for _ in range(20):
        squares = (pixels**2).sum(axis=1)[:, None] - 2 * pixels @ units.T + (units**2).sum(axis=1)
        codes = squares.argmin(axis=1)
        errors.append(squares.min(axis=1).mean())
        units = np.array([pixels[codes == unit].mean(axis=0) for unit in range(32)])
    assert errors[0] < 1.08 * errors[-1]


def test_rare_glitches_do_not_drag_the_map_away(rng):
    good, model = rng.normal(size=(100_000, 2)), VectorMap(2)
    model.update(np.where(np.arange(len(good))[:, None] % 1000 == 0, 9999, good))
    assert np.mean(model.quantize(good, distances=True).distances ** 2) < 0.1


def clusters(rng, count):
    """Five clusters of very different shares and widths."""
    chosen = rng.choice(5, count, p=[0.5, 0.25, 0.15, 0.07, 0.03])
    widths = np.array([0.05, 1, 0.3, 2, 1])[chosen, None]
    return 10 * rng.normal(size=(5, 3))[chosen] + widths * rng.normal(size=(count, 3))


AWKWARD = {
    "colours": lambda rng, count: rng.choice(load_sample_image("china.jpg").reshape(-1, 3), count),
    "thin": lambda rng, count: rng.normal(size=(count, 2)) @ [[1, 1], [0, 0.02]],
    "heavy tails": lambda rng, count: rng.standard_cauchy((count, 2)),
    "unlike scales": lambda rng, count: rng.random((count, 3)) * [1, 1e6, 1e-6],
    "clusters": clusters,
}


@pytest.mark.parametrize("count", [6000, 40_000])
@pytest.mark.parametrize("kind", AWKWARD)
def test_mer_uses_its_codes_equally(rng, kind, count):
    rows = AWKWARD[kind](rng, count + 20_000)
    model = learned(rows[:count], (8, 8) if rows.shape[1] == 2 else (4, 4, 4), "mer")
    assert 64 * np.sum(shares(model, rows[count:]) ** 2) < 1.25


def test_mer_shares_out_all_but_a_repeated_row(rng):
    rows = rng.random((60_000, 2)) * (rng.random((60_000, 1)) > 0.2)
    best = 0.2**2 + 0.8**2 / 63
    assert np.sum(shares(learned(rows, (8, 8), "mer"), rows) ** 2) < 1.1 * best


TABLES = {
    "digits": lambda rng: scale(load_digits().data),
    "heavy tails": lambda rng: rng.standard_t(3, (3000, 5)),
    "wide": lambda rng: np.tanh(rng.normal(size=(500, 4)) @ rng.normal(size=(4, 200))),
}


@pytest.mark.parametrize("kind", TABLES)
def test_dsom_folds_into_many_dimensions_as_well_as_minisom(rng, kind):
    table = TABLES[kind](rng)
    model = learned(rng.choice(table, 10_000), (10, 10), "dsom")
    peer = MiniSom(10, 10, table.shape[1], random_seed=0)
    peer.train(table, 4000, random_order=True)
    peers_error = distances(peer.get_weights().reshape(100, -1), table).min(axis=1).mean()
    assert model.quantize(table, distances=True).distances.mean() < 1.12 * peers_error
    assert np.count_nonzero(shares(model, table)) >= 85
    assert model.report().topographic_error < 0.35


def test_a_folded_dsom_follows_a_jump(rng):
    before, after = rng.normal(size=(2, 20_000, 10))
    after += 5
    moved = learned(np.r_[before, after], (8, 8), "dsom")
    assert distortion(moved, after[:2000]) < 1.15 * distortion(learned(after, (8, 8), "dsom"), after[:2000])
