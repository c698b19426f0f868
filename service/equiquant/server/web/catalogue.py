"""All of a server's maps, in the order in which a person would list them."""

import asyncio
import re
import time

from equiquant.server.registry import Entry, Registry

FETCHED_AT_ONCE = 1000
# Reading every map takes a second or two for the most that a store holds. A reading is reused until it has taken no
# more than this share of the time, so a short list is always fresh, and a long one cannot keep the server busy.
TIME_SHARE = 0.05
SHORT_LIST = FETCHED_AT_ONCE


class Catalogue:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._entries: list[Entry] = []
        self._fresh_until = 0.0
        self._reading = asyncio.Lock()

    async def search(self, text: str) -> list[Entry]:
        """The maps whose names contain the text, in any letter case."""
        async with self._reading:
            if len(self._entries) < SHORT_LIST or time.monotonic() > self._fresh_until:
                await self._read()
        wanted = text.lower()
        return [entry for entry in self._entries if wanted in entry.name.lower()]

    async def _read(self) -> None:
        start = time.monotonic()
        entries: list[Entry] = []
        while more := await self._registry.entries(entries[-1].name if entries else "", FETCHED_AT_ONCE):
            entries += more
        self._entries = await asyncio.to_thread(sorted, entries, key=lambda entry: natural_order(entry.name))
        self._fresh_until = start + (time.monotonic() - start) / TIME_SHARE


def natural_order(name: str) -> list[str | int]:
    """A key by which rig-2 comes before rig-10. Text and numbers take turns, so like is always compared with like."""
    return [int(piece) if piece.isdecimal() else piece for piece in re.split(r"(\d+)", name.lower())]
