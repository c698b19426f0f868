"""The status page: the maps, and a picture of each. It only reads, needs no script, and refreshes by itself."""

from functools import cache
from typing import TYPE_CHECKING, Any

from aiohttp import web

from equiquant.server.registry import Entry, Registry
from equiquant.server.web.pictures import FRESH_SECONDS, Pictures
from equiquant_api.checks import check_name
from equiquant_api.errors import InvalidArgument

if TYPE_CHECKING:
    from jinja2 import Environment

PAGE_MAPS = 50
PICTURED_MAPS = 4  # A picture loads its map and may solve for the clean source, so a list shows only a few.


def routes(registry: Registry) -> list[web.RouteDef]:
    pictures = Pictures(registry)

    async def index(request: web.Request) -> web.Response:
        after = request.query.get("after", "")
        entries = await registry.entries(after and check_name("map", after), PAGE_MAPS + 1)
        shown = entries[:PAGE_MAPS]
        following = shown[-1].name if len(entries) > PAGE_MAPS else None
        return _html(request, "index.html", entries=shown, pictured=shown[:PICTURED_MAPS], following=following)

    async def one_map(request: web.Request) -> web.Response:
        entry = await registry.entry(request.query.get("name", ""))
        return _html(request, "map.html", entry=entry, column=_column(request, entry))

    async def picture(request: web.Request) -> web.Response:
        entry = await registry.entry(request.query.get("name", ""))
        return web.Response(body=await pictures.png(entry, _column(request, entry)), content_type="image/png")

    # All at one depth, so that relative links work under a proxy's prefix.
    return [web.get("/", index), web.get("/map", one_map), web.get("/plot.png", picture)]


def _column(request: web.Request, entry: Entry) -> int:
    """The column that the request asks for."""
    options = entry.info.options
    column = request.query.get("column", "0")
    count = options.columns if options.kind == "scalar" else 1
    if column not in map(str, range(count)):
        raise InvalidArgument(f"no column {column!r:.80}: this map's are numbered 0 to {count - 1}")
    return int(column)


def _html(request: web.Request, template: str, **values: Any) -> web.Response:
    """Render a page. Its link to pause or resume the refreshing is the same address, with `paused` toggled."""
    paused = "paused" in request.query
    toggled = request.rel_url.without_query_params("paused") if paused else request.rel_url.update_query(paused=1)
    values |= {"query": request.query, "paused": paused, "toggled": toggled.raw_query_string, "seconds": FRESH_SECONDS}
    return web.Response(text=_templates().get_template(template).render(values), content_type="text/html")


@cache
def _templates() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    loader = PackageLoader(__package__)
    return Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, auto_reload=False)
