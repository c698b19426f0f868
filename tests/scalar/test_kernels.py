import numpy as np
import pytest

from equiquant.jit import kernel_rows
from equiquant.scalar.blocks import drain_tile, fill_tile, new_tile
from equiquant.scalar.sketch.knots import insert, prune
from equiquant.scalar.sketch.sorting import extremes, merge_sort


@pytest.mark.parametrize(("real", "integer"), [(np.float32, np.int8), (np.float64, np.int16)])
def test_tiles_are_the_columns_of_a_block(rng, real, integer):
    for shape in [(1, 1), (70, 1), (70, 2), (70, 3), (7, 8), (8, 8), (70, 9), (67, 23)]:
        rows = kernel_rows(rng.integers(-100, 100, shape).astype(real))
        tile, back = new_tile(rows), np.zeros(shape, integer)
        for first in range(0, shape[1], len(tile)):
            tile[:] = 0
            count = fill_tile(tile, rows, first, False)
            assert np.array_equal(tile[:count, : len(rows)], rows[:, first : first + len(tile)].T)
            drain_tile(tile.astype(integer), back, first)
        assert np.array_equal(back, rows)


@pytest.mark.parametrize("size", [1, 2, 3, 17, 1000])
def test_sort_and_extremes_agree_with_numpy(rng, size):
    x = rng.normal(size=size).round(1)
    assert extremes(x) == (x.min(), x.max())
    assert np.array_equal(merge_sort(x.copy()), np.sort(x))


def test_new_knots_share_out_their_gap_and_change_nothing_else():
    knots, masses = insert(np.array([0.0, 4]), np.array([0.0, 1, 8, 2]), np.array([-1.0, 0, 1, 1, 3, 9]))
    assert knots.tolist() == [-1, 0, 1, 3, 4, 9]
    assert masses.reshape(-1, 2).tolist() == [[0, 0], [0, 1], [2, 0], [4, 0], [2, 2], [0, 0]]


def test_pruning_keeps_the_ends_the_heavy_knots_and_all_ranks(rng):
    knots, masses = np.sort(rng.normal(size=3000)), np.r_[0, rng.random(5999)]
    masses[2001] = 200
    ranks, wanted = dict(zip(knots, masses.cumsum()[1::2], strict=True)), knots[[0, 1000, -1]]
    size = prune(knots, masses, 576)
    assert 500 < size <= 576
    assert np.isin(wanted, knots[:size]).all()
    assert masses[: 2 * size].cumsum()[1::2] == pytest.approx([ranks[knot] for knot in knots[:size]])
