import math

import numpy as np
import pytest

from equiquant import snapshot
from equiquant.clean.mixture.reservoir import Reservoir
from equiquant.jit import kernel_rows
from equiquant_api.errors import InvalidArgument


def numbered(first, last):
    """Rows that hold their own position in the stream."""
    return kernel_rows(np.arange(first, last, dtype=float))


def test_it_holds_every_row_while_they_fit():
    reservoir = Reservoir(1, capacity=100, seed=0)
    reservoir.add(numbered(0, 100), math.inf)
    np.testing.assert_array_equal(reservoir.rows(), numbered(0, 100))


@pytest.mark.parametrize("half_life", [math.inf, 3000, 400, 100])
def test_a_rows_chance_is_in_proportion_to_its_faded_weight(half_life):
    weights = 0.5 ** (np.arange(4000)[::-1] / half_life)
    held = np.zeros(4000)
    for seed in range(200):
        reservoir = Reservoir(1, capacity=500, seed=seed)
        reservoir.add(numbered(0, 4000), half_life)
        positions = reservoir.rows()[:, 0].astype(int)
        assert len(set(positions)) == len(positions) == min(500, math.ceil(weights.sum()))
        held[positions] += 1
    np.testing.assert_allclose(held.cumsum() / held.sum(), weights.cumsum() / weights.sum(), atol=0.01)


def test_idle_time_fades_old_rows_only_once_new_ones_come():
    reservoir = Reservoir(1, capacity=4000, seed=0)
    reservoir.add(numbered(0, 8000), math.inf)
    reservoir.age(3)
    assert len(reservoir.rows()) == 4000
    reservoir.add(numbered(8000, 9000), math.inf)
    old = reservoir.rows()[reservoir.rows() < 8000]
    assert (len(old), len(reservoir.rows())) == (1000, 2000)
    assert old.mean() == pytest.approx(4000, abs=250)


@pytest.mark.parametrize("half_life", [math.inf, 50, 1e-9])
def test_batches_and_snapshots_leave_no_trace(rng, half_life):
    whole = Reservoir(1, capacity=300, seed=1)
    whole.add(numbered(0, 2000), half_life)
    pieces = Reservoir(1, capacity=300, seed=1)
    for part in np.split(numbered(0, 2000), np.sort(rng.integers(2000, size=40))):
        pieces.add(part, half_life)
        arrays = snapshot.Arrays(pieces.arrays())
        pieces = Reservoir(1, capacity=300, seed=2)
        pieces.restore(arrays)
    np.testing.assert_equal(pieces.arrays(), whole.arrays())


@pytest.mark.parametrize(
    "damage", [{"rows": np.zeros((11, 1))}, {"mass": np.array([-1.0])}, {"mass": np.array([1e99])}]
)
def test_a_damaged_snapshot_is_refused(damage):
    reservoir = Reservoir(1, capacity=10, seed=0)
    with pytest.raises(InvalidArgument, match="damaged"):
        reservoir.restore(snapshot.Arrays(reservoir.arrays() | damage))
