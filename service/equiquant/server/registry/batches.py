"""What a live map is given to learn, and who may look on."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from equiquant_api.arrays import Floats
from equiquant_api.checks import Channel
from equiquant_api.samples import Rows


class Batch(NamedTuple):
    """The checked arguments of a map's `update_checked`."""

    rows: Rows
    channel: Channel
    timestamp: float | Floats | None
    """One for all the rows, or one for each. Any weights are in `rows`."""
    joined: Sequence[int] = ()
    """If the sender joined several batches into this one, the rows of each."""
    sender: str = ""
    """A waveform's batch continues the last one of the same sender. All `update` calls have the empty name."""


class Onlooker(Protocol):
    """Hears of a map's changes, in the map's turn."""

    def learning(self, batches: Sequence[Batch]) -> AbstractContextManager[None]:
        """Entered, perhaps in a thread, before one request's batches are learned, and left after."""

    def replaced(self, channel: Channel) -> None:
        """The channel has been reset, or copied from another map."""
