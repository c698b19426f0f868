"""Checks what says how much each row of a batch counts: its weight, and its time."""

import time
from datetime import UTC, date, datetime
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from equiquant_api.arrays import Floats
from equiquant_api.errors import InvalidArgument
from equiquant_api.limits import MAX_SECONDS_AHEAD
from equiquant_api.options import Options
from equiquant_api.samples import Rows, Samples, as_numbers

Timestamp = ArrayLike | date | list[datetime] | None
"""One time, or one for each row: Unix seconds, `datetime` or `datetime64`. A time without a zone is in UTC."""

EPOCH = np.datetime64(0, "s")
SECOND = np.timedelta64(1, "s")
TOO_FAR_AHEAD = "a timestamp must be in Unix seconds, and not more than a day ahead of the clock"


class InvalidRow(InvalidArgument):
    """A time or weight is wrong. A caller that knows where the batch came from can name the row better."""

    cause = ""
    row = 0


def batch_time(options: Options, timestamp: Timestamp, rows: int, now: float | None = None) -> float | Floats | None:
    """The Unix seconds by which a batch fades, or each of its rows. None for a map that keeps no clock.

    `now` is when the batch arrived, by default the present.
    """
    if options.kind == "vector" or not options.half_life_seconds:
        if timestamp is not None:
            raise InvalidArgument(
                "this map keeps no clock: give no timestamp, or create it with a half-life in seconds"
            )
        return None
    if now is None:
        now = time.time()
    if timestamp is None:
        return now
    if isinstance(timestamp, float) and -np.inf < timestamp <= now:  # The usual case, for a fraction of the cost.
        return timestamp

    seconds = _unix_seconds(timestamp)
    if seconds.ndim:
        if options.sample_rate:
            raise InvalidArgument("a waveform's rows are timed by its sample rate; give one timestamp for the batch")
        _check_one_a_row("timestamp", seconds, rows)
    _refuse_any(seconds, ~np.isfinite(seconds), "a timestamp must be a finite time")
    _refuse_any(seconds, seconds > now + MAX_SECONDS_AHEAD, TOO_FAR_AHEAD)
    return seconds if seconds.ndim else float(seconds)


def batch_weights(options: Options, samples: Samples, weights: ArrayLike | None, rows: int) -> Floats | None:
    """The weights that were given, or else any that came with the samples; if the map can honour them."""
    if weights is None and isinstance(samples, Rows):
        weights = samples.weights
    if weights is None:
        return None
    if options.kind == "vector":
        raise InvalidArgument("a vector map takes no weights, since its rules step once for each row; repeat the rows")
    if options.rule != "mer":
        raise InvalidArgument(f"the rule {options.rule} steps once for each row; for weights use the rule mer")
    if options.sample_rate:
        raise InvalidArgument("a waveform's samples all count alike; for weights use a map without a sample rate")
    checked = np.asarray(as_numbers(weights, "weights"), np.float64)
    _check_one_a_row("weights", checked, rows)
    _refuse_any(checked, ~((checked >= 0) & (checked < np.inf)), "weights must be finite and not negative")
    return checked


def _unix_seconds(timestamp: Any) -> Floats:
    has_zone = getattr(getattr(timestamp, "dtype", None), "tz", None)  # pandas would make an object of each such time.
    try:
        times = np.asarray(timestamp, "datetime64[us]" if has_zone else None)
    except (TypeError, ValueError):
        raise _not_a_time(timestamp) from None
    if times.dtype.kind == "M":
        return np.asarray((times - EPOCH) / SECOND)
    if times.dtype.kind == "O":
        return np.array([_seconds_of(each) for each in times.flat]).reshape(times.shape)
    if times.dtype.kind not in "fiu":
        raise _not_a_time(timestamp)
    return np.asarray(as_numbers(timestamp), np.float64)


def _seconds_of(moment: object) -> float:
    if moment is None or moment != moment:  # NaN and pandas' NaT.
        return np.nan
    if isinstance(moment, datetime):
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    if isinstance(moment, date):
        return datetime(moment.year, moment.month, moment.day, tzinfo=UTC).timestamp()
    if isinstance(moment, Real):
        return float(as_numbers([moment], "timestamp")[0])
    raise _not_a_time(moment)


def _not_a_time(value: object) -> InvalidArgument:
    return InvalidArgument(f"timestamp must be Unix seconds, datetime or datetime64, got {value!r:.80}")


def _check_one_a_row(what: str, values: Floats, rows: int) -> None:
    if values.shape != (rows,):
        raise InvalidArgument(f"{what} must have one value for each of the {rows:,} rows, got shape {values.shape}")


def _refuse_any(values: Floats, wrong: Any, rule: str) -> None:
    if not wrong.any():
        return
    if not values.ndim:
        raise InvalidArgument(f"{rule}, got {values}")
    row = int(wrong.argmax())
    error = InvalidRow(f"{rule}, got {values[row]} in row {row:,}")
    error.cause = f"{rule}, got {values[row]}"
    error.row = row
    raise error
