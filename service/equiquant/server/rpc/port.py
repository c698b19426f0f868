"""Puts the gRPC server together."""

from typing import Any

import grpc
from grpc import aio
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from equiquant.server.lanes import ReadingThreads
from equiquant.server.registry import Pins, Registry
from equiquant.server.rpc.codebooks import CodebookService
from equiquant.server.rpc.ingest import IngestService
from equiquant.server.rpc.interceptor import Interceptor
from equiquant.server.rpc.maps import MapService
from equiquant.server.rpc.pins import PinService
from equiquant.server.rpc.traffic import Traffic
from equiquant.server.settings import Address, Settings
from equiquant_api.errors import Unavailable
from equiquant_api.limits import MAX_MESSAGE_BYTES
from equiquant_api.wire.network import KEEPALIVE, KEEPALIVE_MS
from equiquant_api.wire.v1 import codebooks_pb2_grpc, ingest_pb2_grpc, maps_pb2_grpc

OPTIONS = [
    *KEEPALIVE,
    ("grpc.http2.min_ping_interval_without_data_ms", KEEPALIVE_MS // 2),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.so_reuseport", 0),  # Or a second server would silently share the port.
    # gRPC would otherwise widen each stream's window to megabytes, and buffer that much outside the input queue.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.max_frame_size", MAX_MESSAGE_BYTES),
    # gRPC cancels new calls once this many wait for the event loop; a restart brings every stream back at once.
    ("grpc.server.max_pending_requests", 10_000),
    ("grpc.server.max_pending_requests_hard_limit", 20_000),
]
SERVICES = [f"equiquant.v1.{name}Service" for name in ("Map", "Ingest", "Codebook", "Pin")]


class GrpcPort:
    """Binds when it is made, so that a port in use is reported at once, and answers from `start` on."""

    def __init__(self, settings: Settings, registry: Registry, traffic: Traffic, interceptor: Interceptor) -> None:
        window = ("grpc.http2.lookahead_bytes", settings.window_kib * 1024)
        server = aio.server(interceptors=[interceptor], options=[*OPTIONS, window])
        self._server = server
        self._health = health.aio.HealthServicer()
        readers = ReadingThreads()
        pins = Pins(registry.storage, readers, settings.max_pins)
        servicers: list[tuple[Any, object]] = [
            (maps_pb2_grpc.add_MapServiceServicer_to_server, MapService(registry, pins, readers)),
            (ingest_pb2_grpc.add_IngestServiceServicer_to_server, IngestService(registry, traffic)),
            (
                codebooks_pb2_grpc.add_CodebookServiceServicer_to_server,
                CodebookService(registry, pins, traffic, readers),
            ),
            (codebooks_pb2_grpc.add_PinServiceServicer_to_server, PinService(registry, pins, readers)),
            (health_pb2_grpc.add_HealthServicer_to_server, self._health),
        ]
        for add, servicer in servicers:
            add(servicer, server)
        reflection.enable_server_reflection([*SERVICES, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
        self.address = self._bind(settings)

    async def start(self) -> None:
        await self.set_health(True)
        await self._server.start()

    async def set_health(self, serving: bool) -> None:
        """After `drain` this has no effect."""
        status = health_pb2.HealthCheckResponse.SERVING if serving else health_pb2.HealthCheckResponse.NOT_SERVING
        for service in [health.OVERALL_HEALTH, *SERVICES]:
            await self._health.set(service, status)

    async def drain(self) -> None:
        """Tell health checks to send calls elsewhere."""
        await self._health.enter_graceful_shutdown()

    async def stop(self, grace: float) -> None:
        await self._server.stop(grace)

    def _bind(self, settings: Settings) -> Address:
        address = Address.parse(settings.listen)
        try:
            if not (settings.tls_cert and settings.tls_key):
                return address._replace(port=self._server.add_insecure_port(str(address)))
            authority = settings.tls_client_ca.read_bytes() if settings.tls_client_ca else None
            identity = (settings.tls_key.read_bytes(), settings.tls_cert.read_bytes())
            credentials = grpc.ssl_server_credentials([identity], authority, require_client_auth=authority is not None)
            return address._replace(port=self._server.add_secure_port(str(address), credentials))
        except RuntimeError:
            raise Unavailable(
                f"cannot listen on {address}: it is in use or not this machine's; change --listen"
            ) from None
