"""A map in memory, tied to its stored copy."""

import asyncio
import copy
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Any

from equiquant.kinds import Model, state_bytes
from equiquant.server.registry.batches import Onlooker
from equiquant.server.registry.deliveries import Delivery
from equiquant.server.registry.feed import Feed, Opening
from equiquant.server.registry.files import Files
from equiquant.server.registry.journal import Journal
from equiquant.server.registry.lessons import Lesson, learn_if_new
from equiquant.server.registry.pacer import Pacer
from equiquant.server.registry.producers import Producers, producer_name
from equiquant.server.registry.readers import Readers
from equiquant.server.registry.storage import SAVING_COPIES, Storage
from equiquant.server.registry.stored import Rebuilt, info_text
from equiquant.server.threads import Result
from equiquant.store import Commit, MapRow
from equiquant.warm import is_warm
from equiquant_api.checks import Channel
from equiquant_api.errors import Damaged, EquiquantError, Unavailable, internal_error
from equiquant_api.limits import MIB
from equiquant_api.results import MapInfo

log = logging.getLogger(__name__)

Step = Callable[[], Awaitable[None]]

OVERDUE_SECONDS = 0.25  # How much longer readers wait for a change than loading a stand-in would take.
UNSAVED_BYTES = 8 * MIB  # Of the journal. Past this, learning waits for the store.


class LiveMap:
    """Changes take turns. Each does its work, most in a thread, and then records all that it did without another wait.

    So the journal, the counts and the offsets agree at every moment of the event loop, and can be committed while the
    next change is under way. Only a snapshot needs a turn.

    Once memory and store may disagree, as after a failed commit, the live map closes for good: its streams fail with
    `Unavailable`, and resume on a new one that is loaded from the store.
    """

    def __init__(
        self,
        rebuilt: Rebuilt,
        storage: Storage,
        *,
        producers: Producers,
        files: Files,
        on_close: Callable[["LiveMap"], None],
    ) -> None:
        self.row = rebuilt.row
        self.model = rebuilt.model
        """Any thread may read it, but waits for a change that is under way. `readers` do not."""
        self.info = self.model.info()
        """A new object after each change to the model, so `is` tells whether there has been one."""
        self.readers = Readers(self.model, partial(_load_model, storage, self.row))
        self.producers = producers
        self.files = files
        self.owned = False
        """Whether this node has taken the map, and so may change it."""
        self.confirmed_at = 0.0
        """When, on the monotonic clock, the store last agreed that this is the map's present state."""
        self.onlooker: Onlooker | None = None
        self.fault: EquiquantError | None = None
        """Why the map takes no more changes."""
        self._storage = storage
        self._on_close = on_close
        self._journal = rebuilt.journal
        self._turn = asyncio.Lock()
        self._pacer = Pacer()
        self._work: asyncio.Future[Any] | None = None

    @property
    def idle(self) -> bool:
        """Whether all is stored, and nobody is reading the map, changing it or streaming into it."""
        return self._pacer.idle and not (self._feeds() or self.changing or self.readers.lane.running)

    @property
    def changing(self) -> bool:
        """Whether somebody has the map's turn."""
        return self._turn.locked()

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

    def feed_to_join(self, opening: Opening) -> Feed | None:
        """The feed of the stream to which a side call belongs, if that is open."""
        feed = self.files.feeds.get(opening.file) if opening.file else self.producers.feeds.get(producer_name(opening))
        if feed is None or feed.position.token != opening.token:
            return None
        feed.has_side_calls = True
        return feed

    async def learn(self, feed: Feed, delivery: Delivery, *, is_small: bool = False) -> None:
        """Learn all of a request or none of it. A quick map learns one that `is_small` on the event loop."""
        on_loop = is_small and self.readers.is_quick

        async def step() -> None:
            feed.check()
            work = partial(learn_if_new, self.model, self.info, delivery, feed, self._journal, self.onlooker)
            lesson = work() if on_loop else await self._in_thread(work)
            if lesson:
                self._record(lesson, delivery.arrived_at)
                feed.advance(lesson.rows, lesson.counts)
                self._pacer.changed(self._save)
                if lesson.seconds > OVERDUE_SECONDS:
                    self.hurry()  # Or a snapshot would wait for the next request, which may be as slow.

        await self._in_turn(step, feed, never_waits=on_loop)
        if self._journal.unsaved_bytes > UNSAVED_BYTES:
            await self.stored()

    async def change(self, request_id: str, change: Callable[[Model], None], replaces: Channel | None = None) -> None:
        """Change the model, once. If that `replaces` what a channel has learned, its files go in the same commit."""

        def changed() -> MapInfo:
            change(self.model)
            return self.model.info()

        async def step() -> None:
            # The store is asked first, so that nothing can fail between the two changes.
            files = await self.files.of_channel(replaces) if replaces else ()
            self.info = await self._in_thread(changed)
            self.readers.version += 1
            self._journal.give_up()
            self.files.forget(files)
            if replaces and self.onlooker:
                self.onlooker.replaced(replaces)

        await self.once(request_id, step)

    async def once(self, request_id: str, step: Step) -> None:
        """Make a change in the map's turn and store it, unless this request has been carried out before."""

        async def step_if_new() -> None:
            if not await self.producers.has_done(request_id):
                await step()
                self.producers.mark_done(request_id)
                self._pacer.changed(self._save)

        await self._in_turn(step_if_new)
        await self.stored()

    def hurry(self) -> None:
        """Have the changes so far stored at once, without waiting for that."""
        self._pacer.hurry()

    async def stored(self) -> None:
        """Wait until the changes that have ended are stored."""
        if not await self._pacer.stored():
            self._check()

    async def flush(self) -> None:
        """Wait until all that can have been read from `model` is stored."""
        async with self._turn:
            pass  # A change that is under way may have been read already.
        await self.stored()

    async def retire(self, reason: str, patience_seconds: float | None = None, fold: bool = False) -> None:
        """Refuse further changes, store the earlier ones, and close, even if the caller hangs up.

        A change that outlasts the patience is dropped, unacknowledged. With `fold`, a snapshot replaces the journal.
        """

        async def run() -> None:
            self.fault = self.fault or Unavailable(f"{reason}; try again")
            with suppress(TimeoutError):
                async with asyncio.timeout(patience_seconds), self._turn:
                    if fold and self.owned and self._journal.nbytes:
                        self._journal.give_up()
                        self._pacer.changed(self._save)
            if not (self._work and self._journal.needs_snapshot):
                await self._pacer.stored()
            self.close(self.fault)

        await asyncio.shield(run())

    def close(self, fault: EquiquantError) -> None:
        """Drop what is not stored, stop learning, and end every stream with this error."""
        self.fault = copy.copy(fault)  # Without its traceback, which leads back here and would keep the map in memory.
        self._pacer.stop()
        if self._work:
            self._work.cancel()
        for feed in self._feeds():
            feed.end(copy.copy(fault))
        self._on_close(self)

    def _feeds(self) -> list[Feed]:
        return [*self.producers.feeds.values(), *self.files.feeds.values()]

    def _check(self) -> None:
        if self.fault:
            raise copy.copy(self.fault)

    def _record(self, lesson: Lesson, arrived_at: float) -> None:
        self.info = lesson.info
        self.readers.version += 1
        if lesson.entry:
            self._journal.add(lesson.entry, lesson.seconds)
        else:
            self._journal.give_up()
        if "observed" in lesson.channels:
            self.row = self.row._replace(observed_at=arrived_at)
        if "noise" in lesson.channels:
            self.row = self.row._replace(noise_at=arrived_at)

    async def _in_thread(self, work: Callable[[], Result]) -> Result:
        """Do a step's work on the model. Closing the map stops it."""
        self._check()
        try:
            with self.readers.changing(OVERDUE_SECONDS + self._journal.loading_seconds) as change:
                self._work = self._storage.learning_threads.run(change.run, work)
                result: Result = await self._work
        except asyncio.CancelledError:
            self._check()
            raise
        finally:
            self._work = None
        return result

    async def _in_turn(self, step: Step, feed: Feed | None = None, never_waits: bool = False) -> None:
        """Run a step alone and to its end, since a thread goes on learning even if its caller hangs up.

        A step that `never_waits` cannot be cut short, and is spared the task that shields the others.
        """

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

        if error := await (run() if never_waits else asyncio.shield(run())):
            raise error

    async def _save(self) -> None:
        """Capture what has changed and commit it, while learning goes on."""
        try:
            async with AsyncExitStack() as held:
                snapshot = await self._snapshot(held) if self._journal.needs_snapshot else None
                version = self.readers.version
                commit = self._capture(snapshot)
                asked_at = time.monotonic()
                await self._storage.committer.commit(commit)
        except (Unavailable, Damaged) as error:
            self.close(error)
        except Exception:
            self._break_down()
        else:
            self.confirmed_at = max(self.confirmed_at, asked_at)
            self.readers.stored(version)
            self.producers.saved(commit.producers)
            self.files.saved(commit.files)

    async def _snapshot(self, held: AsyncExitStack) -> bytes:
        """Its memory is `held`. No change can begin until the caller next waits."""
        async with self._turn:
            nbytes = SAVING_COPIES * state_bytes(self.info.options)
            await held.enter_async_context(self._storage.workspace.reserve(nbytes))
            if self.readers.is_quick and is_warm():
                return self.model.to_bytes()
            return await self._storage.learning_threads.run(self.model.to_bytes)

    def _capture(self, snapshot: bytes | None) -> Commit:
        self._pacer.capturing()
        if snapshot:
            self._journal = Journal(len(snapshot))
        entries = self._journal.take_unsaved()
        if snapshot or entries:
            self.row = self.row._replace(info=info_text(self.info), revision=self.row.revision + 1)
        producers = dict(self.producers.unsaved)
        return Commit(self.row, snapshot, producers, dict(self.files.unsaved), entries, self.producers.take_presumed())

    def _break_down(self) -> None:
        log.exception("a map failed, and goes back to its stored state", extra={"map": self.row.name})
        self.close(Unavailable(f"map {self.row.name!r} is going back to its stored state; try again"))


async def _load_model(storage: Storage, row: MapRow) -> Model:
    return (await storage.load(row)).model
