"""Interleavings that are too narrow to hit from outside. The registry runs here on a real store."""

import asyncio
import gc
import threading
import time
import weakref
from contextlib import closing

import numpy as np
import pytest

from equiquant import EquiquantError, InvalidArgument, NotFound, ScalarMap, Unavailable
from equiquant.checkpoints import checkpoint
from equiquant.server.lanes import Lane, ReadingThreads
from equiquant.server.registry import Delivery, Opening, Registry, memory
from equiquant.server.registry.readers import LANE_WIDTH
from equiquant.server.registry.workspace import Workspace
from equiquant.server.rpc import traffic
from equiquant.server.rpc.traffic import InputQueue
from equiquant.server.settings import Settings
from equiquant.store import Commit, open_store, sqlite
from equiquant_api.limits import MIB
from equiquant_api.wire.tensors import fill_tensor
from equiquant_api.wire.v1.ingest_pb2 import IngestRequest

ROWS = 100


def delivery(columns, offset=None, rows=ROWS):
    request = IngestRequest(offset=offset)
    fill_tensor(request.segments.add().rows, np.ones((rows, columns)))
    return Delivery(request, "", arrived_at=0.0)


def learned_rows(info):
    return info.learned["observed"] // info.options.columns


@pytest.fixture
def run(tmp_path):
    """Runs a scenario on a registry that has room for one of the maps "a" and "b"."""

    async def main(store, scenario):
        columns = next(n for n in range(1, 99) if ScalarMap.state_bytes(ScalarMap(columns=n).options) > 2**19)
        registry = Registry(store, Settings(memory_mib=1), lambda *_: None)
        for name in "ab":
            await registry.create(name, lambda: ScalarMap(columns=columns), name)
        await scenario(registry, columns)
        await registry.close()

    with closing(open_store(tmp_path, None)) as store:
        yield lambda scenario: asyncio.run(main(store, scenario))


def test_a_request_of_a_stream_that_hung_up_is_not_learned_beside_its_resend(run):
    async def scenario(registry, columns):
        async def teach():
            async with live.feed(Opening("token")) as feed:
                attached.set()
                await go.wait()
                await live.learn(feed, delivery(columns, 0))

        live, attached, go, busy = await registry.writing("a"), asyncio.Event(), asyncio.Event(), threading.Event()
        old = asyncio.create_task(teach())
        await attached.wait()
        blocking = asyncio.create_task(live.change("slow", lambda _: busy.wait()))
        await asyncio.sleep(0.05)
        resumed = asyncio.create_task(teach())
        await asyncio.sleep(0.05)
        go.set()
        await asyncio.sleep(0.05)
        old.cancel()
        await asyncio.sleep(0.05)
        busy.set()
        await asyncio.gather(blocking, resumed)
        await live.flush()
        assert learned_rows(live.info) == ROWS

    run(scenario)


def test_a_map_is_unloaded_whole_though_the_call_that_needed_the_room_hangs_up(run, monkeypatch):
    monkeypatch.setattr(memory, "SHORTEST_TENURE_SECONDS", 0)
    monkeypatch.setattr(memory, "TENURE_FACTOR", 0)

    async def scenario(registry, columns):
        live, busy = await registry.writing("a"), threading.Event()
        blocking = asyncio.create_task(live.change("slow", lambda _: busy.wait()))
        await asyncio.sleep(0.05)
        loading = asyncio.create_task(registry.reading("b"))
        await asyncio.sleep(0.05)
        loading.cancel()
        busy.set()
        await blocking
        while "a" in registry.memory.maps:
            await asyncio.sleep(0.01)
        await (await registry.writing("a")).change("next", lambda model: model.update(np.ones((1, columns))))

    run(scenario)


def test_an_unloaded_map_is_freed_without_the_garbage_collector(run):
    async def scenario(registry, columns):
        live = await registry.writing("a")
        async with live.feed(Opening("token", "rig", claim=True)) as feed:
            await live.learn(feed, delivery(columns, 0))
        live.model.quantize(np.ones((1, columns)))
        model = weakref.ref(live.model)
        del live
        await registry.reading("b")
        assert model() is None

    gc.disable()
    try:
        run(scenario)
    finally:
        gc.enable()


def test_asking_for_a_map_that_exists_unloads_no_other(run):
    async def scenario(registry, _):
        options = (await registry.entry("a")).info.options
        await registry.create("a", lambda: ScalarMap.from_options(options), "again", exist_ok=True)
        assert list(registry.memory.maps) == ["b"]

    run(scenario)


def test_an_internal_error_is_logged_and_not_sent_and_the_map_goes_back(run, caplog):
    class Poisoned:
        @property
        def segments(self):
            raise RuntimeError("a secret")

    async def scenario(registry, columns):
        live = await registry.writing("a")
        async with live.feed(Opening("bystander")) as bystander, live.feed(Opening("culprit")) as culprit:
            await live.learn(bystander, delivery(columns, 0))
            with pytest.raises(EquiquantError):
                await live.learn(culprit, Delivery(Poisoned(), "", 0.0))
            with pytest.raises(EquiquantError, match=r"^the server failed; its log has the cause$"):
                culprit.check()
            with pytest.raises(Unavailable):
                bystander.check()
        assert (await registry.reading("a")).info.learned["observed"] == 0

    run(scenario)
    assert "a secret" in caplog.text


def test_the_input_queue_makes_senders_wait_and_then_refuses():
    async def main():
        queue = InputQueue(100)
        queue.add(60)
        waiting = asyncio.create_task(queue.room())
        await asyncio.sleep(0.05)
        assert not waiting.done()
        with pytest.raises(Unavailable, match="too much input"):
            queue.add(60)
        queue.remove(60)
        await waiting

    asyncio.run(main())


def test_a_busy_map_repeats_an_answer_but_never_one_from_before_an_acknowledgement(run):
    async def scenario(registry, columns):
        async def while_busy():
            busy = threading.Event()
            blocking = asyncio.create_task(live.change(str(id(busy)), lambda _: busy.wait() and refuse()))
            await asyncio.sleep(0.05)
            answer = await live.readers.answer("count", lambda model: learned_rows(model.info()), ReadingThreads())
            busy.set()
            await asyncio.gather(blocking, return_exceptions=True)
            return answer

        live = await registry.writing("a")
        async with live.feed(Opening("token")) as feed:
            await live.flush()
            assert await while_busy() == 0
            await live.learn(feed, delivery(columns, 0))
            assert await while_busy() == 0
            await live.flush()
            assert await while_busy() == ROWS

    def refuse():
        raise InvalidArgument("so that nothing is stored")

    run(scenario)


def test_earlier_requests_are_acknowledged_while_a_slow_change_is_under_way(run):
    async def scenario(registry, columns):
        live, busy = await registry.writing("a"), threading.Event()
        async with live.feed(Opening("token")) as feed:
            for _ in range(2):  # The first makes the snapshot large enough for the journal to take a row.
                await live.learn(feed, delivery(columns))
            await live.stored()
            await live.learn(feed, delivery(columns, rows=1))
            blocking = asyncio.create_task(live.change("slow", lambda model: (model.reset("observed"), busy.wait())))
            await asyncio.sleep(0.05)
            try:
                await asyncio.wait_for(live.stored(), 10)
                assert (await anext(feed.acknowledgements())).offset == 2 * ROWS + 1
                assert (await registry.storage.load(live.row)).model.quantiles(0.5) == 1
                assert (await live.readers.model()).quantiles(0.5) == 1
            finally:
                busy.set()
            await blocking

    run(scenario)


def test_callers_share_an_answer_and_another_takes_over_from_one_who_hangs_up(run):
    async def scenario(registry, _):
        def slow(model):
            starts.append(model)
            while not done.wait(0.005):
                checkpoint()
            return "answer"

        live, threads, starts, done = await registry.reading("a"), ReadingThreads(), [], threading.Event()
        callers = [asyncio.create_task(live.readers.answer("question", slow, threads)) for _ in range(10)]
        await asyncio.sleep(0.1)
        callers[0].cancel()
        await asyncio.sleep(0.1)
        done.set()
        assert await asyncio.gather(*callers[1:]) == ["answer"] * 9
        assert len(starts) == 2

    run(scenario)


def test_a_map_fills_only_its_own_lane_and_deleting_it_stops_its_reads(run):
    async def scenario(registry, _):
        def endless():
            running.append(1)
            while True:
                time.sleep(0.005)
                checkpoint()

        async def read(lane, work):
            lane.enter()
            return await threads.run(work)

        threads, running, lane = ReadingThreads(), [], (await registry.reading("a")).readers.lane
        crowd = [asyncio.create_task(read(lane, endless)) for _ in range(40)]
        await asyncio.sleep(0.2)
        assert await asyncio.create_task(read(Lane(1), lambda: "quick")) == "quick"
        await registry.delete("a")
        assert {type(error) for error in await asyncio.gather(*crowd, return_exceptions=True)} == {NotFound}
        assert len(running) == LANE_WIDTH

    run(scenario)


def test_an_old_journal_is_folded_under_its_owner_who_goes_on(run):
    async def scenario(registry, columns):
        live = await registry.writing("a")
        async with live.feed(Opening("token")) as feed:
            for rows in (ROWS, ROWS, 1):
                await live.learn(feed, delivery(columns, rows=rows))
                await live.stored()
            assert registry.store.load(live.row.uid).journal
            await registry.upkeep.fold_journals(before=time.time())
            assert registry.store.load(live.row.uid)[1:] == (live.model.to_bytes(), [])
            await live.learn(feed, delivery(columns, rows=1))
            await live.stored()
        assert (await registry.storage.load(live.row)).model.to_bytes() == live.model.to_bytes()

    run(scenario)


def test_the_workspace_runs_large_work_alone_and_never_keeps_small_work_waiting():
    async def main():
        async def reserve(nbytes):
            async with workspace.reserve(nbytes):
                return workspace.used

        workspace = Workspace(10 * MIB)
        async with workspace.reserve(6 * MIB):
            assert await reserve(4 * MIB) == 10 * MIB
            large = asyncio.create_task(reserve(50 * MIB))
            await asyncio.sleep(0.01)
            assert (await reserve(1000), large.done()) == (6 * MIB, False)
        assert await large == 50 * MIB

    asyncio.run(main())


def test_a_journal_replays_though_the_clock_has_gone_back(run, monkeypatch):
    async def scenario(registry, _):
        await registry.create("timed", lambda: ScalarMap(half_life_seconds=60), "timed")
        live = await registry.writing("timed")
        now = time.time()
        async with live.feed(Opening("token")) as feed:
            for rows in (ROWS, ROWS, 1):
                await live.learn(feed, delivery(1, rows=rows)._replace(arrived_at=now))
                await live.stored()
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: now - 259_200)
            assert learned_rows((await registry.storage.load(live.row)).model.info()) == 2 * ROWS + 1

    run(scenario)


async def read_endlessly(registry, name):
    def endless(_):
        while True:
            time.sleep(0.005)
            checkpoint()

    live = await registry.reading(name)
    await ReadingThreads().run(endless, live.model)


def test_a_map_keeps_its_room_during_a_long_read(run):
    async def scenario(registry, _):
        reading = asyncio.create_task(read_endlessly(registry, "a"))
        while "a" not in registry.memory.maps:
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.2)
        loading = asyncio.create_task(registry.reading("b"))
        await asyncio.sleep(1)
        loaded = list(registry.memory.maps)
        reading.cancel()
        await asyncio.wait_for(loading, 10)
        assert loaded == ["a"]

    run(scenario)


def test_deleting_a_map_stops_the_reads_of_a_copy_that_was_unloaded(run):
    async def scenario(registry, _):
        reading = asyncio.create_task(read_endlessly(registry, "b"))
        await asyncio.sleep(0.1)
        await registry.memory.maps["b"].retire("it is in the way")
        await registry.delete("b")
        with pytest.raises(NotFound):
            await asyncio.wait_for(reading, 10)

    run(scenario)


def test_a_map_that_is_slow_to_leave_does_not_keep_another_from_making_room(run, monkeypatch):
    monkeypatch.setattr(memory, "SHORTEST_TENURE_SECONDS", 0)
    monkeypatch.setattr(memory, "TENURE_FACTOR", 0)
    monkeypatch.setattr("equiquant.server.registry.live.OVERDUE_SECONDS", 60)

    async def scenario(small, columns):
        registry = Registry(small.store, Settings(memory_mib=2), lambda *_: None)
        for name in ("waiting", "slow", "brief"):
            await registry.create(name, lambda: ScalarMap(columns=columns * 3 // 2), name)
        ends = {"slow": threading.Event(), "brief": threading.Event()}
        changes = []
        for name, end in ends.items():
            live = await registry.writing(name)
            changes.append(asyncio.create_task(live.change(name, lambda _, end=end: end.wait())))
        await asyncio.sleep(0.05)
        loading = asyncio.create_task(registry.writing("waiting"))
        await asyncio.sleep(0.2)
        ends["brief"].set()
        try:
            await asyncio.wait_for(loading, 10)
            assert list(registry.memory.maps) == ["slow", "waiting"]
        finally:
            ends["slow"].set()
        await asyncio.gather(*changes)

    run(scenario)


def test_a_snapshot_without_room_fails_no_other_commit_of_its_group(run, monkeypatch):
    async def scenario(registry, _):
        monkeypatch.setattr(registry.store, "_free_bytes", lambda: MIB)
        large = Commit(registry.store.get("a"), bytes(2 * MIB), {})
        small = Commit(registry.store.get("b"), b"small", {})
        commit = registry.storage.committer.commit
        refusal, _ = await asyncio.gather(commit(large), commit(small), return_exceptions=True)
        assert isinstance(refusal, Unavailable)
        assert registry.store.load(small.row.uid).snapshot == b"small"

    run(scenario)


def test_a_journal_without_room_to_be_folded_keeps_no_other_from_it(run, monkeypatch):
    async def scenario(registry, columns):
        for name in "ab":
            live = await registry.writing(name)
            async with live.feed(Opening("token")) as feed:
                for rows in (ROWS, ROWS, 1):
                    await live.learn(feed, delivery(columns, rows=rows))
                    await live.stored()
        first, _ = registry.store.with_journal(time.time())
        free_bytes = iter([0])
        monkeypatch.setattr(sqlite, "SMALL_COMMIT_BYTES", 0)
        monkeypatch.setattr(registry.store, "_free_bytes", lambda: next(free_bytes, 100 * MIB))
        await registry.upkeep.fold_journals(before=time.time())
        assert registry.store.with_journal(time.time()) == [first]

    run(scenario)


def test_a_reader_that_a_slow_change_overtakes_is_told_to_ask_again(run):
    async def scenario(registry, _):
        def slow(model):
            with model._lock:
                locked.set()
                done.wait()

        locked, done = threading.Event(), threading.Event()
        live = await registry.writing("a")
        model = await live.readers.model()
        change = asyncio.create_task(live.change("slow", slow))
        try:
            await asyncio.to_thread(locked.wait)
            with pytest.raises(Unavailable, match="slow change"):
                await ReadingThreads().run(model.info)
            assert await live.readers.model() is not model
        finally:
            done.set()
        await change

    run(scenario)


def test_several_slow_maps_leave_room_in_the_queue_for_a_quick_one(monkeypatch):
    async def main():
        queue = InputQueue(100)
        for name in "abc":
            queue.add(20, name)
        waiting = asyncio.create_task(queue.room("quick"))
        await asyncio.sleep(0.05)
        assert not waiting.done()
        monkeypatch.setattr(traffic, "SLOW_SECONDS", 0)
        await asyncio.wait_for(waiting, 10)
        with pytest.raises(Unavailable, match="for map 'a'"):
            queue.add(20, "a")
        queue.add(20, "quick")

    asyncio.run(main())
