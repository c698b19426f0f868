"""What the tracker remembers of one column, and how fast it forgets."""

import functools
from typing import NamedTuple

import numpy as np
from scipy.special import gammaincinv

from equiquant.waveform.framing import Framing
from equiquant_api.arrays import Array, Floats

NEARBY = 4
"""A bin's surroundings reach this many bins each way."""
GREATEST_RATIO = 1e12
"""Ratios of powers stop here, and `TINY` is added to their divisors, so that a floor of zero overflows nothing."""
TINY = 1e-150

SPAN_SECONDS = 0.25
"""Frames are grouped in spans of this length, and the tracker reviews what it knows after each."""
RISE_SPANS = 9
"""A bin that stays up for this many spans has a higher floor. A syllable or a note is shorter."""
BROAD_RISE_SPANS = 3
"""Fewer spans will do if much of the spectrum stays up at once."""
PROOF_SPANS = 24
"""A signal must come and go within this many spans to prove that what lies under it is noise."""
EARLIER_SPANS = 3
"""Reports average `recent` now and after this many earlier spans. One longer memory would be slow to fall."""

# The memories of the running means. A pause that is labelled counts in full, so its mean can afford a longer one.
FLOOR_SECONDS = 1.1
RECENT_SECONDS = 0.5
RECENT_LABELLED_SECONDS = 3.0
SETTLED_SECONDS = 10.0
SIGNAL_SECONDS = 8.0
# Where frames are rarer than this, every time above is stretched, so that each mean still has enough of them.
LEAST_FRAMES_A_SECOND = 20.0
LEAST_RECENT_FRAMES = 32.0

# The smoothed power of noise is about gamma distributed with this shape, and takes a new value every third frame.
SMOOTHED_SHAPE = 8.0
FRAMES_A_VALUE = 3.0
# A rise stops short of the mean that the minimum implies, since a floor that is too high removes signal.
RISE_CAUTION = 0.7

STATUS = np.dtype(
    [
        ("frames", np.float64),  # Observed frames so far.
        ("labelled", np.float64),  # 1 once the noise channel has given a frame.
        ("proven", np.float64),  # 1 once a signal has come and gone above the floor.
        ("noise_like", np.float64),  # 1 once the quietest frame of a span has looked like noise.
        ("activity", np.float64),  # The power in the signal's usual bins over the floor's, in the last few frames.
        ("rest", np.float64),  # How many frames in a row have rested on the floor.
        ("signal_frames", np.float64),  # How many frames `signal` holds, up to its memory; likewise the next four.
        ("recent_frames", np.float64),
        ("settled_frames", np.float64),
        ("label_frames", np.float64),
        ("burst_frames", np.float64),
        ("mean_real", np.float64),  # The mean value of the settled frames.
        ("mean_imag", np.float64),
    ]
)
SPAN = np.dtype(
    [
        ("quietest", np.float64),  # The least total of the smoothed power.
        ("loudest", np.float64),  # The greatest.
        ("noise_like", np.float64),  # 1 if the quietest frame looked like noise.
        ("rest", np.float64),  # The longest such run that reached into it.
    ]
)


class Pace(NamedTuple):
    """The tracker's times, in frames."""

    span: int
    floor: float
    recent: float
    recent_labelled: float
    settled: float
    signal: float
    floor_over_minimum: float
    """Turns the least smoothed power of a rise into a floor."""


class State(NamedTuple):
    """From `minima` on, each array has a value for each bin."""

    status: Array
    """One record of `STATUS`."""
    spans: Array
    """The last `PROOF_SPANS`, oldest first. The last is still open."""
    minima: Floats
    """The least of `smoothed` in each of the last `RISE_SPANS`, in the same order."""
    earlier: Floats
    """What `recent` was after each of the last `EARLIER_SPANS`; all 0 where that does not count."""
    smoothed: Floats
    """The observed power over the last few frames."""
    excess: Floats
    """The observed power over the floor's, in nearby bins and the last few frames."""
    floor: Floats
    """The power that the bin keeps returning to. It may be noise, or a signal that never pauses."""
    line_spans: Floats
    """For how many spans the floor has had a line in the bin."""
    ceiling: Floats
    """The most power that is proven to be noise."""
    signal: Floats
    """The usual power above the floor, outside pauses."""
    recent: Floats
    """The noise of the last moments, with its bursts."""
    settled: Floats
    """The mean power of the frames that hold noise alone, whether labelled or found."""
    labels: Floats
    """The mean power of the labelled frames alone."""
    bursts: Floats
    """By how many times its level the noise leaps, on average over those frames. Near 0 if it is steady."""

    @classmethod
    def empty(cls, bins: int) -> "State":
        spectra = [np.zeros(bins) for _ in cls._fields[cls._fields.index("smoothed") :]]
        minima = np.zeros((RISE_SPANS, bins))
        earlier = np.zeros((EARLIER_SPANS, bins))
        return cls(np.zeros(1, STATUS), np.zeros(PROOF_SPANS, SPAN), minima, earlier, *spectra)


@functools.lru_cache(maxsize=64)
def pace_of(framing: Framing) -> Pace:
    frames_a_second = max(framing.rate / framing.hop, LEAST_FRAMES_A_SECOND)
    span = round(SPAN_SECONDS * frames_a_second)
    values = BROAD_RISE_SPANS * span / FRAMES_A_VALUE
    typical_minimum = gammaincinv(SMOOTHED_SHAPE, 1 / (values + 1)) / SMOOTHED_SHAPE
    return Pace(
        span=span,
        floor=FLOOR_SECONDS * frames_a_second,
        recent=max(RECENT_SECONDS * frames_a_second, LEAST_RECENT_FRAMES),
        recent_labelled=RECENT_LABELLED_SECONDS * frames_a_second,
        settled=SETTLED_SECONDS * frames_a_second,
        signal=SIGNAL_SECONDS * frames_a_second,
        floor_over_minimum=float(RISE_CAUTION / typical_minimum),
    )
