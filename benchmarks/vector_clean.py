"""A vector map's clean codebook and denoising beside methods that are shown the truth, and what they cost."""

import time
import warnings

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from scipy.spatial import KDTree
from sklearn.cluster import KMeans
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

import equiquant
from benchmarks.harness import recordings, table
from equiquant.vector import warm_up

ROWS = 100_000
UNITS = 32
SEEDS = range(3)
PATCH = 8
PIXEL_NOISE = 25


def cases(rng):
    """Each name, with a function that draws the signal and one that draws the noise."""
    levels = [-3.0, -1, 1, 3]
    centres = rng.normal(size=(12, 8))

    def white(dim, deviation):
        return lambda count: rng.normal(0, deviation, (count, dim))

    def spiral(count):
        turns = rng.uniform(0.25, 1.5, (count, 1))
        return turns * np.hstack([np.cos(2 * np.pi * turns), np.sin(2 * np.pi * turns)]) + white(2, 0.04)(count)

    def stains(count):
        return 4 * (rng.random((count, 3)) < [0.5, 0.3, 0.2]) * rng.lognormal(0, 0.25, (count, 3))

    def glow(count):
        return rng.lognormal(0, 0.5, (count, 1)) * rng.lognormal(0, 0.3, (count, 3))

    return {
        "16-QAM, Gaussian noise": (lambda n: rng.choice(levels, (n, 2)) + white(2, 0.1)(n), white(2, 0.7)),
        "A spiral, Laplace noise": (spiral, lambda n: rng.laplace(0, 0.15, (n, 2))),
        "Three stains, lognormal noise": (stains, glow),
        "12 clusters in 8 dimensions": (lambda n: rng.choice(centres, n) + white(8, 0.2)(n), white(8, 1)),
        "A Gaussian in 4 dimensions": (lambda n: white(4, 1)(n) * [3, 2, 1, 0.5], white(4, 1)),
    }


def taught(observed, noise):
    model = equiquant.VectorMap(dim=observed.shape[1], shape=(UNITS,), rule="kmeans")
    model.update(observed)
    model.update(noise, channel="noise")
    return model


def seconds(call):
    start = time.process_time()
    call()
    return time.process_time() - start


def mixture_seconds(rows):
    with warnings.catch_warnings(action="ignore"):  # It may stop before it has converged.
        return seconds(lambda: GaussianMixture(24, random_state=0).fit(rows[:16_384]))


def figures(signal, noise):
    observed = signal(ROWS) + noise(ROWS)
    alone = noise(ROWS)
    model = taught(observed, alone)
    cold = seconds(lambda: model.codebook("clean"))

    truth = signal(20_000)
    best = KMeans(UNITS, n_init=2, random_state=0).fit(signal(20_000)).cluster_centers_
    codebooks = model.codebook().values - alone.mean(axis=0), model.codebook("clean").values, best
    shifted, clean, least = (np.mean(KDTree(units).query(truth)[0] ** 2) for units in codebooks)

    known = signal(200_000)
    noisy = truth[:5000] + noise(5000)
    regression = known[KDTree(known + noise(len(known))).query(noisy, 100)[1]].mean(axis=1)
    ours, theirs = (np.mean((guess - truth[:5000]) ** 2) for guess in (model.denoise(noisy), regression))

    rate = ROWS / seconds(lambda: model.denoise(observed)) / 1e6
    model.update(signal(ROWS // 8) + noise(ROWS // 8))
    warm = seconds(lambda: model.codebook("clean"))
    return shifted / least, clean / least, ours / theirs, cold, warm, mixture_seconds(observed), rate


def photograph(path, rng):
    photo = np.asarray(Image.open(path).convert("L"), float)
    noisy = photo + rng.normal(0, PIXEL_NOISE, photo.shape)
    patches = sliding_window_view(noisy, (PATCH, PATCH))
    rows = patches.reshape(-1, PATCH**2)
    shuffled = rng.permutation(rows)
    model = taught(shuffled, rng.normal(0, PIXEL_NOISE, (20_000, PATCH**2)))
    cold = seconds(model.denoiser)

    cleaned = model.denoise(rows).reshape(patches.shape)
    sums = np.zeros(photo.shape)
    counts = np.zeros(photo.shape)
    for down, across in np.ndindex(PATCH, PATCH):
        place = np.s_[down : down + patches.shape[0], across : across + patches.shape[1]]
        sums[place] += cleaned[:, :, down, across]
        counts[place] += 1
    before, after = (10 * np.log10(255**2 / np.mean((image - photo) ** 2)) for image in (noisy, sums / counts))
    return path.stem, before, after, cold, mixture_seconds(shuffled)


def main():
    warm_up()
    runs = [{name: figures(*pair) for name, pair in cases(np.random.default_rng(seed)).items()} for seed in SEEDS]
    means = {name: np.mean([run[name] for run in runs], axis=0) for name in runs[0]}
    header = ["Signal", "Observed units", "Clean units", "Denoising"]
    table("Error, over that of methods shown the truth", header, ((name, *row[:3]) for name, row in means.items()))
    header = ["Signal", "First fit, s", "Later fit, s", "`GaussianMixture`, s", "`denoise`, million rows/s"]
    table("Cost", header, ((name, *row[3:]) for name, row in means.items()))
    header = ["Photograph", "Noisy, dB", "Denoised, dB", "First fit, s", "`GaussianMixture`, s"]
    table("Patches", header, (photograph(path, np.random.default_rng(0)) for path in recordings("photos/*.png")))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
