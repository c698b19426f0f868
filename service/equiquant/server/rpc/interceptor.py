"""What every call goes through: the token check, flow control, errors as statuses, and metrics."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from typing import Any

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool
from grpc import aio

from equiquant.server.access import Access, bearer_token
from equiquant.server.rpc.traffic import Inbox, InputQueue, parsed
from equiquant_protos.errors import EquiquantError, Unavailable
from equiquant_protos.network import ERROR_TRAILER

log = logging.getLogger(__name__)

Context = aio.ServicerContext[Any, Any]
Handler = Any  # grpc.RpcMethodHandler, which cannot be subscripted at run time.

OURS, HEALTH = "/equiquant.v1.", "/grpc.health.v1.Health/"
MAX_DETAIL = 600  # The status travels percent-encoded in a header, and headers are limited to 8 kB in all.


class Interceptor(aio.ServerInterceptor):
    def __init__(
        self, access: Access, queue: InputQueue, stall_seconds: float, observe: Callable[[str, str, float], None]
    ) -> None:
        """`observe` hears each call's method, status and seconds."""
        self._access, self._queue, self._stall_seconds, self._observe = access, queue, stall_seconds, observe
        self._wrapped: dict[str, tuple[Handler, bool]] = {}

    async def intercept_service(
        self, continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Handler]], details: grpc.HandlerCallDetails
    ) -> Handler:
        path = details.method
        if path not in self._wrapped:
            handler = await continuation(details)
            if handler is None or path.startswith(HEALTH):
                return handler
            self._wrapped[path] = (
                (self._wrap(path, handler), _writes(path)) if path.startswith(OURS) else (handler, False)
            )
        handler, writes = self._wrapped[path]
        try:
            authorization = next((value for key, value in details.invocation_metadata if key == "authorization"), "")
            self._access.check(bearer_token(str(authorization)), write=writes)
        except EquiquantError as refusal:
            self._observe(_method(path), refusal.status, 0)
            return _refuser(refusal)
        return handler

    def _wrap(self, path: str, handler: Handler) -> Handler:
        method, parse = _method(path), handler.request_deserializer
        behaviour = handler.unary_unary or handler.unary_stream or handler.stream_unary or handler.stream_stream

        async def answer(request: Any, context: Context) -> Any:
            outcome = behaviour(request, context)
            return await (self._write_all(outcome, context) if handler.response_streaming else outcome)

        async def serve(data: Any, context: Context) -> Any:
            start, status = time.perf_counter(), "OK"
            inbox = Inbox(context, parse, self._queue, self._stall_seconds)
            try:
                return await answer(inbox if handler.request_streaming else parsed(parse, data), context)
            except EquiquantError as error:
                status = _fail(context, error)
            except (asyncio.CancelledError, aio.InternalError):  # The latter is a write to a caller who has gone.
                status = "CANCELLED"
                raise
            except Exception:
                log.exception("a call failed", extra={"method": method})
                status = _fail(context, EquiquantError("the server failed; its log has the cause"))
            finally:
                inbox.release()
                self._observe(method, status, time.perf_counter() - start)

        kind = "_".join(
            "stream" if side else "unary" for side in (handler.request_streaming, handler.response_streaming)
        )
        return handler._replace(request_deserializer=None, **{kind: serve})

    async def _write_all(self, responses: AsyncGenerator[object], context: Context) -> None:
        """If the client stops reading, let go of all but the response under way: the status can only follow that."""
        async with aclosing(responses):
            async for response in responses:
                write = asyncio.ensure_future(context.write(response))
                try:
                    _, stalled = await asyncio.wait([write], timeout=self._stall_seconds)
                    if stalled:
                        await responses.aclose()
                    await write
                finally:
                    write.cancel()
                if stalled:
                    raise Unavailable(f"the client read nothing for {self._stall_seconds:g} seconds; try again")


def _method(path: str) -> str:
    return path.rpartition("/")[2]


def _writes(path: str) -> bool:
    """A call needs a read-write token unless its proto declares it free of side effects."""
    method = descriptor_pool.Default().FindMethodByName(path[1:].replace("/", "."))
    return bool(method.GetOptions().idempotency_level != descriptor_pb2.MethodOptions.NO_SIDE_EFFECTS)


def _fail(context: Context, error: EquiquantError) -> str:
    context.set_code(grpc.StatusCode[error.status])
    context.set_details(str(error)[:MAX_DETAIL])
    context.set_trailing_metadata(((ERROR_TRAILER, type(error).__name__),))
    return error.status


def _refuser(refusal: EquiquantError) -> Handler:
    """Ends a call of any kind before its first request is read."""

    async def refuse(_: object, context: Context) -> None:
        _fail(context, refusal)

    return grpc.stream_stream_rpc_method_handler(refuse)
