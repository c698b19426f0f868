"""The server under abuse: kills, crowds, a busy neighbour, and requests past the limits.

Run `python -m benchmarks.soak` for all parts (over an hour), or name some: kills crowd start neighbour refusals.
`kills=30` gives that part another count.
"""

import multiprocessing
import resource
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import grpc
import numpy as np
import psutil

from benchmarks.harness import table
from benchmarks.kills import MEMORY_MIB, Outcome, kill_repeatedly
from equiquant import ScalarMap
from equiquant.store import MapRow, State, StoredMap, open_store
from equiquant_api.wire.v1 import ingest_pb2, maps_pb2
from equiquant_client import Client
from tests.servers import Server

RIGS = 4  # Servers that share the kills. One would spend half its time waiting for the next.


def kill_one_server(folder, count, seed):
    with Server(f"{folder}/{seed}", "--memory-mib", MEMORY_MIB) as server:
        return kill_repeatedly(server, count, seed)


def kills(folder, count=1000):
    with multiprocessing.get_context("spawn").Pool(RIGS) as pool:
        outcomes = pool.starmap(kill_one_server, [(folder, len(range(rig, count, RIGS)), rig) for rig in range(RIGS)])
    table(f"{count:,} kills under eight producers", Outcome._fields, [np.sum(outcomes, axis=0).tolist()])


def fill_store(server, count):
    model = ScalarMap()
    model.update(np.random.default_rng(0).normal(size=10_000 if count <= 10_000 else 10))
    info, snapshot = model.info().model_dump_json(), model.to_bytes()
    with closing(open_store(server.data, None)) as store:
        store.restore(StoredMap(State(MapRow(f"uid-{i}", f"map-{i}", info), snapshot)) for i in range(count))


def crowd(folder, maps=10_000, streams=500, minutes=10):
    """Each stream sends 256 samples twice a second, while a reader goes round all the maps."""

    def read():
        while not stop.is_set():
            for model in models:
                model.quantize(batch)
                if stop.wait(0.002):
                    return

    def rows():
        for minute in range(1, minutes + 1):
            for _ in range(120):
                due = time.monotonic() + 0.5
                for stream in opened:
                    stream.send(batch)
                time.sleep(max(0, due - time.monotonic()))
            calls = [sample for sample in server.scrape() if sample.name == "equiquant_calls_total"]
            fine, failed = (sum(c.value for c in calls if (c.labels["code"] == "OK") == ok) for ok in (True, False))
            loaded, budgeted = (int(server.metric(f"equiquant_loaded_{what}")[0]) for what in ("maps", "bytes"))
            yield minute, loaded, budgeted >> 20, process.memory_info().rss >> 20, int(fine), int(failed)

    server, stop, batch = Server(folder), threading.Event(), np.random.default_rng(0).normal(size=256)
    fill_store(server, maps)
    with server, server.client() as client, ThreadPoolExecutor(1) as pool:
        process, models = psutil.Process(server.process.pid), [client.map(f"map-{i}") for i in range(maps)]
        for model in models:
            model.quantize(batch)
        with ExitStack() as stack:
            opened = [stack.enter_context(model.stream("rig")) for model in models[:streams]]
            reading = pool.submit(read)
            stack.callback(stop.set)
            header = "minute", "loaded maps", "budgeted MiB", "resident MiB", "calls", "errors"
            table(f"{maps:,} maps and {streams} streams", header, rows())
        reading.result()
        assert {stream.offset for stream in opened} == {minutes * 120 * len(batch)}


def start(folder):
    def seconds(server):
        begun = time.perf_counter()
        with server:
            return time.perf_counter() - begun

    servers = {count: Server(f"{folder}/{count}") for count in (10, 100_000)}
    for count, server in servers.items():
        fill_store(server, count)
    best = np.min([[seconds(server) for server in servers.values()] for _ in range(5)], axis=0)
    table("Start-up", ("stored maps", "seconds to ready"), zip(servers, best, strict=True))


def produce_flat_out(address, sending, stop):
    batch = np.random.default_rng(0).standard_normal(65_536, np.float32)
    with Client(address) as client, client.map("mic").stream() as stream:
        while not stop.is_set():
            stream.send(batch)
            sending.set()


def neighbour(folder):
    def latencies():
        times = []
        for _ in range(2000):
            begun = time.perf_counter()
            model.quantize(samples)
            times.append(time.perf_counter() - begun)
        return np.percentile(times, [50, 99]) * 1000

    spawn, samples = multiprocessing.get_context("spawn"), np.random.default_rng(0).normal(size=1000)
    with Server(folder) as server, server.client() as client:
        model, sending, stop = client.create_scalar("mic"), spawn.Event(), spawn.Event()
        model.update(samples)
        idle = latencies()
        producer = spawn.Process(target=produce_flat_out, args=(server.address, sending, stop), daemon=True)
        producer.start()
        sending.wait()
        before, begun, busy = model.info().learned["observed"], time.perf_counter(), latencies()
        rate = (model.info().learned["observed"] - before) / (time.perf_counter() - begun) / 1e6
        stop.set()
        producer.join()
    rows = [("idle", *idle), (f"beside {rate:.0f} million samples/s into the map", *busy), ("ratio", *(busy / idle))]
    table("Quantizing 1,000 samples", ("server", "median ms", "99th percentile ms"), rows)


def refusals(folder):
    """Raw requests, since the client would refuse most of them itself."""

    def create(**options):
        return "MapService/CreateMap", maps_pb2.CreateMapRequest(map={"name": "big", **options})

    def ingest(*segments):
        return "IngestService/Ingest", ingest_pb2.IngestRequest(open={"map": {"name": "mic"}}, segments=segments)

    requests = {
        "4 billion levels": create(scalar={"levels": 2**32 - 1}),
        "4 billion columns": create(scalar={"columns": 2**32 - 1}),
        "4,096 columns of 4,096 levels": create(scalar={"columns": 4096, "levels": 4096}),
        "dim of 4 billion": create(vector={"dim": 2**32 - 1}),
        "a billion units": create(vector={"dim": 2, "shape": [1000] * 3}),
        "65,536 units of dim 4,096": create(vector={"dim": 4096, "shape": [256, 256]}),
        "a message of 100 MiB": ingest({"rows": {"data": bytes(100 << 20)}}),
        "a tensor that claims 16 GiB": ingest({"rows": {"dtype": "DTYPE_FLOAT32", "shape": [2**32 - 1]}}),
        "a million segments": ingest(*[{}] * 1_000_000),
    }

    def rows():
        for name, (path, request) in requests.items():
            data, begun = request.SerializeToString(), time.perf_counter()
            call = channel.stream_stream(f"/equiquant.v1.{path}")(iter([data]))
            with suppress(grpc.RpcError):
                list(call)
            yield name, call.code().name, (time.perf_counter() - begun) * 1000

    with Server(folder) as server, server.client() as client, grpc.insecure_channel(server.address) as channel:
        client.create_scalar("mic").update([1])
        cap = psutil.Process(server.process.pid).memory_info().data + (256 << 20)
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (cap, cap))
        table("Refusals, with the server's memory capped 256 MiB above its use", ("request", "status", "ms"), rows())
        assert client.map("mic").update([2]).learned == 1


if __name__ == "__main__":
    parts = {part.__name__: part for part in (kills, crowd, start, neighbour, refusals)}
    for word in sys.argv[1:] or parts:
        name, *count = word.split("=")
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](scratch, *map(int, count))
