"""Each operation on lanes against its plain twin in numpy."""

import numba
import numpy as np
import pytest

from equiquant.simd import lanes
from equiquant.simd.lanes import LANES, load, runs, store

# Each operation, with its twin, as functions of three runs. The operation's result is stored as a run.
TWINS = {
    "add": (lambda a, b, c: a + b, lambda a, b, c: a + b),
    "subtract from a number": (lambda a, b, c: 3 - a, lambda a, b, c: 3 - a),
    "multiply by a number": (lambda a, b, c: a * 0.1, lambda a, b, c: a * np.float32(0.1)),
    "repeat": (lambda a, b, c: lanes.repeat(7), lambda a, b, c: 7),
    "lane_numbers": (lambda a, b, c: lanes.lane_numbers(), lambda a, b, c: np.arange(LANES)),
    "multiply_add": (lambda a, b, c: lanes.multiply_add(a, b, c), lambda a, b, c: a * b + c),
    "root": (lambda a, b, c: lanes.root(a), lambda a, b, c: np.sqrt(a)),
    "if_less": (lambda a, b, c: lanes.if_less(a, b, c, 9), lambda a, b, c: np.where(a < b, c, 9)),
    "lesser": (lambda a, b, c: lanes.lesser(a, b), lambda a, b, c: np.where(a < b, a, b)),
    "greater": (lambda a, b, c: lanes.greater(a, b), lambda a, b, c: np.where(a > b, a, b)),
    "least": (lambda a, b, c: lanes.repeat(lanes.least(c)), lambda a, b, c: c.min()),
    "total": (lambda a, b, c: lanes.repeat(lanes.total(c)), lambda a, b, c: c.sum()),
    "shift_exponent": (
        lambda a, b, c: lanes.shift_exponent(1.25, c + 1.5 * 2**23),
        lambda a, b, c: np.ldexp(1.25, c.astype(int)),
    ),
}


@pytest.mark.parametrize("name", TWINS)
def test_an_operation_equals_its_twin(name):
    operation, twin = TWINS[name]
    compiled = numba.njit(operation)

    @numba.njit
    def apply(values, result):
        store(result, 0, compiled(load(values, 0), load(values, 1), load(values, 2)))

    # Whole numbers, so that a fused product rounds as a plain one does. The last run stays finite.
    values = np.random.default_rng(0).integers(-20, 20, (3, LANES)).astype(np.float32)
    values[0, :5] = np.nan, 1, np.inf, -np.inf, 4
    values[1, :5] = 1, np.nan, 2, 2, 4
    result = runs(1)
    apply(values, result)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(result, twin(*values))


def test_any_less_sees_each_lane_and_no_nan():
    any_negative = numba.njit(lambda values: lanes.any_less(load(values, 0), 0))
    for values in -np.eye(LANES, dtype=np.float32):
        assert any_negative(values)
    for value in 0, np.nan:
        assert not any_negative(np.full(LANES, value, np.float32))


def test_bits_not_above_has_a_bit_for_each_lane_that_is_low_equal_or_nan():
    bits = numba.njit(lambda values: lanes.bits_not_above(load(values, 0), 0))
    for lane in range(LANES):
        for value in -1, 0, np.nan:
            values = np.ones(LANES, np.float32)
            values[lane] = value
            assert bits(values) == 1 << lane


def copy_run(source, source_run, target, target_run):
    store(target, target_run, load(source, source_run))


def test_runs_are_loaded_and_stored_at_any_alignment():
    source = np.arange(3 * LANES + 1, dtype=np.float32)[1:].reshape(3, LANES)
    target = np.zeros(3 * LANES, np.float32)
    numba.njit(copy_run)(source, 2, target, 1)
    np.testing.assert_array_equal(target, np.r_[np.zeros(LANES), source[2], np.zeros(LANES)])


@pytest.mark.parametrize(("source_run", "target_run"), [(2, 0), (0, 2), (-1, 0)])
def test_bounds_checking_covers_runs(source_run, target_run):
    room = np.zeros(8 * LANES, np.float32)
    values = room[2 * LANES : 5 * LANES - 1]  # Two whole runs, and nearly a third.
    with pytest.raises(IndexError):
        numba.njit(boundscheck=True)(copy_run)(values, source_run, values, target_run)


@pytest.mark.parametrize("count", [1, 2, 5, 100])
def test_room_for_runs_starts_on_a_cache_line(count):
    room = runs(count)
    assert (room.shape, room.dtype, room.ctypes.data % 64) == ((count * LANES,), np.float32, 0)
