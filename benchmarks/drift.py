"""What an automatic half-life gives and costs, the error under weights, and the transformer's speed."""

import datasketches
import numpy as np
from sklearn.preprocessing import KBinsDiscretizer

from benchmarks.harness import cut, race, recordings, table
from equiquant import ScalarMap
from equiquant.sklearn import Discretizer
from equiquant_api.codebooks import entropy_bits

LEVELS = 16
FIXED = (16, 64, 256, 1024, None)
FIRST_ROWS = 100
WINDOW_ROWS = 500
MOST_ROWS = 12_000


def served_entropy(stream, half_life, batch):
    """The codes' entropy ratio within windows, when each batch is quantized before it is learned."""
    model = ScalarMap(LEVELS, half_life=half_life)
    model.update(stream[:FIRST_ROWS])
    codes = []
    for rows in cut(stream[FIRST_ROWS:], batch):
        codes.extend(model.quantize(rows).codes)
        model.update(rows)
    windows = [window for window in cut(codes, WINDOW_ROWS) if len(window) == WINDOW_ROWS]
    return float(np.mean([entropy_bits(np.bincount(window) / WINDOW_ROWS) for window in windows]) / np.log2(LEVELS))


def streams(rng):
    for path in recordings("streams/*.csv"):
        yield path.stem, np.loadtxt(path, delimiter=",", skiprows=1, usecols=1)[:MOST_ROWS]
    yield "simulated: random walk", rng.normal(size=MOST_ROWS).cumsum()
    yield "simulated: jumps every 900 rows", rng.normal(size=MOST_ROWS) + 3 * (np.arange(MOST_ROWS) // 900 % 2)


def entropy_rows(rng):
    for name, stream in streams(rng):
        row = [name]
        for batch in (20, 200):
            fixed = {half_life: served_entropy(stream, half_life, batch) for half_life in FIXED}
            figures = (fixed[None], max(fixed.values()), served_entropy(stream, "auto", batch))
            row += [f"{figure:.3f}" for figure in figures]
        yield row


def weighted_rows(rng):
    x = rng.normal(size=1_000_000)
    levels = np.arange(1, 256) / 256
    order = x.argsort()
    for name, weights in {
        "log-normal, sigma 1": rng.lognormal(0, 1, len(x)),
        "log-normal, sigma 2": rng.lognormal(0, 2, len(x)),
        "exp(2 x)": np.exp(2 * x),
    }.items():
        ranks = weights[order].cumsum() / weights.sum()
        errors = []
        for batch in (65_536, 100):
            model = ScalarMap()
            for rows, its_weights in zip(cut(x, batch), cut(weights, batch), strict=True):
                model.update(rows, weights=its_weights)
            found = model.quantiles(levels)
            under, upto = (ranks[x[order].searchsorted(found, side) - 1] for side in ("left", "right"))
            errors.append(round(1e6 * np.abs(levels.clip(under, upto) - levels).max()))
        yield name, *errors


def speed_rows(rng):
    def row(name, rows, batch, half_life=None, weights=None):
        def ours():
            model = ScalarMap(half_life=half_life)
            for samples in cut(x[:rows], batch):
                model.update(samples, weights=weights)

        seconds, peer = race(ours, lambda: datasketches.kll_floats_sketch(200).update(x[:rows]))
        return name, 1e9 * seconds / rows, peer / seconds

    x = rng.standard_normal(1 << 21, np.float32)
    yield row("never forgets, 65,536 a batch", len(x), 65_536)
    yield row("weights, 65,536 a batch", len(x), 65_536, weights=rng.random(65_536))
    yield row("auto, 65,536 a batch", len(x), 65_536, "auto")
    yield row("auto, 1,024 a batch", 1 << 18, 1024, "auto")
    yield row("auto, 16 a batch", 1 << 15, 16, "auto")


def transformer_rows(rng):
    features = rng.standard_normal((1_000_000, 100), np.float32)
    peer = KBinsDiscretizer(32, encode="ordinal", subsample=None)
    ours, theirs = race(lambda: Discretizer(32).fit_transform(features), lambda: peer.fit_transform(features), rounds=1)
    yield ours, theirs, theirs / ours


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    titles = [f"{title}, {batch}" for batch in (20, 200) for title in ("Never forgets", "Best fixed", "Auto")]
    table("Entropy ratio, by rows a batch", ["Stream", *titles], entropy_rows(rng))
    table("Rank error under weights, in millionths", ["Weights", "65,536 a batch", "100 a batch"], weighted_rows(rng))
    table("Learning", ["Map", "ns a sample", "Times KLL's rate"], speed_rows(rng))
    table("Fit and transform", ["Discretizer, s", "KBinsDiscretizer, s", "Ratio"], transformer_rows(rng))
