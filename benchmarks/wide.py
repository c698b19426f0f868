"""Every operation through every interface, on many shapes of input, with the gaps ranked: `make bench`.

The library stands beside a peer. The client's floor is the library's time plus that of sending as many bytes to an idle
gRPC server. The command line's floor is the client's time plus that of starting Python with numpy and grpc.
"""

import subprocess
import sys
import tempfile
import uuid
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import datasketches
import numpy as np
from river.stats import Quantile

from benchmarks.harness import cut, table
from benchmarks.idle_server import idle_server
from equiquant import ScalarMap, from_bytes
from equiquant_api.limits import CHUNK_BYTES
from tests.servers import Server, run_cli

RNG = np.random.default_rng(0)
LEVELS = [0.01, 0.5, 0.99]


class Shape(NamedTuple):
    rows: int = 65_536
    columns: int = 1
    levels: int = 32
    dtype: str = "float32"
    half_life: float | None = None

    def __str__(self):
        unusual = [f"{name}={value}" for name, value in self._asdict().items() if value != self._field_defaults[name]]
        return ", ".join(unusual) or "plain"

    def draw(self, rows, signal=1.0):
        size = (rows, self.columns) if self.columns > 1 else rows
        return (1000 * (signal * RNG.laplace(size=size) + RNG.normal(size=size))).astype(self.dtype)


SHAPES = [
    Shape(),
    *(Shape(rows=rows) for rows in (1, 1000, 10_000_000)),
    # Fewer rows of many columns would only be queued in some calls, and the best time would be of those.
    *(Shape(rows=1024, columns=columns) for columns in (257, 4096)),
    *(Shape(levels=levels) for levels in (2, 4096)),
    *(Shape(dtype=dtype) for dtype in ("int16", "float64")),
    Shape(half_life=1e6),
]


class Operation(NamedTuple):
    name: str
    call: Callable
    """Takes the map, in process or on the server."""
    words: list
    peer: tuple[str, Callable]
    traffic: int = 0
    prepare: Callable = lambda model: None
    """Spoils the map's caches, outside the timing."""


def best(call, prepare=lambda: None, seconds=0.3):
    """The best of at least two runs, and of more if they are short."""
    times, until = [], perf_counter() + seconds
    while len(times) < 2 or perf_counter() < until:
        prepare()
        start = perf_counter()
        call()
        times.append(perf_counter() - start)
    return min(times)


def operations(shape, local, folder):
    x, one_row, snapshot = shape.draw(shape.rows), shape.draw(1), local.to_bytes()
    result, other, file = local.quantize(x), from_bytes(snapshot), folder / "x.npy"
    columns = list(zip(result.codebooks, x.reshape(len(x), -1).T, result.codes.reshape(len(x), -1).T, strict=True))
    np.save(file, x)
    (folder / "snapshot").write_bytes(snapshot)

    floats, unsorted = x.astype(np.result_type(x, np.float32)), RNG.normal(size=4_000_000)
    kind = datasketches.kll_doubles_sketch if x.dtype == np.float64 else datasketches.kll_floats_sketch
    sketches, quantiles = [kind(200) for _ in columns], [Quantile(i / shape.levels) for i in range(1, shape.levels)]
    for sketch in sketches:
        sketch.update(RNG.standard_normal(5000, floats.dtype))
    saved = [sketch.serialize() for sketch in sketches]
    copies = [kind.deserialize(data) for data in saved]
    learner = datasketches.vector_of_kll_floats_sketches(200, shape.columns) if shape.columns > 1 else kind(200)

    def touch(model):
        model.update(one_row)

    def kll_quantiles():
        sketches[0].update(0.0)
        sketches[0].get_quantiles(LEVELS)

    river = "river", lambda: [quantile.update(0.5) for quantile in quantiles]
    search = "searchsorted", lambda: [book.thresholds.searchsorted(values, "right") for book, values, _ in columns]
    interpolate = "np.interp", lambda: [np.interp(values, book.values, book.values) for book, values, _ in columns]
    yield Operation(
        "learn",
        lambda model: model.update(x),
        ["push", "MAP", file, "--again"],
        river if x.size == 1 else ("KLL", lambda: learner.update(floats)),
        x.nbytes,
    )
    words = ["quantize", "MAP", file, "-o", folder / "codes.npy"]
    yield Operation("quantize", lambda model: model.quantize(x), words, search, x.nbytes + result.codes.nbytes)
    take = "np.take", lambda: [book.values.take(codes) for book, _, codes in columns]
    yield Operation("decode", lambda _: result.decode(), ["decode", folder / "codes.npy", "-o", folder / "y.npy"], take)
    words = ["quantiles", "MAP", *LEVELS]
    yield Operation("quantiles", lambda model: model.quantiles(LEVELS), words, ("KLL", kll_quantiles), prepare=touch)
    if shape.columns < 1000:  # Each column is a solve.
        words = ["denoise", "MAP", file, "-o", folder / "y.npy"]
        yield Operation("denoise", lambda model: model.denoise(x), words, interpolate, x.nbytes + 8 * x.size)
    yield Operation(
        "clean codebook, cold",
        lambda model: model.codebook("clean"),
        ["codebook", "MAP", "--source", "clean", "--json"],
        ("sort 4 million", lambda: np.sort(unsorted)),
        prepare=lambda model: model.copy_channel(other),
    )
    words, peer = ["export", "MAP", folder / "exported"], ("KLL", lambda: [sketch.serialize() for sketch in sketches])
    yield Operation("save", lambda model: model.to_bytes(), words, peer, len(snapshot))
    words, peer = ["import", "NEW", folder / "snapshot"], ("KLL", lambda: list(map(kind.deserialize, saved)))
    yield Operation("load", lambda model: model.load(snapshot), words, peer, len(snapshot))
    peer = "KLL", lambda: list(map(kind.merge, sketches, copies))
    yield Operation("merge", lambda model: model.merge(other), ["merge", "MAP", "other"], peer, len(snapshot))


class Bench:
    def __init__(self, server, client, drop):
        self.server, self.client, self.drop, self.gaps = server, client, drop, {}
        self.start_up = best(lambda: subprocess.run([sys.executable, "-c", "import numpy, grpc"]), seconds=2)

    def rows(self, shape):
        local = ScalarMap(shape.levels, shape.columns, shape.half_life)
        for channel, signal in (("observed", 1), ("noise", 0)):
            local.update(shape.draw(max(5000, 2_000_000 // shape.columns), signal), channel)
        self.client.import_map("other", local)
        for operation in operations(shape, local, self.server.folder):
            copy, remote = from_bytes(local.to_bytes()), self.client.import_map("bench", local)
            copy.load, remote.load = from_bytes, lambda snapshot: self.client.import_map(uuid.uuid4().hex, snapshot)
            yield self.measure(shape, operation, copy, remote)
            self.client.delete("bench")
        for info in self.client.list():
            self.client.delete(info.name)

    def measure(self, shape, operation, local, remote):
        name, call, words, (peer_name, peer), traffic, prepare = operation
        library, theirs = best(lambda: call(local), lambda: prepare(local)), best(peer)
        client = best(lambda: call(remote), lambda: prepare(remote))
        command = best(lambda: self.run(words), lambda: prepare(remote))
        ratios = library / theirs, client / (library + self.carry(traffic)), command / (client + self.start_up)
        for interface, ratio in zip(("library", "client", "command line"), ratios, strict=True):
            self.gaps[interface, name] = max(self.gaps.get((interface, name), ()), (ratio, interface, name, str(shape)))
        return name, 1000 * library, peer_name, ratios[0], 1000 * client, ratios[1], 1000 * command, ratios[2]

    def lists(self):
        for count in (1, 100, 1000):
            for index in range(count):
                self.client.create_scalar(f"listed-{index}", exist_ok=True)
            yield count, 1000 * best(self.client.list), 1000 * best(lambda: self.run(["list", "--json"]))

    def carry(self, size):
        messages = cut(np.zeros(max(1, size), np.uint8), CHUNK_BYTES)
        return best(lambda: self.drop(messages))

    def run(self, words):
        names = {"MAP": "bench", "NEW": uuid.uuid4().hex}
        done = run_cli(*(names.get(word, word) for word in words), env={"EQUIQUANT_SERVER": self.server.address})
        assert done.returncode == 0, done.stderr


if __name__ == "__main__":
    header = "Operation", "Library, ms", "Peer", "÷ peer", "Client, ms", "÷ floor", "Command, ms", "÷ floor"
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(Path(folder)) as server,
        server.client() as client,
        idle_server() as drop,
    ):
        bench = Bench(server, client, drop)
        for shape in SHAPES:
            table(str(shape), header, bench.rows(shape))
        table("Listing", ("Maps", "Client, ms", "Command, ms"), bench.lists())
    header = "Time ÷ peer's or floor", "Interface", "Operation", "Shape"
    table("Each operation at its worst, widest gap first", header, sorted(bench.gaps.values(), reverse=True))
