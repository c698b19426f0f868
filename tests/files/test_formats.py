"""The readers of binary files, and the writers."""

from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
import soundfile
from PIL import Image
from pyarrow import parquet

from equiquant.files import open_table
from equiquant.files.dialect import Dialect
from equiquant.files.writers import Form, write_rows
from equiquant_api.errors import InvalidArgument
from tests.data import recordings


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr("equiquant.files.table.BATCH_VALUES", 64)


def read(path, columns=None):
    table = open_table(path, Dialect())
    return np.concatenate(list(table.batches(columns or table.numeric)))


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


def test_recordings_of_every_encoding_are_read_exactly():
    for path in recordings("wav_formats/*.wav"):
        np.testing.assert_array_equal(read(path), soundfile.read(path, always_2d=True)[0])


def test_flac_has_full_scale_at_one(tmp_path):
    soundfile.write(path := tmp_path / "a.FLAC", np.array([-32768, 16384] * 99, np.int16), 8000)
    assert read(path).ravel().tolist() == [-1, 0.5] * 99


@pytest.mark.parametrize(("shape", "dtype", "width"), [((9, 11, 4), "u1", 3), ((9, 11), "u1", 1), ((9, 11), "u2", 1)])
def test_pixels_are_rows_and_are_taught_shuffled(tmp_path, rng, shape, dtype, width):
    Image.fromarray(pixels := rng.integers(0, np.iinfo(dtype).max, shape, dtype)).save(path := tmp_path / "a.png")
    rows = pixels.reshape(99, -1)[:, :width].tolist()
    taught = np.concatenate(list(open_table(path, Dialect()).lessons(range(width)))).tolist()
    assert read(path).tolist() == rows != taught
    assert sorted(taught) == sorted(rows)


@pytest.mark.parametrize("suffix", [".npy", ".parquet", ".wav", ".png"])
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
