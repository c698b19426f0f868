"""The clean signal's distribution, inferred from the observed channel and the noise channel."""

from equiquant.clean.denoising.denoiser import Denoiser
from equiquant.clean.source import CleanSource, Pair, warm_up

__all__ = ["CleanSource", "Denoiser", "Pair", "warm_up"]
