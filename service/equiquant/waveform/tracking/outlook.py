"""What the tracker tells the denoiser about each frame."""

from typing import NamedTuple

import numpy as np

from equiquant.jit import kernel
from equiquant.waveform.smoothing import blur, box
from equiquant.waveform.tracking.floor import only_labels
from equiquant.waveform.tracking.lines import is_tonal, spare_lines
from equiquant.waveform.tracking.state import GREATEST_RATIO, NEARBY, TINY, State
from equiquant_api.arrays import Array, Floats

# The floor and the settled mean are trusted alike where (floor - settled)^2 / (floor settled) is this: 3.4 dB apart.
AGREEMENT = 0.65
# The settled mean is half trusted once it holds this many frames.
MATURE_FRAMES = 30.0
# The signal's usual power is averaged over this many bins each way, since its peaks move.
SIGNAL_REACH = 2


class Outlook(NamedTuple):
    """A row for each frame. The names are those of the tracker's state."""

    floor: Floats
    noise_share: Floats
    """The share of the floor that is known to be noise. The rest may be a steady signal."""
    signal: Floats
    bursts: Floats
    noise_mean: Array
    """0 unless noise has been labelled."""

    @classmethod
    def empty(cls, frames: int, bins: int) -> "Outlook":
        floor, noise_share, signal, bursts = np.empty((4, frames, bins))
        return cls(floor, noise_share, signal, bursts, np.empty(frames, np.complex128))


@kernel(reorder=True)
def look_out(state: State, outlook: Outlook, row: int) -> None:
    """Fill one row. Where the settled mean agrees with the floor it is the more exact of the two, and replaces it."""
    status = state.status[0]
    settled, ceiling = state.settled, state.ceiling
    floor, noise_share = outlook.floor[row], outlook.noise_share[row]
    blur(state.floor, floor)
    box(state.signal, SIGNAL_REACH, outlook.signal[row])
    box(state.bursts, NEARBY, outlook.bursts[row])

    maturity = status.settled_frames / (status.settled_frames + MATURE_FRAMES)
    labels_rule = only_labels(state)
    labelled = status.labelled
    for k in range(len(floor)):
        ratio = min((floor[k] + TINY) / (settled[k] + TINY), GREATEST_RATIO)
        discord = min((ratio - 1) ** 2 / (ratio * AGREEMENT), GREATEST_RATIO)
        blend = floor[k] + (settled[k] - floor[k]) * maturity / (1 + discord * discord)
        floor[k] = (max(blend, settled[k]) if labels_rule else blend) + TINY
        noise_share[k] = min(max(ceiling[k], labelled * settled[k]) / floor[k], 1.0)

    # The level of the pauses, and those of their lines that no label has, may be the signal's own.
    outlook.noise_mean[row] = complex(status.mean_real, status.mean_imag) if labelled else 0j
    if not labels_rule and is_tonal(state):
        spare_lines(state, noise_share)
        outlook.bursts[row] = 0.0  # Over a chord, soft notes pass for pauses, and were learned as bursts of noise.
