"""Cuts samples into frames, and measures each."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from equiquant.jit import kernel
from equiquant.waveform.framing import OVERLAP, Framing
from equiquant_api.arrays import Array, Floats

LEAST_COVERAGE = 0.95
"""A frame with less teaches nothing. Smaller gaps are bridged."""
# A larger value counts as missing, since the sums of its fourth power could overflow.
LARGEST = 1e70
# The offset is the mean of about this many frames: slow enough to leave every bin its own content.
OFFSET_FRAMES = 256
# It starts afresh if a frame's mean is this many of the frame's deviations away, as after a jump or a glitch.
OFFSET_DEVIATIONS = 3.0
BLOCK_VALUES = 32_768
"""Frames are worked on in blocks of about this many values, which stay in the processor's cache."""

MEASURES = np.dtype(
    [
        ("coverage", np.float64),  # The share of the window's energy that lies on samples, and not on gaps.
        ("silent", np.bool_),  # It starts or ends with a hop of one repeated value.
        ("kurtosis", np.float64),  # Of the samples or their steps, whichever is greater, over that of Gaussian noise.
    ],
    align=True,
)


class Frames(NamedTuple):
    """Consecutive frames of one column, a row for each."""

    spectra: Array
    power: Floats
    means: Array
    measures: Array


@dataclass
class Offset:
    """The running mean of a column. It is taken off each frame, since it would leak into the low bins."""

    value: complex = 0.0
    frames: float = 0.0


def whole_frames(samples: int, framing: Framing) -> int:
    """How many frames fit in this many samples."""
    return max((samples - framing.length) // framing.hop + 1, 0)


def blocks(samples: Array, framing: Framing) -> list[Array]:
    """Overlapping stretches of the samples, which hold each whole frame once."""
    step = max(BLOCK_VALUES // framing.length, 1) * framing.hop
    end = whole_frames(len(samples), framing) * framing.hop
    return [samples[start : start + step + framing.length - framing.hop] for start in range(0, end, step)]


def analyse(samples: Array, framing: Framing, offset: Offset) -> Frames:
    """Every whole frame of these contiguous samples. Moves the offset on."""
    count = whole_frames(len(samples), framing)
    windowed = np.empty((count, framing.length), framing.dtype)
    means = np.empty(count, np.complex128)
    measures = np.empty(count, MEASURES)
    gaussian_kurtosis = 2.0 if framing.complex else 3.0
    start = complex(offset.value) if framing.complex else offset.value.real
    offset.value, offset.frames = _cut(samples, framing.window, start, offset.frames, windowed, means, measures)
    measures["kurtosis"] /= gaussian_kurtosis
    spectra = framing.transform(windowed)
    return Frames(spectra, power_of(spectra), means, measures)


def power_of(spectra: Array) -> Floats:
    power = np.empty(spectra.shape)
    _square(spectra.reshape(-1), power.reshape(-1))
    return power


@kernel()
def _square(values: Array, squares: Floats) -> None:
    for i in range(len(values)):
        squares[i] = _energy(values[i])


@kernel(inline=True)
def _energy(value: complex) -> float:
    return (value * value.conjugate()).real


@kernel(reorder=True)
def _cut(
    samples: Array,
    window: Floats,
    offset: complex,
    offset_frames: float,
    windowed: Array,
    means: Array,
    measures: Array,
) -> tuple[complex, float]:
    """Fill the last three arrays, and give the new offset with its count of frames."""
    length = len(window)
    hop = length // OVERLAP
    for index in range(len(windowed)):
        frame = windowed[index]
        source = samples[index * hop : index * hop + length]
        coverage = 0.0
        missing = 0
        for i in range(length):
            frame[i] = source[i]
            present = _energy(source[i]) < LARGEST**2
            coverage += window[i] ** 2 if present else 0.0
            missing += not present
        if missing:
            _bridge(frame, offset)

        total = frame[0] * 0
        for i in range(length):
            total += frame[i]
        mean = total / length
        means[index] = mean
        measure = measures[index]
        measure.coverage = coverage
        measure.silent = _is_constant(source[:hop]) or _is_constant(source[length - hop :])
        variance, measure.kurtosis = _moments(frame, mean)

        if missing < length:
            if measure.coverage >= LEAST_COVERAGE and _energy(mean - offset) > OFFSET_DEVIATIONS**2 * variance:
                offset_frames = 0.0
            offset_frames = min(offset_frames + 1, OFFSET_FRAMES)
            offset += (mean - offset) / offset_frames
        for i in range(length):
            frame[i] = (frame[i] - offset) * window[i]
    return offset, offset_frames


def bridged(samples: Array) -> Array:
    """A copy without gaps."""
    copy = samples.copy()
    _bridge(copy, copy.dtype.type(0))
    return copy


@kernel()
def _bridge(samples: Array, fallback: complex) -> None:
    """Fill each gap with a straight line, and a gap at either end with the nearest value. A step would ring."""
    last = -1
    for i in range(len(samples)):
        if not _energy(samples[i]) < LARGEST**2:
            continue
        start = samples[last] if last >= 0 else samples[i]
        for j in range(last + 1, i):
            samples[j] = start + (samples[i] - start) * ((j - last) / (i - last))
        last = i
    for j in range(last + 1, len(samples)):
        samples[j] = samples[last] if last >= 0 else fallback


@kernel(inline=True)
def _is_constant(samples: Array) -> bool:
    i = 1
    while i < len(samples) and samples[i] == samples[0]:
        i += 1
    return i == len(samples)


@kernel(reorder=True)
def _moments(frame: Array, mean: complex) -> tuple[float, float]:
    """The variance and the kurtosis. The steps between samples count too, since they show a spike on a slow swell."""
    second = fourth = step_second = step_fourth = 0.0
    later = frame[1:]
    for i in range(len(later)):
        energy = _energy(later[i] - mean)
        second += energy
        fourth += energy * energy
        step_energy = _energy(later[i] - frame[i])
        step_second += step_energy
        step_fourth += step_energy * step_energy
    variance = second / len(later)
    if second * second == 0 or step_second * step_second == 0:
        return variance, 0.0
    return variance, len(later) * max(fourth / (second * second), step_fourth / (step_second * step_second))
