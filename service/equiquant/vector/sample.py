"""The rows that each channel keeps, so that the clean signal can be inferred from them."""

import numpy as np

from equiquant.vector.rules.reservoir import Reservoir
from equiquant_api.checks import Channel
from equiquant_api.limits import MIB
from equiquant_api.options import VectorOptions

# The signal is the harder to learn, since it is seen only through the noise. More rows would make each fit slower, and
# each snapshot larger, for little gain.
MOST_ROWS: dict[Channel, int] = {"observed": 65_536, "noise": 32_768}
MOST_BYTES: dict[Channel, int] = {"observed": 6 * MIB, "noise": 2 * MIB}
FEWEST_ROWS = 32  # With room for no more, a channel does better to use its window.


def sample_rows(dim: int, channel: Channel, spare_bytes: int) -> int:
    """How many rows a channel keeps, in a map whose other state leaves so many bytes under the limit."""
    share = min(spare_bytes / sum(MOST_BYTES.values()), 1)
    rows = min(int(share * MOST_BYTES[channel]) // (8 * dim), MOST_ROWS[channel])
    return rows if rows > FEWEST_ROWS else 0


class ChannelSample(Reservoir):
    """A reservoir whose size follows from what the clean source needs, and not from the count of units."""

    def __init__(self, options: VectorOptions, rows: int) -> None:
        super().__init__(options)
        self._slots = np.zeros((rows, options.dim))
