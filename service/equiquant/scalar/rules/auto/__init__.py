"""The rule `mer` with `half_life="auto"`: it keeps several memories, and serves the longest that still fits.

`memories` lists them, `scores` measures how evenly each would have coded the latest batches, and `rule` keeps them.
`clean` chooses longer ones for the clean signal.
"""

from equiquant.scalar.rules.auto.clean import audible_pairs
from equiquant.scalar.rules.auto.memories import LONG
from equiquant.scalar.rules.auto.rule import AutoMer

__all__ = ["LONG", "AutoMer", "audible_pairs"]
