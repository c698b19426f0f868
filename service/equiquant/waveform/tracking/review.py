"""What the tracker decides after each span: whether the floor has risen, and whether it is proven to be noise.

A floor alone proves nothing, since a carrier or an ECG has one too. It counts as noise once the power has been at the
floor, well above it, and at the floor again: then something else is the signal.
"""

import math

from equiquant.jit import kernel
from equiquant.waveform.smoothing import total
from equiquant.waveform.tracking.floor import only_labels
from equiquant.waveform.tracking.state import BROAD_RISE_SPANS, PROOF_SPANS, RISE_SPANS, TINY, Pace, State
from equiquant_api.arrays import Floats

# A bin has risen if it has stayed at this many times its floor, and a rise is broad if this share of the bins has.
RISEN = 1.2
BROAD_SHARE = 0.4

# A span is quiet if its least total power lies within these multiples of the floor's.
QUIET_LEAST = 0.4
QUIET_MOST = 1.5
# It is loud if its greatest passes the floor's by this multiple, and by this many standard deviations of mere noise.
LOUD_EXCESS = 1.0
LOUD_DEVIATIONS = 7.0
# The smoothed power of one bin is worth about this many independent values.
VALUES_A_BIN = 2.0
# Where those deviations come to more than NARROW, the floor may be a narrow random signal such as a brain wave. Its
# swells are loud too, but only in a few bins. So the signal must pass the floor by LEAST_SURPLUS floors in all.
NARROW = 0.8
LEAST_SURPLUS = 40.0
# A proof takes more loud spans than a knock has. It takes more still to overrule the noise channel.
LOUD_SPANS = 3
LOUD_SPANS_OVER_LABELS = 8
# Noise may grow by this factor before it needs a new proof.
HEADROOM = 2.0

# A line is a peak that is narrower than twice LINE_REACH bins, and stands LINE_HEIGHT times above their least.
LINE_REACH = 8
LINE_HEIGHT = 4.0
# Lines are a hum if the signal gets this many times as strong as they are. If not, they may be the signal themselves.
SIGNAL_OVER_HUM = 8.0
# Nor are they if this share of the signal lies on them. If they also hold this share of the floor, nothing is proven:
# both are one narrow signal that swells and fades.
SIGNAL_ON_LINES = 0.6
FLOOR_IN_LINES = 0.3


@kernel()
def review(state: State, pace: Pace, scratch: Floats) -> None:
    """Close the open span, and open the next."""
    status = state.status[0]
    spans = state.spans
    status.noise_like = max(status.noise_like, spans[-1].noise_like)
    _raise_floor(state, pace)
    loudest = _signal_between_pauses(state)
    if loudest:
        _open(state.floor, scratch[0], scratch[1])
        _accept_floor(state, loudest, scratch[1])

    for i in range(PROOF_SPANS - 1):
        spans[i] = spans[i + 1]
    _shift(state.minima, state.smoothed)
    _shift(state.earlier, state.recent)


@kernel()
def _shift(rows: Floats, newest: Floats) -> None:
    """Drop the first row, and add one at the end."""
    for i in range(len(rows)):
        following = rows[i + 1] if i + 1 < len(rows) else newest
        for k in range(len(newest)):
            rows[i, k] = following[k]


@kernel(inline=True)
def _raise_floor(state: State, pace: Pace) -> None:
    """Minimum statistics. Frame by frame a louder noise looks like a signal, so only this can follow it."""
    floor, recent, minima = state.floor, state.recent, state.minima
    risen = 0
    for k in range(len(floor)):
        risen += _least(minima, BROAD_RISE_SPANS, k) * pace.floor_over_minimum > RISEN * floor[k]
    spans = BROAD_RISE_SPANS if risen > BROAD_SHARE * len(floor) else RISE_SPANS
    recent_follows = not only_labels(state)
    for k in range(len(floor)):
        least = _least(minima, spans, k) * pace.floor_over_minimum
        if recent_follows and least > RISEN * floor[k]:
            recent[k] = max(recent[k], least)
        floor[k] = max(floor[k], least)


@kernel(inline=True)
def _least(minima: Floats, spans: int, k: int) -> float:
    """The least smoothed power of a bin over the last spans."""
    least = math.inf
    for i in range(RISE_SPANS - spans, RISE_SPANS):
        least = min(least, minima[i, k])
    return least


@kernel(inline=True)
def _signal_between_pauses(state: State) -> float:
    """If the last span is quiet, and enough loud ones lie between it and an earlier quiet one: their peak. Else 0."""
    floor = state.floor
    level = total(floor)
    if level == 0:
        return 0.0
    concentration = 0.0
    for k in range(len(floor)):
        concentration += (floor[k] / level) ** 2
    chance_excess = LOUD_DEVIATIONS * math.sqrt(concentration / VALUES_A_BIN)
    if chance_excess > NARROW and not _stands_out(state):
        return 0.0
    loud = level * (1 + max(LOUD_EXCESS, chance_excess))
    overrules = only_labels(state) and level > HEADROOM * total(state.settled)

    loudest = 0.0
    loud_spans = 0
    was_quiet = quiet = False
    for span in state.spans:
        if was_quiet and span.loudest > loud:
            loudest = max(loudest, span.loudest)
            loud_spans += 1
        quiet = span.noise_like > 0 and QUIET_LEAST * level < span.quietest < QUIET_MOST * level
        was_quiet = was_quiet or quiet
    return loudest if quiet and loud_spans >= (LOUD_SPANS_OVER_LABELS if overrules else LOUD_SPANS) else 0.0


@kernel(inline=True)
def _stands_out(state: State) -> bool:
    floor, signal = state.floor, state.signal
    surplus = 0.0
    for k in range(len(floor)):
        surplus += max(signal[k] / (floor[k] + TINY) - 1, 0.0)
    return surplus > LEAST_SURPLUS


@kernel(inline=True)
def _open(floor: Floats, eroded: Floats, broad: Floats) -> None:
    """Fill `broad` with the floor less its lines, which a morphological opening finds."""
    bins = len(floor)
    for k in range(bins):
        least = floor[k]
        for j in range(max(k - LINE_REACH, 0), min(k + LINE_REACH + 1, bins)):
            least = min(least, floor[j])
        eroded[k] = least
    for k in range(bins):
        opened = 0.0
        for j in range(max(k - LINE_REACH, 0), min(k + LINE_REACH + 1, bins)):
            opened = max(opened, eroded[j])
        broad[k] = min(floor[k], LINE_HEIGHT * opened)


@kernel(inline=True)
def _accept_floor(state: State, loudest: float, broad: Floats) -> None:
    """Take the floor for noise, but for any lines that may be the signal."""
    floor, signal, ceiling = state.floor, state.signal, state.ceiling
    lines = total(floor) - total(broad)
    signal_on_lines = 0.0
    for k in range(len(floor)):
        signal_on_lines += signal[k] if broad[k] < floor[k] else 0.0
    signal_is_lines = signal_on_lines > SIGNAL_ON_LINES * total(signal)
    if signal_is_lines and lines > FLOOR_IN_LINES * total(floor):
        return
    state.status[0].proven = 1
    is_hum = loudest > SIGNAL_OVER_HUM * lines and not signal_is_lines
    for k in range(len(floor)):
        ceiling[k] = HEADROOM * (floor[k] if is_hum else broad[k])
