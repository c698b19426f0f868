"""Takes electrode noise off an ECG. A heart never pauses, so the map is given some of the noise alone.

python examples/ecg.py ECG.npy NOISE.npy

Both are recordings at 360 Hz, such as those of the MIT-BIH databases. They are mixed here, so that the truth is known.
"""

import sys

import numpy as np
from scipy.signal import butter, sosfiltfilt

import equiquant

RATE = 360
ROWS = 5 * 60 * RATE
SNR_DB = 3


def snr_db(estimate, truth):
    return 20 * np.log10(truth.std() / np.std(estimate - truth))


def main(ecg_path, noise_path):
    # The recording's own baseline wander is noise too, so it is filtered out of the truth.
    ecg = sosfiltfilt(butter(2, 0.5, "highpass", fs=RATE, output="sos"), np.load(ecg_path)[:ROWS])
    noise = np.load(noise_path)[: 2 * ROWS, 0].astype(float)
    earlier, under = np.split(noise * ecg.std() / noise[ROWS:].std() / 10 ** (SNR_DB / 20), 2)
    noisy = ecg + under

    lead = equiquant.ScalarMap(sample_rate=RATE)
    lead.update(earlier, channel="noise")
    lead.update(noisy)
    cleaned = lead.denoise(noisy)

    print(f"signal to noise: {snr_db(noisy, ecg):.1f} dB before, {snr_db(cleaned, ecg):.1f} dB after")
    return snr_db(cleaned, ecg)


if __name__ == "__main__":
    main(*sys.argv[1:])
