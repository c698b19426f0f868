"""A stream over a long round trip, which a relay on loopback imitates: python -m benchmarks.distance"""

import asyncio
import tempfile
import time
from contextlib import suppress

import numpy as np

from benchmarks.harness import table
from equiquant_client import Client
from tests.servers import Server

ONE_WAY_SECONDS = 0.04
SAMPLES = np.random.default_rng(0).standard_normal(2**22, np.float32)
SENDS = 8


async def carry(reader, writer):
    """Pass bytes on, each after the same delay."""

    async def deliver():
        while True:
            due, data = await underway.get()
            await asyncio.sleep(due - time.monotonic())
            if not data:
                return writer.close()
            writer.write(data)

    underway = asyncio.Queue()
    delivering = asyncio.create_task(deliver())
    with suppress(ConnectionError):
        while data := await reader.read(1 << 22):
            underway.put_nowait((time.monotonic() + ONE_WAY_SECONDS, data))
    underway.put_nowait((0, b""))
    await delivering


def megabytes_a_second(address):
    with Client(address) as client, client.create_scalar("far").stream() as stream:
        began = time.perf_counter()
        for _ in range(SENDS):
            stream.send(SAMPLES)
        stream.flush()
        return SENDS * SAMPLES.nbytes / (time.perf_counter() - began) / 1e6


async def measure(server):
    async def relay(near_reader, near_writer):
        far_reader, far_writer = await asyncio.open_connection(*server.address.split(":"))
        await asyncio.gather(carry(near_reader, far_writer), carry(far_reader, near_writer))

    async with await asyncio.start_server(relay, "127.0.0.1", limit=1 << 22) as listener:
        rate = await asyncio.to_thread(megabytes_a_second, f"127.0.0.1:{listener.sockets[0].getsockname()[1]}")
        await asyncio.sleep(10 * ONE_WAY_SECONDS)  # Lets the relay pass the hanging up on.
        return rate


def main():
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server:
        table("One stream over a round trip of 80 ms", ["MB/s"], [[asyncio.run(measure(server))]])


if __name__ == "__main__":
    main()
