"""Chooses the memories from which the clean signal is inferred.

A short memory may hold nothing but a pause, and has too few samples for a deconvolution. So only long ones are used.
"""

from collections.abc import Callable

from equiquant.clean import Pair
from equiquant.clean.detection import why_silent
from equiquant.scalar.rules.auto.memories import LONG


def audible_pairs(read: Callable[[float], list[Pair]]) -> list[Pair]:
    """For each column, the shortest long memory in which a signal stands above the noise; or else just the shortest.

    `read` gives the columns' channels, each from its best memory of at least a given half-life.
    """
    pairs = read(LONG[0])
    silent = [column for column, pair in enumerate(pairs) if _is_silent(pair)]
    for half_life in LONG[1:]:
        if not silent:
            break
        longer = read(half_life)
        audible = [column for column in silent if not _is_silent(longer[column])]
        for column in audible:
            pairs[column] = longer[column]
        silent = sorted(set(silent) - set(audible))
    return pairs


def _is_silent(pair: Pair) -> bool:
    """An empty channel does not count, since no longer memory would fill it."""
    observed, noise = pair
    return observed is not None and noise is not None and why_silent(observed, noise) is not None
