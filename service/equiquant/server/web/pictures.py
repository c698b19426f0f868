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

FRESH_SECONDS, DPI = 5, 150
KEPT_PICTURES, LONGEST_QUEUE = 64, 16


class Picture(NamedTuple):
    png: asyncio.Future[bytes]
    info: MapInfo
    """The live map's, which is a new object after each change."""
    begun: float


class Pictures:
    def __init__(self, registry: Registry) -> None:
        self._registry, self._painter = registry, Threads(1, "draw")
        self._kept: LRUCache[tuple[str, int], Picture] = LRUCache(KEPT_PICTURES)

    async def png(self, entry: Entry, column: int) -> bytes:
        live = await self._registry.reading(entry.name, entry.uid)
        picture, now = self._kept.get((entry.uid, column)), time.monotonic()
        # A little under the pages' period, so that each refresh finds a new picture.
        if not picture or (
            picture.png.done() and picture.info is not live.info and now - picture.begun > FRESH_SECONDS - 1
        ):
            if sum(not each.png.done() for each in self._kept.values()) >= LONGEST_QUEUE:
                raise Unavailable("too many pictures are being drawn; try again")
            picture = Picture(self._painter.run(_draw, live.model, column), live.info, now)
            self._kept[entry.uid, column] = picture
        return await asyncio.shield(picture.png)  # Others may wait for it after this reader has left.


def _draw(model: Model, column: int) -> bytes:
    from equiquant import plots

    return plots.render(plots.plot(model, [column] if model.options.kind == "scalar" else None), dpi=DPI)
