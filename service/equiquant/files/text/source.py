"""The bytes of a text file, from disk, an archive or a pipe, as UTF-8 with a line feed at the end of each line."""

import bz2
import codecs
import gzip
import lzma
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import IO, Any, NamedTuple

import chardet
import numpy as np
import pyarrow as pa

from equiquant.files.output import STANDARD
from equiquant_api.errors import InvalidArgument

ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
# Loggers fill a file with NULs ahead of their rows. UTF-16 never has four in a row.
PADDING = re.compile(rb"(?<=[\r\n])\0{4,}|(?<!\0)\0{4,}+\Z")


class Unreadable(InvalidArgument):
    """A fault in a file's bytes. The reader adds the file's name."""


class Chunk(NamedTuple):
    content: bytes
    share_read: float
    """Of the file, or 0 for a pipe."""


def read_chunks(path: Path, size: int) -> Iterator[Chunk]:
    """Up to `size` bytes at a time, unpacked if the suffix says so. A pipe's come as soon as they are there."""
    is_standard = path == STANDARD
    length = path.stat().st_size if not is_standard and path.is_file() else 0
    with open(sys.stdin.fileno() if is_standard else path, "rb", buffering=0, closefd=not is_standard) as file:
        unpack = UNPACKERS.get(path.suffix.lower())
        try:
            stream = unpack(file) if unpack else file
            while content := stream.read(size):
                yield Chunk(content, file.tell() / length if length else 0)
        except (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
            if not unpack:
                raise
            raise Unreadable(f"not a whole {path.suffix} file ({error})") from None


def as_utf8(chunks: Iterator[bytes]) -> Iterator[bytes]:
    first = next(chunks, b"")
    sample = PADDING.sub(b"", first) if b"\0" in first else first
    encoding = chardet.detect(sample or first, include_encodings=ENCODINGS, compat_names=False)["encoding"]
    if not encoding:
        raise Unreadable(
            "it is binary, and not a format that can be read; use CSV, Parquet, NPY, a workbook, "
            "WAV, FLAC, EDF, FCS, SigMF or an image, each under its own suffix"
        )
    chunks = chain([first], chunks)
    if encoding in ("ascii", "utf-8"):
        return chunks
    return map(str.encode, codecs.iterdecode(chunks, encoding, "replace"))


def with_line_feeds(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """A carriage return that ends a line alone becomes a line feed. One before a line feed may stay."""
    ended_in_return = False
    for chunk in chunks:
        if ended_in_return:
            chunk = chunk.removeprefix(b"\n")
        ended_in_return = chunk.endswith(b"\r")
        if ended_in_return or _has_bare_return(chunk):
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        yield chunk


def without_padding(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """NULs go where they start a line. Within one they show that it was cut short, and stay to be an error."""
    at_line_start = True
    for chunk in chunks:
        if b"\0" in chunk:
            chunk = re.sub(rb"\n\0+", b"\n", chunk.lstrip(b"\0") if at_line_start else chunk)
        if chunk:
            at_line_start = chunk.endswith(b"\n")
        yield chunk


def _has_bare_return(chunk: bytes) -> bool:
    if b"\r" not in chunk:
        return False
    letters = np.frombuffer(chunk, np.uint8)
    return bool(np.any((letters[:-1] == ord("\r")) & (letters[1:] != ord("\n"))))


def _only_member(file: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(file)
    # A Mac adds a folder of its own to every archive.
    names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX/")]
    if len(names) != 1:
        raise Unreadable(f"it holds {len(names)} files; unpack it, and name those to read")
    return archive.open(names[0])


UNPACKERS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
    ".zst": lambda file: pa.CompressedInputStream(file, "zstd"),
    ".lz4": lambda file: pa.CompressedInputStream(file, "lz4"),
}
