"""A server's life: open the store, bind both ports, load the kernels, serve, and stop without losing anything."""

import asyncio
import logging
import os
import sys
import threading
from collections.abc import Callable
from contextlib import AsyncExitStack, closing, suppress

from equiquant import warm
from equiquant.server.access import Access
from equiquant.server.monitor import Instruments, MapCollector
from equiquant.server.registry import Registry
from equiquant.server.rpc.interceptor import Interceptor
from equiquant.server.rpc.port import GrpcPort
from equiquant.server.rpc.traffic import Traffic
from equiquant.server.settings import Address, Settings
from equiquant.server.signals import on_stop_signals
from equiquant.server.threads import Threads
from equiquant.server.warming import compile_kernels, load_kernels
from equiquant.server.web.port import HttpPort
from equiquant.store import Store, open_store
from equiquant_api.errors import Unavailable

if sys.platform == "win32":
    from asyncio import run
else:
    from uvloop import run  # Its loop spares a busy server about a tenth of its time.

log = logging.getLogger(__name__)

GRACE_SECONDS = 5.0  # How long calls that are under way get to end, once the server stops.
# How long the maps get to be stored. What is not by then was never acknowledged. Kubernetes kills after 30 seconds.
STORING_SECONDS = 20.0
EXIT_SECONDS = 1.0  # How long abandoned work gets to reach a checkpoint, once the store is closed.
CHECK_SECONDS = 0.5  # Between two checks of the store.

Ready = Callable[[Address, Address], None]


def serve(settings: Settings, on_ready: Ready | None = None) -> None:
    """Serve until SIGINT or SIGTERM. `on_ready` hears the gRPC and HTTP addresses."""
    with closing(open_store(settings.data, settings.store)) as store:
        run(_serve(settings, store, on_ready))
    log.info("stopped")
    last_resort = threading.Timer(EXIT_SECONDS, os._exit, [0])  # Python would wait for every thread.
    last_resort.daemon = True
    last_resort.start()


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
        grpc = GrpcPort(settings, registry, traffic, Interceptor(access, traffic, instruments.call_ended))

        if warm.is_compiled():
            await load_kernels()
        else:
            running.callback(asyncio.create_task(compile_kernels()).cancel)

        stop = asyncio.Event()
        on_stop_signals(stop.set)
        await grpc.start()
        http.ready = True
        health = asyncio.create_task(_report_health(store, http, grpc))
        for chore in (registry.upkeep.keep_sweeping(), collector.refresh()):
            running.callback(asyncio.create_task(chore).cancel)
        running.callback(health.cancel)
        log.info("ready", extra={"grpc": str(grpc.address), "http": str(http.address)})
        if on_ready:
            on_ready(grpc.address, http.address)

        await stop.wait()
        log.info("stopping")
        http.ready = False
        await grpc.drain()
        await asyncio.sleep(settings.drain_seconds)
        await asyncio.gather(grpc.stop(GRACE_SECONDS), _store_all(registry))


async def _report_health(store: Store, http: HttpPort, grpc: GrpcPort) -> None:
    """A server is healthy only while its store answers. Runs until cancelled."""
    thread = Threads(1, "health")
    while store.shared:
        await asyncio.sleep(CHECK_SECONDS)
        try:
            await thread.run(store.check)
        except Unavailable:
            http.store_answers = False
        else:
            http.store_answers = True
        await grpc.set_health(http.store_answers)


async def _store_all(registry: Registry) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(STORING_SECONDS):
            await registry.close()
            await registry.storage.store_threads.run(lambda: None)  # Lets a transaction that is under way end.


def _add_load_gauges(instruments: Instruments, registry: Registry, traffic: Traffic) -> None:
    gauge = instruments.gauge
    gauge("equiquant_open_streams", "Ingest and watch streams.", lambda: traffic.streams.taken)
    gauge("equiquant_queued_bytes", "Input that is read and not yet dealt with.", lambda: traffic.queued_bytes)
    gauge("equiquant_open_calls", "Calls under way, streams among them.", lambda: traffic.calls.taken)
    gauge("equiquant_loaded_maps", "Maps in memory.", lambda: len(registry.memory.maps))
    gauge("equiquant_loaded_bytes", "What they count against the budget.", lambda: registry.memory.used)
