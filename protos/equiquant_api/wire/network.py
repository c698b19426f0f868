"""What the two ends of a connection must agree on."""

import ipaddress

DEFAULT_ADDRESS = "127.0.0.1:50061"

MAP_HEADER = "equiquant-map"
# Trailers with an error's class and text. They tell the server's own refusals from those of gRPC or a proxy, and they
# survive a proxy that resets an unfinished upload, which replaces the status.
ERROR_TRAILER, MESSAGE_TRAILER = "equiquant-error", "equiquant-message-bin"

# Both ends ping a silent peer during a call. The server must allow this rate, or it answers with GOAWAY.
KEEPALIVE_MS = 10_000
KEEPALIVE = [
    ("grpc.keepalive_time_ms", KEEPALIVE_MS),
    ("grpc.keepalive_timeout_ms", KEEPALIVE_MS),
    ("grpc.http2.ping_timeout_ms", KEEPALIVE_MS),
    ("grpc.http2.max_pings_without_data", 0),
]


def is_loopback(host: str) -> bool:
    """Whether a host, without its port, can only mean this machine."""
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False
