"""Backups and their restoring. Both go map by map, check each, and turn its journal into a snapshot."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, NamedTuple

from equiquant.server.registry.pins import decode_pin
from equiquant.server.registry.storage import FOLDING_COPIES, Storage, most_bytes
from equiquant.server.registry.stored import entry_of, folded
from equiquant.server.threads import Threads, give_way
from equiquant.store import MapRow, NewBackup, PinRow, Store, StoredMap
from equiquant_api.errors import Damaged, NotFound

log = logging.getLogger(__name__)


class Backup(NamedTuple):
    file: IO[bytes]
    """It goes when it is closed or dropped."""
    left_out: list[str]
    """The maps and pins that are damaged."""


class Backups:
    """They share one thread, and so one connection to the store."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._thread = Threads(1, "backup", give_way)

    async def make(self) -> Backup:
        left_out: list[str] = []
        rows = self._storage.store.rows()
        backup = await self._thread.run(NewBackup)
        try:
            while row := await self._thread.run(lambda: next(rows, None)):
                async with self._storage.workspace.reserve(FOLDING_COPIES * most_bytes(row)):
                    await self._thread.run(self._copy, row, backup.store, left_out)
            return Backup(await self._thread.run(backup.seal), left_out)
        finally:
            self._thread.submit(backup.discard)  # After the work of a caller who has hung up.

    def _copy(self, row: MapRow, target: Store, left_out: list[str]) -> None:
        with suppress(NotFound):
            try:
                target.restore([_checked(self._storage.store, row, left_out)])
            except Damaged:
                log.error("a damaged map is left out of a backup", extra={"map": row.name})
                left_out.append(f"map {row.name!r}")


def restore(source: Store, target: Store) -> int:
    """Copy every map, all or none, and return their number. If anything is damaged, that is none."""
    return target.restore(_checked(source, row) for row in source.rows())


def _checked(store: Store, row: MapRow, left_out: list[str] | None = None) -> StoredMap:
    """A map without a journal. A damaged pin is added to `left_out`, or without that list fails the map."""
    stored = store.dump(row.uid)
    return stored._replace(state=folded(stored.state), pins=_checked_pins(store, stored.state.row, left_out))


def _checked_pins(store: Store, row: MapRow, left_out: list[str] | None) -> Iterator[tuple[PinRow, bytes]]:
    entry = entry_of(row)
    for pin in store.pins(row.uid):
        try:
            data = store.pin_data(row.uid, pin)
            if data is not None:
                decode_pin(entry, pin.label, data)
                yield pin, data
        except Damaged:
            if left_out is None:
                raise
            left_out.append(f"pin {pin.label!r} of map {row.name!r}")
