"""The default clean codebook beside the paper's shortcut, how often its intervals hold, and how well it denoises."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import soundfile
from scipy.stats import gmean

from benchmarks.clean_cases import PAIRS, Case, activation_mse, draw, ecg_after_its_noise, real_cases
from benchmarks.harness import recordings, table
from equiquant import NotReady

LEVELS = 33
RANKS = np.arange(1, LEVELS) / LEVELS
RUNS = 10
CONFIDENCE = 0.9
COUNTS = (20_000, 1_000_000)
ELECTRODE_NOISES = {"bw": "baseline wander", "em": "electrode motion", "ma": "muscle"}


class Score(NamedTuple):
    shortcut_error: float
    error: float
    coverage: float

    @property
    def gain(self):
        return self.shortcut_error / self.error


def score(case, model):
    """The activation MSE of the shortcut and of the default, and the share of intervals that hold."""

    def error(method):
        true_ranks = case.true_cdf(model.quantiles(RANKS, "clean", method=method))
        return activation_mse(np.diff(true_ranks, prepend=0, append=1))

    found = model.intervals(CONFIDENCE)
    held = (case.true_cdf(found.lower) <= RANKS) & (case.true_cdf(found.upper) >= RANKS)
    return Score(error("shortcut"), error("likelihood"), held.mean())


def synthetic(rng):
    """A row for each signal, from the mean score of its runs at each count, and one for all."""
    gains, coverages = [], []
    for name, (signal, noise) in PAIRS.items():
        runs = []
        for _ in range(RUNS):
            cases = (draw(name, signal, noise, count, rng) for count in COUNTS)
            runs.append([score(case, case.learn(levels=LEVELS)) for case in cases])
        means = [Score(*mean) for mean in np.mean(runs, axis=0)]
        gains.append([mean.gain for mean in means])
        coverages.append([mean.coverage for mean in means])
        yield name, *gains[-1], *map(percent, coverages[-1])
    yield "all", *gmean(gains), *map(percent, np.mean(coverages, axis=0))


def real(rng):
    families = defaultdict(list)
    for _ in range(RUNS):
        for case in real_cases(rng):
            families[case.name].append(score(case, case.learn(levels=LEVELS)))
    for family, scores in families.items():
        gains = [each.gain for each in scores]
        yield family, len(gains), gmean(gains), min(gains), percent(np.mean([each.coverage for each in scores]))


def earlier_noise(rng):
    """Intervals and denoising for an ECG whose noise channel was recorded in the five minutes before it."""
    for electrode in recordings("electrode_noise/*.npy"):
        coverages, errors = [], []
        mixtures = [mixture for _ in range(2 * RUNS) for mixture in ecg_after_its_noise(electrode, rng)]
        for ecg, case in mixtures:
            model = case.learn(levels=LEVELS)
            if not model.report().not_ready:
                coverages.append(score(case, model).coverage)
            try:
                errors.append(np.var(model.denoise(case.observed) - ecg) / np.var(case.observed - ecg))
            except NotReady:
                continue
        yield (
            ELECTRODE_NOISES.get(electrode.stem, electrode.stem),
            f"{len(coverages)} of {len(mixtures)}",
            percent(np.mean(coverages)),
            percent(np.mean(np.less(coverages, 0.5))),
            f"{len(errors)} of {len(mixtures)}",
            np.median(errors),
            max(errors),
        )


def excess_over_bayes(signal, noise, count, rng):
    """The squared error of `denoise` on fresh samples, over that of the posterior mean under the true distributions."""
    clean = signal.sample(200_000, rng=rng)
    noisy = clean + noise.sample(len(clean), rng=rng)

    edges = np.sinh(np.linspace(-7, 7, 20_000))  # Fine near 0, and reaching to 548.
    values, masses = (edges[:-1] + edges[1:]) / 2, np.diff(signal.cdf(edges))
    nodes = np.quantile(noisy, np.sin(np.linspace(0, np.pi / 2, 500)) ** 2)
    best = np.interp(noisy, nodes, [np.average(values, weights=masses * noise.pdf(y - values)) for y in nodes])

    ours = draw("", signal, noise, count, rng).learn().denoise(noisy)
    return np.mean((ours - clean) ** 2) / np.mean((best - clean) ** 2) - 1


def denoising(rng):
    for name, (signal, noise) in PAIRS.items():
        yield name, *(f"{excess_over_bayes(signal, noise, count, rng):.2%}" for count in COUNTS)


def louder_talkers():
    """The decibels that denoising gains, from worst to best talker, once one who was learned at 5 dB gets louder."""
    for room in recordings("room_noise/*.wav"):
        before, later = np.array_split(soundfile.read(room)[0], 2)
        gains = []
        for path in recordings("speech/*.wav"):
            speech = soundfile.read(path)[0]
            scale = speech.std() / later[: len(speech)].std() / 10 ** (5 / 20)
            under = scale * later[: len(speech)]
            model = Case("", None, speech + under, scale * before).learn()
            talks = (speech * 10 ** (decibels / 20) for decibels in (0, 10, 20))
            gains.append([10 * np.log10(under.var() / np.var(model.denoise(talk + under) - talk)) for talk in talks])
        yield room.stem.replace("_", " "), *(f"{min(each):.1f} to {max(each):.1f}" for each in np.transpose(gains))


def percent(share):
    return f"{share:.0%}"


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    header = ["Signal"] + [f"{what}, {count:,} samples" for what in ("Gain", "Coverage") for count in COUNTS]
    table("Synthetic signals", header, synthetic(rng))
    table("Real mixtures", ["Signal", "Mixtures", "Gain", "Least gain", "Coverage"], real(rng))
    header = ["Noise", "Ready", "Coverage", "Under half held", "Denoised", "Median error", "Worst error"]
    table("Noise that was recorded earlier", header, earlier_noise(rng))
    table("Error above the Bayes optimum", ["Signal", *(f"{count:,} samples" for count in COUNTS)], denoising(rng))
    table("A talker who gets louder", ["Noise", "As learned", "10 dB louder", "20 dB louder"], louder_talkers())
