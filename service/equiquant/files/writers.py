"""Writes batches of rows as CSV, TSV, NPY, WAV or PNG."""

import csv
import io
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from equiquant.files.output import STANDARD, writing
from equiquant_api.arrays import Array
from equiquant_api.errors import InvalidArgument

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
LARGEST_WAV = 2**32 - 2**16  # Its lengths have 32 bits, and the header needs some room.
OVERSHOOT = 2  # Denoised pixels may pass their range a little, but not by this factor.


class Form(NamedTuple):
    """What a file tells beside its numbers."""

    names: Sequence[str]
    rate: float | None = None
    """A recording's rows per second."""
    size: tuple[int, int] | None = None
    """An image's width and height."""


def write_rows(path: Path, form: Form, batches: Iterable[Array]) -> None:
    """A file appears whole or not at all. The path `-` is CSV on standard output, written as it comes."""
    suffix = ".csv" if path == STANDARD else path.suffix.lower()
    if suffix not in WRITERS:
        raise InvalidArgument(f"cannot tell a format from {str(path)!r}; end it in one of {', '.join(WRITERS)}")
    with writing(path) as file:
        WRITERS[suffix](file, form, batches)


def as_real(rows: Array) -> Array:
    """Each complex column as two: its real and its imaginary part."""
    return np.ascontiguousarray(rows).view(rows.real.dtype) if rows.dtype.kind == "c" else rows


def part_names(names: Sequence[str]) -> list[str]:
    return [f"{name}.{part}" for name in names for part in ("re", "im")]


def _text(file: BinaryIO, form: Form, batches: Iterable[Array], delimiter: str = ",") -> None:
    for index, rows in enumerate(batches):
        if index == 0:
            file.write(_header_line(part_names(form.names) if rows.dtype.kind == "c" else form.names, delimiter))
        file.write(_lines(as_real(rows), delimiter))
        file.flush()


def _header_line(names: Sequence[str], delimiter: str) -> bytes:
    # An apostrophe keeps a spreadsheet from running a name as a formula.
    cells = [f"'{name}" if name.lstrip(" ").startswith(FORMULA_STARTS) else name for name in names]
    line = io.StringIO()
    csv.writer(line, delimiter=delimiter).writerow(cells)  # With its own line end, it quotes both kinds in a name.
    return line.getvalue().removesuffix("\r\n").encode() + b"\n"


def _lines(rows: Array, delimiter: str) -> memoryview:
    import pyarrow as pa
    from pyarrow.csv import WriteOptions, write_csv

    columns = np.ascontiguousarray(rows.T)
    kind = pa.from_numpy_dtype(columns.dtype)
    # `pa.array` would import pandas, which takes longer than most files.
    arrays = [pa.Array.from_buffers(kind, len(column), [None, pa.py_buffer(column)]) for column in columns]
    batch = pa.RecordBatch.from_arrays(arrays, list(map(str, range(len(arrays)))))
    text = pa.BufferOutputStream()
    write_csv(batch, text, WriteOptions(include_header=False, delimiter=delimiter))
    return memoryview(text.getvalue())


def _npy(file: BinaryIO, form: Form, batches: Iterable[Array]) -> None:
    def write_header(count: int) -> None:
        shape = (count, len(form.names)) if len(form.names) > 1 else (count,)
        np.lib.format.write_array_header_1_0(file, {"descr": dtype.str, "fortran_order": False, "shape": shape})

    batches = iter(batches)
    first = next(batches, np.empty(0))
    dtype = first.dtype
    write_header(0)  # The format leaves room for the first axis to grow.
    count = 0
    for rows in chain([first], batches):
        file.write(np.ascontiguousarray(rows, dtype).data)
        count += len(rows)
    file.seek(0)
    write_header(count)


def _wav(file: BinaryIO, form: Form, batches: Iterable[Array]) -> None:
    """Codes are written as 32-bit integers, and values as floats, which do not clip."""
    import soundfile

    if not form.rate:
        raise InvalidArgument("a WAV file needs a sample rate, and the input has none; give --rate")
    if form.rate != round(form.rate):
        raise InvalidArgument(f"a WAV file needs a whole sample rate, and the input's is {form.rate:g}; give --rate")
    batches = map(as_real, batches)
    first = next(batches)
    channels = first.shape[1]
    are_codes = first.dtype.kind == "i"
    dtype = np.dtype(np.int32 if are_codes else np.float32)
    subtype = "PCM_32" if are_codes else "FLOAT"
    try:
        sound = soundfile.SoundFile(
            file.fileno(), "w", round(form.rate), channels, subtype, format="WAV", closefd=False
        )
        with sound:
            for rows in chain([first], batches):
                if (sound.frames + len(rows)) * channels * dtype.itemsize > LARGEST_WAV:
                    raise InvalidArgument("a WAV file holds at most 4 GB; write NPY instead")
                sound.write(np.ascontiguousarray(rows, dtype))
    except soundfile.LibsndfileError as error:
        raise InvalidArgument(f"cannot write {channels} columns as WAV: {error.error_string}") from None


def _png(file: BinaryIO, form: Form, batches: Iterable[Array]) -> None:
    """Eight bits a colour, or sixteen if the values need them."""
    import imagecodecs

    if not form.size or len(form.names) not in (1, 3):
        raise InvalidArgument("a PNG file needs an image as input, and one or three columns; write NPY or CSV instead")
    width, height = form.size
    pixels = np.concatenate(list(batches))
    if pixels.dtype.kind != "f" or len(pixels) != width * height:
        raise InvalidArgument("a PNG file takes a value for each pixel; give --values, or write codes as NPY or CSV")
    pixels = np.nan_to_num(pixels).round()
    dtype = np.uint16 if pixels.max() > OVERSHOOT * np.iinfo(np.uint8).max else np.uint8
    brightest = np.iinfo(dtype).max
    if pixels.max() > OVERSHOOT * brightest or pixels.min() < -pixels.max() / OVERSHOOT:
        raise InvalidArgument(f"a PNG file cannot hold values from {pixels.min():g} to {pixels.max():g}; write NPY")
    file.write(imagecodecs.png_encode(pixels.clip(0, brightest).astype(dtype).reshape(height, width, -1)))


WRITERS: dict[str, Callable[[BinaryIO, Form, Iterable[Array]], None]] = {
    ".csv": _text,
    ".tsv": partial(_text, delimiter="\t"),
    ".npy": _npy,
    ".wav": _wav,
    ".png": _png,
}
