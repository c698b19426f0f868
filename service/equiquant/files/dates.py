"""Reads a column of times, in the usual spellings, as Unix seconds. A time without a zone is in UTC."""

import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa

from equiquant.files.dialect import TimeFormat
from equiquant_api.arrays import Floats

FORMATS: tuple[TimeFormat, ...] = ("ymd", "dmy", "mdy", "unix", "excel")
MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
TICKS_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
# As seconds this is the year 5138, and as milliseconds 1973. A larger number is in a unit that is 1,000 times finer.
MOST_SECONDS = 1e11
# A spreadsheet counts days from 30 December 1899. Only its numbers for 1970 to 2100 are taken for dates.
EXCEL_1970 = 25_569
EXCEL_2100 = 73_051
SECONDS_PER_DAY = 86_400
CENTURY_TURN = 69  # As in POSIX, the years 69 to 99 are of the 1900s.

_NUMBER = re.compile(r"[-+]?\d+(?:[.,]\d*)?(?:e[-+]?\d+)?")
_SPELLING = re.compile(
    r"""
    \[? (?: (?:mon|tue|wed|thu|fri|sat|sun)[a-z]* [,\ ] \ ? )?
    (?: (?P<packed> (?:19|20)\d{6} )
      | (?P<first> \d{1,4} | [a-z]{3,9} ) (?P<mark> [-/.\ ] ) \ ?
        (?P<second> \d{1,2} | [a-z]{3,9} ) (?:st|nd|rd|th)? [-/.,\ ] \ ?
        (?P<third> \d{1,4} ) )
    (?: (?: [t_:\ ] | ,\ ? | (?<=\d{8}) )
        (?P<hour>\d{1,2}) :? (?P<minute>\d\d) (?: :? (?P<seconds> [0-6]\d (?:[.,]\d+)? ) )?
        \ ? (?P<half> [ap]m )?
        \ ? (?: z | utc | gmt )? \ ? (?: (?P<sign>[-+]) (?P<zone_hours>\d\d) :? (?P<zone_minutes>\d\d)? )? )?
    \]?
    """,
    re.X,
)
# C's ctime and the date command put the year last, as in Wed Jan 31 14:30:00 UTC 2024.
_YEAR_LAST = re.compile(r"(?P<day>.*[a-z] \d\d?) (?P<clock>\d\d?:.*) (?P<year>\d{4})$")


class UnreadableTime(ValueError):
    """Says why a column's format cannot be told."""


def find_format(batches: Iterable[Sequence[str]]) -> TimeFormat:
    """The one format in which a column's cells are times. It reads only as many batches as that takes.

    A cell that no remaining format can read is passed over, so that reading it later can name its line.
    """
    formats = FORMATS
    unreadable = doubtful = ""
    for cells in batches:
        for cell in cells:
            readings = {each: seconds for each in formats if (seconds := seconds_of(cell, each)) is not None}
            if not readings:
                unreadable = unreadable or cell
                continue
            formats = tuple(readings)
            if len(formats) == 1:
                return formats[0]
            if len(set(readings.values())) > 1:
                doubtful = doubtful or cell
        if formats == ("ymd", "unix"):  # So many numbers such as 20240131 are not seconds of August 1970.
            return "ymd"
    if formats == FORMATS:
        raise UnreadableTime(f"{unreadable!r:.60} is not a date; write it like 2024-01-31 14:30:00, or as Unix seconds")
    if doubtful:
        dates = " or ".join(f"{_date_of(doubtful, each)} ({each})" for each in formats)
        raise UnreadableTime(f"{doubtful!r} may be {dates}, and no other row settles it; choose with --time-format")
    return formats[0]


def seconds_of(cell: str, time_format: TimeFormat) -> float | None:
    """The cell's time, or None if it is not one in this format."""
    text = " ".join(cell.lower().split())
    if time_format in ("unix", "excel"):
        return _seconds_of_number(float(text.replace(",", ".")), time_format) if _NUMBER.fullmatch(text) else None
    parts = _SPELLING.fullmatch(text) or _SPELLING.fullmatch(_YEAR_LAST.sub(r"\g<day> \g<year> \g<clock>", text))
    if parts is None:
        return None
    try:
        return _midnight(parts, time_format).timestamp() + _time_of_day(parts)
    except ValueError:
        return None


def seconds_of_array(times: pa.Array, time_format: TimeFormat) -> Floats | None:
    """An Arrow array's times, with NaN for those that are missing; or None if any is not a time in this format."""
    if pa.types.is_date(times.type):
        times = times.cast(pa.timestamp("ms"))
    if pa.types.is_timestamp(times.type):
        return _as_floats(times.cast(pa.int64())) / TICKS_PER_SECOND[times.type.unit]
    texts = times.cast(pa.string())
    # Arrow reads numbers and ISO 8601 far faster than Python can.
    if time_format == "unix":
        with suppress(pa.ArrowInvalid):
            return _in_seconds(_as_floats(texts))
    if time_format == "ymd":
        for zone in (None, "UTC"):
            with suppress(pa.ArrowInvalid):
                return seconds_of_array(texts.cast(pa.timestamp("us", zone)), time_format)
    cells = texts.to_pylist()
    by_cell = {cell: math.nan if cell is None else seconds_of(cell, time_format) for cell in set(cells)}
    return None if None in by_cell.values() else np.array([by_cell[cell] for cell in cells], np.float64)


def _seconds_of_number(number: float, time_format: TimeFormat) -> float | None:
    if time_format == "unix":
        return float(_in_seconds(np.array(number)))
    return (number - EXCEL_1970) * SECONDS_PER_DAY if EXCEL_1970 <= number < EXCEL_2100 else None


def _as_floats(numbers: pa.Array) -> Floats:
    return np.asarray(numbers.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def _in_seconds(numbers: Floats) -> Floats:
    """Unix times in seconds, milliseconds, microseconds or nanoseconds, which their size tells apart."""
    for _ in range(len(TICKS_PER_SECOND) - 1):
        numbers = np.where(numbers > MOST_SECONDS, numbers / 1000, numbers)
    return numbers


def _midnight(parts: re.Match[str], time_format: TimeFormat) -> datetime:
    """The start of the day. Raises `ValueError` unless the fields can be in this order."""
    packed = parts["packed"]
    fields = (packed[:4], packed[4:6], packed[6:]) if packed else parts.group("first", "second", "third")
    year, month, day = (fields[time_format.index(letter)] for letter in "ymd")
    # Nobody writes a number for the month first with dots between, nor a short year first with a month's name.
    is_unusual = (time_format == "mdy" and parts["mark"] == "." and month.isdigit()) or (
        time_format == "ymd" and len(year) == 2 and month.isalpha()
    )
    if is_unusual or len(year) not in (2, 4) or len(day) > 2:
        raise ValueError
    full_year = int(year)
    if len(year) == 2:
        full_year += 1900 if full_year >= CENTURY_TURN else 2000
    return datetime(full_year, _month_number(month), int(day), tzinfo=UTC)


def _month_number(month: str) -> int:
    if month.isdigit():
        return int(month) if len(month) <= 2 else 0
    return next((number for number, name in enumerate(MONTHS, 1) if name.startswith(month)), 0)


def _time_of_day(parts: re.Match[str]) -> float:
    """The seconds from midnight in UTC."""
    hour = int(parts["hour"] or 0)
    minute = int(parts["minute"] or 0)
    if hour > (12 if parts["half"] else 24) or minute > 59:
        raise ValueError
    if parts["half"]:
        hour = hour % 12 + (12 if parts["half"] == "pm" else 0)
    zone = 3600 * int(parts["zone_hours"] or 0) + 60 * int(parts["zone_minutes"] or 0)
    seconds = float((parts["seconds"] or "0").replace(",", "."))
    return 3600 * hour + 60 * minute + seconds + (zone if parts["sign"] == "-" else -zone)


def _date_of(cell: str, time_format: TimeFormat) -> str:
    day = datetime.fromtimestamp(seconds_of(cell, time_format) or 0, UTC)
    return f"{day.day} {MONTHS[day.month - 1].title()} {day.year}"
