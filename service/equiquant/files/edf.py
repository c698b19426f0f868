"""EDF and BDF, the formats of ECG and EEG: a column for each signal, in its physical unit.

A file is a header and then records, each with a second or so of every signal. edfio would load a BDF file whole, so it
is given the header and a batch of records at a time.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

import edfio
import numpy as np

from equiquant.files.table import Request, Table, distinct_names
from equiquant_api.arrays import Array

# The header, by the EDF specification: 256 bytes of general fields, and then as many for each signal, field by field.
HEADER_BYTES = 256
CONTINUITY = slice(192, 197)
RECORD_COUNT = slice(236, 244)
SIGNAL_COUNT = slice(252, 256)
BEFORE_SAMPLE_COUNTS = 216  # Bytes for each signal.
NUMBER_BYTES = 8
BDF_SIGNATURE = b"\xffBIOSEMI"


class Edf(Table):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        try:
            self._read_header()
            signals = self._parse(b"").signals
            self._rates = [signal.sampling_frequency for signal in signals]
            ranges = [(signal.physical_range, signal.digital_range) for signal in signals]
        except (ValueError, IndexError, ZeroDivisionError) as error:
            raise self.fault(f"not an EDF or BDF file, or its header is damaged ({error})") from None
        if not signals:
            raise self.fault("it holds only annotations")
        self.width = len(signals)
        self.names = distinct_names([signal.label.strip() for signal in signals], range(self.width))

        for column, (physical, digital) in enumerate(ranges):
            if self._is_bdf and self.names[column] == "Status":
                self.left_out[column] = "trigger codes"
            elif physical.min == physical.max or digital.min == digital.max:
                self.left_out[column] = "not calibrated"
        self._leave_out_other_rates()
        self._records = self._count_records()
        if self._header[CONTINUITY] in (b"EDF+D", b"BDF+D"):
            self.notify("it may have gaps in time; its records are read one after another.")

    def rate_of(self, columns: Sequence[int]) -> float:
        rates = {self._rates[column] for column in columns}
        if len(rates) > 1:
            listed = ", ".join(f"{self.label(column)} at {self._rates[column]:g} Hz" for column in columns)
            raise self.fault(f"columns of different rates make no rows ({listed}); choose with --column")
        return rates.pop()

    def batches(self, columns: Sequence[int]) -> Iterator[Array]:
        self.rate_of(columns)
        with self.path.open("rb") as file:
            file.seek(len(self._header))
            for span in self._spans(self._records, self._record_samples):
                signals = self._parse(file.read((span.stop - span.start) * self._record_bytes)).signals
                yield np.column_stack([signals[column].data for column in columns])

    def _read_header(self) -> None:
        with self.path.open("rb") as file:
            general = file.read(HEADER_BYTES)
            signals = int(general[SIGNAL_COUNT])
            self._header = general + file.read(max(0, signals) * HEADER_BYTES)
        self._is_bdf = general.startswith(BDF_SIGNATURE)
        # edfio hides the signal of annotations, which takes room in each record like the others.
        first = HEADER_BYTES + signals * BEFORE_SAMPLE_COUNTS
        starts = range(first, first + signals * NUMBER_BYTES, NUMBER_BYTES)
        self._record_samples = sum(int(self._header[start : start + NUMBER_BYTES]) for start in starts)
        self._record_bytes = self._record_samples * (3 if self._is_bdf else 2)

    def _parse(self, records: bytes) -> edfio.Edf | edfio.Bdf:
        """These records, as if they were the whole file."""
        header = bytearray(self._header)
        header[RECORD_COUNT] = b"%-8d" % (len(records) // self._record_bytes)
        read = edfio.read_bdf if self._is_bdf else edfio.read_edf
        return read(bytes(header) + records, header_encoding="latin-1")

    def _leave_out_other_rates(self) -> None:
        """A row needs one rate: that of the most signals, or the highest of several such."""
        usable = [column for column in range(self.width) if column not in self.left_out]
        signals_at = Counter(self._rates[column] for column in usable)
        self.rate = max(signals_at, key=lambda rate: (signals_at[rate], rate), default=None)
        for column in usable:
            if self._rates[column] != self.rate:
                self.left_out[column] = f"at {self._rates[column]:g} Hz, not {self.rate:g}"

    def _count_records(self) -> int:
        """The file's size decides, since a recorder that is stopped leaves the header's count at -1 or behind."""
        records, spare_bytes = divmod(self.path.stat().st_size - len(self._header), self._record_bytes)
        stated = self._header[RECORD_COUNT].strip()
        if stated.isdigit() and int(stated) > records:
            self.notify(f"it is cut short, and has {records:,} whole records of {int(stated):,}.")
        elif spare_bytes:
            self.notify(f"leaving out its last {spare_bytes:,} bytes, which are not a whole record.")
        return records
