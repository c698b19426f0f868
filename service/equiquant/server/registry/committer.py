"""Group commit: whatever arrives during one transaction goes into the next."""

import asyncio
import time
from collections.abc import Callable

from equiquant.server.threads import Threads
from equiquant.store import Commit, Store
from equiquant_api.errors import Unavailable


class Committer:
    def __init__(self, store: Store, threads: Threads, observe: Callable[[float, int, bool], None]) -> None:
        """`observe` hears each transaction's seconds and snapshot bytes, and whether it succeeded."""
        self._store, self._threads, self._observe = store, threads, observe
        self._waiting: list[tuple[Commit, asyncio.Future[bool]]] = []
        self._task: asyncio.Task[None] | None = None

    async def commit(self, commit: Commit) -> None:
        """Return once the commit is durable. After `Unavailable` it may or may not be."""
        kept = asyncio.get_running_loop().create_future()
        self._waiting.append((commit, kept))
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._drain())
        if not await kept:
            raise Unavailable(f"map {commit.row.name!r} was taken by another node, or deleted; try again")

    async def _drain(self) -> None:
        while self._waiting:
            group, self._waiting = self._waiting, []
            commits = [commit for commit, _ in group]
            start = time.perf_counter()
            transaction = self._threads.run(self._store.commit, commits)
            await asyncio.wait([transaction])
            error = transaction.exception()
            self._observe(time.perf_counter() - start, sum(len(c.snapshot or b"") for c in commits), error is None)
            for commit, kept in group:
                if kept.cancelled():
                    continue
                if error:
                    kept.set_exception(error)
                else:
                    kept.set_result(commit.row.uid not in transaction.result())
