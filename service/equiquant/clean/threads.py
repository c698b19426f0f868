"""Shares the columns of one question among the processor's cores.

The caller always works, and borrows further threads from an allowance that the whole process shares. So it never
waits for a thread, and none outlives the question. A column's answer does not depend on the thread that gives it.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextvars import copy_context
from typing import Generic, TypeVar

import numba

from equiquant.checkpoints import at_checkpoints, checkpoint

Given = TypeVar("Given")
Answer = TypeVar("Answer")

# A solve holds the GIL for about a quarter of its time, so more threads than this would only queue for it.
MOST_THREADS = 4
# Help is called only after a column has taken this long. One whose last solve still holds is quicker, and all Python.
SLOW_SECONDS = 5e-4

# numba's setting is the number of cores that the process may use, unless the environment sets it lower.
_spare_threads = threading.Semaphore(min(numba.config.NUMBA_NUM_THREADS, MOST_THREADS) - 1)


def for_each_column(answer: Callable[[int, Given], Answer], columns: Sequence[Given]) -> list[Answer]:
    """`answer` of each column's number and of what is given for it. A checkpoint comes before each of the caller's."""
    return _Team(answer, columns).lead()


class _Team(Generic[Given, Answer]):
    """The threads that work on one question. Where a checkpoint pauses or stops the caller, it does so to all."""

    def __init__(self, answer: Callable[[int, Given], Answer], columns: Sequence[Given]) -> None:
        self._answer = answer
        self._waiting = deque(enumerate(columns))
        self._lock = threading.Lock()  # Whoever takes a column holds it.
        self._answers: dict[int, Answer] = {}
        self._helpers: list[threading.Thread] = []
        self._faults: list[BaseException] = []

    def lead(self) -> list[Answer]:
        try:
            while column := self._take():
                began = time.perf_counter()
                with at_checkpoints(lambda: None):  # A pause in here would leave the helpers running.
                    self._work_on(*column)
                if time.perf_counter() - began > SLOW_SECONDS and len(self._waiting) > len(self._helpers) + 1:
                    self._call_helper()
        finally:
            self._drop_the_rest()
            for helper in self._helpers:
                helper.join()
        if self._faults:
            raise self._faults[0]
        return [self._answers[number] for number in range(len(self._answers))]

    def _call_helper(self) -> None:
        if not _spare_threads.acquire(blocking=False):
            return
        # The caller's context holds numpy's handling of errors.
        helper = threading.Thread(target=copy_context().run, args=[self._help], name="solve", daemon=True)
        try:
            helper.start()
        except RuntimeError:  # The system has no thread to give, or Python is shutting down.
            _spare_threads.release()
        else:
            self._helpers.append(helper)

    def _help(self) -> None:
        try:
            with at_checkpoints(lambda: None):  # Only the caller's thread listens.
                while column := self._take():
                    self._work_on(*column)
        except BaseException as fault:
            self._faults.append(fault)
            self._drop_the_rest()
        finally:
            _spare_threads.release()

    def _take(self) -> tuple[int, Given] | None:
        with self._lock:
            try:
                checkpoint()
            except BaseException:
                self._waiting.clear()  # Before a helper can get the lock.
                raise
            return self._waiting.popleft() if self._waiting else None

    def _work_on(self, number: int, given: Given) -> None:
        self._answers[number] = self._answer(number, given)

    def _drop_the_rest(self) -> None:
        with self._lock:
            self._waiting.clear()
