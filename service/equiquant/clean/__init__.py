"""The clean signal's distribution, inferred from the observed channel and the noise channel.

An observed value is y = x + z: a clean value plus independent noise. So the three distributions are tied by

    P(y <= t) = mean over x of P(z <= t - x)

and to infer that of x is to undo a convolution.

    source, solution    What a scalar map asks for, and one column's solve
    threads             Solves many columns at once
    landmarks           How long a solve holds
    channels, grid      The two channels, and the grid that they may lie on
    detection           Whether there is a signal to infer
    paper/              The methods `shortcut` and `cepstrum`
    fit/                The method `likelihood`, and its intervals
    denoising/          Estimates of each sample's clean value
    report              The figures of a column's report
    bins, convolution, curves, matrices, sampling    The arithmetic that those share
"""

from equiquant.clean.denoising.denoiser import Denoiser
from equiquant.clean.source import CleanSource, Pair, warm_up
from equiquant.clean.threads import for_each_column

__all__ = ["CleanSource", "Denoiser", "Pair", "for_each_column", "warm_up"]
