"""Radio recordings: SigMF, and raw pairs of I and Q. Integers are scaled as SigMF scales them, to a full scale of 1."""

import tarfile
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import sigmf
from sigmf.error import SigMFError
from sigmf.sigmffile import dtype_info

from equiquant.files.table import Request, Table, batch_rows, pick
from equiquant_api.arrays import Array
from equiquant_api.errors import InvalidArgument

RAW_TYPES = {
    ".cf32": "cf32_le",
    ".fc32": "cf32_le",
    ".cfile": "cf32_le",
    ".cf64": "cf64_le",
    ".cs16": "ci16_le",
    ".sc16": "ci16_le",
    ".cs8": "ci8",
    ".cu8": "cu8",
}


class Extent(NamedTuple):
    """A stretch of a file that holds nothing but samples."""

    start: int
    stop: int


class _Samples(Table):
    """Samples of a SigMF data type, in the last of `sources`. The library would round them all to float32."""

    def _describe(self, datatype: str, channels: int, extents: Sequence[Extent]) -> None:
        facts = dtype_info(datatype)
        self.width = channels
        self.complex = facts["is_complex"]
        self._component: np.dtype[np.generic] = facts["component_dtype"]
        self._row_bytes = facts["sample_size"] * channels
        self._extents = extents
        if spare_bytes := sum((extent.stop - extent.start) % self._row_bytes for extent in extents):
            self.notify(f"leaving out its last {spare_bytes} bytes, which are not a whole sample.")

    def batches(self, columns: Sequence[int]) -> Iterator[Array]:
        with self.sources[-1].open("rb") as file:
            for extent in self._extents:
                file.seek(extent.start)
                rows_left = (extent.stop - extent.start) // self._row_bytes
                while rows_left > 0:
                    rows = min(rows_left, batch_rows(self.width))
                    samples = self._decode(file.read(rows * self._row_bytes))
                    rows_left -= rows
                    self.share_read = file.tell() / self._extents[-1].stop
                    yield pick(samples.reshape(-1, self.width), columns)

    def _decode(self, content: bytes) -> Array:
        stored = np.frombuffer(content, self._component)
        values = stored.astype(np.result_type(stored.dtype, np.float32))
        if stored.dtype.kind != "f":
            full_scale = 2.0 ** (8 * stored.itemsize - 1)
            if stored.dtype.kind == "u":
                values -= full_scale
            values /= full_scale
        return values.view(np.result_type(values.dtype, np.complex64)) if self.complex else values


class RawIq(_Samples):
    """The suffix gives the type. Such a file does not say its rate."""

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._describe(RAW_TYPES[self.path.suffix.lower()], 1, [Extent(0, self.path.stat().st_size)])


class Sigmf(_Samples):
    """An archive, or a pair of files, which goes by the name of its metadata whichever was given."""

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        if self.path.suffix == ".sigmf-data":
            self.path = self.path.with_suffix(".sigmf-meta")
            if not self.path.is_file():
                raise self.fault(f"it is missing, and without it {request.path.name} cannot be read")
        try:
            recording = sigmf.fromfile(self.path, skip_checksum=True)
            if not recording.data_file:
                raise self.fault(f"its samples are missing; put {self.path.stem}.sigmf-data beside it")
            self.sources = list(dict.fromkeys([self.path, recording.data_file]))
            self.rate = recording.get_global_field("core:sample_rate")
            self._describe(recording.get_global_field("core:datatype"), recording.num_channels, _extents(recording))
        except InvalidArgument:
            raise
        except (SigMFError, ValueError, LookupError, TypeError, tarfile.TarError) as error:
            raise self.fault(f"not a whole SigMF recording ({str(error).splitlines()[0]})") from None


def _extents(recording: sigmf.SigMFFile) -> list[Extent]:
    captures = recording.get_captures()
    is_archive = recording.data_size_bytes is not None
    if is_archive:
        return [Extent(recording.data_offset, recording.data_offset + recording.data_size_bytes)]
    if any(capture.get("core:header_bytes") for capture in captures):
        return [Extent(*recording.get_capture_byte_boundaries(index)) for index in range(len(captures))]
    return [Extent(0, recording.data_file.stat().st_size - recording.get_global_field("core:trailing_bytes", 0))]
