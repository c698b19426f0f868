"""Turns what the store has of a map into the map. Whatever cannot be read is `Damaged`."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import pydantic

from equiquant import kinds, snapshot
from equiquant.checkpoints import checkpoint
from equiquant.kinds import Model
from equiquant.server.registry import journal
from equiquant.server.registry.deliveries import batches_of, teach
from equiquant.server.registry.journal import Journal
from equiquant.store import MapRow, State
from equiquant_api.errors import Damaged, InvalidArgument, LimitExceeded
from equiquant_api.results import MapInfo

log = logging.getLogger(__name__)


class Entry(NamedTuple):
    """What is known of a map without loading it."""

    name: str
    uid: str
    known: MapInfo | None
    """None if the stored text is damaged. Such a map can still be listed and deleted."""

    @property
    def info(self) -> MapInfo:
        if self.known is None:
            raise Damaged(f"the stored options of map {self.name!r} cannot be read; delete it, or restore a backup")
        return self.known


class Rebuilt(NamedTuple):
    row: MapRow
    model: Model
    journal: Journal


def info_text(info: MapInfo) -> str:
    """An info as it is stored. It is ASCII like all other text in a store, so the database's encoding is no matter."""
    return info.model_dump_json(ensure_ascii=True)


def entry_of(row: MapRow) -> Entry:
    try:
        return Entry(row.name, row.uid, MapInfo.model_validate_json(row.info))
    except (pydantic.ValidationError, LimitExceeded):
        log.error("a map's stored options cannot be read", extra={"map": row.name})
        return Entry(row.name, row.uid, None)


def rebuild(state: State) -> Rebuilt:
    """Open the snapshot, and learn the journal again."""
    with _reading(state.row):
        model = kinds.from_bytes(state.snapshot)
        began = time.thread_time()
        for entries in state.journal:
            for delivery in journal.decode(entries):
                checkpoint()
                teach(model, list(batches_of(delivery, model)))
        replay_seconds = time.thread_time() - began
        _check_counts(model.info(), state.row)
    return Rebuilt(state.row, model, Journal(len(state.snapshot), sum(map(len, state.journal)), replay_seconds))


def folded(state: State) -> State:
    """The same state as a snapshot alone, whose checksum is right."""
    row = state.row._replace(info=info_text(entry_of(state.row).info))
    if state.journal:
        return State(row, rebuild(state).model.to_bytes())
    with _reading(row):
        info, _ = snapshot.decode(state.snapshot)
        _check_counts(info, row)
    return State(row, state.snapshot)


def _check_counts(found: MapInfo, row: MapRow) -> None:
    """This shows a part of the journal that is missing altogether, which no checksum can."""
    committed = entry_of(row).info
    if (found.learned, found.skipped) != (committed.learned, committed.skipped):
        raise InvalidArgument("it does not have the counts that were committed")


@contextmanager
def _reading(row: MapRow) -> Iterator[None]:
    try:
        yield
    except (InvalidArgument, LimitExceeded) as error:
        log.error("a stored map cannot be read", extra={"map": row.name, "cause": str(error)})
        raise Damaged(f"map {row.name!r} cannot be read, and its bytes are kept: {error}") from None
