"""The sample of rows that a rule keeps, and the probabilities that come from it."""

import numpy as np
import pytest

from equiquant import snapshot
from equiquant.vector import VectorMap
from equiquant.vector.rules import RULES
from equiquant.vector.rules.arrays import read_only
from equiquant.vector.rules.reservoir import Reservoir
from tests.vector.naive import shares


@pytest.mark.parametrize("half_life", [np.inf, 9000, 700])
def test_rows_are_kept_in_proportion_to_their_weight(half_life):
    ages = np.arange(50_000.0)[::-1]
    weights = 0.5 ** (ages / half_life)
    reservoir = Reservoir(4096, dim=1)
    reservoir.add(read_only(ages[:, None].copy()), 0.5 ** (1 / half_life))
    kept = np.sort(reservoir.rows[:, 0])
    assert len(np.unique(kept)) == min(int(weights.sum()), 4096)
    levels = (np.cumsum(weights[::-1]) / weights.sum())[kept.astype(int)]
    assert np.abs(levels - np.linspace(0, 1, len(kept))).max() < 0.05


def test_fading_drops_rows_of_every_age():
    reservoir = Reservoir(4096, dim=1)
    reservoir.add(read_only(np.arange(2000.0)[:, None]))
    reservoir.fade(0.25)
    assert len(reservoir.rows) == 500
    assert reservoir.rows.mean() == pytest.approx(1000, abs=80)


def test_stale_wins_are_corrected_and_sound_ones_kept(rng):
    units = np.arange(8.0)[:, None]
    reservoir = Reservoir(4096, dim=1)
    reservoir.add(read_only(rng.uniform(-0.5, 7.5, (20_000, 1))))
    np.testing.assert_array_equal(reservoir.shares(units, np.ones(8)), 1 / 8)
    np.testing.assert_allclose(reservoir.shares(units, np.arange(8.0)), 1 / 8, atol=0.025)


@pytest.mark.parametrize("rule", RULES)
def test_the_first_rows_are_counted_exactly(rng, rule):
    rows = rng.standard_t(2, (400, 2))
    model = VectorMap(2, (6, 5), rule)
    model.update(rows)
    np.testing.assert_array_equal(model.codebook().probabilities, shares(model, rows))


@pytest.mark.parametrize("rule", RULES)
def test_probabilities_describe_the_present_cells(rng, rule):
    rows = rng.standard_t(3, (25_000, 2)) @ [[1, 1], [0, 0.1]]
    model = VectorMap(2, (8, 8), rule)
    model.update(rows[:5000])
    assert np.abs(model.codebook().probabilities - shares(model, rows[5000:])).sum() / 2 < 0.1


@pytest.mark.parametrize("rule", ["dsom", "kmeans", "mer"])
def test_a_map_of_format_1_keeps_its_probabilities_and_goes_on(rng, rule):
    rows = rng.random((9000, 2)) ** 2
    model = VectorMap(2, (4, 4), rule)
    model.update(rows)
    old = {name: array for name, array in model._arrays().items() if "reservoir" not in name and "pace" not in name}
    old["observed.counts"] = np.append(old["observed.counts"], 0)
    old["observed.moments"] = np.vstack([np.cov(rows.T), rows.mean(axis=0), [len(rows), 0]])
    opened = VectorMap.from_snapshot(model.info(), snapshot.Arrays(old, version=1))
    np.testing.assert_array_equal(opened.codebook().values, model.codebook().values)
    if rule != "kmeans":
        wins = old["observed.rule.hits"]
        np.testing.assert_array_equal(opened.codebook().probabilities, wins / wins.sum())
    opened.update(rows[:50] / 100)
    assert np.abs(opened.codebook().probabilities - shares(opened, rows)).sum() / 2 < 0.1
