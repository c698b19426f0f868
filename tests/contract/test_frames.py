"""Tables go by their columns' names, whichever library they come from and whatever their types."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from equiquant import InvalidArgument, ScalarMap, from_bytes

TABLES = {
    "dict": dict,
    "pandas": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "arrow batch": pa.record_batch,
}
LEARNED = {"small": [1, 2], "large": [100, 200]}
ROWS = [[1, 100], [2, 200]]


@pytest.fixture(params=["scalar", "vector"])
def model(request, make):
    """A map without names, which has learned one table."""
    made = make.scalar(2, 2) if request.param == "scalar" else make.vector(2, (2,), "kmeans")
    made.update(pd.DataFrame(LEARNED))
    return made


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_remembered_names_put_columns_in_order(model, table):
    shuffled = table({"note": ["a", "b"], " LARGE": [100, 200], "small": [1, 2]})
    assert model.update(shuffled).skipped == 0
    for quantize in (model.quantize, model.quantizer(), from_bytes(model.to_bytes()).quantize):
        assert quantize(shuffled).decode().tolist() == ROWS


def test_a_record_array_is_a_table_and_a_lazy_frame_is_refused(model):
    assert model.quantize(pd.DataFrame(LEARNED)[["large", "small"]].to_records(index=False)).decode().tolist() == ROWS
    with pytest.raises(InvalidArgument, match="collect it first"):
        model.update(pl.LazyFrame(LEARNED))


def test_other_names_and_numbers_go_by_position(model):
    for table in (pd.DataFrame(ROWS, columns=["x", "y"]), pd.DataFrame(ROWS, columns=[1, 0]), np.array(ROWS)):
        model.update(table)
        assert model.quantize(table).decode().tolist() == ROWS
    assert (model.info().names, model.options.names) == (("small", "large"), ())


def test_a_partial_overlap_is_refused_and_teaches_nothing(model):
    before = model.to_bytes()
    for verb in (model.update, model.quantize):
        with pytest.raises(InvalidArgument, match="learned the columns small, large, and these lack small"):
            verb({"large": [1], "other": [2]})
    assert model.to_bytes() == before


def test_a_remembered_name_chooses_a_column(make):
    model = make.scalar(2, 2)
    model.update(LEARNED)
    assert model.codebook(column="large").values.tolist() == [100, 200]


def test_a_vector_map_takes_names_as_an_option(make):
    model = make.vector(shape=(2,), rule="kmeans", columns=["large", "small"])
    model.update(LEARNED)
    assert model.quantize(LEARNED).decode().tolist() == [[100, 1], [200, 2]]
    with pytest.raises(InvalidArgument, match="no column named 'large'"):
        model.update({"x": [1], "y": [2]})


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_nullable_boolean_and_decimal_columns_are_numbers(table):
    columns = {"count": [7, None], "flag": [True, None], "price": [Decimal("0.35"), None]}
    np.testing.assert_array_equal(ScalarMap(columns=3).row_format.check(table(columns)), [[7, 1, 0.35], [np.nan] * 3])


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
@pytest.mark.parametrize("value", ["12", datetime.datetime(2026, 1, 1), datetime.timedelta(1)])
def test_a_column_that_cannot_be_read_is_named(table, value):
    with pytest.raises(InvalidArgument, match="column 'odd' must be real numbers"):
        ScalarMap(columns=2).update(table({"fine": [1.5], "odd": [value]}))


def test_the_server_orders_the_columns_of_streams_that_began_without_names(client, name):
    model = client.create_scalar(name, 2, 2)
    with model.stream() as first, model.stream() as second:
        first.send(LEARNED)
        first.flush()
        second.send(dict(reversed(LEARNED.items())))
    assert [book.values.tolist() for book in model.codebooks()] == list(LEARNED.values())


def test_a_pin_follows_names_that_came_later(client, name):
    model = client.create_scalar(name, 2, 2)
    model.update(ROWS)
    model.pin("v1")
    client.map(name).update(LEARNED)
    assert model.quantize(dict(reversed(LEARNED.items())), pin="v1").decode().tolist() == ROWS
