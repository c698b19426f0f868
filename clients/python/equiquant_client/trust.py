"""TLS settings: whom a client trusts, and how it proves who it is."""

import os
import ssl
from os import PathLike
from pathlib import Path

import grpc

from equiquant_api.errors import InvalidArgument

File = str | PathLike[str]


def credentials(ca: File | None, cert: File | None, key: File | None) -> grpc.ChannelCredentials:
    """From PEM files. Without `ca`, the system's authorities are trusted."""
    if (cert is None) != (key is None):
        raise InvalidArgument("a client certificate needs both cert and key")
    return grpc.ssl_channel_credentials(_read(ca) if ca else _system_authorities(), _read(key), _read(cert))


def _read(file: File | None) -> bytes | None:
    try:
        return Path(file).read_bytes() if file else None
    except OSError as error:
        raise InvalidArgument(f"cannot read {error.filename}: {error.strerror}") from None


def _system_authorities() -> bytes | None:
    """Those that Python's `ssl` trusts. None leaves it to gRPC: its own variable, or the list that it bundles."""
    if os.environ.get("GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"):
        return None
    authorities = ssl.create_default_context().get_ca_certs(binary_form=True)
    return "".join(map(ssl.DER_cert_to_PEM_cert, authorities)).encode() or None
