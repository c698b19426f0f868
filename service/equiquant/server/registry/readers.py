"""The reading side of a live map. A reader sees all that was acknowledged, and waits only briefly for a change."""

from collections.abc import Awaitable, Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from equiquant.kinds import Model, state_bytes
from equiquant.server.lanes import Lane
from equiquant.server.quick import is_quick_map
from equiquant.server.registry.answers import Answers, Dated
from equiquant.server.registry.changes import Change, ModelLock
from equiquant.server.threads import Threads
from equiquant_api.limits import MIB

Answer = TypeVar("Answer")

# How many threads may read one map. Each may copy all of it, so a large map gets one for a solve and one for the rest.
LANE_WIDTH = 4
LARGE_LANE_WIDTH = 2
LARGE_BYTES = 32 * MIB


class Readers:
    """A change locks the model for as long as it takes, which for a slow rule can be minutes.

    Once it is overdue, readers get a *stand-in*: a copy of the map as it is stored.
    """

    def __init__(self, model: Model, load_stand_in: Callable[[], Awaitable[Model]]) -> None:
        self.lane = Lane(LANE_WIDTH if state_bytes(model.options) < LARGE_BYTES else LARGE_LANE_WIDTH)
        self.is_quick = is_quick_map(model.options)
        self.version = 0
        """How many times the model has changed."""
        self._stored_version = 0
        self._model = model
        self._load_stand_in = load_stand_in
        self._lock = ModelLock()
        model.use_lock(self._lock)
        self._answers = Answers()
        self._stand_ins = Answers()

    @property
    def held_up(self) -> bool:
        """Whether a change is overdue."""
        return self._lock.change is not None and self._lock.change.overdue

    def is_at_hand(self, model: Model) -> bool:
        """Whether the event loop itself can read this model, without waiting for a change."""
        return self.is_quick and (self._lock.change is None or model is not self._model)

    async def model(self) -> Model:
        """The model to read, in a thread."""
        model: Model = (await self._dated_model()).answer
        return model

    async def answer(self, question: Hashable, read: Callable[[Model], Answer], threads: Threads) -> Answer:
        """Work out an answer in a thread, unless another caller has done so for the same question.

        While the model is changing, any answer will do that reflects all that is stored. So a reader waits behind a
        stream only once for each commit.
        """

        async def work_out() -> Dated:
            model, version = await self._dated_model()
            return Dated(await threads.run(read, model), version)

        version = self._stored_version if self._lock.change else self.version
        answer: Answer = await self._answers.get(question, version, work_out)
        return answer

    @contextmanager
    def changing(self, patience_seconds: float) -> Iterator[Change]:
        change = Change(patience_seconds)
        self._lock.change = change
        try:
            yield change
        finally:
            self._lock.change = None
            change.ended.set()

    def stored(self, version: int) -> None:
        """Hear that a version is durable, before that is acknowledged."""
        if version != self._stored_version:
            self._stored_version = version
            self._stand_ins = Answers()

    async def _dated_model(self) -> Dated:
        if change := self._lock.change:
            await change.wait()
            if change.overdue:
                version = self._stored_version
                return Dated(await self._stand_ins.get(None, version, self._dated_stand_in), version)
        return Dated(self._model, self.version)

    async def _dated_stand_in(self) -> Dated:
        version = self._stored_version
        return Dated(await self._load_stand_in(), version)
