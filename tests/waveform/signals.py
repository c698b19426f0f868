"""Made-up waveforms, and how to score an estimate of one."""

import numpy as np
from scipy.signal import lfilter

from equiquant import ScalarMap

RATE = 16_000


def notes(rng, seconds, rate=RATE, rests=True):
    """Notes with overtones, of 150 to 500 ms. With rests, about a third of the time is silent, and the start is."""
    samples = np.zeros(int(seconds * rate))
    start = rate // 2 if rests else 0
    while start < len(samples):
        time = np.arange(int(rng.uniform(0.15, 0.5) * rate)) / rate
        pitch = rate / 80 * 2 ** rng.uniform(0, 2)
        note = sum(np.sin(2 * np.pi * pitch * overtone * time) / overtone for overtone in range(1, 7))
        note *= np.minimum(1, 100 * np.minimum(time, time[-1] - time)) * np.exp(-2 * time)
        samples[start : start + len(note)] = note[: len(samples) - start]
        start += len(note) + (int(rng.choice([0, 0.35]) * rate) if rests else 0)
    return samples / samples.std()


def heartbeats(rng, seconds, rate=360):
    """Beats of one shape at an uneven pace."""
    time = np.arange(int(seconds * rate)) / rate
    samples = np.zeros(len(time))
    for beat in np.cumsum(rng.uniform(0.7, 0.95, int(seconds / 0.7))):
        near = slice(max(int((beat - 0.5) * rate), 0), int((beat + 0.6) * rate))
        for delay, width, height in (-0.16, 0.025, 0.12), (0, 0.01, 1), (0.03, 0.01, -0.25), (0.25, 0.05, 0.25):
            samples[near] += height * np.exp(-0.5 * ((time[near] - beat - delay) / width) ** 2)
    return (samples - samples.mean()) / samples.std()


def coloured(rng, rows, pole=0.7):
    """Gaussian noise of unit variance, stronger at low frequencies."""
    return lfilter([np.sqrt(1 - pole**2)], [1, -pole], rng.normal(size=rows))


def taught(noisy, noise=None, rate=RATE, **options):
    columns = noisy.shape[1] if noisy.ndim > 1 else 1
    model = ScalarMap(columns=columns, sample_rate=rate, complex=np.iscomplexobj(noisy), **options)
    if noise is not None:
        model.update(noise, "noise")
    model.update(noisy)
    return model


def snr_db(estimate, clean):
    error = estimate - clean
    return 10 * np.log10(np.nanvar(clean) / max(np.nanvar(error), 1e-30))


def pieces(samples, rows):
    return [samples[start : start + rows] for start in range(0, len(samples), rows)]
