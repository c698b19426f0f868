"""The rows that each channel keeps, so that the clean signal can be inferred from them."""

import math

from equiquant.vector.rules.stepwise.rule import HALF_LIFE_PER_UNIT, SHORTEST_HALF_LIFE
from equiquant_api.checks import Channel
from equiquant_api.limits import MIB
from equiquant_api.options import VectorOptions

# The signal is the harder to learn, since it is seen only through the noise. More rows would make each fit slower, and
# each snapshot larger, for little gain.
MOST_ROWS: dict[Channel, int] = {"observed": 65_536, "noise": 32_768}
MOST_BYTES: dict[Channel, int] = {"observed": 6 * MIB, "noise": 2 * MIB}
FEWEST_ROWS = 32  # With room for no more, a channel does better to use its window.


def sample_rows(options: VectorOptions, channel: Channel, spare_bytes: int) -> int:
    """The most rows that a channel keeps, in a map whose other state leaves so many bytes under the limit."""
    share = min(spare_bytes / sum(MOST_BYTES.values()), 1)
    rows = min(int(share * MOST_BYTES[channel]) // (8 * options.dim), MOST_ROWS[channel])
    if rows <= FEWEST_ROWS:
        return 0
    return int(min(rows, _half_life(options) / math.log(2) + 2))  # An endless stream weighs no more.


def _half_life(options: VectorOptions) -> float:
    """Of the rule's memory, in rows."""
    if "half_life" in options.rule_options:
        return float(options.rule_options["half_life"] or math.inf)
    return max(HALF_LIFE_PER_UNIT * options.units, SHORTEST_HALF_LIFE)
