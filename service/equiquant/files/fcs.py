"""FCS, the format of flow cytometers: a row for each event, in linear units and without compensation.

FlowIO reads the keywords. It would load the events whole, so they are read here, a batch at a time.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from flowio import FlowData
from flowio.exceptions import FlowIOException

from equiquant.files.table import Request, Table, distinct_names
from equiquant_api.arrays import Array
from equiquant_api.errors import InvalidArgument

BYTE_ORDERS = {"1,2,3,4": "<", "1,2": "<", "4,3,2,1": ">", "2,1": ">"}
TYPES = {("I", 8): "u1", ("I", 16): "u2", ("I", 32): "u4", ("I", 64): "u8", ("F", 32): "f4", ("D", 64): "f8"}
"""By the keywords $DATATYPE and $PnB."""


@dataclass(frozen=True)
class Parameter:
    """One column, and how its stored values become linear ones."""

    dtype: np.dtype[np.generic]
    range: float
    """$PnR."""
    decades: float
    """The first number of $PnE, which is 0 for a linear amplifier."""
    lowest: float
    """Its second: the value of a stored 0, for a logarithmic amplifier."""
    gain: float
    """$PnG."""
    time_step: float
    """$TIMESTEP for the column of time, and 1 for the others."""

    def linear(self, stored: Array) -> Array:
        if self.dtype.kind == "u":
            # Bits above the range are not part of the value, and some instruments keep flags in them.
            bits = (math.ceil(self.range) - 1).bit_length()
            if 0 < bits < 8 * self.dtype.itemsize:
                stored = stored & ((1 << bits) - 1)
            if self.decades:  # Floats are linear, whatever $PnE says.
                return np.asarray(self.lowest * 10 ** (self.decades * stored.astype(float) / self.range))
        return np.asarray(stored.astype(float) / self.gain * self.time_step)


class Fcs(Table):
    options = ("sheet",)

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        try:
            offset, data_set = self._choose_data_set()
            self._parameters = [self._parameter(data_set, number) for number in sorted(data_set.channels)]
            self._event = np.dtype([("", parameter.dtype) for parameter in self._parameters])
            self._start, self._events = self._locate(data_set, offset)
        except InvalidArgument:
            raise
        except KeyError as error:
            raise self.fault(f"not a whole FCS file (it lacks the keyword ${error.args[0].upper()})") from None
        except (FlowIOException, ValueError, IndexError, EOFError, OSError) as error:
            raise self.fault(f"not a whole FCS file ({error})") from None
        self.width = len(self._parameters)
        self.names = distinct_names([name.strip() for name in data_set.pnn_labels], range(self.width))
        self.reading = str(offset)

    def batches(self, columns: Sequence[int]) -> Iterator[Array]:
        with self.path.open("rb") as file:
            file.seek(self._start)
            for span in self._spans(self._events, self.width):
                events = np.fromfile(file, self._event, span.stop - span.start)
                yield np.column_stack([self._parameters[column].linear(events[f"f{column}"]) for column in columns])

    def _choose_data_set(self) -> tuple[int, FlowData]:
        """A data set, and its place in the file. Each gives the distance to the next."""
        data_sets = {}
        offset = 0
        while offset not in data_sets and offset < max(1, self.path.stat().st_size):
            with self.path.open("rb") as file:
                data_sets[offset] = FlowData(
                    file, only_text=True, ignore_offset_discrepancy=True, nextdata_offset=offset
                )
            offset += max(0, int(data_sets[offset].text.get("nextdata", 0)))
        asked = self._asked_sheet([str(number + 1) for number in range(len(data_sets))])
        if asked is None and len(data_sets) > 1:
            raise self.fault(f"it holds {len(data_sets)} data sets; give --sheet with a number from 1")
        return list(data_sets.items())[asked or 0]

    def _parameter(self, data_set: FlowData, number: int) -> Parameter:
        keywords = data_set.text
        channel = data_set.channels[number]
        kind = keywords.get(f"p{number}datatype", keywords["datatype"]).strip().upper()
        bits = keywords[f"p{number}b"].strip()
        order = keywords["byteord"].replace(" ", "")
        if not bits.isdecimal() or (kind, int(bits)) not in TYPES or order not in BYTE_ORDERS:
            raise self.fault(f"values of type {kind}, {bits} bits and byte order {order} cannot be read; export as CSV")
        decades, lowest = channel["pne"]
        is_time = number - 1 == data_set.time_index
        return Parameter(
            dtype=np.dtype(BYTE_ORDERS[order] + TYPES[kind, int(bits)]),
            range=channel["pnr"],
            decades=decades,
            lowest=lowest,
            gain=channel["png"] or 1,
            time_step=float(keywords.get("timestep", "").strip() or 1) if is_time else 1,
        )

    def _locate(self, data_set: FlowData, offset: int) -> tuple[int, int]:
        """Where the events start, and how many there are."""
        keywords = data_set.text
        if keywords.get("mode", "L").strip().upper() != "L":
            raise self.fault("it holds histograms, not a list of events")
        if len(self._parameters) != data_set.channel_count or not self._parameters:
            raise self.fault(f"it names {len(self._parameters)} of its {data_set.channel_count} parameters")

        # The first and last byte are stated twice, and not always alike. The last is often one too far.
        stated = [
            (int(keywords.get("begindata", 0)), int(keywords.get("enddata", 0))),
            (data_set.header["data_start"], data_set.header["data_stop"]),
        ]
        lengths = {(first, last + 1 - first) for first, last in stated if first > 0}
        needed = data_set.event_count * self._event.itemsize
        if not lengths:
            return 0, 0
        first, length = min(sorted(lengths), key=lambda stretch: abs(stretch[1] - needed))
        events = data_set.event_count or length // self._event.itemsize
        if abs(length - events * self._event.itemsize) >= max(2, self._event.itemsize):
            raise self.fault(f"it states {events:,} events, and has room for {length // self._event.itemsize:,}")
        if offset + first + events * self._event.itemsize > data_set.file_size:
            raise self.fault("not a whole FCS file (it ends before its last event)")
        return offset + first, events
