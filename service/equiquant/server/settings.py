"""How a server is set up. The defaults are closed: nothing off this machine can reach it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

from equiquant_api.errors import InvalidArgument
from equiquant_api.wire.network import DEFAULT_ADDRESS, is_loopback

MIN_TOKEN_LENGTH = 16  # Even of hex digits that is 64 bits, which nobody guesses over a network.


class Address(NamedTuple):
    """Where a port listens. Port 0 lets the system choose."""

    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        host, _, port = text.strip().rpartition(":")
        if not host or not port.isdecimal() or int(port) > 65_535:
            raise InvalidArgument(f"{text!r} is not an address; write it like {DEFAULT_ADDRESS} or [::1]:50061")
        return cls(host.strip("[]"), int(port))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Settings:
    """The options of `equiquant serve`, which describes each."""

    data: Path = Path("equiquant-data")
    store: str | None = field(default=None, repr=False)
    listen: str = DEFAULT_ADDRESS
    http: str = "127.0.0.1:9461"
    tls_cert: Path | None = None
    tls_key: Path | None = None
    tls_client_ca: Path | None = None
    write_tokens: Sequence[str] = field(default=(), repr=False)
    read_tokens: Sequence[str] = field(default=(), repr=False)
    insecure: bool = False
    max_maps: int = 100_000
    max_streams: int = 1000
    max_producers: int = 10_000
    max_pins: int = 1000
    memory_mib: int = 2048
    queue_mib: int = 256
    window_kib: int = 128
    stall_seconds: float = 30.0
    drain_seconds: float = 0.0
    metrics_maps: int = 100
    metrics_columns: int = 4

    def __post_init__(self) -> None:
        tokens = [*self.write_tokens, *self.read_tokens]
        wants_tls = self.tls_cert or self.tls_key or self.tls_client_ca
        if wants_tls and not (self.tls_cert and self.tls_key):
            raise InvalidArgument("TLS needs both --tls-cert and --tls-key")
        if not all(map(_is_sound, tokens)):
            raise InvalidArgument(
                f"a token needs {MIN_TOKEN_LENGTH} or more ASCII characters and no space; try `openssl rand -hex 24`"
            )
        guarded = bool(self.tls_cert and tokens)
        for address in (self.listen, self.http):
            if not (is_loopback(Address.parse(address).host) or guarded or self.insecure):
                raise InvalidArgument(
                    f"other machines can reach {address}: give --tls-cert, --tls-key and a token, or --insecure"
                )


def _is_sound(token: str) -> bool:
    """Whether a token is long enough, and of the visible ASCII characters that a header can carry."""
    return len(token) >= MIN_TOKEN_LENGTH and all("!" <= character <= "~" for character in token)
