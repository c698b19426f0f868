"""The store's chores: forgetting what has expired, folding old journals, and giving space back."""

import asyncio
import time
from contextlib import suppress

from equiquant.server.registry.positions import DAY_SECONDS
from equiquant.server.registry.storage import FOLDING_COPIES, Storage, most_bytes
from equiquant.server.registry.stored import folded
from equiquant.store import MapRow
from equiquant_api.errors import Damaged, NotFound, Unavailable

SWEEP_SECONDS = 3600  # Between sweeps. The lives of what they end are counted in days.
# Raw samples stay on disk no longer. A slow stream into the largest map then writes 3 kB a second in snapshots.
JOURNAL_LIFE_SECONDS = DAY_SECONDS


class Upkeep:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._store = storage.store
        self._threads = storage.store_threads
        self._shrinking: asyncio.Task[None] | None = None

    async def keep_sweeping(self) -> None:
        """Runs until cancelled."""
        while True:
            with suppress(Unavailable, Damaged):
                await self._threads.run(self._store.expire, time.time())
            with suppress(Unavailable, Damaged):
                await self.fold_journals(before=time.time() - JOURNAL_LIFE_SECONDS)
            self.shrink()
            await asyncio.sleep(SWEEP_SECONDS)

    async def fold_journals(self, before: float) -> None:
        """Replace the journals that began before this time by snapshots, whoever has their maps."""
        for row in await self._threads.run(self._store.with_journal, before):
            with suppress(NotFound, Damaged, Unavailable):  # On a full disk, a smaller map may still have room.
                await self._fold(row)

    def shrink(self) -> None:
        """Start to give free space back. Other work gets the store between the steps."""

        async def shrink() -> None:
            while await self._threads.run(self._store.shrink):
                pass

        if self._shrinking is None or self._shrinking.done():
            self._shrinking = asyncio.create_task(shrink())

    async def _fold(self, row: MapRow) -> None:
        async with self._storage.workspace.reserve(FOLDING_COPIES * most_bytes(row)):
            state = await self._threads.run(self._store.load, row.uid)
            if state.journal:
                snapshot = (await self._storage.learning_threads.run(folded, state)).snapshot
                await self._threads.run(self._store.fold, state.row, len(state.journal), snapshot)
