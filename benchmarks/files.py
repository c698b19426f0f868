"""The command line beside its floors: start-up, an NPY file beside the client, and CSV beside Arrow alone.

    python -m benchmarks.files [SCALE]

Each side is a whole process, imports included. SCALE shrinks the files, which by default are 1 GB and about 300 MB.
"""

import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from benchmarks.harness import race, table
from tests.servers import CLEAN_ENVIRONMENT, COMMAND, Server

STEP = 1 << 18
NAMES = (f"map-{number}" for number in itertools.count())
ARROW_ALONE = """
import sys, pyarrow as pa, pyarrow.csv as csv
names = sys.argv[2:]
options = csv.ConvertOptions(include_columns=names, column_types=dict.fromkeys(names, pa.float64()))
for batch in csv.open_csv(sys.argv[1], convert_options=options):
    pass
"""
# A child's peak memory starts from its parent's, so a small process of its own must launch it.
USAGE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6)
"""


def run(*words):
    return subprocess.run(list(map(str, words)), check=True, capture_output=True, env=CLEAN_ENVIRONMENT).stdout


def push(server, path):
    return COMMAND, "push", next(NAMES), path, "--server", server.address


def usage(*words):
    """A command's processor seconds and peak megabytes."""
    return [float(figure) for figure in run(sys.executable, "-c", USAGE, *words).split()]


def start_up(server):
    commands = {"--help": ["--help"], "list": ["list", "--server", server.address]}
    for label, words in commands.items():
        ours, floor = race(
            lambda words=words: run(COMMAND, *words), lambda: run(sys.executable, "-c", "import numpy"), rounds=5
        )
        yield f"equiquant {label}", ours, floor, ours / floor


def npy(server, scale):
    samples = np.random.default_rng(0).standard_normal(int(250e6 * scale), np.float32)
    np.save(path := server.folder / "samples.npy", samples)
    os.sync()

    def from_memory():
        with server.client() as client:
            client.create_scalar(next(NAMES)).update(samples)

    ours, floor = race(lambda: run(*push(server, path)), from_memory, rounds=2)
    yield f"{samples.nbytes / 1e6:,.0f} MB of float32", ours, floor, floor / ours, usage(*push(server, path))[1]
    path.unlink()


def tables(server, scale):
    rng = np.random.default_rng(0)

    def numbers(count, digits):
        return {f"x{column}": rng.normal(20, 5, STEP).round(digits) for column in range(count)}

    times = {"time": np.datetime64("2026-01-01T00:00:00") + np.arange(STEP)}
    cases = {
        "1 column": (numbers(1, 6), "\n"),
        "a time and 3 columns, CRLF": (times | numbers(3, 4), "\r\n"),
        "32 columns": (numbers(32, 6), "\n"),
    }
    for label, (columns, line_end) in cases.items():
        csv.write_csv(pa.table(columns), text := pa.BufferOutputStream())
        header, _, body = text.getvalue().to_pybytes().replace(b"\n", line_end.encode()).partition(b"\n")
        path = server.folder / "table.csv"
        path.write_bytes(header + b"\n" + body * max(1, round(300e6 * scale / len(body))))
        os.sync()
        alone = [sys.executable, "-c", ARROW_ALONE, path, *(name for name in columns if name != "time")]
        ours, floor = race(lambda path=path: run(*push(server, path)), lambda alone=alone: run(*alone), rounds=2)
        label += f", {path.stat().st_size / 1e6:,.0f} MB"
        seconds, megabytes = usage(*push(server, path))
        yield label, ours, floor, ours / floor, seconds / usage(*alone)[0], megabytes


def main(scale=1.0):
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder)) as server:
        table("Start-up", ["command", "seconds", "import numpy", "ratio"], start_up(server))
        table("NPY", ["file", "push, s", "client from memory, s", "share of its rate", "peak MB"], npy(server, scale))
        table(
            "CSV", ["file", "push, s", "Arrow alone, s", "ratio", "processor ratio", "peak MB"], tables(server, scale)
        )


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
