"""Renders the pages. The templates escape every value, so a name stays text."""

from functools import cache
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

from aiohttp import web

from equiquant.server.web.pictures import FRESH_SECONDS

if TYPE_CHECKING:
    from jinja2 import Environment


def render(request: web.Request, template: str, status: int = 200, **values: Any) -> web.Response:
    paused = "paused" in request.query

    def address(path: str, **query: object) -> str:
        """A link to another page, which is paused if this one is. An empty value is left out."""
        kept = {name: value for name, value in (query | {"paused": 1 if paused else ""}).items() if value != ""}
        return f"{path}?{urlencode(kept)}" if kept else path

    here = request.rel_url
    toggled = here.without_query_params("paused") if paused else here.update_query(paused=1)
    page = _templates().get_template(template)
    text = page.render(values, address=address, paused=paused, toggled=toggled.raw_query_string, seconds=FRESH_SECONDS)
    return web.Response(text=text, status=status, content_type="text/html")


def render_error(request: web.Request, status: int, message: str) -> web.Response:
    """A page that says what went wrong, with a link to the list from however deep its address is."""
    depth = request.rel_url.raw_path.count("/") - 1
    return render(request, "error.html", status, message=message, root="../" * depth or "./")


@cache
def _templates() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    loader = PackageLoader(__package__)
    return Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, auto_reload=False)
