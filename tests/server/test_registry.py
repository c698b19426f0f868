"""Interleavings that are too narrow to hit from outside. The registry runs here on a real store."""

import asyncio
import gc
import threading
import weakref
from contextlib import closing

import numpy as np
import pytest

from equiquant import EquiquantError, ScalarMap, Unavailable
from equiquant.server.registry import Batch, Opening, Registry
from equiquant.server.rpc.traffic import InputQueue
from equiquant.server.settings import Settings
from equiquant.store import open_store
from equiquant_api.samples import Rows


@pytest.fixture
def run(tmp_path):
    """Runs a scenario on a registry that has room for one of the maps "a" and "b"."""

    async def main(store, scenario):
        columns = next(n for n in range(1, 99) if ScalarMap.state_bytes(ScalarMap(columns=n).options) > 2**19)
        registry = Registry(store, Settings(memory_mib=1), lambda *_: None)
        for name in "ab":
            await registry.create(name, lambda: ScalarMap(columns=columns), name)
        await scenario(registry, [Batch(Rows(np.ones((100, columns))), "observed", None)])
        await registry.close()

    with closing(open_store(tmp_path, None)) as store:
        yield lambda scenario: asyncio.run(main(store, scenario))


def test_a_request_of_a_stream_that_hung_up_is_not_learned_beside_its_resend(run):
    async def scenario(registry, rows):
        async def teach():
            async with live.feed(Opening("token")) as feed:
                attached.set()
                await go.wait()
                await live.learn(feed, 0, rows)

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
        assert live.info.learned["observed"] == rows[0].rows.values.size

    run(scenario)


def test_a_map_is_unloaded_whole_though_the_call_that_needed_the_room_hangs_up(run):
    async def scenario(registry, rows):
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
        await (await registry.writing("a")).change("next", lambda model: model.update(rows[0].rows.values))

    run(scenario)


def test_an_unloaded_map_is_freed_without_the_garbage_collector(run):
    async def scenario(registry, rows):
        live = await registry.writing("a")
        async with live.feed(Opening("token", "rig", claim=True)) as feed:
            await live.learn(feed, 0, rows)
        live.model.quantize(rows[0].rows.values)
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
    def poisoned():
        raise RuntimeError("a secret")
        yield

    async def scenario(registry, rows):
        live = await registry.writing("a")
        async with live.feed(Opening("bystander")) as bystander, live.feed(Opening("culprit")) as culprit:
            await live.learn(bystander, 0, rows)
            with pytest.raises(EquiquantError):
                await live.learn(culprit, 0, poisoned())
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
    async def scenario(registry, rows):
        async def while_busy():
            busy = threading.Event()
            blocking = asyncio.create_task(live.learn(feed, None, iter(lambda: busy.wait() and None, None)))
            await asyncio.sleep(0.05)
            answer = live.reader("count", lambda model: model.info().learned["observed"])()
            busy.set()
            await blocking
            return answer

        live = await registry.writing("a")
        async with live.feed(Opening("token")) as feed:
            await live.flush()
            assert await while_busy() == 0
            await live.learn(feed, 0, rows)
            assert await while_busy() == 0
            await live.flush()
            assert await while_busy() == rows[0].rows.values.size

    run(scenario)
