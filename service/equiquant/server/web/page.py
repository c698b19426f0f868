"""The status page."""

from aiohttp import web

from equiquant.server.registry import Registry


def routes(registry: Registry) -> list[web.RouteDef]:
    return []
