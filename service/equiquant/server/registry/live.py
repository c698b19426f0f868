"""A map in memory, tied to its stored copy."""

import asyncio
import copy
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Iterable
from contextlib import asynccontextmanager, nullcontext
from functools import partial
from typing import Any, TypeVar

from equiquant.kinds import Model
from equiquant.server.registry.batches import Batch, Onlooker
from equiquant.server.registry.committer import Committer
from equiquant.server.registry.feed import Feed, Opening
from equiquant.server.registry.files import Files
from equiquant.server.registry.pacer import Pacer
from equiquant.server.registry.producers import Producers, producer_name
from equiquant.server.threads import Threads
from equiquant.store import Commit, MapRow
from equiquant_api.checks import Channel
from equiquant_api.errors import EquiquantError, Unavailable, internal_error
from equiquant_api.results import Learned

log = logging.getLogger(__name__)

Answer = TypeVar("Answer")
Step = Callable[[], Awaitable[None]]


class LiveMap:
    """Changes take turns, so that a commit always holds a state together with the offsets that led to it.

    Anyone may read `model` at any time. Once memory and store may disagree, as after a failed commit, the live map
    closes for good: its streams fail with `Unavailable`, and resume on a new one that is loaded from the store.
    """

    def __init__(
        self,
        row: MapRow,
        model: Model,
        *,
        producers: Producers,
        files: Files,
        committer: Committer,
        threads: Threads,
        on_close: Callable[["LiveMap"], None],
    ) -> None:
        self.row = row
        self.model = model
        self.info = model.info()
        """A new object after each change to the model, so `is` tells whether there has been one."""
        self.producers = producers
        self.files = files
        self.owned = False
        """Whether this node has taken the map, and so may change it."""
        self.confirmed_at = 0.0
        """When, on the monotonic clock, the store last agreed that this is the map's present state."""
        self.onlooker: Onlooker | None = None
        self.fault: EquiquantError | None = None
        """Why the map takes no more changes."""
        self._committer = committer
        self._threads = threads
        self._on_close = on_close
        self._saved_info = self.info
        self._turn = asyncio.Lock()
        self._pacer = Pacer()
        self._answers: dict[Hashable, Any] = {}

    @property
    def idle(self) -> bool:
        """Whether all is stored, and nobody is changing the map or streaming into it."""
        return self._pacer.idle and not self._feeds() and not self._turn.locked()

    def mirrors(self, row: MapRow) -> bool:
        """Whether no other node has taken the map (if this one owns it) or changed it (if not)."""
        if row.uid != self.row.uid:
            return False
        return row.epoch == self.row.epoch if self.owned else row.revision == self.row.revision

    @asynccontextmanager
    async def feed(self, opening: Opening) -> AsyncIterator[Feed]:
        """Attach a stream. Even its first acknowledgement follows a commit, so a displaced node gives none."""
        async with self._turn:
            self._check()
            if opening.file:
                feed = await self.files.attach(opening.file, opening)
                detach = partial(self.files.detach, opening.file)
            else:
                feed = await self.producers.attach(opening)
                detach = partial(self.producers.detach, producer_name(opening))
            self._pacer.changed(self._save)
        try:
            self._check()
            yield feed
        finally:
            detach(feed)

    async def learn(self, feed: Feed, offset: int | None, batches: Iterable[Batch]) -> None:
        """Learn all of the batches or none. They are drawn in a thread, so decoding them may be left until then."""

        def learn_if_new() -> tuple[int, Learned] | None:
            checked = list(batches)
            rows = sum(len(batch.rows.values) for batch in checked)
            if rows and feed.is_next(offset, rows):
                return rows, self._update(checked)
            return None

        async def step() -> None:
            feed.check()
            progress = await self._threads.run(learn_if_new)
            if progress:
                feed.advance(*progress)
                self._pacer.changed(self._save)

        await self._in_turn(step, feed)

    async def change(self, request_id: str, change: Callable[[Model], None], replaces: Channel | None = None) -> None:
        """Change the model, once. If that `replaces` what a channel has learned, its files go in the same commit."""

        async def step() -> None:
            # The store is asked first, so that nothing can fail between the two changes.
            files = await self.files.of_channel(replaces) if replaces else ()
            await self._threads.run(change, self.model)
            self.files.forget(files)
            if replaces and self.onlooker:
                self.onlooker.replaced(replaces)
            self.info = self.model.info()

        await self.once(request_id, step)

    async def once(self, request_id: str, step: Step) -> None:
        """Make a change in the map's turn and store it, unless this request has been carried out before."""

        async def step_if_new() -> None:
            if not await self.producers.has_done(request_id):
                await step()
                self.producers.mark_done(request_id)
                self._pacer.changed(self._save)

        await self._in_turn(step_if_new)
        await self.flush()

    def reader(self, question: Hashable, read: Callable[[Model], Answer]) -> Callable[[], Answer]:
        """A function that answers from the model, to be called in a thread.

        While the model is busy learning it gives the last answer again, provided that no commit has begun since. So
        it never waits behind a stream, and still reflects all that has been acknowledged.
        """
        answers = self._answers  # A commit replaces the dict, so a late answer cannot outlive it.
        if self._turn.locked() and question in answers:
            return lambda: answers[question]

        def read_afresh() -> Answer:
            answer = read(self.model)
            answers[question] = answer
            return answer

        return read_afresh

    def hurry(self) -> None:
        """Have the changes so far stored at once, without waiting for that."""
        self._pacer.hurry()

    async def flush(self) -> None:
        """Wait until all that can have been read from the model is stored."""
        async with self._turn:
            pass  # A change that is under way may have been read already.
        if not await self._pacer.stored():
            self._check()

    async def retire(self, reason: str) -> None:
        """Refuse further changes, store the earlier ones, and close, even if the caller hangs up."""

        async def run() -> None:
            async with self._turn:
                self.fault = self.fault or Unavailable(f"{reason}; try again")
            await self._pacer.stored()
            self.close(self.fault)

        await asyncio.shield(run())

    def close(self, fault: EquiquantError) -> None:
        """Drop what is not stored, and end every stream with this error."""
        self.fault = copy.copy(fault)  # Without its traceback, which leads back here and would keep the map in memory.
        self._pacer.stop()
        for feed in self._feeds():
            feed.end(copy.copy(fault))
        self._on_close(self)

    def _feeds(self) -> list[Feed]:
        return [*self.producers.feeds.values(), *self.files.feeds.values()]

    def _check(self) -> None:
        if self.fault:
            raise copy.copy(self.fault)

    def _update(self, batches: list[Batch]) -> Learned:
        with self.onlooker.learning(batches) if self.onlooker else nullcontext():
            counts = [
                self.model.update_segment(batch.sender, batch.rows, batch.channel, batch.timestamp) for batch in batches
            ]
        self.info = self.model.info()
        channels = {batch.channel for batch in batches}
        if "observed" in channels:
            self.row = self.row._replace(observed_at=time.time())
        if "noise" in channels:
            self.row = self.row._replace(noise_at=time.time())
        return Learned(learned=sum(each.learned for each in counts), skipped=sum(each.skipped for each in counts))

    async def _in_turn(self, step: Step, feed: Feed | None = None) -> None:
        """Run a step alone and to its end, since a thread goes on learning even if its caller hangs up."""

        # An error is returned, because asyncio would log one that is raised after the caller has gone.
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
        """Capture the state in a turn, and commit it outside, so that learning goes on meanwhile."""
        try:
            async with self._turn:
                self._pacer.capturing()
                self._answers = {}
                commit = await self._capture()
            asked_at = time.monotonic()
            await self._committer.commit(commit)
        except Unavailable as error:
            self.close(error)
        except Exception:
            self._break_down()
        else:
            self.confirmed_at = max(self.confirmed_at, asked_at)
            self.producers.saved(commit.producers)
            self.files.saved(commit.files)

    async def _capture(self) -> Commit:
        snapshot = None
        if self.info is not self._saved_info:
            snapshot = await self._threads.run(self.model.to_bytes)
            self.row = self.row._replace(info=self.info.model_dump_json(), revision=self.row.revision + 1)
            self._saved_info = self.info
            self._pacer.snapshot_bytes = len(snapshot)
        return Commit(self.row, snapshot, producers=dict(self.producers.unsaved), files=dict(self.files.unsaved))

    def _break_down(self) -> None:
        log.exception("a map failed, and goes back to its stored state", extra={"map": self.row.name})
        self.close(Unavailable(f"map {self.row.name!r} is going back to its stored state; try again"))
