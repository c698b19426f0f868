"""Lets the callers who ask a map the same question share the work."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from cachetools import LRUCache

KEPT_ANSWERS = 8  # Each is one quantizer or the like, and few maps are asked for more kinds.


class Dated(NamedTuple):
    answer: Any
    version: int
    """The answer reflects at least so many of the map's changes."""


class Answers:
    """One caller at a time works on a question. If it hangs up, the next takes over."""

    def __init__(self) -> None:
        self._kept: LRUCache[Hashable, Dated] = LRUCache(KEPT_ANSWERS)
        self._locks: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()

    async def get(self, question: Hashable, version: int, work_out: Callable[[], Awaitable[Dated]]) -> Any:
        """An answer of this version or a later one."""
        if not self._has(question, version):
            async with self._locks.setdefault(question, asyncio.Lock()):
                if not self._has(question, version):
                    self._kept[question] = await work_out()
        return self._kept[question].answer

    def _has(self, question: Hashable, version: int) -> bool:
        return question in self._kept and self._kept[question].version >= version
