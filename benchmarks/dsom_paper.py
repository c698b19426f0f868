"""The experiments of Rougier and Boniface (2011), and each rule's magnification: python -m benchmarks.dsom_paper"""

import itertools

import matplotlib.pyplot as plt
import numpy as np
from minisom import MiniSom
from PIL import Image
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.preprocessing import scale

from benchmarks.harness import IMAGES, recordings, table
from equiquant.vector import VectorMap

SAMPLES, SHAPE, SEEDS = 20_000, (8, 8), range(3)
PUBLISHED = {"neural-gas": {}, "som": {"radius": 10}, "dsom": {"elasticity": 1.75}}


def square(rng, n):
    return rng.random((n, 2))


def ring(rng, n, inner=0.25, outer=0.5, centre=(0.5, 0.5)):
    angle, radius = rng.uniform(0, 2 * np.pi, n), np.sqrt(rng.uniform(inner**2, outer**2, n))
    return centre + radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])


def mixture(rng, share, first, second):
    return np.where(rng.random((len(first), 1)) < share, first, second)


def two_rings(rng, n):
    return mixture(rng, 0.5, *(ring(rng, n, 0.22, 0.3, (x, 0.5)) for x in (0.32, 0.68)))


def quadrants(rng, n):
    """Four quadrants in turn. It ends on the lower right one."""
    return np.concatenate([square(rng, n // 4) / 2 + at for at in ((0, 0), (0.5, 0.5), (0, 0.5), (0.5, 0))])


def disc(rng, n, outer, inner):
    """A disc in two parts of equal area, with these densities."""
    edge = 0.5 / np.sqrt(2)
    return mixture(rng, outer / (outer + inner), ring(rng, n, edge, 0.5), ring(rng, n, 0, edge))


def gaussian(rng, n):
    return rng.normal(0.5, 0.13, (n, 2))


def sphere(rng, n):
    directions = rng.normal(size=(n, 3))
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)


def learn(rows, rule, shape=SHAPE, seed=0, **settings):
    model = VectorMap(rows.shape[1], shape, rule, seed, **settings)
    model.update(rows)
    return model


def distortion(model, rows):
    return 1000 * float(np.mean(model.quantize(rows, distances=True).distances ** 2))


def draw(axes, model, rows, title):
    """The lattice over some of its samples."""
    grid = np.moveaxis(model.codebook().values.reshape(*model.options.shape, -1), -1, 0)
    axes.plot(*rows[:: len(rows) // 1500].T, ".", color="#9ecae1", markersize=2)
    if model.options.rule in ("neural-gas", "kmeans"):
        axes.plot(*grid.reshape(2, -1), "k.", markersize=5)
    else:
        for line in *grid.swapaxes(0, 1), *np.moveaxis(grid, -1, 0):
            axes.plot(*line, "k.-", linewidth=0.6, markersize=2.5)
    axes.set(title=title, aspect="equal")
    if len(grid) == 2:
        axes.set(xlim=(0, 1), ylim=(0, 1))
    axes.set_axis_off()


def panels(rows, columns):
    return plt.subplots(rows, columns, figsize=(2.3 * columns, 2.3 * rows + 0.4), layout="constrained", squeeze=False)


def save(figure, name):
    figure.set_dpi(90)
    figure.canvas.draw()
    IMAGES.mkdir(parents=True, exist_ok=True)
    pixels = Image.fromarray(np.asarray(figure.canvas.buffer_rgba())).convert("RGB")
    pixels.quantize(32).save(IMAGES / f"vector-{name}.png", optimize=True)


def supports():
    cases = {"Square": square, "Ring": ring, "Two rings": two_rings, "Quadrants in turn": quadrants}
    figure, axes = panels(len(PUBLISHED), len(cases))

    def measure(column, name, data):
        yield name
        for row, (rule, settings) in enumerate([*PUBLISHED.items(), ("som", {}), ("kmeans", {})]):
            if data is quadrants and rule == "dsom":
                settings = {"elasticity": 2.5}
            figures = []
            for seed in SEEDS:
                rng = np.random.default_rng(seed)
                rows = data(rng, SAMPLES)
                model = learn(rows, rule, seed=seed, **settings)
                figures.append(distortion(model, data(rng, 4 * SAMPLES)[-SAMPLES:]))
            if row < len(axes):
                draw(axes[row, column], model, rows[-SAMPLES // 4 :], f"{rule}: {name.lower()}")
            yield f"{min(figures):.2f} to {max(figures):.2f}"

    header = ["Data", "neural-gas", "som, radius 10", "dsom", "som, default radius", "kmeans"]
    table("Distortion x 1,000", header, (list(measure(index, *case)) for index, case in enumerate(cases.items())))
    save(figure, "supports")


def densities():
    figure, axes = panels(2, 3)
    rng = np.random.default_rng(0)

    def measure(column, outer, inner):
        yield from (f"{outer}:{inner}", outer / (outer + inner))
        for row, (rule, count) in enumerate([("dsom", SAMPLES), ("mer", 20 * SAMPLES)]):
            rows = disc(rng, count, outer, inner)
            model = learn(rows, rule)
            draw(axes[row, column], model, rows, f"{rule}: outer to inner {outer}:{inner}")
            yield float(np.mean(np.sum((model.codebook().values - 0.5) ** 2, axis=1) > 0.125))

    cases = enumerate([(1, 1), (4, 1), (1, 4)])
    header = ["Outer to inner density", "Samples", "dsom", "mer"]
    table("Share in the outer half of a disc", header, (list(measure(index, *case)) for index, case in cases))
    save(figure, "densities")


def gallery():
    figure, (axes,) = panels(1, 5)
    rng = np.random.default_rng(0)
    rows = gaussian(rng, SAMPLES)
    for place, elasticity in zip(axes, (1, 2, 3), strict=False):
        draw(place, learn(rows, "dsom", elasticity=elasticity), rows, f"elasticity {elasticity}")
    rows = sphere(rng, SAMPLES)
    for place in axes[3:]:
        place.set_axis_off()
    draw(figure.add_subplot(1, 5, 4, projection="3d"), learn(rows, "dsom", (16, 16)), rows, "sphere")
    for path in recordings("photos/camera.png"):
        patches = np.lib.stride_tricks.sliding_window_view(np.asarray(Image.open(path)), (8, 8)).reshape(-1, 64)
        units = learn(rng.choice(patches, SAMPLES), "dsom").codebook().values.reshape(8, 8, 8, 8)
        axes[4].imshow(np.pad(units, [(0, 0), (0, 0), (0, 1), (0, 1)]).swapaxes(1, 2).reshape(72, 72), cmap="gray")
        axes[4].set_title("8 x 8 patches")
    save(figure, "gallery")


def magnification():
    """The density of units goes as the data's to some power. Here the data's grows as e^(3x) along one axis."""
    slope, count = 3.0, 400_000

    def exponent(rule, shape, seed):
        rows = np.random.default_rng(seed).random((count // (10 if rule == "neural-field" else 1), len(shape)))
        rows[:, 0] = np.log1p(rows[:, 0] * np.expm1(slope)) / slope
        settings = {"horizon": count} if rule in ("som", "neural-gas") else {}
        mean = learn(rows, rule, shape, seed, **settings).codebook().values[:, 0].mean()
        # The most likely power is the one whose density has the units' mean.
        slopes = np.linspace(-2, 2, 4000) * slope
        return np.interp(mean, 1 / -np.expm1(-slopes) - 1 / slopes, slopes) / slope

    def measure(rule):
        for shape in (64,), (16, 16):
            if rule == "neural-field" and len(shape) == 1:
                yield "none"
            else:
                found = [exponent(rule, shape, seed) for seed in SEEDS]
                yield f"{min(found):.2f} to {max(found):.2f}"

    rules = ["mer", "som", "neural-gas", "kmeans", "dsom", "neural-field"]
    table("Magnification exponent", ["Rule", "64 units, 1-D", "16 x 16, 2-D"], ([r, *measure(r)] for r in rules))


def parameter_grid():
    rates, elasticities = (0.02, 0.05, 0.1, 0.25, 0.5, 1.0), (0.5, 1.0, 1.5, 1.75, 2.0, 2.5, 3.0)
    cases = {"Square": square, "Ring": ring, "Gaussian": gaussian, "Quadrants in turn": quadrants}
    figure, (axes,) = plt.subplots(1, len(cases), figsize=(13, 3), layout="constrained", squeeze=False, sharey=True)
    axes[0].set_ylabel("learning_rate")

    def search(place, name, data):
        rng = np.random.default_rng(0)
        rows, test = data(rng, SAMPLES), data(rng, 4 * SAMPLES)[-SAMPLES:]
        pairs = list(itertools.product(rates, elasticities))
        found = np.array([distortion(learn(rows, "dsom", learning_rate=e, elasticity=n), test) for e, n in pairs])
        excess = np.log(found / found.min()).reshape(len(rates), -1)
        place.imshow(excess, cmap="Oranges", vmin=0, vmax=2.5, aspect="auto")
        for (y, x), value in zip(np.ndindex(excess.shape), found, strict=True):
            place.text(x, y, f"{value:.3g}", ha="center", va="center", fontsize=8, color="kw"[int(excess[y, x] > 1.7)])
        place.set(title=name, xlabel="elasticity")
        place.set_xticks(range(len(elasticities)), elasticities)
        place.set_yticks(range(len(rates)), rates)
        return [name, found[pairs.index((0.1, 1.75))], found.min(), *pairs[found.argmin()]]

    header = ["Data", "Defaults", "Best", "learning_rate", "elasticity"]
    rows = (search(place, *case) for place, case in zip(axes, cases.items(), strict=True))
    table("DSOM's distortion x 1,000 over a grid of settings", header, rows)
    save(figure, "dsom-grid")


def palettes():
    def measure(path):
        pixels = np.asarray(Image.open(path).convert("RGB"), float).reshape(-1, 3)
        converged = 1000 * KMeans(32, n_init=1, random_state=0).fit(pixels).inertia_ / len(pixels)
        orders = np.random.default_rng(0).permutation(pixels), pixels
        return [path.stem, *(distortion(learn(rows, "kmeans", (32,)), pixels) / converged for rows in orders)]

    header = ["Photograph", "Shuffled", "In raster order"]
    table("One pass of kmeans over converged k-means, 32 colours", header, map(measure, recordings("photos/*.png")))


def shares(model, rows):
    return np.bincount(model.quantize(rows).codes, minlength=model.options.units) / len(rows)


def misplaced(model, rows):
    """The share of the probability that the codebook puts in the wrong cells."""
    return np.abs(shares(model, rows) - model.codebook().probabilities).sum() / 2


def equal_use():
    rng = np.random.default_rng(0)
    count = 100_000
    cases = {
        f"Colours of {path.stem}": rng.choice(np.asarray(Image.open(path).convert("RGB")).reshape(-1, 3), 2 * count)
        for path in recordings("photos/*.png")
    }
    cases["A Gaussian 100 times as long as wide"] = rng.normal(size=(2 * count, 2)) @ [[1, 1], [0, 0.02]]
    cases["Cauchy"] = rng.standard_cauchy((2 * count, 2))
    cases["Square"] = square(rng, 2 * count)

    def measure(name, rows):
        yield name
        for rule in "mer", "kmeans", "dsom":
            model = learn(rows[:count], rule, SHAPE if rows.shape[1] == 2 else (4, 4, 4))
            yield f"{model.options.units * np.sum(shares(model, rows[count:]) ** 2):.2f}"

    table("Imbalance of 64 units", ["Data", "mer", "kmeans", "dsom"], (list(measure(*case)) for case in cases.items()))


def folding():
    rng = np.random.default_rng(0)
    cases = {
        "Student's t with 3 degrees of freedom": rng.standard_t(3, (8000, 5)),
        "Breast cancer": scale(load_breast_cancer().data),
        "Digits": scale(load_digits().data),
        "A curved sheet of 6 dimensions": np.tanh(rng.normal(size=(3000, 6)) @ rng.normal(size=(6, 800))),
    }

    def measure(name, rows):
        model = learn(rng.choice(rows, 25_600), "dsom", (16, 16))
        peer = MiniSom(16, 16, rows.shape[1], random_seed=0)
        peer.train(rows, 10_000, random_order=True)
        peers_error = cdist(rows, peer.get_weights().reshape(256, -1)).min(axis=1).mean()
        error = model.quantize(rows, distances=True).distances.mean()
        used = np.count_nonzero(shares(model, rows))
        return [
            name,
            rows.shape[1],
            error / peers_error,
            used,
            model.report().topographic_error,
            misplaced(model, rows),
        ]

    header = ["Data", "dim", "Error over MiniSom's", "Units used", "Topographic error", "Probability misplaced"]
    table("The default dsom, 16 x 16", header, (measure(*case) for case in cases.items()))


if __name__ == "__main__":
    plt.switch_backend("Agg")
    plt.rcParams["axes.titlesize"] = 10
    for experiment in supports, densities, gallery, magnification, parameter_grid, palettes, equal_use, folding:
        experiment()
