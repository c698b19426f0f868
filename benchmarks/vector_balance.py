"""The rule `balanced` beside faiss's k-means, on unseen rows and one thread: python -m benchmarks.vector_balance"""

import time

import faiss
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from threadpoolctl import threadpool_limits

from benchmarks.harness import recordings, table
from equiquant.vector import VectorMap

RNG = np.random.default_rng(0)
BATCH = 4096
UNSEEN_PER_UNIT = 80  # Chance adds 1 / 80 to each imbalance.


def topics(count, dim, kinds=100):
    """Gaussian clusters whose sizes follow Zipf's law."""
    sizes = 1 / np.arange(1, kinds + 1)
    centres = RNG.standard_normal((kinds, dim), np.float32)
    return RNG.choice(centres, count, p=sizes / sizes.sum()) + 0.6 * RNG.standard_normal((count, dim), np.float32)


def cases():
    """A name, rows in random order, and a count of units."""
    yield "Cauchy", RNG.standard_cauchy((200_000, 1)), 256
    for path in recordings("photos/coffee.png"):
        colours = np.asarray(Image.open(path).convert("RGB")).reshape(-1, 3)
        yield 'Colours of the photograph "coffee"', RNG.permutation(colours), 64
    for path in recordings("photos/camera.png"):
        patches = sliding_window_view(np.asarray(Image.open(path).convert("L")), (4, 4)).reshape(-1, 16)
        yield 'Patches of the photograph "camera"', RNG.permutation(patches), 256
    yield "Student's t, 2 degrees", RNG.normal(size=(100_000, 16)) / np.sqrt(RNG.chisquare(2, (100_000, 1))), 64
    yield "Topics", topics(200_000, 64), 256
    yield "Topics", topics(30_000, 768), 64
    yield "Topics", topics(12_000, 4096), 32


def balanced(seen, unseen, units):
    model = VectorMap(seen.shape[1], (units,), "balanced")
    for start in range(0, len(seen), BATCH):
        model.update(seen[start : start + BATCH])
    return model.quantize(unseen).codes, model.codebook().values


def k_means(seen, unseen, units):
    model = faiss.Kmeans(seen.shape[1], units, niter=20, seed=0)
    model.train(seen)
    return model.assign(unseen)[1], model.centroids


def measure(method, seen, unseen, units):
    """The imbalance, the mean squared error, and the processor's seconds to learn and to code."""
    start = time.process_time()
    codes, values = method(seen, unseen, units)
    seconds = time.process_time() - start
    imbalance = units * np.sum((np.bincount(codes) / len(codes)) ** 2)
    return imbalance, np.mean(np.sum((values[codes] - unseen) ** 2, axis=1)), seconds


def main():
    for dim in 3, 300:  # Load the kernels for narrow and for wide rows.
        balanced(*np.split(topics(8192, dim), 2), 16)
    lines = []
    for name, rows, units in cases():
        unseen, seen = np.split(rows.astype(np.float32), [UNSEEN_PER_UNIT * units])
        ours, theirs = (measure(method, seen, unseen, units) for method in (balanced, k_means))
        figures = ours[0], theirs[0], ours[1] / theirs[1], theirs[2] / ours[2]
        lines.append([name, f"{units} x {rows.shape[1]:,}", *(f"{figure:.2f}" for figure in figures)])
    table(
        "Equal cells", ["Data", "Units x dim", "Imbalance", "faiss's", "Error over faiss's", "Speed over faiss"], lines
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
