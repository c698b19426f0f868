"""Reads and writes users' files, in constant memory. Each format's library loads only when it is needed."""

import warnings
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from equiquant.files.dialect import Dialect
from equiquant_api.errors import InvalidArgument

if TYPE_CHECKING:
    from equiquant.files.table import Table

READERS = {
    ("npy", "Npy"): ".npy",
    ("parquet", "Parquet"): ".parquet .pq",
    ("audio", "Audio"): ".wav .wave .flac .aif .aiff .au .caf .mp3 .ogg .opus .rf64 .w64",
    ("image", "Picture"): ".png .jpg .jpeg .bmp .gif .pgm .ppm .tif .tiff .webp",
}


def open_table(
    path: Path, dialect: Dialect, expected: Sequence[str] = (), notify: Callable[[str], None] = warnings.warn
) -> "Table":
    """Open a file by its suffix; any other is delimited text, in which `expected` names help to find the header.

    `notify` is told of each line that is left out.
    """
    for (module, reader), suffixes in READERS.items():
        if path.suffix.lower() in suffixes.split():
            if dialect != Dialect():
                raise InvalidArgument(f"{path} is not text; leave out the options for text files")
            path.open("rb").close()  # The libraries' own words for a missing file are obscure.
            table: Table = getattr(import_module(f"{__name__}.{module}"), reader)(path)
            return table

    from equiquant.files.text import Text

    return Text(path, dialect, expected, notify)
