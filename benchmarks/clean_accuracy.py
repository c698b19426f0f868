"""The default clean codebook beside the paper's shortcut, how often its intervals hold, and how well it denoises."""

from collections import defaultdict

import numpy as np
from scipy.stats import gmean

from benchmarks.clean_cases import PAIRS, activation_mse, draw, real_cases
from benchmarks.harness import table

LEVELS, RUNS, CONFIDENCE = 33, 10, 0.9
COUNTS = (20_000, 1_000_000)


def score(case):
    """The activation MSE of the shortcut and of the default, and the share of intervals that hold."""
    model, levels = case.learn(levels=LEVELS), np.arange(1, LEVELS) / LEVELS
    errors = [
        activation_mse(np.diff(case.true_cdf(model.quantiles(levels, "clean", method=method)), prepend=0, append=1))
        for method in ("shortcut", "likelihood")
    ]
    bounds = model.intervals(CONFIDENCE)
    return *errors, np.mean((case.true_cdf(bounds.lower) <= levels) & (levels <= case.true_cdf(bounds.upper)))


def denoising_excess(signal, noise, rng):
    """The squared error of `denoise` on fresh samples, over that of the posterior mean under the true distributions."""
    clean = signal.sample(200_000, rng=rng)
    noisy, edges = clean + noise.sample(len(clean), rng=rng), np.sinh(np.linspace(-7, 7, 20_000))
    nodes, values = np.quantile(noisy, np.sin(np.linspace(0, np.pi / 2, 500)) ** 2), (edges[:-1] + edges[1:]) / 2
    masses = np.diff(signal.cdf(edges))
    best = np.interp(noisy, nodes, [np.average(values, weights=masses * noise.pdf(y - values)) for y in nodes])
    ours = draw("", signal, noise, COUNTS[-1], rng).learn().denoise(noisy)
    return np.mean((ours - clean) ** 2) / np.mean((best - clean) ** 2) - 1


def synthetic(rng):
    figures = []
    for name, pair in PAIRS.items():
        means = np.mean([[score(draw(name, *pair, count, rng)) for count in COUNTS] for _ in range(RUNS)], axis=0)
        figures.append((means[:, 0] / means[:, 1], means[:, 2]))
        yield name, *figures[-1][0], *(f"{share:.0%}" for share in figures[-1][1])
    gains, coverages = zip(*figures, strict=True)
    yield "all", *gmean(gains), *(f"{share:.0%}" for share in np.mean(coverages, axis=0))


def real(rng):
    families = defaultdict(list)
    for _ in range(RUNS):
        for case in real_cases(rng):
            families[case.name].append(score(case))
    for family, scores in families.items():
        shortcut, ours, coverage = np.transpose(scores)
        gains = shortcut / ours
        yield family, len(gains), gmean(gains), gains.min(), f"{coverage.mean():.0%}"


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    header = ["Signal"] + [f"{what}, {count:,} samples" for what in ("Gain", "Coverage") for count in COUNTS]
    table("Synthetic signals", header, synthetic(rng))
    table("Real mixtures", ["Signal", "Mixtures", "Gain", "Least gain", "Coverage"], real(rng))
    excesses = ((name, f"{denoising_excess(*pair, rng):.2%}") for name, pair in PAIRS.items())
    table("Denoising", ["Signal", "Error above the Bayes optimum"], excesses)
