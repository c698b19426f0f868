"""The readers of binary files, and the writers."""

from datetime import date
from decimal import Decimal

import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet

from equiquant.files import open_table
from equiquant.files.dialect import Dialect
from equiquant.files.writers import Form, write_rows
from equiquant_api.errors import InvalidArgument
from tests.files.reading import read

pytestmark = pytest.mark.usefixtures("small_batches")


@pytest.mark.parametrize("dtype", ["<f4", ">f8", "<i2", "u1", "?", "<c8"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_npy(tmp_path, rng, dtype, order):
    np.save(path := tmp_path / "a.npy", array := rng.uniform(0, 99, (100, 3)).astype(dtype, order))
    np.testing.assert_array_equal(read(path), array)
    np.testing.assert_array_equal(read(path, [2, 0]), array[:, [2, 0]])


def test_npy_records_have_names(tmp_path):
    np.save(path := tmp_path / "a.npy", np.array([("a", 1, 2.5)] * 2, [("tag", "U1"), ("n", "i4"), ("x", "f8")]))
    assert open_table(path, Dialect()).names == ("tag", "n", "x")
    assert read(path).tolist() == [[1, 2.5]] * 2


@pytest.mark.parametrize("array", [np.zeros((2, 2, 2)), np.array(1.0), np.array([{}], object)])
def test_npy_that_is_no_table_is_refused(tmp_path, array):
    np.save(path := tmp_path / "a.npy", array)
    with pytest.raises(InvalidArgument, match=r"a\.npy"):
        read(path)


def test_parquet(tmp_path):
    columns = {"tag": ["a", "b"] * 50, "n": [1, None] * 50, "price": [Decimal("0.25")] * 100, "x": np.arange(100.0)}
    parquet.write_table(pa.table(columns | {"__index_level_0__": range(100)}), path := tmp_path / "a.parquet", 30)
    np.testing.assert_array_equal(read(path), np.c_[[1, np.nan] * 50, [0.25] * 100, np.arange(100)])
    assert read(path, [3, 2])[1].tolist() == [1, 0.25]
    with pytest.raises(InvalidArgument, match="'tag' holds string"):
        read(path, [0])


def test_a_decimal_is_the_nearest_double(tmp_path):
    prices = [Decimal(cents).scaleb(-2) for cents in range(-500, 500)]
    parquet.write_table(pa.table({"price": prices}), path := tmp_path / "a.parquet")
    assert read(path).ravel().tolist() == list(map(float, prices))


def test_a_named_index_is_read_only_if_it_is_asked_for(tmp_path):
    pandas = pytest.importorskip("pandas")
    pandas.DataFrame({"id": [7, 3, 9], "x": [0.5, 1.5, 2.5]}).set_index("id").to_parquet(path := tmp_path / "a.parquet")
    assert open_table(path, Dialect()).left_out == {1: "the index"}
    assert read(path).ravel().tolist() == [0.5, 1.5, 2.5]
    assert read(path, [1]).ravel().tolist() == [7, 3, 9]


def test_a_folder_of_parquet_files_is_read_in_order(tmp_path):
    for part in range(12):
        columns = {"x": [part], "y": [0.5]} if part else {"y": [0.5], "x": pa.array([None])}
        parquet.write_table(pa.table(columns), tmp_path / f"part.{part}.parquet")
    (tmp_path / "_SUCCESS").touch()
    np.testing.assert_array_equal(read(tmp_path), np.c_[[0.5] * 12, [np.nan, *range(1, 12)]])
    (tmp_path / "more.csv").touch()
    with pytest.raises(InvalidArgument, match=r"more\.csv in it is not Parquet"):
        read(tmp_path)


def test_a_sheet_follows_the_rules_of_text(tmp_path):
    book = openpyxl.Workbook()
    for row in [["Rig 4"], [], ["when", "level", "n"], [None, "m"], [date(2026, 1, 5), 1.234, 7], [None, None, "8"]]:
        book.active.append(row)
    book.create_sheet("Notes").append(["no numbers"])
    book.save(path := tmp_path / "a.xlsx")
    assert open_table(path, Dialect()).names == ["when", "level", "n"]
    np.testing.assert_array_equal(read(path), [[1.234, 7], [np.nan, 8]])

    book.active["B9"] = "#DIV/0!"
    book.create_sheet("Second run")["C3"] = 2.5
    book.save(path)
    with pytest.raises(InvalidArgument, match="--sheet with one of: Sheet, Second run"):
        read(path)
    assert read(path, sheet="second run").tolist() == read(path, sheet="3").tolist() == [[2.5]]
    with pytest.raises(InvalidArgument, match="line 9, column 'level': '#DIV/0!'"):
        read(path, sheet="1")


def test_text_may_be_named_as_a_workbook(tmp_path):
    (path := tmp_path / "a.xls").write_text("x\ty\n1\t2\n")
    assert read(path).tolist() == [[1, 2]]


def test_an_option_for_another_format_is_refused(tmp_path):
    np.save(path := tmp_path / "a.npy", np.ones(3))
    with pytest.raises(InvalidArgument, match="--header-line does not apply"):
        read(path, header_line=1)


@pytest.mark.parametrize(
    "suffix", [".npy", ".parquet", ".wav", ".png", ".xlsx", ".edf", ".fcs", ".sigmf", ".sigmf-meta"]
)
@pytest.mark.parametrize("content", [b"", b"not what its name says"])
def test_a_broken_file_is_named(tmp_path, suffix, content):
    (path := tmp_path / f"broken{suffix}").write_bytes(content)
    with pytest.raises(InvalidArgument, match="broken"):
        read(path)


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".npy", ".wav"])
@pytest.mark.parametrize("width", [1, 3])
def test_what_is_written_reads_back(tmp_path, rng, suffix, width):
    rows = rng.normal(0, 9, (1000, width)).astype(np.float32).astype(float)
    rows[5] = np.nan
    write_rows(path := tmp_path / f"a{suffix}", Form(["a", "b,1", "c"][:width], 8000), np.array_split(rows, 7))
    np.testing.assert_array_equal(read(path), rows)


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    write_rows(path := tmp_path / "a.csv", Form(["=1+1", "@x", 'a"b', "c\r=d"]), [np.ones((1, 4), int)])
    assert path.read_bytes() == b'\'=1+1,\'@x,"a""b","c\r=d"\n1,1,1,1\n'


def test_a_failure_leaves_the_old_file(tmp_path):
    def batches():
        yield np.ones((3, 1))
        raise InvalidArgument("a bad row")

    (path := tmp_path / "a.csv").write_text("old")
    with pytest.raises(InvalidArgument, match="a bad row"):
        write_rows(path, Form(["x"]), batches())
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_parquet_columns_that_share_a_name_are_refused(tmp_path):
    parquet.write_table(pa.table([[1.0], [2.0], [3.0]], names=["a", "a", "b"]), path := tmp_path / "a.parquet")
    with pytest.raises(InvalidArgument, match="several columns are named 'a'"):
        read(path)
    assert read(path, [2]).tolist() == [[3.0]]
