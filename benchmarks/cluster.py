"""A cluster on loopback: how soon it recovers, what the proxy and the database cost, and what that means at scale.

Needs HAProxy and PostgreSQL. It prints the tables of docs/cluster.md.
"""

import math
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path

import dask.array
import numpy as np
import psutil
import psycopg

from benchmarks.harness import cut, race, table
from equiquant import ScalarMap, kinds
from equiquant.dask import learn
from equiquant.server.registry.memory import OVERHEAD_BYTES
from equiquant.server.settings import Settings
from equiquant.store import Commit, MapRow, PostgresStore, ProducerRow
from equiquant_api.limits import MIB
from tests.deploy.cluster import Cluster
from tests.servers import Postgres, Server, eventually

SAMPLES = np.random.default_rng(0).standard_normal(2**24, np.float32)
STREAMS, TRIALS = 30, 3
PASSES = 8  # Over the samples, in one timed stream.
# The load whose costs are measured is a slice of the one that is worked out.
MAPS, SAMPLES_A_MAP, BATCHES_A_SECOND, SECONDS = 200, 10_000, 2, 15
MILLION = 1_000_000


def recovery(cluster, postgres):
    """From each event until every stream has had a later batch stored."""
    node = cluster.nodes[0]

    def resume():
        node.resume()
        eventually(lambda: cluster.status(node)["status"] == "UP")

    def stop():
        node.process.terminate()
        eventually(lambda: cluster.status(node)["status"] == "DOWN")

    def start():
        node.process.wait()
        cluster.start(node)

    def store(stream):
        stream.send(SAMPLES[:1000])
        stream.flush()

    def seconds(event, repair):
        with cluster.client() as client, ThreadPoolExecutor(STREAMS) as threads:
            streams = [client.create_scalar(f"map-{index}", exist_ok=True).stream() for index in range(STREAMS)]
            list(threads.map(store, streams))
            assert int(cluster.status(node)["scur"]) > 0
            began = time.perf_counter()
            event()
            list(threads.map(store, streams))
            took = time.perf_counter() - began
        repair()
        return took

    for name, event, repair in [
        ("A node is killed", node.kill, start),
        ("A node falls silent, as when its machine dies", node.pause, resume),
        ("A node is told to stop", stop, start),
        ("The database crashes and is started again", lambda: (postgres.stop(), postgres.start()), lambda: None),
    ]:
        yield name, max(seconds(event, repair) for _ in range(TRIALS))


def rates(paths):
    def stream(model):
        with model.stream() as opened:
            for batch in cut(SAMPLES, 2**18) * PASSES:
                opened.send(batch)

    with ExitStack() as clients:
        models = [clients.enter_context(connect()).create_scalar("fast") for connect in paths.values()]
        times = race(*(partial(stream, model) for model in models))
    return [
        (path, PASSES * len(SAMPLES) / took / MILLION, f"{times[0] / took:.0%}")
        for path, took in zip(paths, times, strict=True)
    ]


def cpu_seconds(pid):
    """Of a process and its children, living or not."""
    process, total = psutil.Process(pid), 0
    for one in (process, *process.children()):
        with suppress(psutil.NoSuchProcess):
            total += sum(one.cpu_times()[:4])
    return total


def sample_cost(cluster):
    """A node's CPU seconds for one sample of a large batch."""
    (node,) = cluster.nodes
    with cluster.client() as client:
        model, before = client.create_scalar("large"), cpu_seconds(node.process.pid)
        for _ in range(PASSES):
            model.update(SAMPLES)
    return (cpu_seconds(node.process.pid) - before) / (PASSES * len(SAMPLES))


def costs(cluster, postgres, url):
    """What a steady load uses in a second, for each map."""
    pids = {
        "node": [node.process.pid for node in cluster.nodes],
        "proxy": [cluster.proxy.pid],
        "database": [int((postgres.folder / "data" / "postmaster.pid").read_text().split()[0])],
    }

    def counters():
        query = "SELECT sum(revision), pg_current_wal_lsn() - '0/0' FROM equiquant_maps"
        commits, log = map(int, database.execute(query).fetchone())
        cpu = {role: sum(map(cpu_seconds, ids)) for role, ids in pids.items()}
        return cpu | {"commits": commits, "log": log, "time": time.perf_counter()}

    batches = iter(cut(SAMPLES, SAMPLES_A_MAP // BATCHES_A_SECOND)[:-1] * 2)
    with cluster.client() as client, psycopg.connect(url, autocommit=True) as database:
        streams = [client.create_scalar(f"steady-{index}").stream() for index in range(MAPS)]
        for stream in streams:  # A map's state grows to its full size at first.
            stream.send(SAMPLES[:100_000])
            stream.flush()
        before = counters()
        for index, stream in enumerate(streams * BATCHES_A_SECOND * SECONDS):
            time.sleep(max(0, before["time"] + index / (MAPS * BATCHES_A_SECOND) - time.perf_counter()))
            stream.send(next(batches))
        after = counters()
        snapshot = client.map("steady-0").to_bytes()
    each = {name: (after[name] - before[name]) / (MAPS * SECONDS) for name in before}
    return each, snapshot


def commit_rate(url, snapshot, group):
    """The maps that one connection stores in a second, with nothing else to do."""
    with closing(PostgresStore(url)) as store:
        rows = [MapRow(str(index), str(index), ScalarMap().info().model_dump_json()) for index in range(MAPS)]
        for row in rows:
            store.create(row, snapshot, MAPS)
        producers = {"rig": ProducerRow("rig", "token", 0)}

        def commit_all():
            for some in cut([Commit(row, snapshot, producers) for row in rows], group):
                assert not store.commit(some)

        return MAPS / race(commit_all)[0]


def sizing(each, snapshot):
    state = kinds.state_bytes(ScalarMap().options) + OVERHEAD_BYTES
    for name, scale, amount in [
        ("Samples, millions a second", 1e-6, SAMPLES_A_MAP),
        ("Input, MB/s", 1e-6, SAMPLES_A_MAP * SAMPLES.itemsize),
        ("Nodes' CPU, cores", 1, each["node"]),
        ("Proxies' CPU, cores", 1, each["proxy"]),
        ("Database's CPU, cores", 1, each["database"]),
        ("Maps stored, a second", 1, each["commits"]),
        ("Write-ahead log, MB/s", 1e-6, each["log"]),
        ("Snapshots, MB", 1e-6, len(snapshot)),
        ("Memory counted against --memory-mib, MiB", 1 / MIB, state),
    ]:
        yield name, float(scale * amount * MAPS), float(scale * amount * MILLION)
    yield "Nodes, at the default --max-streams", *(math.ceil(maps / Settings.max_streams) for maps in (MAPS, MILLION))


def merges():
    levels = np.linspace(0, 1, 10_001)
    for name, samples in [
        ("Normal", SAMPLES),
        ("Log-normal", np.exp(3 * SAMPLES)),
        ("Normal, sorted", np.sort(SAMPLES)),
        ("A random walk", np.cumsum(SAMPLES, dtype=np.float64)),
    ]:
        model = learn(dask.array.from_array(samples, chunks=math.ceil(len(samples) / 1000), name=False))
        ranks = np.searchsorted(np.sort(samples).astype(np.float64), model.quantiles(levels)) / len(samples)
        yield name, f"{np.abs(ranks - levels).max():.1e}"


def main():
    with tempfile.TemporaryDirectory() as temporary, Postgres() as postgres:
        folder = Path(temporary)
        with Cluster(folder / "three", postgres.database(), size=3) as three:
            table("Recovery", ["Event", "Seconds until all streams are stored again"], recovery(three, postgres))

        url = postgres.database()
        with Cluster(folder / "tls", url, size=1) as tls:
            with (
                Server(folder / "sqlite") as alone,
                Cluster(folder / "plain", postgres.database(), 1, tls=False) as plain,
            ):
                paths = {
                    "Direct, SQLite": alone.client,
                    "HAProxy, PostgreSQL": plain.client,
                    "HAProxy, PostgreSQL, TLS on both hops": tls.client,
                }
                table("One stream's rate", ["Path", "Million samples a second", "Share of direct"], rates(paths))
            sample_seconds = sample_cost(tls)
            each, snapshot = costs(tls, postgres, url)

        unit_costs = [
            ("Node's CPU for a sample, in 1 MiB messages", sample_seconds * 1e9, "ns"),
            ("Node's CPU for a sample, in the steady load", each["node"] / SAMPLES_A_MAP * 1e9, "ns"),
            ("One map's snapshot", len(snapshot), "bytes"),
            ("Write-ahead log for storing it", each["log"] / each["commits"], "bytes"),
            ("Maps stored by one connection, 1 to a commit", commit_rate(postgres.database(), snapshot, 1), "a second"),
            ("The same, 100 to a commit", commit_rate(postgres.database(), snapshot, 100), "a second"),
        ]
        table("Unit costs", ["Cost", "Amount", "Unit"], unit_costs)
    table("The steady load", ["Need", f"{MAPS} maps, measured", "A million maps, scaled"], sizing(each, snapshot))
    table("Merging 1,000 partitions", ["Samples", "Largest rank error"], merges())


if __name__ == "__main__":
    main()
