"""The status page's pictures. However many pages are open, each is drawn once, and again only if its map changes."""

import asyncio
import time
from typing import NamedTuple

from cachetools import LRUCache

from equiquant.kinds import Model
from equiquant.server.registry import Entry, Registry
from equiquant.server.threads import Threads
from equiquant_api.errors import Unavailable
from equiquant_api.results import MapInfo

FRESH_SECONDS = 5  # How often a page refreshes.
REDRAW_SECONDS = FRESH_SECONDS - 1  # A little less, so that each refresh finds a new picture.
DPI = 150  # Sharp on a dense screen.
KEPT_PICTURES = 64  # A few megabytes.
LONGEST_QUEUE = 16  # A longer one would not be drawn before the pages refresh.


class Picture(NamedTuple):
    png: asyncio.Future[bytes]
    info: MapInfo
    """The live map's, which is a new object after each change."""
    begun: float

    def is_stale(self, info: MapInfo) -> bool:
        """Whether to draw again, for a map whose info is now this."""
        return self.png.done() and self.info is not info and time.monotonic() - self.begun > REDRAW_SECONDS


class Pictures:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._painter = Threads(1, "draw")
        self._kept: LRUCache[tuple[str, int], Picture] = LRUCache(KEPT_PICTURES)

    async def png(self, entry: Entry, column: int) -> bytes:
        live = await self._registry.reading(entry.name, entry.uid)
        picture = self._kept.get((entry.uid, column))
        if picture is None or picture.is_stale(live.info):
            unfinished = [each for each in self._kept.values() if not each.png.done()]
            if len(unfinished) >= LONGEST_QUEUE:
                raise Unavailable("too many pictures are being drawn; try again")
            info = live.info
            model = await live.readers.model()
            picture = Picture(self._painter.run(_draw, model, column), info, time.monotonic())
            self._kept[entry.uid, column] = picture
        return await asyncio.shield(picture.png)  # Others may wait for it after this reader has left.


def _draw(model: Model, column: int) -> bytes:
    from equiquant import plots

    return plots.render(plots.plot(model, [column] if model.options.kind == "scalar" else None), dpi=DPI)
