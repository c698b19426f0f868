"""What the tracker decides after each span: whether the floor has risen, and whether it is proven to be noise.

A floor alone proves nothing, since a carrier or an ECG has one too. It counts as noise once the power has been at the
floor, well above it, and at the floor again: then something else is the signal.
"""

import math

from equiquant.jit import kernel
from equiquant.waveform.smoothing import total
from equiquant.waveform.tracking.floor import only_labels
from equiquant.waveform.tracking.lines import LASTING_SPANS, LINE_HEIGHT, find_lines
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
# The first proof also needs this many frames in a row on the floor. The echo of a drum passes it sooner.
REST_FRAMES = 10
# Noise may grow by this factor before it needs a new proof.
HEADROOM = 2.0

# Lasting lines are a hum if the signal gets this many times as strong as all lines, and less than this share of it lies
# on them. If not, they may be the signal themselves.
SIGNAL_OVER_HUM = 8.0
SIGNAL_ON_LINES = 0.6
# Nothing is proven if this share of the floor is in new lines, as under a chord; or in lines that the signal lies on,
# as when one narrow signal swells and fades.
FLOOR_IN_LINES = 0.3


@kernel()
def review(state: State, pace: Pace, scratch: Floats) -> None:
    """Close the open span, and open the next."""
    status = state.status[0]
    spans = state.spans
    status.noise_like = max(status.noise_like, spans[-1].noise_like)
    _raise_floor(state, pace)
    broad = scratch[1]
    find_lines(state, scratch[0], broad)
    loudest = _signal_between_pauses(state)
    if loudest and (status.proven or _has_rested(state)):
        _accept_floor(state, pace, loudest, broad)

    for i in range(PROOF_SPANS - 1):
        spans[i] = spans[i + 1]
    spans[-1].rest = 0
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
def _has_rested(state: State) -> bool:
    longest = 0.0
    for span in state.spans:
        longest = max(longest, span.rest)
    return longest >= REST_FRAMES


@kernel(inline=True)
def _stands_out(state: State) -> bool:
    floor, signal = state.floor, state.signal
    surplus = 0.0
    for k in range(len(floor)):
        surplus += max(signal[k] / (floor[k] + TINY) - 1, 0.0)
    return surplus > LEAST_SURPLUS


@kernel(inline=True)
def _accept_floor(state: State, pace: Pace, loudest: float, broad: Floats) -> None:
    """Take the floor for noise, but for any lines that may be the signal."""
    status = state.status[0]
    floor, signal, ceiling, line_spans = state.floor, state.signal, state.ceiling, state.line_spans
    as_old_as_stream = min(status.frames / pace.span - RISE_SPANS, LASTING_SPANS)
    lines = new_lines = signal_on_lines = 0.0
    for k in range(len(floor)):
        lines += floor[k] - broad[k]
        new_lines += floor[k] - broad[k] if line_spans[k] < as_old_as_stream else 0.0
        signal_on_lines += signal[k] if line_spans[k] else 0.0
    signal_is_lines = signal_on_lines > SIGNAL_ON_LINES * total(signal)
    if (lines if signal_is_lines else new_lines) > FLOOR_IN_LINES * total(floor):
        return
    status.proven = 1
    is_hum = loudest > SIGNAL_OVER_HUM * lines and not signal_is_lines
    lasting_lines = 0.0
    for k in range(len(floor)):
        is_noise = is_hum and line_spans[k] >= LASTING_SPANS
        lasting_lines += floor[k] - broad[k] if is_noise else 0.0
        ceiling[k] = HEADROOM * (floor[k] if is_noise else broad[k])
    if lines - lasting_lines > FLOOR_IN_LINES * total(floor):  # What lies between such lines is largely their skirts.
        for k in range(len(floor)):
            ceiling[k] /= LINE_HEIGHT
