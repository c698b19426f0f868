"""Shares the reading threads and the processor among maps, so that a slow question holds up no quick one."""

import asyncio
import copy
import time
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial

from equiquant.server.threads import Arguments, Job, Result, Threads
from equiquant_api.errors import EquiquantError

MOST_THREADS = 1024  # They start only as they are needed, and all but a few of a crowd are asleep.
UNNAMED_WIDTH = 16  # For work that reads no loaded map, such as quantizing with a pin. All of it is quick.
SLICE_SECONDS = 0.05  # Of processor time. Work that ends sooner is never paused.
# How many slow jobs run at once, on average. Each more would make every quick one wait longer for the GIL.
SLOW_AT_ONCE = 2
LONG_JOB_SECONDS = 0.1  # Less than a map's shortest tenure, so a solve that follows its loading is long by then.
NAP_SECONDS = 0.1  # How soon a paused job notices that it is abandoned.


class Lane:
    """One map's share of the threads. Jobs beyond its width wait on the event loop, where they cost nothing."""

    def __init__(self, width: int) -> None:
        self.places = asyncio.Semaphore(width)
        self.fault: EquiquantError | None = None
        """Set this to stop all work in the lane."""
        self.running: dict[object, float] = {}
        """The jobs that have a place, and since when on the monotonic clock."""

    @property
    def has_long_job(self) -> bool:
        return any(time.monotonic() - began >= LONG_JOB_SECONDS for began in self.running.values())

    def enter(self) -> None:
        """Put the rest of the present call's reading in this lane."""
        _lane_of_call.set(self)


_lane_of_call: ContextVar[Lane] = ContextVar("lane_of_call")


class SlicedJob(Job[Result]):
    """After each slice it sleeps for as long as the other slow jobs need for theirs."""

    def __init__(self, work: Callable[[], Result], lane: Lane, slow_jobs: set[object]) -> None:
        super().__init__(work)
        self._lane = lane
        self._slow_jobs = slow_jobs
        self._slice_began = 0.0

    def __call__(self) -> Result:
        self._slice_began = time.thread_time()
        try:
            return super().__call__()
        finally:
            self._slow_jobs.discard(self)

    def checkpoint(self) -> None:
        self._stop_if_unwanted()
        spent = time.thread_time() - self._slice_began
        if spent < SLICE_SECONDS:
            return
        self._slow_jobs.add(self)
        paused_at = time.monotonic()
        while (left := spent * (len(self._slow_jobs) / SLOW_AT_ONCE - 1) - (time.monotonic() - paused_at)) > 0:
            time.sleep(min(left, NAP_SECONDS))
            self._stop_if_unwanted()
        self._slice_began = time.thread_time()

    def _stop_if_unwanted(self) -> None:
        super().checkpoint()
        if self._lane.fault:
            raise copy.copy(self._lane.fault)


class ReadingThreads(Threads):
    """Runs work in the lane that its call has entered."""

    def __init__(self) -> None:
        super().__init__(MOST_THREADS, "read")
        self._unnamed = Lane(UNNAMED_WIDTH)
        self._slow_jobs: set[object] = set()

    def run(
        self, work: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> asyncio.Future[Result]:
        lane = _lane_of_call.get(self._unnamed)
        return asyncio.ensure_future(self._run_in(lane, partial(work, *args, **kwargs)))

    async def _run_in(self, lane: Lane, work: Callable[[], Result]) -> Result:
        def leave(ended: asyncio.Future[Result]) -> None:
            ended.exception()  # Or asyncio would log that of an abandoned job.
            del lane.running[job]
            lane.places.release()

        # A job keeps its place until its thread has really stopped, which may be after its caller has gone.
        await lane.places.acquire()
        job = SlicedJob(work, lane, self._slow_jobs)
        ended = asyncio.get_running_loop().run_in_executor(self, job)
        lane.running[job] = time.monotonic()
        ended.add_done_callback(leave)
        try:
            return await asyncio.shield(ended)
        finally:
            job.abandon()
