"""Teaches a live map one delivery. This may run in a thread, so it changes only the model."""

import time
from contextlib import nullcontext
from typing import NamedTuple

from equiquant.kinds import Model
from equiquant.server.registry import journal
from equiquant.server.registry.batches import Batch, Onlooker
from equiquant.server.registry.deliveries import Delivery, batches_of, teach
from equiquant.server.registry.feed import Feed
from equiquant.server.registry.journal import Journal
from equiquant_api.checks import Channel
from equiquant_api.errors import EquiquantError
from equiquant_api.results import Learned, MapInfo


class Lesson(NamedTuple):
    """What came of learning one delivery."""

    rows: int
    channels: set[Channel]
    counts: Learned
    info: MapInfo
    seconds: float
    """Of processor time."""
    entry: bytes | None
    """None if the journal does not take it."""


def learn_if_new(
    model: Model, before: MapInfo, delivery: Delivery, feed: Feed, its_journal: Journal, onlooker: Onlooker | None
) -> Lesson | None:
    """Learn the delivery, unless it is empty or the feed is past it. `before` is the model's info."""
    request = delivery.request
    batches = list(batches_of(delivery, model))
    rows = sum(len(batch.rows.values) for batch in batches)
    if not rows or not feed.is_next(request.offset if request.HasField("offset") else None, rows):
        return None
    with onlooker.learning(batches) if onlooker else nullcontext():
        began = time.thread_time()
        counts = _teach_whole(model, before, batches)
        seconds = time.thread_time() - began
    nbytes = sum(batch.rows.values.nbytes for batch in batches)
    entry = journal.encode(delivery) if its_journal.takes(nbytes, seconds) else None
    return Lesson(rows, {batch.channel for batch in batches}, counts, model.info(), seconds, entry)


def _teach_whole(model: Model, before: MapInfo, batches: list[Batch]) -> Learned:
    try:
        return teach(model, batches)
    except EquiquantError as refusal:
        if model.info() != before:
            raise RuntimeError("a request was refused after a part of it was learned") from refusal
        raise
