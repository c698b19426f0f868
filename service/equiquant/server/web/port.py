"""Puts the HTTP server together, behind the same tokens and certificates as gRPC."""

import base64
import logging
import ssl
from contextlib import suppress

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, generate_latest

from equiquant.server.access import Access, bearer_token
from equiquant.server.registry import Registry
from equiquant.server.settings import Address, Settings
from equiquant.server.threads import Threads
from equiquant.server.web import page
from equiquant.server.web.html import render_error
from equiquant_api.errors import (
    EquiquantError,
    InvalidArgument,
    NotFound,
    NotReady,
    Unauthenticated,
    Unavailable,
    internal_error,
)
from equiquant_api.wire.network import is_loopback

HEALTH_PATH = "/healthz"
LIFE_PATH = "/livez"
METRICS_PATH = "/metrics"
SIGN_IN = "load this page again and sign in, with any user name and one of the server's tokens as the password"
STATUSES = {InvalidArgument: 400, NotFound: 404, NotReady: 409, Unavailable: 503}
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'none'; img-src 'self'; script-src 'self'; connect-src 'self'; style-src 'unsafe-inline'; "
        "form-action 'self'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
}

# aiohttp quotes a malformed request in its log, and a token may be in it.
QUIET = logging.getLogger("equiquant.server.web.protocol")
QUIET.disabled = True
log = logging.getLogger(__name__)


class HttpPort:
    """Serves health, metrics and the status page. It starts before gRPC, so that health can say "starting"."""

    def __init__(self, settings: Settings, registry: Registry, access: Access, metrics: CollectorRegistry) -> None:
        self.address = Address.parse(settings.http)
        self.ready = False
        self.store_answers = True
        self._tls = _tls(settings)
        self._access = access
        self._metrics = metrics
        self._scraper = Threads(1, "scrape")
        app = web.Application(middlewares=[self._guard])
        app.add_routes([web.get(HEALTH_PATH, self._health), web.get(LIFE_PATH, self._life)])
        app.add_routes([web.get(METRICS_PATH, self._scrape), *page.routes(registry)])
        self._runner = web.AppRunner(app, access_log=None, logger=QUIET, shutdown_timeout=1)

    async def start(self) -> None:
        await self._runner.setup()
        try:
            await web.TCPSite(self._runner, *self.address, ssl_context=self._tls).start()
        except OSError as error:
            raise Unavailable(f"cannot listen on {self.address}: {error.strerror}; change --http") from None
        _host, bound_port, *_ = self._runner.addresses[0]
        self.address = self.address._replace(port=bound_port)

    async def stop(self) -> None:
        await self._runner.cleanup()

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Check the host and the token, turn errors into statuses, and add the security headers."""
        # A web page can point a name of its own at 127.0.0.1, and so read a port that trusts this machine.
        if is_loopback(self.address.host) and not _names_loopback(request):
            return web.Response(status=403, text="this port answers only to localhost and loopback addresses\n")
        try:
            if request.path not in (HEALTH_PATH, LIFE_PATH):
                self._access.check(_token(request.headers.get(hdrs.AUTHORIZATION, "")), write=False)
            response = await handler(request)
        except Unauthenticated as error:
            response = _refusal(request, 401, str(error) if request.path == METRICS_PATH else SIGN_IN)
            response.headers[hdrs.WWW_AUTHENTICATE] = 'Basic realm="equiquant: any user name, and a token"'
        except EquiquantError as error:
            response = _refusal(request, STATUSES.get(type(error), 500), str(error))
        except web.HTTPNotFound:
            response = _refusal(request, 404, "there is no page at this address")
        except web.HTTPException:
            raise
        except Exception:
            log.exception("a page failed")
            response = _refusal(request, 500, str(internal_error()))
        for name, value in HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    async def _health(self, _: web.Request) -> web.Response:
        if not self.ready:
            return web.Response(status=503, text="starting or stopping\n")
        if not self.store_answers:
            return web.Response(status=503, text="the store does not answer\n")
        return web.Response(text="ready\n")

    async def _life(self, _: web.Request) -> web.Response:
        """That the event loop answers is all that this tells."""
        return web.Response(text="alive\n")

    async def _scrape(self, _: web.Request) -> web.Response:
        body = await self._scraper.run(generate_latest, self._metrics)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})


def _refusal(request: web.Request, status: int, message: str) -> web.Response:
    """Plain text for a scraper, and a page for a person."""
    if request.path == METRICS_PATH:
        return web.Response(status=status, text=f"{message}\n")
    return render_error(request, status, message)


def _names_loopback(request: web.Request) -> bool:
    with suppress(ValueError):
        return is_loopback(request.url.host or "")
    return False


def _token(authorization: str) -> str | None:
    """A bearer token, or the password of Basic authentication, which is what a browser can send."""
    scheme, _, credentials = authorization.partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            _user, _, password = base64.b64decode(credentials).decode().partition(":")
            return password
    return bearer_token(authorization)


def _tls(settings: Settings) -> ssl.SSLContext | None:
    if settings.tls_cert is None:
        return None
    try:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=settings.tls_client_ca)
        context.load_cert_chain(settings.tls_cert, settings.tls_key, password="")
    except OSError as error:
        raise InvalidArgument(f"the TLS files must be readable PEM, and the key the certificate's: {error}") from None
    if settings.tls_client_ca:
        context.verify_mode = ssl.CERT_REQUIRED
    return context
