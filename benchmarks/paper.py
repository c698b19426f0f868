"""Redraws figure 2 of Van Hulle (1996) with the default method added, and runs scBayesDeconv's example."""

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from benchmarks.clean_cases import Product, activation_mse, draw, normal, uniform
from benchmarks.harness import IMAGES, table

COUNT = 3_000_000
RUNS = 3
LEARNING_RATE = 1e-4  # The paper's.
LINE_WIDTHS = {17: 0.9, 33: 2.2}  # By levels.
STYLES = {"observed only": "C7--", "shortcut": "C0-", "cepstrum": "C1-.", "likelihood": "C2-"}
PANELS = {
    "A: Gaussian signal, deviation 0.5": (normal(0.5), normal, "noise's deviation", (0.1, 0.25, 0.5, 0.75, 1.0)),
    "B: peaked signal, uniform noise": (Product(), uniform, "noise's reach, a", (0.05, 0.1, 0.2, 0.3, 0.4, 0.5)),
}


def activations(case, levels):
    """For each method, how often each neuron is active on the clean signal: half of each interval beside it (eq. 6)."""
    paper = case.learn(levels=levels, rule="mer-fast", learning_rate=LEARNING_RATE)
    ranks = (np.arange(levels) + 0.5) / levels
    weights = [
        paper.quantiles(ranks),
        paper.quantiles(ranks, "clean", method="shortcut"),
        paper.quantiles(ranks, "clean", method="cepstrum"),
        case.learn(levels=levels).quantiles(ranks, "clean"),
    ]
    return [np.diff((at[:-1] + at[1:]) / 2, prepend=0, append=1) for at in map(case.true_cdf, weights)]


def information(shares):
    """Eq. 3, over its greatest value: what the active neuron tells about the ideal one."""
    learned = np.r_[0, shares.cumsum()]
    ideal = np.linspace(0, 1, len(shares) + 1)
    joint = np.diff(np.union1d(learned, ideal))
    most = np.log(len(shares))
    return (stats.entropy(shares) + most - stats.entropy(joint)) / most


def scores(signal, noise, levels, rng):
    """For each method: activation MSE, information, and the entropy of the output over its greatest value."""
    runs = [activations(draw("", signal, noise, COUNT, rng), levels) for _ in range(RUNS)]
    return np.mean(
        [[(activation_mse(p), information(p), stats.entropy(p, base=levels)) for p in run] for run in runs], axis=0
    )


def figure_2(rng):
    """Print the scores of each panel, and draw them."""
    figure = Figure(figsize=(9, 6.2), layout="constrained")
    grid = figure.subplots(2, 2, sharex="col", sharey="row", height_ratios=(3, 2))
    for (title, (signal, noise, label, widths)), (top, bottom) in zip(PANELS.items(), grid.T, strict=True):
        for levels, thickness in LINE_WIDTHS.items():
            found = np.array([scores(signal, noise(width), levels, rng) for width in widths])
            for index, (method, style) in enumerate(STYLES.items()):
                top.plot(widths, found[:, index, 0], style, linewidth=thickness, label=f"{method}, {levels}")
                bottom.plot(widths, found[:, index, 1], style, linewidth=thickness)
            rows = [
                (width, *(f"{mse:.1e}, {bits:.1%}, {entropy:.1%}" for mse, bits, entropy in row))
                for width, row in zip(widths, found, strict=True)
            ]
            table(f"{title}, {levels} levels: MSE, information, entropy", [label, *STYLES], rows)
        top.set(title=title, yscale="log")
        bottom.set(xlabel=label)
    grid[0, 0].set(ylabel="activation MSE")
    grid[1, 0].set(ylabel="information (eq. 3) / log N")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside right upper", frameon=False, title="method, N")
    figure.savefig(IMAGES / "paper-figure-2.png", dpi=90)


def sc_bayes_deconv(rng):
    """The overlap of the inferred density with the true one, for 5,000 samples a channel."""
    signal = stats.Mixture([normal(0.6, -0.43), normal(0.6, 1.67)], weights=[0.8, 0.2])
    x = np.linspace(-5, 6, 2000)
    models = [draw("", signal, normal(0.5), 5000, rng).learn() for _ in range(50)]
    figure = Figure(figsize=(6.5, 3.2), layout="constrained")
    axes = figure.subplots()
    axes.fill_between(x, signal.pdf(x), color="0.85", label="truth")
    axes.plot(x, models[0].density(x), STYLES["observed only"], label="observed")
    for method in ("shortcut", "cepstrum", "likelihood"):
        densities = np.array([model.density(x, "clean", method=method) for model in models])
        overlaps = 1 - np.trapezoid(np.abs(densities - signal.pdf(x)), x) / 2
        axes.plot(x, densities[0], STYLES[method], label=method, linewidth=2 if method == "likelihood" else 0.8)
        yield method, overlaps.mean(), overlaps.min()
    axes.set(xlim=(-3, 4), ylim=(0, 0.7), ylabel="density")
    axes.legend(frameon=False)
    figure.savefig(IMAGES / "clean-density.png", dpi=90)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    table("scBayesDeconv's example, 50 runs", ["Method", "Mean overlap", "Least"], sc_bayes_deconv(rng))
    figure_2(rng)
