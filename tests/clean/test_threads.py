"""Many columns on several threads: the same answers, within the process's allowance, under the caller's checkpoints."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import equiquant
from equiquant.checkpoints import at_checkpoints
from equiquant.clean import for_each_column, threads

SPARE = 3
SLOW = 4 * threads.SLOW_SECONDS


@pytest.fixture(autouse=True)
def allowance(monkeypatch):
    """The same on any machine, and whole again after each test."""
    spare = threading.Semaphore(SPARE)
    monkeypatch.setattr(threads, "_spare_threads", spare)
    yield
    assert sum(spare.acquire(blocking=False) for _ in range(SPARE + 1)) == SPARE


def helpers():
    return sum(thread.name == "solve" for thread in threading.enumerate())


@pytest.mark.parametrize("complex", [False, True])
def test_answers_do_not_depend_on_the_threads(monkeypatch, complex):
    rng = np.random.default_rng(0)
    shape = (5000, 12)
    model = equiquant.ScalarMap(columns=12, complex=complex)
    noisy = rng.gamma(2, size=shape) * (np.arange(12) % 6) + rng.normal(size=shape)  # Two columns have no signal.
    model.update(noisy + 1j * rng.normal(size=shape) if complex else noisy)
    model.update(rng.normal(size=shape) + (1j * rng.normal(size=shape) if complex else 0), channel="noise")
    probes = noisy[:50] + 0j if complex else noisy[:50]

    def answers():
        books, reports, denoised = (equiquant.from_bytes(model.to_bytes()) for _ in range(3))
        ids = [book and book.id for book in books.codebooks("clean")]
        return ids, reports.reports(), denoised.denoise(probes).tobytes()

    together = answers()
    monkeypatch.setattr(threads, "_spare_threads", threading.Semaphore(0))
    assert answers() == together
    assert together[0].count(None) == 2


def test_callers_share_one_allowance():
    at_work, most = set(), []

    def counted(column, given):
        at_work.add(threading.current_thread())
        most.append(sum(thread.name == "solve" for thread in at_work.copy()))
        time.sleep(SLOW)
        at_work.remove(threading.current_thread())
        return column, given

    with ThreadPoolExecutor(5) as callers:
        for found in callers.map(lambda _: for_each_column(counted, range(100, 140)), range(5)):
            assert found == list(enumerate(range(100, 140)))
    assert 0 < max(most) <= SPARE
    assert not helpers()


def test_a_checkpoint_pauses_the_helpers_and_then_stops_them():
    begun, at_pause = [], []

    def answer(column, _):
        begun.append(column)
        time.sleep(SLOW)

    def pause_and_stop():
        if helpers() == SPARE:
            at_pause.append(len(begun))
            time.sleep(20 * SLOW)
            raise KeyboardInterrupt

    with at_checkpoints(pause_and_stop), pytest.raises(KeyboardInterrupt):
        for_each_column(answer, range(1000))
    assert len(begun) <= at_pause[0] + SPARE  # Each helper may have taken a column just before.
    assert not helpers()


def test_a_helpers_fault_reaches_the_caller():
    begun = []

    def answer(column, _):
        begun.append(column)
        if threading.current_thread().name == "solve":
            raise MemoryError
        time.sleep(SLOW)

    with pytest.raises(MemoryError):
        for_each_column(answer, range(1000))
    assert len(begun) < 1000
    assert not helpers()
