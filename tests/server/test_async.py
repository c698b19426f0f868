import asyncio

import numpy as np
import pytest

from equiquant_client import (
    AsyncClient,
    AsyncScalarMap,
    AsyncVectorMap,
    Client,
    NotFound,
    RemoteScalarMap,
    RemoteVectorMap,
)
from tests.servers import eventually


@pytest.mark.parametrize(
    ("blocking", "awaitable"),
    [(Client, AsyncClient), (RemoteScalarMap, AsyncScalarMap), (RemoteVectorMap, AsyncVectorMap)],
)
def test_no_verb_is_missing(blocking, awaitable):
    assert [verb for verb in dir(blocking) if not verb.startswith("_") and not hasattr(awaitable, verb)] == []


def test_tasks_share_a_client(server, name):
    async def produce(model, value):
        async with model.stream(f"rig-{value}") as stream:
            for size in (10, 500_000, 10):
                await stream.send(np.full(size, value))
        return stream.offset

    async def main():
        async with AsyncClient(server.address) as client:
            model = await client.create_scalar(name, levels=4)
            assert await asyncio.gather(*(produce(model, value) for value in range(4))) == [500_020] * 4
            copy = await client.import_map(f"{name}-copy", model)
            await copy.merge(other=model)
            assert (await copy.info()).learned["observed"] == 8 * 500_020
            assert (await copy.quantize([0, 3])).codes.tolist() == [0, 3]
            with pytest.raises(NotFound):
                await client.map("absent")

    asyncio.run(main())


def test_cancelling_a_watch_ends_its_call(server, name):
    async def main():
        async with AsyncClient(server.address) as client:
            model, seen = await client.create_scalar(name), asyncio.Queue()

            async def watch():
                async for book in model.watch(interval=0.05):
                    seen.put_nowait(book)

            watching = asyncio.create_task(watch())
            await model.update([7])
            assert (await seen.get()).values.tolist() == [7]
            watching.cancel()
            await asyncio.to_thread(eventually, lambda: server.metric("equiquant_open_streams") == [0])

    asyncio.run(main())
