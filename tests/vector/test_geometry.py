"""The cosine metric and hexagonal lattices."""

import copy

import numpy as np
import pytest

from equiquant import InvalidArgument
from equiquant.vector import VectorMap, lattice
from equiquant.vector.rules import RULES
from equiquant_api.codebooks import directions
from tests.vector import naive
from tests.vector.test_every_rule import SETTINGS

COSINE_RULES = [rule for rule in RULES if rule != "mer"]


def cosine_map(rule, *batches):
    model = VectorMap(3, (5, 4), rule, metric="cosine", **SETTINGS.get(rule, {}))
    for batch in batches:
        model.update(batch)
    return model


@pytest.mark.parametrize("rule", COSINE_RULES)
def test_a_cosine_map_learns_directions_alone(rng, rule):
    rows = rng.normal(1, 1, (6000, 3))
    scaled = rows * 2.0 ** rng.integers(-900, 900, (6000, 1))
    model = cosine_map(rule, *np.split(scaled, [1, 700, 5000]))
    book = model.codebook()
    assert book == cosine_map(rule, rows).codebook() == copy.copy(model).codebook()
    np.testing.assert_allclose(np.linalg.norm(book.values, axis=1), 1)

    cosines = directions(rows) @ book.values.T
    codes = (2 * cosines - (0 if book.penalties is None else book.penalties)).argmax(axis=1)
    result = model.quantize(scaled, distances=True)
    assert result.codes.tolist() == book.quantize(scaled).tolist() == codes.tolist()
    np.testing.assert_allclose(1 - result.distances**2 / 2, cosines[range(6000), codes])
    assert model.report(samples=scaled).distortion == pytest.approx(np.mean(result.distances**2))
    assert model.report().distortion < directions(rows).var(axis=0).sum() / 3


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("rule", COSINE_RULES)
def test_a_row_of_zeros_has_no_direction(rule):
    rows = [[0, 0, 0], [2, 0, 0], [-2, 0, 0], [np.inf, 0, 0]]
    model = cosine_map(rule)
    assert model.update(rows) == (2, 2)
    assert (model.quantize(rows).codes < 0).tolist() == [True, False, False, True]
    assert model.report(samples=rows).rows == 2


def test_the_clean_codebook_has_the_directions_of_the_clean_rows(rng):
    centres = np.array([[4.0, 0], [0, 4]])
    model = VectorMap(2, (2,), "kmeans", metric="cosine")
    model.update(rng.choice(centres, 4000) + rng.normal(3, 0.5, (4000, 2)))
    model.update(rng.normal(3, 0.5, (4000, 2)), "noise")
    book = model.codebook("clean")
    np.testing.assert_allclose(book.decode(book.quantize(centres)), np.eye(2), atol=0.03)


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((4, 4), {"rule": "mer", "metric": "cosine"}, "metric"),
        ((4, 4), {"metric": "manhattan"}, "metric"),
        ((4, 4), {"rule": "kmeans", "topology": "hexagonal"}, "topology"),
        ((4,), {"topology": "hexagonal"}, "two axes"),
        ((4, 4, 4), {"rule": "som", "topology": "hexagonal"}, "two axes"),
    ],
)
def test_a_geometry_that_a_rule_cannot_have_is_refused(shape, options, message):
    with pytest.raises(InvalidArgument, match=message):
        VectorMap(2, shape, **options)


def test_the_plain_geometry_leaves_the_options_as_stored_maps_have_them():
    options = VectorMap(2, metric="euclidean", topology="rectangular").options
    assert options.rule_options == {"learning_rate": 0.1, "elasticity": 1.75, "diameter": None}


@pytest.mark.parametrize(
    ("shape", "topology"),
    [
        ((5, 4), "hexagonal"),
        ((4, 1), "hexagonal"),
        ((1, 3), "hexagonal"),
        ((1,), "rectangular"),
        ((2, 3, 4), "rectangular"),
    ],
)
def test_links_join_the_units_that_are_one_apart(shape, topology):
    at = lattice.coordinates(shape, topology)
    expected = np.argwhere(np.triu(np.isclose(naive.distances(at, at), 1)))
    assert sorted(lattice.links(shape, topology).tolist()) == expected.tolist()


@pytest.mark.parametrize("rule", ["dsom", "som"])
def test_a_hexagonal_lattice_learns_and_reports_with_six_neighbours(rng, rule):
    rows = rng.random((20_000, 2))
    wide = {"final_radius": 0.08} if rule == "som" else {}
    model = VectorMap(2, (9, 9), rule, topology="hexagonal", **wide)
    model.update(rows)
    units = model.codebook().values
    grid = units.reshape(9, 9, 2)
    along_rows = np.diff(grid, axis=1).mean(axis=(0, 1))
    shift = (grid[1::2] - (grid[:-1:2] + grid[2::2]) / 2).mean(axis=(0, 1))
    assert 0.25 < shift @ along_rows / (along_rows @ along_rows) < 0.65

    at = lattice.coordinates((9, 9), "hexagonal")
    linked = np.isclose(naive.distances(at, at), 1)
    report = model.report(samples=rows)
    expected = (naive.distances(units, units) * linked).sum(axis=1) / linked.sum(axis=1)
    np.testing.assert_allclose(report.u_matrix.ravel(), expected)
    nearest, second = np.argsort(naive.distances(units, rows), axis=1)[:, :2].T
    assert report.topographic_error == np.mean(~linked[nearest, second]) < 0.05
