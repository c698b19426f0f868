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
LARGEST_WAV = 2**32 - 2**16


class Form(NamedTuple):
    """What a file tells beside its numbers."""

    names: Sequence[str]
    rate: int | None = None
    size: tuple[int, int] | None = None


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
    import pyarrow as pa
    from pyarrow.csv import WriteOptions, write_csv

    for index, rows in enumerate(batches):
        if not index:
            names = part_names(form.names) if rows.dtype.kind == "c" else form.names
            # An apostrophe keeps a spreadsheet from running a name as a formula.
            cells = ["'" * name.lstrip(" ").startswith(FORMULA_STARTS) + name for name in names]
            csv.writer(header := io.StringIO(), delimiter=delimiter).writerow(cells)
            file.write(header.getvalue().removesuffix("\r\n").encode() + b"\n")
        columns = np.ascontiguousarray(as_real(rows).T)
        kind = pa.from_numpy_dtype(columns.dtype)  # `pa.array` would import pandas, which takes longer than most files.
        arrays = [pa.Array.from_buffers(kind, len(column), [None, pa.py_buffer(column)]) for column in columns]
        batch = pa.RecordBatch.from_arrays(arrays, list(map(str, range(len(arrays)))))
        write_csv(batch, text := pa.BufferOutputStream(), WriteOptions(include_header=False, delimiter=delimiter))
        file.write(text.getvalue())
        file.flush()


def _npy(file: BinaryIO, form: Form, batches: Iterable[Array]) -> None:
    def write_header(count: int, dtype: np.dtype[np.generic]) -> None:
        shape = (count, len(form.names)) if len(form.names) > 1 else (count,)
        np.lib.format.write_array_header_1_0(file, {"descr": dtype.str, "fortran_order": False, "shape": shape})

    count, dtype = 0, None
    for rows in batches:
        if dtype is None:
            write_header(0, dtype := rows.dtype)  # The format leaves room for the first axis to grow.
        file.write(np.ascontiguousarray(rows, dtype).data)
        count += len(rows)
    file.seek(0)
    write_header(count, dtype or np.dtype(float))


def _wav(file: BinaryIO, form: Form, batches: Iterable[Array]) -> None:
    """Codes are written as 32-bit integers, and values as floats, which do not clip."""
    import soundfile

    if not form.rate:
        raise InvalidArgument("a WAV file needs a sample rate, and the input has none; give --rate")
    first = as_real(next(batches := iter(batches)))
    subtype, dtype = ("PCM_32", "int32") if first.dtype.kind == "i" else ("FLOAT", "float32")
    try:
        with soundfile.SoundFile(file.fileno(), "w", form.rate, first.shape[1], subtype, None, "WAV", False) as sound:
            for rows in chain([first], map(as_real, batches)):
                if (sound.frames + len(rows)) * sound.channels * np.dtype(dtype).itemsize > LARGEST_WAV:
                    raise InvalidArgument("a WAV file holds at most 4 GB; write NPY instead")
                sound.write(np.ascontiguousarray(rows, dtype))
    except soundfile.LibsndfileError as error:
        raise InvalidArgument(f"cannot write {first.shape[1]} columns as WAV: {error.error_string}") from None


def _png(file: BinaryIO, form: Form, batches: Iterable[Array]) -> None:
    from PIL import Image

    if not form.size or len(form.names) not in (1, 3):
        raise InvalidArgument("a PNG file needs an image as input, and one or three columns; write NPY or CSV instead")
    pixels = np.concatenate(list(batches))
    if pixels.dtype.kind != "f" or len(pixels) != form.size[0] * form.size[1]:
        raise InvalidArgument("a PNG file takes a value for each pixel; give --values, or write codes as NPY or CSV")
    # Values may overshoot eight bits a little, so only far larger ones show a grey image of sixteen.
    dtype = np.uint16 if len(form.names) == 1 and np.nanmax(pixels) > 2 * np.iinfo(np.uint8).max else np.uint8
    pixels = np.nan_to_num(pixels).round().clip(0, np.iinfo(dtype).max).astype(dtype)
    Image.fromarray(pixels.reshape(*form.size[::-1], *(3,) * (len(form.names) == 3))).save(file, "PNG")


WRITERS: dict[str, Callable[[BinaryIO, Form, Iterable[Array]], None]] = {
    ".csv": _text,
    ".tsv": partial(_text, delimiter="\t"),
    ".npy": _npy,
    ".wav": _wav,
    ".png": _png,
}
