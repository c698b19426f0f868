"""Reads and writes users' files. Each format's library loads only when it is needed."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from equiquant.files.dialect import Dialect
from equiquant.files.output import STANDARD
from equiquant_api.errors import InvalidArgument

if TYPE_CHECKING:
    from equiquant.files.table import Table

TEXT = "text.table:Text"
PARQUET = "parquet:Parquet"
FCS = "fcs:Fcs"
SUFFIXES = {
    "npy:Npy": ".npy",
    PARQUET: ".parquet .pq",
    "workbook:Workbook": ".xlsx .xlsm .xlsb .xls .ods",
    "audio:Audio": ".wav .wave .flac .aif .aiff .au .caf .mp3 .ogg .opus .rf64 .w64",
    "edf:Edf": ".edf .bdf",
    "radio:Sigmf": ".sigmf .sigmf-meta .sigmf-data",
    "radio:RawIq": ".cf32 .fc32 .cfile .cf64 .cs16 .sc16 .cs8 .cu8",
    FCS: ".fcs .lmd",
    "image:Picture": ".png .jpg .jpeg .bmp .gif .pgm .ppm .pnm .tif .tiff .webp",
}
"""Each reader, as module:class, and the suffixes of its files."""

FCS_SIGNATURES = (b"FCS2.0  ", b"FCS3.0  ", b"FCS3.1  ", b"FCS3.2  ")
WORKBOOK_SIGNATURES = (b"\xd0\xcf\x11\xe0", b"PK\x03\x04")


def open_table(
    path: Path, dialect: Dialect, expected: Sequence[str] = (), notify: Callable[[str], None] = warnings.warn
) -> "Table":
    """Open a file by its suffix. Any other is delimited text, and a folder holds Parquet files.

    `expected` names help to find a header. `notify` is told of whatever is left out that might have been data.
    """
    from equiquant.files.table import Request

    reader: type[Table] = resolve_name(f"{__name__}.{_reader_of(path)}")
    for option, value in asdict(dialect).items():
        if value is not None and option not in reader.options:
            raise InvalidArgument(f"--{option.replace('_', '-')} does not apply to {path}; leave it out")
    return reader(Request(path, dialect, expected, notify))


def _reader_of(path: Path) -> str:
    if path == STANDARD:
        return TEXT
    if path.is_dir():
        return PARQUET
    if path.exists() and not path.is_file():
        return TEXT  # A pipe, of which nothing may be read ahead.
    with path.open("rb") as file:  # The libraries' own words for a missing file are obscure.
        start = file.read(8)
    if start in FCS_SIGNATURES:  # Older cytometers number their files .001, .002 and so on.
        return FCS
    suffix = path.suffix.lower()
    if suffix == ".xls" and not start.startswith(WORKBOOK_SIGNATURES):  # Many instruments give it to text.
        return TEXT
    return next((reader for reader, suffixes in SUFFIXES.items() if suffix in suffixes.split()), TEXT)
