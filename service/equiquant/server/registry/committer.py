"""Group commit: whatever arrives during one transaction goes into the next."""

import asyncio
import time
from contextlib import suppress
from typing import NamedTuple, Protocol

from equiquant.server.threads import Threads
from equiquant.store import Commit, Store, found_no_room
from equiquant_api.errors import Damaged, Unavailable

# How long a group waits to fill: as long as so many transactions take here, within a bound. A lone writer never waits.
GATHER_TRANSACTIONS = 3
MOST_GATHER_SECONDS = 0.008


class CommitListener(Protocol):
    def __call__(self, seconds: float, state_bytes: int, succeeded: bool, /) -> None:
        """Hear that a transaction has ended."""


class Waiting(NamedTuple):
    commit: Commit
    accepted: asyncio.Future[bool]
    """False if the store left the commit out, because it has the map otherwise than this node thought."""


class Committer:
    """Stores the commits of all maps, one transaction at a time."""

    def __init__(self, store: Store, threads: Threads, listener: CommitListener) -> None:
        self._store = store
        self._threads = threads
        self._listener = listener
        self._waiting: list[Waiting] = []
        self._arrived = asyncio.Event()
        self._writers = 0  # How many commits were in the last transaction, or came during it.
        self._transaction_seconds = 0.0  # Of the last one.
        self._task: asyncio.Task[None] | None = None

    async def commit(self, commit: Commit) -> None:
        """Return once the commit is durable. After `Unavailable` it may or may not be."""
        accepted = asyncio.get_running_loop().create_future()
        self._waiting.append(Waiting(commit, accepted))
        self._arrived.set()
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._drain())
        if not await accepted:
            advice = "try again, without `first_attempt` if it was set" if commit.presumed_new else "try again"
            raise Unavailable(
                f"map {commit.row.name!r} has changed in the store, as when another node takes it; {advice}"
            )

    async def _drain(self) -> None:
        while self._waiting:
            await self._gather()
            group = self._waiting
            self._waiting = []
            await self._store_group(group)
            self._writers = len(group) + len(self._waiting)

    async def _gather(self) -> None:
        """Wait a moment for the maps that were busy just now, since a transaction costs as much as six maps in it."""
        with suppress(TimeoutError):
            async with asyncio.timeout(min(GATHER_TRANSACTIONS * self._transaction_seconds, MOST_GATHER_SECONDS)):
                while len(self._waiting) < self._writers:
                    self._arrived.clear()
                    await self._arrived.wait()

    async def _store_group(self, group: list[Waiting]) -> None:
        commits = [waiting.commit for waiting in group]
        start = time.perf_counter()
        transaction = self._threads.run(self._store.commit, commits)
        await asyncio.wait([transaction])
        error = transaction.exception()
        state_bytes = sum(commit.nbytes for commit in commits)
        self._transaction_seconds = time.perf_counter() - start
        self._listener(self._transaction_seconds, state_bytes, error is None)
        if (isinstance(error, Damaged) or found_no_room(error)) and len(group) > 1:
            for waiting in group:  # The transaction stored nothing, and only some of its maps may be at fault.
                await self._store_group([waiting])
            return
        for commit, accepted in group:
            if accepted.cancelled():
                continue
            if error:
                accepted.set_exception(error)
            else:
                fenced = transaction.result()
                accepted.set_result(commit.row.uid not in fenced)
