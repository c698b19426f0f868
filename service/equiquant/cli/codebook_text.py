"""Codebooks as text for people."""

import time

import numpy as np

from equiquant.cli.display import print_table, printable
from equiquant_api.codebooks import Codebook, ScalarCodebook, VectorCodebook, entropy_bits


def print_codebook(book: Codebook | None, column: str | None = None) -> None:
    """Print a title, and a table with a row for each code."""
    title = f"codebook {book.id}" if book else "not ready"
    print(printable(f"column {column}: {title}" if column else title))
    if isinstance(book, ScalarCodebook):
        _print_cells(book)
    elif isinstance(book, VectorCodebook):
        _print_units(book)


def summary(book: Codebook, noise_level: float | None, snr_db: float | None) -> str:
    """One line: the time, the id, the entropy, the gist, and what is known of the noise."""
    if isinstance(book, ScalarCodebook):
        middle = book.values[np.searchsorted(np.cumsum(book.probabilities), 0.5)]
        gist = f"{len(book):,} cells, values {book.values[0]:.6g} .. {middle:.6g} .. {book.values[-1]:.6g}"
    else:
        gist = f"{len(book):,} units"
    if noise_level is not None:
        gist += f"  noise level {noise_level:.4g}"
    if snr_db is not None:
        gist += f"  signal to noise {snr_db:.1f} dB"
    return f"{time.strftime('%H:%M:%S')}  {book.id}  {entropy_bits(book.probabilities):.2f} bits  {gist}"


def _print_cells(book: ScalarCodebook) -> None:
    thresholds = book.thresholds.tolist()
    starts, ends = [None, *thresholds], [*thresholds, None]
    rows = zip(range(len(book)), starts, ends, book.values.tolist(), book.probabilities.tolist(), strict=True)
    print_table(("code", "from", "below", "value", "share"), rows)


def _print_units(book: VectorCodebook) -> None:
    figures = {"share": book.probabilities}
    if book.penalties is not None:
        figures["penalty"] = book.penalties
    header = ("code", "position", *figures, *(f"x{axis}" for axis in range(book.values.shape[1])))
    numbers = np.column_stack([*figures.values(), book.values])
    rows = (
        (code, ",".join(map(str, position)), *numbers[code].tolist())
        for code, position in enumerate(np.ndindex(book.shape))
    )
    print_table(header, rows)
