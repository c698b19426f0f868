"""A map's recent observed rows, each scored against the codebook that the map had before it learned the row.

Ingest only captures that codebook, or what it is made from, and keeps a reference to the rows. The scoring happens
later, in the background.
"""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from equiquant import kinds
from equiquant.distribution import Distribution
from equiquant.kinds import Model
from equiquant.scalar import ScalarMap
from equiquant.scalar.codebooks import codebook_of
from equiquant.server.monitor.allowance import Allowance
from equiquant.server.monitor.latest import RECENT_ROWS, LatestRows
from equiquant.server.monitor.scores import Served, score
from equiquant.server.registry import Batch
from equiquant_api.arrays import Array, Floats
from equiquant_api.checks import CHANNELS, Channel
from equiquant_api.errors import NotReady
from equiquant_api.limits import MIB

log = logging.getLogger(__name__)

Codebooks = list[Served | None]

WAITING_BYTES = 4 * MIB  # The most that a map's captures may hold, beside the latest, until they are scored.
REPLAYED_STATE_BYTES = 2 * MIB  # A larger map takes too long to copy. Its requests are each scored as one batch.
# A busy map's captures are mostly dropped unscored. So one holds a copy of the sketches, and makes its codebooks only
# if they are wanted, where the copy takes no more than this for each of its rows.
COPY_BYTES_PER_ROW = 64
REPLAY_STEP_ROWS = 16  # Smaller batches share a codebook in a replay, which bounds it at about 256 steps.


class Capture(NamedTuple):
    """One request's batches, and what the map was before it learned them."""

    batches: Sequence[Batch]
    before: Callable[[], Codebooks] | bytes
    """Gives its codebooks, once. For a request of several observed batches, a snapshot on which they are replayed."""
    rows: int
    """The observed rows."""
    nbytes: int


class Recent:
    """The onlooker of one live map. While its allowance is spent, requests are passed over."""

    def __init__(self, model: Model, columns: int, allowance: Allowance) -> None:
        """Only the first `columns` of a scalar map are scored. A vector map counts as one."""
        self.columns = columns
        self.allowance = allowance
        self._model = model
        state_bytes = kinds.state_bytes(model.options)
        self._can_replay = state_bytes <= REPLAYED_STATE_BYTES
        self._most_copied_bytes = state_bytes // len(CHANNELS) * columns // model.options.width
        self._random = np.random.default_rng(0)
        self._lock = threading.Lock()  # Guards what follows. A reset starts a new era, which voids scoring under way.
        self._era = 0
        self._waiting: deque[Capture] = deque()
        self._waiting_rows = 0
        self._waiting_bytes = 0
        self._scores: Array | None = None
        self._latest = LatestRows(model.options.width)

    @contextmanager
    def learning(self, batches: Sequence[Batch]) -> Iterator[None]:
        capture = None
        if self.allowance.has_time():
            start = time.thread_time()
            try:
                capture = self._capture(batches)
            except Exception:
                log.exception("a map's codebook could not be captured")  # No reason to stop learning.
            self.allowance.spend(time.thread_time() - start)
        yield
        if capture:
            self._keep(capture)

    def replaced(self, channel: Channel) -> None:
        if channel == "observed":
            with self._lock:
                self._era += 1
                self._take_waiting()
                self._scores = None
                self._latest = LatestRows(self._model.options.width)

    def scores(self) -> Array | None:
        """Score what has been captured, and give the scores of the recent rows, oldest first. This takes a while."""
        with self._lock:
            era = self._era
            latest = self._latest
            captures = self._take_waiting()
            parts = [] if self._scores is None else [self._scores]
        for capture in captures:
            parts.extend(self._score(*scorable) for scorable in self._scorable(capture))
            latest.add(*_as_one(_observed(capture.batches)))
        with self._lock:
            if parts and era == self._era:
                self._scores = np.concatenate(parts)[-RECENT_ROWS:].copy()
            return self._scores

    def latest_rows(self) -> Array:
        """Rows of equal weight, with all their columns, that stand for the latest which `scores` has seen."""
        return self._latest.sample()

    def _capture(self, batches: Sequence[Batch]) -> Capture | None:
        observed = _observed(batches)
        if not observed or not self.columns:
            return None
        rows = sum(len(batch.rows.values) for batch in observed)
        before: Callable[[], Codebooks] | bytes
        if self._can_replay and (len(observed) > 1 or len(observed[0].joined) > 1):
            before = self._model.to_bytes()
            nbytes = len(before)
        elif self._is_worth_copying(rows):
            before = _codebooks_later(self._model, self.columns)
            nbytes = self._most_copied_bytes
        else:
            books = self._codebooks(self._model)
            before = _made_already(books)
            nbytes = sum(each.book.values.nbytes + 2 * each.book.probabilities.nbytes for each in books if each)
        nbytes += sum(batch.rows.values.nbytes for batch in batches)
        return Capture(batches, before, rows, nbytes)

    def _is_worth_copying(self, rows: int) -> bool:
        is_scalar = self._model.options.kind == "scalar"
        return is_scalar and self._most_copied_bytes <= COPY_BYTES_PER_ROW * min(rows, RECENT_ROWS)

    def _keep(self, capture: Capture) -> None:
        """Add a capture, and drop those that are no longer recent or take too much memory."""
        with self._lock:
            self._waiting.append(capture)
            self._waiting_rows += capture.rows
            self._waiting_bytes += capture.nbytes
            while (
                self._waiting_rows - self._waiting[0].rows >= RECENT_ROWS
                or self._waiting_bytes - capture.nbytes > WAITING_BYTES
            ):
                oldest = self._waiting.popleft()
                self._waiting_rows -= oldest.rows
                self._waiting_bytes -= oldest.nbytes

    def _take_waiting(self) -> deque[Capture]:
        taken = self._waiting
        self._waiting = deque()
        self._waiting_rows = 0
        self._waiting_bytes = 0
        return taken

    def _scorable(self, capture: Capture) -> Iterator[tuple[Codebooks, Array, Floats]]:
        """A capture's recent batches, each with the codebooks from before it and its rows' weights."""
        if not isinstance(capture.before, bytes):
            yield capture.before(), *_as_one(_observed(capture.batches))
            return
        # A twin of the map as it was learns the batches again, and gives its codebooks before each recent one.
        twin = kinds.from_bytes(capture.before)
        stale_rows = capture.rows - RECENT_ROWS  # Those still to come before the recent ones. Below 0, all are recent.
        books: Codebooks = []
        rows_since_books = REPLAY_STEP_ROWS
        for batch in capture.batches:
            if batch.channel != "observed":
                twin.update(batch.rows, batch.channel, batch.timestamp)
                continue
            for piece in _unjoined(batch, stale_rows):
                rows, weights = _as_one([piece])
                stale_rows -= len(rows)
                if stale_rows < 0:
                    if rows_since_books >= REPLAY_STEP_ROWS:
                        books = self._codebooks(twin)
                        rows_since_books = 0
                    yield books, rows, weights
                    rows_since_books += len(rows)
                twin.update(piece.rows, "observed", piece.timestamp)

    def _score(self, books: Codebooks, rows: Array, weights: Floats) -> Array:
        """A column that had no codebook yet is scored against its present one, and marked so."""
        if len(rows) > RECENT_ROWS:  # At random, since a stride would alias a periodic signal.
            chosen = self._random.choice(len(rows), RECENT_ROWS, replace=False)
            rows, weights = rows[chosen], weights[chosen]
        missing = [book is None for book in books]
        if any(missing):
            books = [book or present for book, present in zip(books, self._codebooks(self._model), strict=True)]
        scores = score(self._model.row_format, books, rows)
        scores["weight"] = weights[:, None, None]
        scores["in_sample"][:, missing] = True
        return scores

    def _codebooks(self, model: Model) -> Codebooks:
        return _codebooks_later(model, self.columns)()


def _codebooks_later(model: Model, columns: int) -> Callable[[], Codebooks]:
    """The present codebooks of the first columns. A scalar map's are made only when they are asked for."""
    if isinstance(model, ScalarMap):
        distributions = model.observed_later(columns)
        levels = model.options.levels
        return lambda: [_served(each, levels) if each else None for each in distributions()]
    try:
        books: Codebooks = [Served(model.codebook())]
    except NotReady:
        books = [None]
    return _made_already(books)


def _made_already(books: Codebooks) -> Callable[[], Codebooks]:
    return lambda: books


def _served(distribution: Distribution, levels: int) -> Served:
    book = codebook_of(distribution, levels, "entropy")
    return Served(book, least=distribution.knots[0], greatest=distribution.knots[-1])


def _observed(batches: Sequence[Batch]) -> list[Batch]:
    return [batch for batch in batches if batch.channel == "observed" and len(batch.rows.values)]


def _as_one(batches: Sequence[Batch]) -> tuple[Array, Floats]:
    """The batches' rows in one table, and their weights."""
    tables = [batch.rows.values.reshape(len(batch.rows.values), -1) for batch in batches]
    weights = [
        np.ones(len(batch.rows.values)) if batch.rows.weights is None else batch.rows.weights for batch in batches
    ]
    return np.concatenate(tables), np.concatenate(weights)


def _part_of(batch: Batch, span: slice) -> Batch:
    weights = None if batch.rows.weights is None else batch.rows.weights[span]
    timestamp = batch.timestamp[span] if isinstance(batch.timestamp, np.ndarray) else batch.timestamp
    return batch._replace(
        rows=batch.rows._replace(values=batch.rows.values[span], weights=weights), timestamp=timestamp, joined=()
    )


def _unjoined(batch: Batch, stale_rows: int) -> Iterator[Batch]:
    """The batches that the sender joined. Those within the first `stale_rows` stay joined, and so do tiny ones."""
    values = batch.rows.values
    ends = np.cumsum(batch.joined or [len(values)])
    last_stale = max(0, int(np.searchsorted(ends, stale_rows, side="right")) - 1)
    start = 0
    for end in ends[last_stale:].tolist():
        if end - start >= REPLAY_STEP_ROWS or start < end == len(values):
            yield _part_of(batch, slice(start, end))
            start = end
