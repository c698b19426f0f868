"""Reads the parts that several requests share."""

import io
import tempfile
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import IO, Any

from equiquant.kinds import Model
from equiquant.scalar import ScalarMap
from equiquant.server.rpc.inbox import Inbox
from equiquant.vector import VectorMap
from equiquant_api.checks import check_limit, check_name
from equiquant_api.errors import InvalidArgument
from equiquant_api.limits import MAX_SNAPSHOT_BYTES
from equiquant_api.wire.chunks import Joiner

SPOOL_BYTES = 65_536  # A snapshot of a column or two stays in memory, and a larger one goes to disk.


def given_or_random(identifier: str, what: str = "request") -> str:
    """A request's id or a stream's token. A caller who gives none gets one that no retry will have."""
    return check_name(what, identifier) if identifier else uuid.uuid4().hex


def scalar_only(model: Model, verb: str) -> ScalarMap:
    """The model, or an error that says that `verb` needs a scalar map."""
    if not isinstance(model, ScalarMap):
        raise InvalidArgument(f"{verb} is for scalar maps, and this is a vector map")
    return model


def vector_only(model: Model, verb: str) -> VectorMap:
    """The model, or an error that says that `verb` needs a vector map."""
    if not isinstance(model, VectorMap):
        raise InvalidArgument(f"{verb} is for vector maps, and this is a scalar map")
    return model


def spool() -> IO[bytes]:
    """Where a snapshot waits on its way in or out, so that many slow clients hold little memory."""
    return tempfile.SpooledTemporaryFile(max_size=SPOOL_BYTES)


def spooled(snapshot: bytes) -> IO[bytes]:
    """A file to read the snapshot from. With a full disk it stays in memory, since an export may be the way out."""
    file = spool()
    try:
        file.write(snapshot)
        file.seek(0)
    except OSError:
        with suppress(OSError):
            file.close()
        return io.BytesIO(snapshot)
    return file


@asynccontextmanager
async def uploaded_snapshot(requests: Inbox[Any]) -> AsyncIterator[Callable[[], bytes]]:
    """Receive a snapshot, and give a function that reads it."""
    with spool() as file:
        joiner = Joiner(file)
        async for request in requests:
            joiner.add(request.chunk)
            check_limit("the snapshot, in bytes", file.tell(), MAX_SNAPSHOT_BYTES)
        joiner.finish()

        def read() -> bytes:
            file.seek(0)
            return file.read()

        yield read
