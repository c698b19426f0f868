"""What frames of noise alone teach, whether they were labelled or found."""

from equiquant.jit import kernel
from equiquant.waveform.smoothing import box, total
from equiquant.waveform.tracking.state import GREATEST_RATIO, NEARBY, TINY, Pace, State
from equiquant_api.arrays import Floats

# Nearby bins of steady noise seldom pass this many times their mean. What does is a burst, counted up to a limit.
BURST_FROM = 1.8
GREATEST_BURST = 20.0
# Where the settled mean and the floor are this factor apart the noise has changed, and the mean counts as few frames.
CHANGED = 1.5
STALE_FRAMES = 40.0
# A frame whose mean is more of the noise's deviations from the noise's mean holds a signal, however flat it is.
LEVEL_DEVIATIONS = 3.0


@kernel(inline=True)
def floor_is_noise(state: State) -> bool:
    """With no label and no proof yet, a floor that looks like noise is the best guess, though nothing is removed."""
    status = state.status[0]
    if not status.proven:
        return bool(status.labelled == 0 and state.spans[-1].noise_like > 0)
    return bool(total(state.floor) <= max(total(state.ceiling), status.labelled * total(state.settled)))


@kernel(inline=True)
def is_level(state: State, mean: complex) -> bool:
    """Whether a frame with this mean lies at the noise's own level, and not on a plateau of the signal."""
    status = state.status[0]
    variance = total(state.floor) / len(state.floor)
    return bool(abs(mean - complex(status.mean_real, status.mean_imag)) ** 2 <= LEVEL_DEVIATIONS**2 * variance)


@kernel(inline=True)
def follow_mean(state: State, mean: complex, step: float) -> None:
    status = state.status[0]
    status.mean_real += step * (mean.real - status.mean_real)
    status.mean_imag += step * (mean.imag - status.mean_imag)


@kernel(inline=True)
def doubt_settled(state: State) -> None:
    """Let new pauses soon replace a mean that no longer fits the floor, even one that was labelled."""
    status = state.status[0]
    floor, settled = total(state.floor), total(state.settled)
    if floor > CHANGED * settled or settled > CHANGED * floor:
        status.settled_frames = min(status.settled_frames, STALE_FRAMES)


@kernel(reorder=True)
def settle(state: State, pace: Pace, power: Floats, expected: Floats, scratch: Floats) -> None:
    """Add a frame to the settled spectra. Its bursts are measured against `expected`."""
    status = state.status[0]
    settled, bursts = state.settled, state.bursts
    status.settled_frames = min(status.settled_frames + 1, pace.settled)
    step = 1 / status.settled_frames
    for k in range(len(power)):
        settled[k] += step * (power[k] - settled[k])

    ratios, nearby = scratch[0], scratch[1]
    for k in range(len(power)):
        ratios[k] = min(power[k] / (expected[k] + TINY), GREATEST_RATIO)
    box(ratios, NEARBY, nearby)
    status.burst_frames = min(status.burst_frames + 1, pace.settled)
    step = 1 / status.burst_frames
    for k in range(len(power)):
        bursts[k] += step * (min(max(nearby[k] - BURST_FROM, 0.0), GREATEST_BURST) - bursts[k])
