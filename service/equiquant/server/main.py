"""A server's life: open the store, bind both ports, warm the kernels, serve, and stop without losing anything."""

import asyncio
import gc
import logging
import signal
from collections.abc import Callable
from contextlib import AsyncExitStack, closing

from equiquant import kinds
from equiquant.server.access import Access
from equiquant.server.monitor import Instruments, MapCollector
from equiquant.server.registry import Registry
from equiquant.server.rpc.interceptor import Interceptor
from equiquant.server.rpc.port import GrpcPort
from equiquant.server.rpc.traffic import Traffic
from equiquant.server.settings import Address, Settings
from equiquant.server.web.port import HttpPort
from equiquant.store import Store, open_store

log = logging.getLogger(__name__)

GRACE_SECONDS = 5.0  # How long calls that are under way get to end, once the server stops.
GC_THRESHOLD = 2000  # New objects between collections, as in Python 3.13.

Ready = Callable[[Address, Address], None]


def serve(settings: Settings, on_ready: Ready | None = None) -> None:
    """Serve until SIGINT or SIGTERM. `on_ready` hears the gRPC and HTTP addresses."""
    with closing(open_store(settings.data, settings.store)) as store:
        asyncio.run(_serve(settings, store, on_ready))
    log.info("stopped")


async def _serve(settings: Settings, store: Store, on_ready: Ready | None) -> None:
    instruments = Instruments()
    access = Access(settings)
    registry = Registry(store, settings, instruments.commit_ended)
    traffic = Traffic(settings)
    collector = MapCollector(registry, settings)
    instruments.registry.register(collector)
    _add_load_gauges(instruments, registry, traffic)

    async with AsyncExitStack() as running:
        http = HttpPort(settings, registry, access, instruments.registry)
        running.push_async_callback(http.stop)
        await http.start()
        grpc = GrpcPort(settings, registry, traffic.streams, Interceptor(access, traffic, instruments.call_ended))

        await _warm_up()

        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        for chore in (registry.keep_expiring(), collector.refresh()):
            running.callback(asyncio.create_task(chore).cancel)
        await grpc.start()
        http.ready = True
        log.info("ready", extra={"grpc": str(grpc.address), "http": str(http.address)})
        if on_ready:
            on_ready(grpc.address, http.address)

        await stop.wait()
        log.info("stopping")
        http.ready = False
        await grpc.drain()
        await asyncio.sleep(settings.drain_seconds)
        await asyncio.gather(grpc.stop(GRACE_SECONDS), registry.close())
    registry.store_threads.shutdown()


async def _warm_up() -> None:
    log.info("warming the kernels; the first start compiles them, which takes half a minute or so")
    # Nothing can be lost yet, so Ctrl-C need not wait for the compiler.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    await asyncio.to_thread(kinds.warm_up)
    gc.freeze()  # Or each full collection would walk numba's objects, and stall every call meanwhile.
    gc.set_threshold(GC_THRESHOLD)


def _add_load_gauges(instruments: Instruments, registry: Registry, traffic: Traffic) -> None:
    gauge = instruments.gauge
    gauge("equiquant_open_streams", "Ingest and watch streams.", lambda: traffic.streams.taken)
    gauge("equiquant_queued_bytes", "Input that is read and not yet dealt with.", lambda: traffic.queued_bytes)
    gauge("equiquant_open_calls", "Calls under way, streams among them.", lambda: traffic.calls.taken)
    gauge("equiquant_loaded_maps", "Maps in memory.", lambda: len(registry.memory.maps))
    gauge("equiquant_loaded_bytes", "What they count against the budget.", lambda: registry.memory.used)
