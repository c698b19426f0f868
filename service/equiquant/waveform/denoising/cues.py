"""What the surroundings of a bin say about it. Each cue is a ratio, by default a power over the floor's."""

from typing import NamedTuple

import numpy as np

from equiquant.jit import kernel
from equiquant.waveform.smoothing import box, total
from equiquant.waveform.tracking.outlook import Outlook
from equiquant.waveform.tracking.state import GREATEST_RATIO
from equiquant_api.arrays import Array, Floats

CONTEXT = 2
"""A frame is judged together with this many before it, and as many after."""

# A band reaches this many bins each way.
BAND_REACH = 20
# Added to each ratio in a harmonic mean, which one chance value near zero would otherwise rule.
VALLEY_OFFSET = 0.5
# The signal's usual power counts as at least this share of the floor.
LEAST_SIGNAL = 0.01
SCRATCH_ROWS = 3


class Cues(NamedTuple):
    """Each has a row for each frame, and a column for each bin."""

    own: Array
    """The bin alone."""
    brief: Array
    """The bin, over three frames."""
    lasting: Array
    """The bin, over five frames."""
    flanks: Array
    """The bins on either side, over three frames."""
    band_valleys: Array
    """The level between the peaks of a wide band. Tones leave it low, and a knock raises it."""
    all_valleys: Array
    """The same, in all bins."""
    usual: Array
    """The signal's usual power in the bin."""
    prominence: Array
    """The same power, over its mean in all bins."""
    strength: Array
    """The signal's usual power in the bins that it favours."""
    activity: Array
    """This frame's power in those bins."""
    expected: Array
    """The signal's power in the bin, if this frame has the usual spectrum."""
    bursts: Array
    """How much the noise is known to leap in the bin."""


def cues_of(power: Floats, outlook: Outlook) -> Array:
    """The `Cues` of each frame in the outlook, stacked. `power` also has the context at both ends."""
    frames, bins = outlook.floor.shape
    stack = np.empty((len(Cues._fields), frames, bins), np.float32)
    _measure(power, outlook, np.empty((SCRATCH_ROWS, bins)), Cues(*stack))
    return stack


@kernel(reorder=True)
def _measure(power: Floats, outlook: Outlook, scratch: Floats, cues: Cues) -> None:
    brief = scratch[0]
    for t in range(len(outlook.floor)):
        _in_time(power[t:], outlook.floor[t], cues.own[t], brief, cues.lasting[t])
        _store(brief, cues.brief[t])
        _flanks(brief, cues.flanks[t])
        _valleys(brief, scratch[1], scratch[2], cues.band_valleys[t], cues.all_valleys[t])
        _against_signal(brief, outlook.floor[t], outlook.signal[t], cues, t)
        _store(outlook.bursts[t], cues.bursts[t])


@kernel(reorder=True, inline=True)
def _in_time(power: Floats, floor: Floats, own: Array, brief: Floats, lasting: Array) -> None:
    """Of the third frame in `power`."""
    earliest, earlier, present, later, latest = power[0], power[1], power[2], power[3], power[4]
    for k in range(len(floor)):
        sides = earlier[k] + later[k]
        own[k] = min(present[k] / floor[k], GREATEST_RATIO)
        brief[k] = min((0.5 * present[k] + 0.25 * sides) / floor[k], GREATEST_RATIO)
        lasting[k] = min(0.2 * (earliest[k] + sides + present[k] + latest[k]) / floor[k], GREATEST_RATIO)


@kernel(reorder=True, inline=True)
def _valleys(brief: Floats, inverse: Floats, band_inverse: Floats, band: Array, overall: Array) -> None:
    """Harmonic means, which the low values rule."""
    for k in range(len(brief)):
        inverse[k] = 1 / (brief[k] + VALLEY_OFFSET)
    box(inverse, BAND_REACH, band_inverse)
    harmonic_mean = len(brief) / total(inverse)
    for k in range(len(brief)):
        band[k] = 1 / band_inverse[k]
        overall[k] = harmonic_mean


@kernel(reorder=True, inline=True)
def _against_signal(brief: Floats, floor: Floats, signal: Floats, cues: Cues, t: int) -> None:
    """The cues that compare a frame with the signal's usual spectrum."""
    usual, prominence, expected = cues.usual[t], cues.prominence[t], cues.expected[t]
    weights = strength = activity = 0.0
    for k in range(len(brief)):
        weight = max(signal[k], 0.0) + LEAST_SIGNAL * floor[k]
        usual[k] = min(weight / floor[k], GREATEST_RATIO)
        weights += weight
        strength += weight * usual[k]
        activity += weight * brief[k]
    strength /= weights
    activity /= weights
    strengths, activities = cues.strength[t], cues.activity[t]
    for k in range(len(brief)):
        prominence[k] = (max(signal[k], 0.0) + LEAST_SIGNAL * floor[k]) * (len(brief) / weights)
        expected[k] = usual[k] * (activity / (1 + strength))
        strengths[k] = strength
        activities[k] = activity


@kernel(inline=True)
def _flanks(values: Floats, out: Array) -> None:
    upper = values[2:]
    inner = out[1:]
    for k in range(len(upper)):
        inner[k] = 0.5 * (values[k] + upper[k])
    out[0] = values[1]
    out[-1] = values[-2]


@kernel(inline=True)
def _store(values: Floats, out: Array) -> None:
    for k in range(len(values)):
        out[k] = values[k]
