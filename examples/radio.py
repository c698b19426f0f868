"""Finds a receiver's noise between bursts of a narrow-band transmitter, and takes it off the complex samples.

python examples/radio.py
"""

import numpy as np

import equiquant

RATE = 250_000
SECONDS = 8
CARRIER, DEVIATION, BAUD = 40_000, 2400, 1200  # In hertz, from the receiver's centre.
NOISE_LEVEL = 0.7  # Of each part.


def transmission(rng):
    """Frequency-shift keying, in bursts of a second with a second between them."""
    time = np.arange(SECONDS * RATE) / RATE
    bits = rng.choice([-1, 1], SECONDS * BAUD)[(time * BAUD).astype(int)]
    phase = 2 * np.pi * np.cumsum(CARRIER + DEVIATION * bits) / RATE
    return np.exp(1j * phase) * (time % 2 >= 1)


def main():
    rng = np.random.default_rng(0)
    sent = transmission(rng)
    received = sent + rng.normal(0, NOISE_LEVEL, (len(sent), 2)) @ [1, 1j]

    receiver = equiquant.ScalarMap(sample_rate=RATE, complex=True)
    receiver.update(received)
    cleaned = receiver.denoise(received)

    found = receiver.report().noise_level
    before, after = (20 * np.log10(sent.std() / np.std(each - sent)) for each in (received, cleaned))
    print(f"noise level: {found:.2f}, of {NOISE_LEVEL}; signal to noise: {before:.1f} dB before, {after:.1f} dB after")
    return found, after - before


if __name__ == "__main__":
    main()
