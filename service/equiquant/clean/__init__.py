"""The clean signal's distribution, inferred from the observed channel and the noise channel."""

from equiquant.clean.source import CleanSource, warm_up

__all__ = ["CleanSource", "warm_up"]
