"""What a solve and denoising cost, beside sorting, small mixture fits and `np.interp`."""

import warnings
from itertools import cycle

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

import equiquant
from benchmarks.clean_cases import PAIRS, draw
from benchmarks.harness import race, table
from equiquant.clean import CleanSource

COUNT = 500_000
COLUMNS = 257
SIGNALS = ("Gaussian, 6 dB", "peaked, under uniform noise", "two modes", "eight modes")


def solve_times(name, rng):
    """The milliseconds of a first solve, of one that starts from another, of reusing one, and of a sort."""
    # Independent runs are further apart than their error, so that neither can reuse the other's solve.
    models = [draw(name, *PAIRS[name], COUNT, rng).learn() for _ in range(2)]
    states = [(model.distribution("observed"), model.distribution("noise")) for model in models]
    options = models[0].options
    turns = cycle(states)
    doubles = rng.normal(size=4_000_000)
    warm = CleanSource(options)
    seconds = race(
        lambda: CleanSource(options).distribution(0, states[0]),
        lambda: warm.distribution(0, next(turns)),
        lambda: models[0].distribution("clean"),
        lambda: np.sort(doubles),
        rounds=6,
    )
    return name, *(1000 * each for each in seconds)


def wide_times(name, rng):
    """The milliseconds of each first question about all columns, and of fitting plain mixtures to eight of them."""
    signal, noise = PAIRS[name]
    shape = (20_000, COLUMNS)
    noisy = signal.sample(shape, rng=rng) + noise.sample(shape, rng=rng)
    model = equiquant.ScalarMap(columns=COLUMNS)
    model.update(noisy)
    model.update(noise.sample(shape, rng=rng), channel="noise")
    snapshot = model.to_bytes()

    def fit_mixtures():
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            for column in range(8):
                GaussianMixture(4, max_iter=10, tol=0, random_state=0).fit(noisy[:, [column]])

    seconds = race(
        lambda: equiquant.from_bytes(snapshot).codebooks("clean"),
        lambda: equiquant.from_bytes(snapshot).denoise(noisy[:1]),
        lambda: equiquant.from_bytes(snapshot).reports(),
        fit_mixtures,
        rounds=2,
    )
    return name, *(1000 * each for each in seconds)


def denoising_rates(columns, rng):
    """Millions of samples a second, once the columns are solved."""
    shape = (4_000_000 // columns, columns)
    noisy = rng.laplace(size=shape) + rng.normal(size=shape)
    model = equiquant.ScalarMap(columns=columns)
    model.update(noisy)
    model.update(rng.normal(size=shape), channel="noise")
    denoise = model.denoiser()
    nodes = model.quantiles(np.linspace(0, 1, 128))  # As many as the denoiser's table has.
    seconds = race(lambda: denoise(noisy), lambda: np.interp(noisy, nodes, nodes))
    return columns, *(noisy.size / each / 1e6 for each in seconds)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    header = ["Signal", "Cold solve", "Warm solve", "Reuse", "Sorting 4 million doubles"]
    table("Milliseconds", header, (solve_times(name, rng) for name in SIGNALS))
    header = ["Signal", "codebooks", "denoise", "reports", "8 mixture fits"]
    table(f"Milliseconds for {COLUMNS} columns", header, (wide_times(name, rng) for name in SIGNALS))
    header = ["Columns", "denoise", "np.interp, 128 nodes"]
    table("Million samples a second", header, (denoising_rates(columns, rng) for columns in (1, COLUMNS)))
