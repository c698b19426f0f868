"""Stored ingest over gRPC, and the cost of a restart."""

import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import datasketches
import numpy as np
import psutil

from benchmarks.harness import cut, race, table
from benchmarks.idle_server import idle_server
from tests.servers import Server

SAMPLES = np.random.default_rng(0).standard_normal(2**25, np.float32)


def stream(models, batches):
    """Deal the batches out to the maps in turn, and wait until all are stored."""
    with ExitStack() as opened:
        streams = [opened.enter_context(model.stream("bench")) for model in models]
        for index, batch in enumerate(batches):
            streams[index % len(streams)].send(batch)


def ingest(client, floor):
    def row(size):
        samples = SAMPLES[: size * 20_000]
        batches, model = cut(samples, size), client.create_scalar(f"sends-of-{size}", levels=64)
        ours, idle, kll = race(
            lambda: stream([model], batches),
            lambda: floor(batches),
            lambda: datasketches.kll_floats_sketch(200).update(samples),
        )
        return size, len(samples) / ours / 1e6, idle / ours, kll / ours

    header = "Samples a send", "Million samples/s", "Over the idle server", "Over KLL in process"
    table("One stream of float32, until it is stored", header, map(row, (32, 1024, 65_536, 262_144)))


def small_calls(client, floor, maps=50, calls=1000):
    models = [client.create_scalar(f"small-{index}") for index in range(maps)] * (calls // maps)
    batch = SAMPLES[:1000]

    def row(verb):
        ours, idle = race(
            lambda: list(threads.map(lambda model: getattr(model, verb)(batch), models)),
            lambda: list(threads.map(lambda _: floor([batch]), models)),
        )
        return verb, calls / ours, idle / ours

    with ThreadPoolExecutor(8) as threads:
        header = "Verb", "Calls a second", "Over the idle server"
        table(f"Calls of 1,000 samples to {maps} maps, from 8 threads", header, map(row, ("update", "quantize")))


def busy_maps(client):
    def row(count):
        models = [client.create_scalar(f"busy-{count}-{index}") for index in range(count)]
        batches = [SAMPLES[:4096]] * (64 * count)
        (seconds,) = race(lambda: stream(models, batches), rounds=2)
        return count, seconds * 1000, 4096 * len(batches) / seconds / 1e6

    header = "Maps", "ms", "Million samples/s"
    table("A stream for each map: open, 64 sends of 4,096, close", header, map(row, (1, 10, 100, 1000)))


def slow_stream(server, client, seconds=30):
    model, rows = client.create_scalar("spectrum", columns=257), SAMPLES[: 257 * 20_000].reshape(-1, 257)
    for channel in ("observed", "noise"):
        model.update(rows, channel)
    process = psutil.Process(server.process.pid)
    with model.stream() as slow:
        before = process.io_counters().write_chars
        for row in rows[: 100 * seconds]:
            slow.send(row[None])
            time.sleep(0.01)
        written = process.io_counters().write_chars - before
    figures = len(model.to_bytes()) / 1e6, written / seconds / 1e6
    table("100 rows a second into 257 columns", ("Snapshot, MB", "Written, MB/s"), [figures])


def restart(server):
    ours, floor = race(server.restart, lambda: subprocess.run([sys.executable, "-c", "import numba, grpc"]), rounds=5)
    table("A restart", ("Seconds until ready", "import numba, grpc", "Ratio"), [(ours, floor, ours / floor)])


def first_answer():
    def seconds(**env):
        began = time.perf_counter()
        with tempfile.TemporaryDirectory() as folder, Server(folder, env=env) as server, server.client() as client:
            model = client.create_scalar("first")
            model.update(SAMPLES[:10_000])
            model.quantize(SAMPLES[:10])
            return time.perf_counter() - began

    with tempfile.TemporaryDirectory() as empty:
        figures = seconds(NUMBA_CACHE_DIR=empty), seconds()
    table("From a start to the first codes, in seconds", ("After installing", "After a restart"), [figures])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server, server.client() as client:
        with idle_server() as floor:
            ingest(client, floor)
            small_calls(client, floor)
        busy_maps(client)
        slow_stream(server, client)
        restart(server)
    first_answer()
