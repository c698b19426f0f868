"""A column of times is read in the usual spellings, and never guessed at."""

from datetime import UTC, date, datetime

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from equiquant.files import open_table
from equiquant.files.dialect import Dialect
from equiquant.files.text import table as text
from equiquant_api.errors import InvalidArgument

MIDNIGHT = datetime(2024, 1, 31, tzinfo=UTC).timestamp()
AFTERNOON = MIDNIGHT + 14 * 3600 + 30 * 60


def times_in(path, time_format=None):
    table = open_table(path, Dialect())
    table.read_times(0, time_format)
    return np.concatenate(list(table.batches([1, 0])))[:, 1].tolist()


@pytest.fixture
def read(tmp_path):
    def read(cells, time_format=None):
        path = tmp_path / "times.csv"
        path.write_text("when,value\n" + "".join(f'"{cell}",1.5\n' for cell in cells))
        return times_in(path, time_format)

    return read


@pytest.mark.parametrize(
    "cell", ["2024-01-31", "2024/1/31", "20240131", "31/01/2024", "1/31/24", "31.01.2024", "31-Jan-24", "Jan 31, 2024"]
)
def test_dates(read, cell):
    assert read([cell] * 3) == [MIDNIGHT] * 3


@pytest.mark.parametrize(
    "cell",
    [
        "2024-01-31 14:30",
        "2024-01-31T14:30:00.000000000Z",
        "2024-01-31T16:30:00+02:00",
        "2024-01-31 09:30:00 -0500",
        "2024-01-31 14:30:00 UTC",
        "2024-01-31 14:30:00,000",
        "20240131T143000Z",
        "1/31/2024 2:30 PM",
        "31.01.2024 14:30:00",
        "31 January 2024, 14:30",
        "January 31st, 2024 2:30pm",
        "Wed, 31 Jan 2024 14:30:00 GMT",
        "Wed Jan 31 14:30:00 2024",
        "Wed Jan 31 14:30:00 UTC 2024",
        "[31/Jan/2024:15:30:00 +0100]",
        f"{AFTERNOON:.0f}",
        f"{AFTERNOON:.0f}000",
        f"{AFTERNOON:.0f}000000000",
    ],
)
def test_times(read, cell):
    assert read([cell] * 3) == pytest.approx([AFTERNOON] * 3, abs=1e-3)


def test_midnight_and_noon_on_a_twelve_hour_clock(read):
    assert read(["1/31/2024 12:00 AM", "1/31/2024 12:00 PM"]) == [MIDNIGHT, MIDNIGHT + 43_200]


def test_any_row_can_settle_day_and_month(read, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 1000)
    assert read(["02/01/2024"] * 500 + ["31/01/2024"])[0] == MIDNIGHT - 29 * 86_400
    assert read(["02/01/2024"] * 500 + ["01/31/2024"])[0] == MIDNIGHT + 86_400


def test_an_ambiguous_date_is_refused_until_its_format_is_given(read):
    with pytest.raises(InvalidArgument, match=r"2 January 2024 \(dmy\) or 1 February 2024 \(mdy\).*--time-format"):
        read(["01/01/2024", "02/01/2024"])
    assert read(["02/01/2024"] * 2, "mdy") == [MIDNIGHT + 86_400] * 2


def test_a_spreadsheets_days_are_not_taken_for_seconds(read):
    with pytest.raises(InvalidArgument, match=r"1 January 1970 \(unix\) or 31 January 2024 \(excel\).*--time-format"):
        read(["45322", "45322.5"])
    assert read(["45322", "45322.5"], "excel") == [MIDNIGHT, MIDNIGHT + 43_200]
    assert read(["45322", "45322.5"], "unix") == [45322, 45322.5]
    assert read(["45322", "90000"]) == [45322, 90000]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["14:30:00"] * 2, "'14:30:00' is not a date"),
        (["2024-01-31 14:30 EST"] * 2, "is not a date"),
        (["31/01/2024", "01/31/2024"], "line 3, column 'when': '01/31/2024' is not a time in the format dmy"),
        (["2024-01-31", "2024-02-30"], "line 3"),
    ],
)
def test_what_is_no_time_is_named(read, cells, cause):
    with pytest.raises(InvalidArgument, match=cause):
        read(cells)


@pytest.mark.parametrize(
    "times",
    [
        pa.array([int(MIDNIGHT * 1000)], pa.timestamp("ms", "Asia/Tokyo")),
        pa.array([int(MIDNIGHT) * 10**9], pa.timestamp("ns")),
        pa.array([date(2024, 1, 31)]),
        pa.array(["31/01/2024"]),
        pa.array([MIDNIGHT]),
        pa.array([20240131]),
    ],
)
def test_parquet(tmp_path, times):
    parquet.write_table(pa.table({"when": times, "value": pa.array([1], pa.float32())}), tmp_path / "times.parquet")
    assert times_in(tmp_path / "times.parquet") == [MIDNIGHT]
