"""Denoise speech bin by bin in its short-time spectrum, beside a Wiener filter that knows the same pauses.

python examples/speech_spectrum.py SPEECH.wav NOISE.wav [--snr 5] [--output CLEANED.wav]
"""

import argparse

import numpy as np
import soundfile
from scipy.signal import ShortTimeFFT, get_window

import equiquant

WINDOW = 512  # Samples in a frame, which gives 257 frequency bins.
TURN = 4000  # Stretches of the noise this long go in turn under the speech and to the pauses.


def mix(speech, noise, snr_db):
    """The speech with noise added, and pauses that hold other stretches of the same noise."""
    turns = noise[: len(noise) // (2 * TURN) * 2 * TURN].reshape(-1, 2, TURN)
    under, pauses = (turns[:, side].ravel()[: len(speech)] for side in (0, 1))
    if len(under) < len(speech):
        raise SystemExit("the noise recording must be twice as long as the speech")
    gain = speech.std() / under.std() * 10 ** (-snr_db / 20)
    return speech + gain * under, gain * pauses


def by_equiquant(noisy, pauses):
    """Spectra have a row for each frame, and a column for each bin."""
    model = equiquant.ScalarMap(columns=noisy.shape[1], complex=True)
    model.update(noisy)
    model.update(pauses, channel="noise")
    return model.denoise(noisy)


def by_wiener(noisy, pauses):
    """The best fixed gain for each bin."""
    noisy_power, noise_power = (np.mean(np.abs(spectrum) ** 2, axis=0) for spectrum in (noisy, pauses))
    return noisy * np.maximum(0, 1 - noise_power / noisy_power)


def snr_db(estimate, speech):
    return 10 * np.log10(np.sum(speech**2) / np.sum((estimate - speech) ** 2))


def main(words=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("speech", help="a mono recording of clean speech")
    parser.add_argument("noise", help="a mono recording of noise, twice as long")
    parser.add_argument("--snr", type=float, default=5.0, help="of the mixture, in dB")
    parser.add_argument("--output", help="where to write the denoised speech")
    arguments = parser.parse_args(words)

    speech, rate = soundfile.read(arguments.speech)
    noisy, pauses = mix(speech, soundfile.read(arguments.noise)[0], arguments.snr)
    transform = ShortTimeFFT(np.sqrt(get_window("hann", WINDOW)), WINDOW // 4, rate)
    spectra = transform.stft(noisy).T, transform.stft(pauses).T
    estimates = {
        name: transform.istft(method(*spectra).T, k1=len(speech))
        for name, method in (("Wiener filter", by_wiener), ("equiquant", by_equiquant))
    }
    gains = {name: snr_db(estimate, speech) - snr_db(noisy, speech) for name, estimate in estimates.items()}
    for name, gain in gains.items():
        print(f"{name:14} {gain:+.2f} dB")
    if arguments.output:
        soundfile.write(arguments.output, estimates["equiquant"], rate)
    return gains


if __name__ == "__main__":
    main()
