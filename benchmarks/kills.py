"""Kills a server again and again while it journals, merges, resets, unloads maps and runs out of disk, and counts."""

import resource
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from equiquant import ScalarMap

PRODUCERS = 8
MERGED = PRODUCERS  # The number in the rows that come by merges.
MAPS = 4
# The other columns are random, so that a snapshot is far larger than a commit's rows, which then go to the journal.
OPTIONS = {"levels": 2 * PRODUCERS, "columns": 16}
MEMORY_MIB = 2  # Room for fewer than all the maps.
DONOR_ROWS = 10
FULL_DISK_SHARE = 0.25  # Of the kills, those that come after a spell of failing writes.
FULL_DISK_BYTES = 8192  # No file can be written past this.


class Outcome(NamedTuple):
    sent: int
    """Rows, as are the next two."""
    lost: int
    repeated: int
    merges: int
    resets: int
    wrong_resets: int
    """Those that were undone, or that took later rows with them."""


def numbered(number, count, rng):
    """Rows whose first column tells who sent them, so that a map's shares tell whose rows it has."""
    rows = rng.random((count, OPTIONS["columns"]), np.float32)
    rows[:, 0] = number
    return rows


def produce(model, number, stop, rng):
    sent = 0
    with model.stream(f"rig-{number}") as stream:
        while not stop.wait(rng.uniform(0, 0.02)):
            chance = rng.random()
            batch = numbered(number, rng.integers(1, 3000 if 0.5 < chance < 0.51 else 30), rng)
            (model.update if chance < 0.02 else stream.send)(batch)
            if chance > 0.9:
                stream.flush()
            sent += len(batch)
    return sent


def merge(models, stop, rng):
    donor = ScalarMap(**OPTIONS)
    donor.update(numbered(MERGED, DONOR_ROWS, rng))
    merges = 0
    while not stop.wait(rng.uniform(0, 0.6)):
        models[merges % MAPS].merge(donor)
        merges += 1
    return merges


def reset(models, stop, rng):
    """Each reset of a noise channel is followed by a row of a new number, which the next visit must find alone."""
    resets = wrong = 0
    while not stop.wait(rng.uniform(0, 0.6)):
        model = models[resets % MAPS]
        if resets >= MAPS and model.codebook("noise").values.tolist() != [resets - MAPS]:
            wrong += 1
        model.reset("noise")
        model.update(numbered(resets, 1, rng), "noise")
        resets += 1
    return resets, wrong


def kill_repeatedly(server, kills, seed):
    """The server should have `--memory-mib` of `MEMORY_MIB`."""
    stop = threading.Event()
    rng, merging_rng, resetting_rng, *producing_rngs = np.random.default_rng(seed).spawn(3 + PRODUCERS)
    with server.client(retry_seconds=600) as client, ThreadPoolExecutor(PRODUCERS + 2) as pool:
        models = [client.create_scalar(f"tally-{index}", **OPTIONS) for index in range(MAPS)]
        producing = [pool.submit(produce, models[n % MAPS], n, stop, own) for n, own in enumerate(producing_rngs)]
        merging = pool.submit(merge, models, stop, merging_rng)
        resetting = pool.submit(reset, models, stop, resetting_rng)
        try:
            for _ in range(kills):
                if rng.random() < FULL_DISK_SHARE and hasattr(resource, "prlimit"):
                    _fill_disk(server, rng)
                time.sleep(rng.uniform(0.05, 2))
                server.restart()
        finally:
            stop.set()
        sent = np.array([*(producer.result() for producer in producing), DONOR_ROWS * merging.result()])
        resets, wrong_resets = resetting.result()
        server.restart()
        learned = np.zeros_like(sent)
        for model in models:
            book = model.codebook()
            rows = model.info().learned["observed"] / OPTIONS["columns"]
            learned[book.values.astype(int)] += np.round(book.probabilities * rows).astype(int)
    lost = int((sent - learned).clip(0).sum())
    repeated = int((learned - sent).clip(0).sum())
    return Outcome(int(sent.sum()), lost, repeated, merging.result(), resets, wrong_resets)


def _fill_disk(server, rng):
    """Writes fail for a while. Half the time they still do when the server is killed."""
    time.sleep(rng.uniform(0, 1))
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (FULL_DISK_BYTES, resource.RLIM_INFINITY))
    time.sleep(rng.uniform(0.1, 0.6))
    if rng.random() < 0.5:
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
