"""What an observed frame does to the floor.

Each bin's floor moves towards its power as far as the bins around it show no signal. Judging a bin by its
surroundings, and not by its own power, keeps the floor from favouring quiet values.
"""

from equiquant.jit import kernel
from equiquant.waveform.smoothing import blur, box, total
from equiquant.waveform.tracking.state import GREATEST_RATIO, NEARBY, TINY, Pace, State
from equiquant_api.arrays import Floats

# The share of each new frame in `smoothed`, `excess` and `activity`.
SMOOTHED_STEP = 0.2
EXCESS_STEP = 0.4
ACTIVITY_STEP = 0.45
# These means would hide a short pause in the wake of a loud signal. So `smoothed` stays within WAKE times the power of
# nearby bins, and a frame adds no more than LOUDEST to the two ratios.
WAKE = 4.0
LOUDEST = 20.0
# They would also be late for an onset, so this share of the newest frame counts by itself.
ONSET = 0.7

# Activity weighs each bin by the signal's usual power there, plus this share of its floor.
FLOOR_WEIGHT = 0.05
# A bin is as likely as not to hold a signal where its surroundings have this many times the floor's power.
EVEN_ODDS = 2.8
# In a frame that is not quiet the floor moves at this share of its pace.
BUSY_FLOOR_PACE = 0.25
# Noise is almost never this many times weaker than its mean, so the floor falls at once to stay within that.
FALL_RATIO = 5.0

# As EVEN_ODDS and BUSY_FLOOR_PACE, for the recent noise.
RECENT_EVEN_ODDS = 1.6
BUSY_RECENT_PACE = 0.7
# One frame counts in a mean as no more than this many times its present value, so that a single knock does not rule it.
OUTLIER = 9.0


@kernel(reorder=True)
def smooth(state: State, pace: Pace, power: Floats, noise_like: bool, scratch: Floats) -> None:
    """Bring `smoothed` up to date, and the extremes of the open span."""
    status = state.status[0]
    smoothed = state.smoothed
    minima = state.minima[-1]
    blurred, nearby = scratch[0], scratch[1]
    blur(power, blurred)
    box(power, NEARBY, nearby)
    opens_span = status.frames % pace.span == 0
    step = max(SMOOTHED_STEP, 1 / (status.frames + 1))
    for k in range(len(power)):
        smoothed[k] = min(smoothed[k] + step * (blurred[k] - smoothed[k]), WAKE * nearby[k])
        minima[k] = smoothed[k] if opens_span else min(minima[k], smoothed[k])
    if step > SMOOTHED_STEP:  # The very first frames are all that is known of the floor.
        for k in range(len(power)):
            state.floor[k] = smoothed[k]

    level = total(smoothed)
    span = state.spans[-1]
    if opens_span or level < span.quietest:
        span.quietest = level
        span.noise_like = noise_like
    if opens_span or level > span.loudest:
        span.loudest = level


@kernel(reorder=True)
def judge(state: State, power: Floats, ratios: Floats, evidence: Floats) -> float:
    """Give the frame's activity. `evidence` gets the power around each bin, over the floor's."""
    status = state.status[0]
    floor, signal, excess = state.floor, state.signal, state.excess
    weighted = weights = 0.0
    for k in range(len(power)):
        ratios[k] = min(power[k] / (floor[k] + TINY), GREATEST_RATIO)
        weight = max(signal[k], 0.0) + FLOOR_WEIGHT * floor[k]
        weighted += weight * ratios[k]
        weights += weight
    activity = weighted / weights if weights else GREATEST_RATIO
    status.activity += ACTIVITY_STEP * (min(activity, LOUDEST) - status.activity)

    box(ratios, NEARBY, evidence)
    for k in range(len(power)):
        excess[k] += EXCESS_STEP * (min(evidence[k], LOUDEST) - excess[k])
        evidence[k] = max(excess[k], ONSET * evidence[k])
    return float(max(status.activity, ONSET * activity))


@kernel(reorder=True)
def follow_signal(state: State, pace: Pace, power: Floats) -> None:
    """Add a frame that is not quiet to the signal's usual power."""
    status = state.status[0]
    floor, signal = state.floor, state.signal
    status.signal_frames = min(status.signal_frames + 1, pace.signal)
    step = 1 / status.signal_frames
    for k in range(len(power)):
        surplus = min(power[k] - floor[k], OUTLIER * (max(signal[k], 0.0) + floor[k]))
        signal[k] += step * (surplus - signal[k])


@kernel(reorder=True)
def follow_recent(state: State, pace: Pace, power: Floats, evidence: Floats, quiet: bool) -> None:
    """All of a quiet frame is noise, also a burst that the floor ignores. In other frames, the bins without signal."""
    status = state.status[0]
    floor, recent = state.floor, state.recent
    status.recent_frames = min(status.recent_frames + 1, pace.recent)
    step = 1 / status.recent_frames
    for k in range(len(power)):
        usual = max(floor[k], recent[k])
        odds = (evidence[k] * floor[k] / (RECENT_EVEN_ODDS * usual + TINY)) ** 4
        share = 1.0 if quiet else BUSY_RECENT_PACE / (1 + odds)
        recent[k] += step * share * (min(power[k], OUTLIER * usual) - recent[k])


@kernel(reorder=True)
def follow_floor(state: State, pace: Pace, power: Floats, evidence: Floats, quiet: bool) -> None:
    status = state.status[0]
    floor, smoothed, recent = state.floor, state.smoothed, state.recent
    step = max(1 / pace.floor, 1 / (status.frames + 1)) * (1.0 if quiet else BUSY_FLOOR_PACE)
    recent_follows = not only_labels(state)
    for k in range(len(power)):
        odds = (evidence[k] / EVEN_ODDS) ** 6
        floor[k] += step * (power[k] - floor[k]) / (1 + odds)
        fall = min((FALL_RATIO * smoothed[k] + TINY) / (floor[k] + TINY), 1.0)
        floor[k] *= fall
        recent[k] *= fall if recent_follows else 1.0


@kernel(inline=True)
def only_labels(state: State) -> bool:
    """Whether all that is known of the noise comes from its channel, because the signal has never paused."""
    status = state.status[0]
    return bool(status.labelled > 0 and status.proven == 0)
