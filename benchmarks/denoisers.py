"""The denoisers that a user would otherwise pick. Each takes noisy samples, their rate, and noise alone or None."""

import numpy as np
from scipy.signal import ShortTimeFFT, correlate, resample_poly, welch
from scipy.signal.windows import hann
from scipy.special import exp1

FRAME_SECONDS = 0.032
RNNOISE_RATE = 48_000


def transform_at(rate):
    length = round(FRAME_SECONDS * rate)
    return ShortTimeFFT(np.sqrt(hann(length, sym=False)), length // 4, rate, scale_to="psd")


def tracked(power):
    """The noise in each frame, by the probability of speech presence (Gerkmann and Hendriks 2012)."""
    typical_snr = 10 ** (15 / 10)
    estimate = power[:10].mean(axis=0)
    mean_presence = np.full_like(estimate, 0.5)
    estimates = np.empty_like(power)
    for index, frame in enumerate(power):
        presence = 1 / (1 + (1 + typical_snr) * np.exp(-frame / estimate * typical_snr / (1 + typical_snr)))
        mean_presence += 0.05 * (presence - mean_presence)
        presence[mean_presence > 0.99] = presence[mean_presence > 0.99].clip(max=0.99)
        estimates[index] = estimate = estimate + 0.1 * (1 - presence) * (frame - estimate)
    return estimates


def log_mmse(noisy, rate, noise):
    """The log-spectral amplitude estimator (Ephraim and Malah 1985), with the decision-directed prior."""
    transform = transform_at(rate)
    spectra = transform.stft(noisy, padding="even").T
    power = abs(spectra) ** 2
    posteriors = power / (tracked(power) if noise is None else transform.spectrogram(noise).mean(axis=1))
    previous = 1.0
    for spectrum, posterior in zip(spectra, posteriors, strict=True):
        prior = (0.96 * previous + 0.04 * (posterior - 1).clip(0)).clip(10 ** (-25 / 10))
        share = prior / (1 + prior)
        gain = (share * np.exp(exp1((share * posterior).clip(1e-9)) / 2)).clip(max=1)
        spectrum *= gain
        previous = gain**2 * posterior
    return transform.istft(spectra.T, k1=len(noisy))


def wiener(noisy, rate, noise):
    """One fixed filter from the two spectra. It sees the whole recording at once."""
    frequencies, mixed = welch(noisy, rate, nperseg=1024)
    gains = (1 - welch(noise, rate, nperseg=1024)[1] / mixed).clip(0)
    spectrum = np.fft.rfft(noisy - noisy.mean())
    return np.fft.irfft(spectrum * np.interp(np.fft.rfftfreq(len(noisy), 1 / rate), frequencies, gains), len(noisy))


def noisereduce(noisy, rate, noise):
    """Spectral gating, at its defaults: the stationary kind if there is a recording of the noise."""
    from noisereduce import reduce_noise

    return reduce_noise(noisy, rate, stationary=noise is not None, y_noise=noise)


def rnnoise(noisy, rate, noise):
    """A recurrent network that was trained on speech. It works at 48 kHz in 16 bits, and its delay is taken off."""
    from pyrnnoise import rnnoise as library

    scale = 16_000 / abs(noisy).max()
    samples = np.pad(resample_poly(noisy, RNNOISE_RATE, rate) * scale, (0, 4 * library.FRAME_SIZE)).astype(np.int16)
    state = library.create()
    starts = range(0, len(samples), library.FRAME_SIZE)
    frames = [library.process_mono_frame(state, samples[start : start + library.FRAME_SIZE])[0] for start in starts]
    library.destroy(state)
    cleaned = resample_poly(np.concatenate(frames) / scale, rate, RNNOISE_RATE)
    delay = correlate(cleaned, noisy, "valid").argmax()
    return cleaned[delay : delay + len(noisy)]
