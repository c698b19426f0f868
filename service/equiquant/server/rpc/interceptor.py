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
from equiquant.server.rpc.traffic import Inbox, Traffic, parsed
from equiquant_api.errors import EquiquantError, Unavailable, internal_error
from equiquant_api.wire.network import ERROR_TRAILER, MESSAGE_TRAILER

log = logging.getLogger(__name__)

Context = aio.ServicerContext[Any, Any]
Handler = Any  # grpc.RpcMethodHandler, which cannot be subscripted at run time.

OURS, HEALTH = "/equiquant.v1.", "/grpc.health.v1.Health/"
MAX_DETAIL = 400  # The text travels twice, encoded, in headers that are limited to 8 kB in all.


class Interceptor(aio.ServerInterceptor):
    def __init__(self, access: Access, traffic: Traffic, observe: Callable[[str, str, float], None]) -> None:
        """`observe` hears each call's method, status and seconds."""
        self._access, self._traffic, self._observe = access, traffic, observe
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
        method, parse, traffic = _method(path), handler.request_deserializer, self._traffic
        behaviour = handler.unary_unary or handler.unary_stream or handler.stream_unary or handler.stream_stream
        queue = traffic.to_learn if _writes(path) else traffic.to_answer

        async def answer(data: Any, context: Context) -> Any:
            with traffic.calls.slot(), Inbox(context, parse, queue, traffic.stall_seconds) as inbox:
                outcome = behaviour(inbox if handler.request_streaming else parsed(parse, data), context)
                if not handler.response_streaming:
                    return await outcome
                unread = await _write_all(outcome, context, traffic.stall_seconds)
            if unread:
                await unread  # The call holds nothing else now, but its status can only follow this response.
                raise Unavailable(f"the client read nothing for {traffic.stall_seconds:g} seconds; try again")
            return None

        async def serve(data: Any, context: Context) -> Any:
            start, status = time.perf_counter(), "OK"
            try:
                return await answer(data, context)
            except EquiquantError as error:
                status = _fail(context, error)
            except asyncio.CancelledError:
                status = "CANCELLED"
                raise
            except aio.InternalError:  # A write to a caller who has gone.
                status = "CANCELLED"
                raise asyncio.CancelledError from None
            except Exception:
                log.exception("a call failed", extra={"method": method})
                status = _fail(context, internal_error())
            finally:
                self._observe(method, status, time.perf_counter() - start)

        sides = ("stream" if side else "unary" for side in (handler.request_streaming, handler.response_streaming))
        return handler._replace(request_deserializer=None, **{"_".join(sides): serve})


async def _write_all(responses: AsyncGenerator[object], context: Context, stall: float) -> Awaitable[None] | None:
    """Write until the responses end, or the client leaves one unread for too long: then return that write."""
    async with aclosing(responses):
        async for response in responses:
            write = asyncio.ensure_future(context.write(response))
            try:
                await asyncio.wait([write], timeout=stall)
            except asyncio.CancelledError:
                write.cancel()
                raise
            if not write.done():
                return write
            write.result()
    return None


def _method(path: str) -> str:
    return path.rpartition("/")[2]


def _writes(path: str) -> bool:
    """A call needs a read-write token unless its proto declares it free of side effects."""
    method = descriptor_pool.Default().FindMethodByName(path[1:].replace("/", "."))
    return bool(method.GetOptions().idempotency_level != descriptor_pb2.MethodOptions.NO_SIDE_EFFECTS)


def _fail(context: Context, error: EquiquantError) -> str:
    context.set_code(grpc.StatusCode[error.status])
    context.set_details(text := str(error)[:MAX_DETAIL])
    context.set_trailing_metadata(((ERROR_TRAILER, type(error).__name__), (MESSAGE_TRAILER, text.encode())))
    return error.status


def _refuser(refusal: EquiquantError) -> Handler:
    """Ends a call of any kind before its first request is read."""

    async def refuse(_: object, context: Context) -> None:
        _fail(context, refusal)

    return grpc.stream_stream_rpc_method_handler(refuse)
