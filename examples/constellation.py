"""Recover a 16-QAM constellation from a receiver's noisy samples, without knowing that it is one.

python examples/constellation.py [PICTURE.png]

The samples are simulated. The receiver has a phase error and a DC offset, and its noise is recorded between bursts.
"""

import sys

import numpy as np

import equiquant

LEVELS = np.array([-3, -1, 1, 3])
POINTS = (LEVELS[:, None] + 1j * LEVELS).ravel() * np.exp(0.2j)
SYMBOLS = 60_000


def as_rows(samples):
    return np.column_stack([samples.real, samples.imag])


def noise(rng):
    return rng.normal([0.7, -0.4], 0.7, (SYMBOLS, 2))


def misplacement(units):
    """The root mean square distance from each true point to the nearest unit."""
    return np.sqrt(np.mean(np.min(np.sum((as_rows(POINTS)[:, None] - units) ** 2, axis=2), axis=1)))


def plot(received, receiver, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4), layout="constrained")
    left, right = figure.subplots(1, 2, sharex=True, sharey=True)
    for axes, source, rows in (left, "observed", received), (right, "clean", receiver.sample(5000, "clean", seed=0)):
        axes.plot(*rows[:5000].T, ".", markersize=1, color="grey")
        axes.plot(*receiver.codebook(source).values.T, "+", color="crimson")
        axes.set(title=f"{source.capitalize()} rows and units", xlabel="I", ylabel="Q", aspect="equal")
    figure.savefig(path, dpi=100)


def main(picture=None):
    rng = np.random.default_rng(0)
    received = as_rows(rng.choice(POINTS, SYMBOLS)) + noise(rng)

    receiver = equiquant.VectorMap(shape=(16,), rule="kmeans", columns=["i", "q"])
    receiver.update(received)
    receiver.update(noise(rng), channel="noise")

    print(f"signal-to-noise ratio: {receiver.report().snr_db:.1f} dB")
    errors = {source: misplacement(receiver.codebook(source).values) for source in ("observed", "clean")}
    for source, error in errors.items():
        print(f"the {source} units are {error:.3f} from the true points, which are 2 apart")
    if picture:
        plot(received, receiver, picture)
    return errors


if __name__ == "__main__":
    main(*sys.argv[1:2])
