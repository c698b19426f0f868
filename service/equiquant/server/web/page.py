"""The status page: a list of the maps, and each one's figures and picture. It only reads."""

from importlib.resources import files

from aiohttp import web

from equiquant.server.registry import Entry, Registry
from equiquant.server.threads import Threads
from equiquant.server.web.catalogue import Catalogue
from equiquant.server.web.figures import figures_of
from equiquant.server.web.html import render
from equiquant.server.web.pictures import Pictures
from equiquant_api.errors import InvalidArgument

PAGE_MAPS = 50  # A screen or two.
PICTURED_MAPS = 4  # A picture loads its map and may solve for the clean source, so a list shows only a few.


def routes(registry: Registry) -> list[web.RouteDef]:
    catalogue = Catalogue(registry)
    pictures = Pictures(registry)
    reporter = Threads(1, "report")

    async def index(request: web.Request) -> web.Response:
        search = request.query.get("search", "").strip()
        page = _page_number(request)
        found = await catalogue.search(search)
        shown = found[(page - 1) * PAGE_MAPS : page * PAGE_MAPS]
        return render(
            request,
            "index.html",
            search=search,
            total=len(found),
            entries=shown,
            pictured=[entry for entry in shown[:PICTURED_MAPS] if entry.known],
            page=page,
            has_more=len(found) > page * PAGE_MAPS,
        )

    async def one_map(request: web.Request) -> web.Response:
        entry = await registry.entry(request.query.get("name", ""))
        columns = _columns(entry)
        column = _chosen_column(request, entry)
        live = await registry.reading(entry.name, entry.uid)
        figures = await reporter.run(figures_of, await live.readers.model(), column)
        return render(request, "map.html", entry=entry, columns=columns, column=column, figures=figures)

    async def picture(request: web.Request) -> web.Response:
        entry = await registry.entry(request.query.get("name", ""))
        return web.Response(body=await pictures.png(entry, _chosen_column(request, entry)), content_type="image/png")

    async def script(_: web.Request) -> web.Response:
        return web.Response(body=(files(__package__) / "refresh.js").read_bytes(), content_type="text/javascript")

    # All at one depth, so that relative links work under a proxy's prefix.
    return [
        web.get("/", index),
        web.get("/map", one_map),
        web.get("/plot.png", picture),
        web.get("/refresh.js", script),
    ]


def _page_number(request: web.Request) -> int:
    page = request.query.get("page", "1")
    if not (page.isdecimal() and len(page) < 10 and int(page) > 0):
        raise InvalidArgument(f"no page {page!r:.80}: pages are numbered from 1")
    return int(page)


def _columns(entry: Entry) -> list[str]:
    """What each column is called in an address. A vector map has one picture for all its dimensions."""
    info = entry.info
    if info.options.kind == "vector":
        return ["0"]
    return list(info.names or map(str, range(info.options.columns)))


def _chosen_column(request: web.Request, entry: Entry) -> int:
    """The column that the request asks for, by its name or, failing that, by its number."""
    columns = _columns(entry)
    asked = request.query.get("column", columns[0])
    if asked in columns:
        return columns.index(asked)
    if asked in map(str, range(len(columns))):
        return int(asked)
    if entry.info.options.kind == "vector":
        raise InvalidArgument("a vector map has one picture for all its dimensions; leave the column out")
    return entry.info.row_format.column_index(asked)
