"""A map in memory, tied to its stored copy."""

import asyncio
import copy
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Iterable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, NamedTuple, TypeVar

from equiquant.kinds import Model
from equiquant.server.registry.committer import Committer
from equiquant.server.registry.pacer import Pacer
from equiquant.server.registry.producers import Feed, Ledger
from equiquant.server.threads import Threads
from equiquant.store import Commit, MapRow
from equiquant_api.checks import Channel
from equiquant_api.errors import EquiquantError, Unavailable, internal_error
from equiquant_api.results import Learned
from equiquant_api.samples import Rows

log = logging.getLogger(__name__)

Answer = TypeVar("Answer")


class Batch(NamedTuple):
    """The checked arguments of a map's `update`."""

    rows: Rows
    channel: Channel
    timestamp: float | None


class LiveMap:
    """Changes take turns, so that a commit always holds a state together with the offsets that led to it.

    Anyone may read `model` at any time. Once memory and store may disagree, as after a failed commit, the live map
    closes for good: its streams fail with `Unavailable`, and resume on a new one that is loaded from the store.
    """

    def __init__(
        self,
        row: MapRow,
        model: Model,
        ledger: Ledger,
        committer: Committer,
        threads: Threads,
        on_close: Callable[["LiveMap"], None],
    ) -> None:
        self.row, self.model = row, model
        self.info = model.info()
        """A new object after each change to the model."""
        self.owned = False
        self.confirmed_at = 0.0
        """When, on the monotonic clock, the store last agreed that this is the map's present state."""
        self.on_learn: Callable[[list[Batch]], None] | None = None
        self.fault: EquiquantError | None = None
        self._ledger, self._committer, self._threads, self._on_close = ledger, committer, threads, on_close
        self._saved_info = self.info
        self._turn = asyncio.Lock()
        self._pacer = Pacer()
        self._answers: dict[Hashable, Any] = {}

    @property
    def idle(self) -> bool:
        return self._pacer.idle and not self._ledger.feeds and not self._turn.locked()

    def mirrors(self, row: MapRow) -> bool:
        """Whether no other node has taken the map (if this one owns it) or changed it (if not)."""
        return row.uid == self.row.uid and (
            row.epoch == self.row.epoch if self.owned else row.revision == self.row.revision
        )

    @asynccontextmanager
    async def feed(self, producer: str | None, token: str, claim: bool, start: int) -> AsyncIterator[Feed]:
        """Attach a stream. Even its first acknowledgement follows a commit, so a displaced node gives none."""
        async with self._turn:
            self._check()
            feed = await self._ledger.attach(producer, token, claim, start)
            self._pacer.changed(self._save)
        try:
            self._check()
            yield feed
        finally:
            self._ledger.detach(feed)

    async def learn(self, feed: Feed, offset: int | None, batches: Iterable[Batch]) -> None:
        """Learn all of the batches or none. They are drawn in a thread, so decoding them may be left until then."""

        def teach() -> tuple[int, Learned] | None:
            checked = list(batches)
            rows = sum(len(batch.rows.values) for batch in checked)
            return (rows, self._teach(checked)) if rows and feed.is_next(offset, rows) else None

        async def step() -> None:
            feed.check()
            if taught := await self._threads.run(teach):
                self._ledger.advance(feed, *taught)
                self._pacer.changed(self._save)

        await self._in_turn(step, feed)

    async def change(self, request_id: str, change: Callable[[Model], None]) -> None:
        async def apply() -> None:
            await self._threads.run(change, self.model)
            self.info = self.model.info()

        await self._once(request_id, apply)

    async def delete_producer(self, request_id: str, name: str) -> None:
        await self._once(request_id, lambda: self._ledger.delete(name))

    def reader(self, question: Hashable, read: Callable[[Model], Answer]) -> Callable[[], Answer]:
        """A function that answers from the model, to be called in a thread.

        While the model is busy learning it gives the last answer again, provided that no commit has begun since. So
        it never waits behind a stream, and still reflects all that has been acknowledged.
        """
        answers = self._answers

        def afresh() -> Answer:
            answers[question] = answer = read(self.model)
            return answer

        return partial(answers.__getitem__, question) if self._turn.locked() and question in answers else afresh

    def hurry(self) -> None:
        self._pacer.hurry()

    async def flush(self) -> None:
        """Wait until all that can have been read from the model is stored."""
        async with self._turn:
            pass
        if not await self._pacer.stored():
            self._check()

    async def retire(self, reason: str) -> None:
        """Refuse further changes, store the earlier ones, and close, though the caller hangs up."""

        async def run() -> None:
            async with self._turn:
                self.fault = self.fault or Unavailable(f"{reason}; try again")
            await self._pacer.stored()
            self.close(self.fault)

        await asyncio.shield(run())

    def close(self, fault: EquiquantError) -> None:
        self.fault = copy.copy(fault)  # Without its traceback, which leads back here.
        self._pacer.stop()
        for feed in self._ledger.feeds.values():
            feed.end(copy.copy(fault))
        self._on_close(self)

    def _check(self) -> None:
        if self.fault:
            raise copy.copy(self.fault)

    def _teach(self, batches: list[Batch]) -> Learned:
        counts = [self.model.update(*batch) for batch in batches]
        self.info = self.model.info()
        self.row = self.row._replace(**{f"{batch.channel}_at": time.time() for batch in batches})  # type: ignore[arg-type]
        if self.on_learn:
            self.on_learn(batches)
        return Learned(*map(sum, zip(*counts, strict=True)))

    async def _once(self, request_id: str, apply: Callable[[], Awaitable[None]]) -> None:
        """Make a change and store it, unless this request has been carried out before."""

        async def step() -> None:
            if not await self._ledger.has_done(request_id):
                await apply()
                self._ledger.mark_done(request_id)
                self._pacer.changed(self._save)

        await self._in_turn(step)
        await self.flush()

    async def _in_turn(self, step: Callable[[], Awaitable[None]], feed: Feed | None = None) -> None:
        """Run a step alone and to its end: a thread goes on learning though its caller hangs up."""

        async def run() -> EquiquantError | None:
            async with self._turn:
                try:
                    self._check()
                    await step()
                except EquiquantError as refusal:
                    return copy.copy(refusal)
                except Exception:
                    if feed:
                        feed.end(internal_error())  # Or it would send the same request again, and again.
                    self._break_down()
                    return internal_error()
            return None

        if error := await asyncio.shield(run()):
            raise error

    async def _save(self) -> None:
        try:
            async with self._turn:
                self._pacer.cut()
                self._answers = {}
                commit = await self._capture()
            asked = time.monotonic()
            await self._committer.commit(commit)
        except Unavailable as error:
            self.close(error)
        except Exception:
            self._break_down()
        else:
            self.confirmed_at = max(self.confirmed_at, asked)
            self._ledger.saved(commit.producers)

    async def _capture(self) -> Commit:
        snapshot = None
        if self.info is not self._saved_info:
            snapshot = await self._threads.run(self.model.to_bytes)
            self.row = self.row._replace(info=self.info.model_dump_json(), revision=self.row.revision + 1)
            self._saved_info, self._pacer.snapshot_bytes = self.info, len(snapshot)
        return Commit(self.row, snapshot, dict(self._ledger.unsaved))

    def _break_down(self) -> None:
        log.exception("a map failed, and goes back to its stored state", extra={"map": self.row.name})
        self.close(Unavailable(f"map {self.row.name!r} is going back to its stored state; try again"))
