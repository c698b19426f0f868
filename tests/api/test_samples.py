import time

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from equiquant_api.checks import check_name, find_columns
from equiquant_api.errors import InvalidArgument, LimitExceeded
from equiquant_api.options import ScalarOptions, VectorOptions
from equiquant_api.rows import RowFormat
from equiquant_api.weighing import batch_time

ONE, NAMED = ScalarOptions(), ScalarOptions(columns=["left", "right"])


def check_samples(samples, options):
    return RowFormat(options).check(samples)


@pytest.mark.parametrize("table", [dict, pd.DataFrame, pa.table])
def test_tables_are_matched_by_name(table):
    samples = table({"note": ["a", "b"], " Right": [3.0, 4.0], "left": [1, 2]})
    assert check_samples(samples, NAMED).tolist() == [[1, 3], [2, 4]]


def test_an_exact_name_wins_over_a_like_one():
    assert find_columns(["a", "A"], ["A", "a"]) == [1, 0]
    with pytest.raises(InvalidArgument, match="several columns named 'ab'"):
        find_columns(["ab"], ["AB", "Ab"])


def test_masked_and_missing_values_become_nan():
    for samples in (np.ma.array([1, 2], mask=[False, True]), pd.Series([1, None], dtype="Int64")):
        np.testing.assert_array_equal(check_samples(samples, ONE), [1, np.nan])


@pytest.mark.parametrize(
    ("samples", "options", "message"),
    [
        (3.0, ONE, r"shape \(\)"),
        ([[1, 2]], ONE, r"\(1, 2\).*needs shape \(n,\)"),
        ([1, 2], NAMED, r"\(2,\).*\(n, 2\)"),
        (np.zeros((2, 2, 2)), NAMED, r"\(2, 2, 2\)"),
        (np.zeros((5, 4)), VectorOptions(dim=3), r"\(5, 4\).*dim=3"),
        ([[1, 2], [3]], NAMED, "rectangular"),
        (["1"], ONE, "real numbers"),
        ([1, None, "2"], ONE, "None for a gap.*got '2'"),
        ([10**400], ONE, "double precision"),
        ({}, ONE, "one length"),
        ([1j], ONE, "real numbers"),
        ([1.0], ScalarOptions(complex=True), "must be complex"),
        (np.array(["2026-01-01"], "datetime64[D]"), ONE, "datetime64"),
        ({"left": [1]}, NAMED, "no column named 'right'"),
        ({"left": [1], "right": [1, 2]}, NAMED, "one length"),
    ],
)
def test_bad_samples_are_named(samples, options, message):
    with pytest.raises(InvalidArgument, match=message):
        check_samples(samples, options)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"levels": 1}, InvalidArgument, "levels"),
        ({"levels": 2.5}, InvalidArgument, "levels"),
        ({"levels": 4097}, LimitExceeded, "4,096"),
        ({"columns": 10**30}, LimitExceeded, "columns"),
        ({"columns": []}, InvalidArgument, "columns"),
        ({"columns": "left"}, InvalidArgument, "columns"),
        ({"columns": ["a", "a"]}, InvalidArgument, "name of its own"),
        ({"half_life": 0}, InvalidArgument, "half_life"),
        ({"half_life": np.nan}, InvalidArgument, "half_life"),
        ({"half_life": 1, "half_life_seconds": 1}, InvalidArgument, "not both"),
        ({"clean_bounds": (1, 0)}, InvalidArgument, "must be below the upper"),
        ({"halflife": 5}, InvalidArgument, "halflife is not an option"),
    ],
)
def test_bad_options_are_named(options, error, message):
    with pytest.raises(error, match=message):
        ScalarOptions.checked(**options)


@pytest.mark.parametrize("name", ["", "../up", ".hidden", "a b", "a\n", "é", "a" * 129, 7, None])
def test_bad_names_are_refused(name):
    with pytest.raises(InvalidArgument, match="cannot name a map"):
        check_name("map", name)


def test_timestamps_need_a_clock_and_may_not_run_ahead():
    clocked = ScalarOptions(half_life_seconds=60)
    assert batch_time(clocked, None, 1) == pytest.approx(time.time(), abs=5)
    assert (batch_time(clocked, np.int64(5), 1), batch_time(ONE, None, 1)) == (5, None)
    for options, timestamp in ((ONE, 5), (clocked, time.time() * 1000), (clocked, np.nan), (clocked, "noon")):
        with pytest.raises(InvalidArgument, match="timestamp"):
            batch_time(options, timestamp, 1)
