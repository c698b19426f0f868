"""What every call goes through: the token check, flow control, errors as statuses, and metrics."""

import asyncio
import errno
import logging
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from typing import Any, NamedTuple, Protocol

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool
from grpc import aio

from equiquant.server.access import Access, bearer_token
from equiquant.server.rpc.inbox import Inbox, parsed
from equiquant.server.rpc.traffic import Traffic
from equiquant_api.errors import EquiquantError, Unavailable, internal_error
from equiquant_api.wire.network import ERROR_TRAILER, MESSAGE_TRAILER

log = logging.getLogger(__name__)

Context = aio.ServicerContext[Any, Any]
Handler = Any  # grpc.RpcMethodHandler, which cannot be subscripted at run time.

OUR_PATHS = "/equiquant.v1."
HEALTH_PATHS = "/grpc.health.v1.Health/"
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
MAX_DETAIL = 400  # The text travels twice, encoded, in headers that are limited to 8 kB in all.


class CallListener(Protocol):
    def __call__(self, method: str, status: str, seconds: float, /) -> None:
        """Hear that a call has ended."""


class Route(NamedTuple):
    """How the calls of one method are served."""

    method: str
    handler: Handler
    writes: bool


class Interceptor(aio.ServerInterceptor):
    """Health is open to all. Reflection needs a token. Our own methods also get flow control, statuses and metrics."""

    def __init__(self, access: Access, traffic: Traffic, listener: CallListener) -> None:
        self._access = access
        self._traffic = traffic
        self._listener = listener
        self._routes: dict[str, Route] = {}

    async def intercept_service(
        self, continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Handler]], details: grpc.HandlerCallDetails
    ) -> Handler:
        path = details.method
        if path not in self._routes:
            handler = await continuation(details)
            if handler is None or path.startswith(HEALTH_PATHS):
                return handler
            self._routes[path] = self._route(path, handler)
        route = self._routes[path]
        authorization = next((value for key, value in details.invocation_metadata if key == "authorization"), "")
        try:
            self._access.check(bearer_token(str(authorization)), write=route.writes)
        except EquiquantError as refusal:
            self._listener(route.method, refusal.status, 0)
            return _refuser(refusal)
        return route.handler

    def _route(self, path: str, handler: Handler) -> Route:
        method = path.rpartition("/")[2]
        if not path.startswith(OUR_PATHS):
            return Route(method, handler, writes=False)
        plain = Route(method, handler, _writes(path))

        async def serve(data: Any, context: Context) -> Any:
            return await self._serve(plain, data, context)

        # Requests arrive as bytes, so that they can be counted, and a malformed one refused with a proper status.
        return plain._replace(handler=handler._replace(request_deserializer=None, **{_shape(handler): serve}))

    async def _serve(self, route: Route, data: Any, context: Context) -> Any:
        """Answer a call, turn whatever it raises into a status, and report how it ended."""
        start = time.perf_counter()
        status = "OK"
        try:
            return await self._answer(route, data, context)
        except EquiquantError as error:
            status = _fail(context, error)
        except asyncio.CancelledError:
            status = "CANCELLED"
            raise
        except aio.InternalError:  # A write to a caller who has gone.
            status = "CANCELLED"
            raise asyncio.CancelledError from None
        except Exception as error:
            log.exception("a call failed", extra={"method": route.method})
            status = _fail(context, _as_told(error))
        finally:
            self._listener(route.method, status, time.perf_counter() - start)

    async def _answer(self, route: Route, data: Any, context: Context) -> Any:
        """Run the service's method within the server's bounds. Only a unary response is returned."""
        handler = route.handler
        traffic = self._traffic
        parse = handler.request_deserializer
        queue = traffic.to_learn if route.writes else traffic.to_answer
        with traffic.calls.slot(), Inbox(context, parse, queue, traffic.stall_seconds) as inbox:
            requests = inbox if handler.request_streaming else parsed(parse, data)
            outcome = getattr(handler, _shape(handler))(requests, context)
            if not handler.response_streaming:
                return await outcome
            unread = await _write_all(outcome, context, traffic.stall_seconds)
        if unread:
            await unread  # The call holds nothing else now, but its status can only follow this response.
            raise Unavailable(f"the client read nothing for {traffic.stall_seconds:g} seconds; try again")
        return None


async def _write_all(
    responses: AsyncGenerator[object], context: Context, stall_seconds: float
) -> Awaitable[None] | None:
    """Write until the responses end, or the client leaves one unread for too long: then return that write."""
    async with aclosing(responses):
        async for response in responses:
            write = asyncio.ensure_future(context.write(response))
            try:
                await asyncio.wait([write], timeout=stall_seconds)
            except asyncio.CancelledError:
                write.cancel()
                raise
            if not write.done():
                return write
            write.result()
    return None


def _shape(handler: Handler) -> str:
    """The field that holds a handler's function, such as `stream_unary`."""
    requests = "stream" if handler.request_streaming else "unary"
    responses = "stream" if handler.response_streaming else "unary"
    return f"{requests}_{responses}"


def _writes(path: str) -> bool:
    """A call needs a read-write token unless its proto declares it free of side effects."""
    method = descriptor_pool.Default().FindMethodByName(path.removeprefix("/").replace("/", "."))
    return bool(method.GetOptions().idempotency_level != descriptor_pb2.MethodOptions.NO_SIDE_EFFECTS)


def _as_told(error: Exception) -> EquiquantError:
    """What a client hears of an error that is not one of ours."""
    if isinstance(error, OSError) and error.errno in NO_ROOM:
        return Unavailable("the disk of the server's temporary folder is full; try again")
    return internal_error()


def _fail(context: Context, error: EquiquantError) -> str:
    """Make the error the call's status, and return the status's name."""
    text = str(error)[:MAX_DETAIL]
    context.set_code(grpc.StatusCode[error.status])
    context.set_details(text)
    context.set_trailing_metadata(((ERROR_TRAILER, type(error).__name__), (MESSAGE_TRAILER, text.encode())))
    return error.status


def _refuser(refusal: EquiquantError) -> Handler:
    """A handler that ends a call of any kind before its first request is read."""

    async def refuse(_: object, context: Context) -> None:
        _fail(context, refusal)

    return grpc.stream_stream_rpc_method_handler(refuse)
