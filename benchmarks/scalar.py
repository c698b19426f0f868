"""Speed of scalar maps in process, beside DataSketches and numpy. Name tables as arguments to run only those."""

import multiprocessing
import os
import platform
import sys
import tracemalloc
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from unittest import mock

import datasketches
import numpy as np

from benchmarks.harness import cut, race, table
from equiquant import ScalarMap

BATCH = 1 << 16
# Both are needed: given a name alone, numba still turns on every feature of the machine that it runs on.
AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": ""}
rng = np.random.default_rng(0)


def kinds(n):
    """Streams that are hard in different ways, in single precision."""
    normal = rng.normal(size=n)
    made = {
        "Gaussian": normal,
        "Pareto tail": rng.pareto(0.7, n),
        "two far modes": np.where(rng.random(n) < 0.4, 900 + normal / 50, normal),
        "16-bit audio": np.round(rng.laplace(0, 800, n)),
        "a dozen values": rng.binomial(11, 0.4, n),
        "half zeros": np.maximum(normal, 0),
        "random walk": normal.cumsum(),
        "ascending": np.sort(normal),
    }
    return {name: x.astype(np.float32) for name, x in made.items()}


def teach(model, batches):
    for batch in batches:
        model.update(batch)
    return model


def kll(x):
    if x.ndim == 2:
        return datasketches.vector_of_kll_floats_sketches(200, x.shape[1])
    return (datasketches.kll_doubles_sketch if x.dtype == np.float64 else datasketches.kll_floats_sketch)(200)


def learning(x, rows, settled=False, **options):
    """Nanoseconds a value, ours and KLL's, and their ratio: from empty, or after three earlier passes."""
    batches, columns = cut(x, rows), x[0].size
    theirs = cut(x.astype(np.float32), rows) if x.dtype.kind == "i" else batches
    if settled:
        model, sketch = teach(ScalarMap(columns=columns, **options), 3 * batches), kll(x)
        times = race(lambda: teach(model, batches), lambda: teach(sketch, theirs))
    else:
        times = race(lambda: teach(ScalarMap(columns=columns, **options), batches), lambda: teach(kll(x), theirs))
    return 1e9 * times[0] / x.size, 1e9 * times[1] / x.size, times[1] / times[0]


def quantizing(x, **options):
    model = teach(ScalarMap(columns=x[0].size, **options), [x])
    pairs = list(zip(model.codebooks(), x.reshape(len(x), -1).T, strict=True))
    times = race(lambda: model.quantize(x), lambda: [book.thresholds.searchsorted(v, "right") for book, v in pairs])
    return 1e9 * times[0] / x.size, 1e9 * times[1] / x.size, times[1] / times[0]


def streams():
    header = ["Stream", "Learn, ns", "KLL, ns", "Ratio", "Quantize, ns", "searchsorted, ns", "Ratio"]
    made = kinds(1 << 22).items()
    rows = ([name, *learning(x, BATCH, levels=64), *quantizing(x[: 1 << 20], levels=64)] for name, x in made)
    table("4 million float32 samples into an empty map of 64 levels, 65,536 a batch", header, rows)


def shapes():
    x = rng.standard_normal(1 << 22, np.float32)

    def rows():
        for size in (8, 64, 1024, BATCH):
            yield f"{size:,} a batch", *learning(x[: size << 14], size, True)
        yield "10 million a batch", *learning(rng.standard_normal(10**7, np.float32), 10**7)
        yield "float64", *learning(x.astype(np.float64), BATCH, True)
        yield "int16", *learning((1000 * x).astype(np.int16), BATCH, True)
        for levels in (2, 4096):
            yield f"{levels:,} levels", *learning(x, BATCH, True, levels=levels)
        for half_life in (100, 10_000, 1_000_000):
            yield f"half-life {half_life:,}", *learning(x, BATCH, True, half_life=half_life)
        for columns, size in ((257, 256), (257, 8192), (4096, 16), (4096, 1024)):
            wide = x[: len(x) // columns * columns].reshape(-1, columns)
            yield f"{columns:,} columns, {size:,} a batch", *learning(wide, size, True)
        yield "257 columns, the first 16,320 rows", *learning(x[: 257 * 16_320].reshape(-1, 257), 8192)
        yield "4,096 columns, the first 1,024 rows", *learning(x.reshape(-1, 4096), 1024)

    table("Learning Gaussian samples", ["Shape", "Ours, ns a value", "KLL, ns", "Ratio"], rows())
    cases = [(f"{levels:,} levels", x[: 1 << 20], levels) for levels in (2, 32, 4096)]
    cases += [("1,000 samples", x[:1000], 32)]
    cases += [(f"{columns:,} columns", x[: 1000 * columns].reshape(-1, columns), 32) for columns in (257, 4096)]
    header = ["Shape", "Ours, ns a value", "searchsorted, ns", "Ratio"]
    table("Quantizing", header, ([name, *quantizing(samples, levels=levels)] for name, samples, levels in cases))


def widths():
    def cost(call):
        """Microseconds, and the most kilobytes allocated at once."""
        (seconds,) = race(call, rounds=9)
        tracemalloc.start()
        call()
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return 1e6 * seconds, peak / 1000

    def row(columns):
        x = rng.standard_normal((2000, columns), np.float32)
        model = teach(ScalarMap(columns=columns), [x])
        calls = (lambda: model.quantize(x), model.quantize(x).decode, model.to_bytes)
        return [columns, *(figure / columns for call in calls for figure in cost(call))]

    header = ["Columns", "Quantize, µs", "kB", "Decode, µs", "kB", "Save, µs", "kB"]
    table("The time and memory of each column, at 2,000 rows", header, map(row, (40, 400, 4000)))


def our_times(x, rows):
    """Nanoseconds a value to learn in batches, and to quantize them."""
    batches = cut(x, rows)
    model = teach(ScalarMap(64, x[0].size), 3 * batches)
    (learn,) = race(lambda: teach(model, batches))
    (quantize,) = race(lambda: [model.quantize(batch) for batch in batches])
    return 1e9 * learn / x.size, 1e9 * quantize / x.size


def avx2():
    if platform.machine().lower() not in ("x86_64", "amd64"):
        print("Skipped: only x86 processors have AVX2.")
        return
    made = kinds(1 << 21)
    wide = rng.standard_normal((16_384, 257), np.float32)
    cases = [(name, made[name], BATCH) for name in ("Gaussian", "two far modes", "a dozen values", "random walk")]
    cases += [(f"257 columns, {rows:,} a batch", wide, rows) for rows in (256, 8192)]

    def row(name, x, rows):
        times = zip(our_times(x, rows), narrow.submit(our_times, x, rows).result(), strict=True)
        return [name, *(time for pair in times for time in pair)]

    header = ["Stream", "Learn", "With AVX2", "Quantize", "With AVX2"]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as narrow:
        with mock.patch.dict(os.environ, AVX2):
            narrow.submit(os.getpid).result()  # Starts the other process while the settings hold.
        table("This processor's own instructions, and AVX2 alone, ns a value", header, (row(*case) for case in cases))


def threads():
    batches = cut(rng.standard_normal(1 << 24, np.float32), BATCH)
    models = [ScalarMap(), ScalarMap()]
    with ThreadPoolExecutor(2) as pool:
        one, two = race(
            lambda: teach(models[0], batches), lambda: list(pool.map(teach, models, [batches] * 2)), rounds=9
        )
    table("Two maps on two threads", ["Rate over one map's"], [[2 * one / two]])


def reads():
    def rows():
        made = kinds(1 << 20)
        for name, levels in (("Gaussian", 32), ("Gaussian", 4096), ("half zeros", 32), ("16-bit audio", 256)):
            x = made[name]
            model = teach(ScalarMap(levels), [x])

            def fresh(objective, model=model, x=x):
                model.update(x[:1])
                model.quantize(x[:1000], objective=objective)

            calls = (lambda: fresh("entropy"), lambda: fresh("distortion"))
            yield [name, levels, *(1e6 * race(call, rounds=30)[0] for call in calls)]

    header = ["Stream", "Levels", "New codebook and 1,000 codes", "The same, Lloyd-Max"]
    table("Reading a map that has just changed, µs", header, rows())


if __name__ == "__main__":
    for measure in (streams, shapes, widths, avx2, threads, reads):
        if measure.__name__ in sys.argv[1:] or not sys.argv[1:]:
            measure()
