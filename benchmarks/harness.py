"""Timing, tables and recordings, for all benchmarks."""

import os
from pathlib import Path
from time import perf_counter

ROOT = Path(__file__).resolve().parent.parent
IMAGES = ROOT / "docs" / "images"
RECORDINGS = Path(os.environ.get("EQUIQUANT_RECORDINGS", ROOT.parent / "shared" / "data"))


def race(*calls, rounds=3, clock=perf_counter):
    """The best time of each call, in seconds. They take turns, so that a busy machine slows all alike."""
    best = [float("inf")] * len(calls)
    for timed in [False] + [True] * rounds:
        for index, call in enumerate(calls):
            start = clock()
            call()
            if timed:
                best[index] = min(best[index], clock() - start)
    return best


def cut(samples, rows):
    return [samples[start : start + rows] for start in range(0, len(samples), rows)]


def recordings(pattern):
    """The recordings that match. Where there are none, says that their cases are skipped."""
    found = sorted(RECORDINGS.glob(pattern))
    if not found:
        print(f"Skipped: no recordings at {pattern}. Set EQUIQUANT_RECORDINGS to their folder.")
    return found


def table(title, header, rows):
    """Print a Markdown table, row by row as the rows are measured, and return them."""
    print(f"\n### {title}\n")
    _line(header)
    _line(["---"] * len(header))
    seen = []
    for row in rows:
        _line(row)
        seen.append(row)
    return seen


def text(cell):
    """A cell as a table shows it."""
    if isinstance(cell, float):
        return f"{cell:,.0f}" if abs(cell) >= 100 else f"{cell:.3g}"
    return f"{cell:,}" if isinstance(cell, int) else str(cell)


def _line(cells):
    print(f"| {' | '.join(map(text, cells))} |", flush=True)
