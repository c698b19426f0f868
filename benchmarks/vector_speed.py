"""Vector maps beside MiniSom, MiniBatchKMeans and faiss, on one thread: python -m benchmarks.vector_speed [PART ...]"""

import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import faiss
import numpy as np
from minisom import MiniSom
from sklearn.cluster import MiniBatchKMeans
from threadpoolctl import threadpool_limits

from benchmarks.harness import cut, race, table
from equiquant.vector import VectorMap, warm_up

RNG = np.random.default_rng(0)
BATCH = 4096
SIZES = [((16, 16), 3), ((16, 16), 16), ((32, 32), 64)]
ODD_SIZES = [((2, 2), 1), ((4, 8), 3), ((3, 3), 512), ((10, 10), 784), ((16, 16), 4096), ((64, 64), 1), ((256, 256), 3)]


def label(shape, dim):
    return f"{np.prod(shape):,} x {dim:,}"


def uniform(shape, dim, work=2**27):
    """Enough rows for about this many multiplications."""
    return RNG.random((int(np.clip(work // (np.prod(shape) * max(dim, 4)), 128, 2**19)), dim), dtype=np.float32)


def started(shape, dim, rule="dsom", rows=8192):
    model = VectorMap(dim, shape, rule)
    model.update(RNG.random((rows, dim), dtype=np.float32))
    return model


def feeding(learn, parts):
    return lambda: [learn(part) for part in parts]


def flat_index(model):
    index = faiss.IndexFlatL2(model.options.dim)
    index.add(model.codebook().values.astype(np.float32))
    return lambda rows: index.search(rows, 1)


def peers():
    def measure(shape, dim):
        x = uniform(shape, dim, 2**29)
        parts, few = cut(x, BATCH), x[:500]
        dsom, kmeans = started(shape, dim), started(shape, dim, "kmeans")
        som, minibatch = MiniSom(*shape, dim), MiniBatchKMeans(np.prod(shape), n_init=1)
        ours, theirs = race(feeding(dsom.update, parts), lambda: som.train(few, len(few)), rounds=5)
        yield from (len(x) / ours / 1e6, theirs / len(few) / (ours / len(x)))
        ours, theirs = race(feeding(kmeans.update, parts), feeding(minibatch.partial_fit, parts), rounds=5)
        yield from (len(x) / ours / 1e6, theirs / ours)
        ours, theirs = race(feeding(kmeans.quantize, [x]), feeding(flat_index(kmeans), [x]), rounds=5)
        yield from (len(x) / ours / 1e6, theirs / ours)

    header = ["Units x dim", "dsom", "over MiniSom", "kmeans", "over MiniBatchKMeans", "quantize", "over faiss"]
    table("Million rows a second", header, ([label(*size), *measure(*size)] for size in SIZES))


def rules():
    def rates(rule, shape, dim):
        x = RNG.random((512 if rule == "neural-field" else 20_000, dim), dtype=np.float32)
        rested = started(shape, dim, rule, 2 * len(x))
        fresh, later = race(lambda: started(shape, dim, rule, len(x)).codebook(), feeding(rested.update, cut(x, BATCH)))
        return [rule, " x ".join(map(str, shape)), dim, len(x) / fresh / 1e6, len(x) / later / 1e6]

    cases = [(rule, *size) for rule in ("som", "neural-gas") for size in SIZES]
    cases += [("mer", (256,), 1), ("mer", (16, 16), 2), ("mer", (6, 6, 6), 3), ("neural-field", (16, 16), 2)]
    header = ["Rule", "Lattice", "dim", "From empty", "At rest"]
    table("The other rules, million rows a second", header, (rates(*case) for case in cases))


def shapes():
    def measure(shape, dim):
        x = uniform(shape, dim)
        model, som = started(shape, dim, rows=4096), MiniSom(*shape, dim)
        few = x[:100]
        for size in 1, len(x):
            parts = cut(x[: 1000 * size], size)
            ours, theirs = race(feeding(model.update, parts), lambda: som.train(few, len(few)))
            yield theirs / len(few) / (ours / sum(map(len, parts)))
        for size in 1, 8, 100, len(x):
            parts = cut(x[: 200 * size], size)
            ours, theirs = race(feeding(model.quantize, parts), feeding(flat_index(model), parts), rounds=5)
            yield theirs / ours

    header = ["Units x dim", "dsom, 1 row a call", "many", "quantize, 1 row a call", "8", "100", "many"]
    sizes = SIZES + ODD_SIZES
    table("Times as fast as MiniSom and faiss", header, ([label(*size), *measure(*size)] for size in sizes))


def scaling():
    def measure(rule):
        x = RNG.random((2_000_000, 3), dtype=np.float32)
        models = [started((16, 16), 3, rule) for _ in range(2)]
        with ThreadPoolExecutor(2) as pool:
            tenth, one, two = race(
                lambda: models[0].update(x[: len(x) // 10]),
                lambda: models[0].update(x),
                lambda: list(pool.map(lambda model: model.update(x), models)),
                rounds=5,
            )
        tracemalloc.start()
        models[0].update(x)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return [rule, 2 * one / two, one / tenth, peak / 1e3]

    header = ["Rule", "Rate of two maps on two threads", "Time for ten times the rows", "kB allocated at the peak"]
    table("Scaling, at 256 x 3 and 2 million rows", header, map(measure, ["dsom", "kmeans"]))


if __name__ == "__main__":
    warm_up()
    with threadpool_limits(1):
        for part in peers, rules, shapes, scaling:
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part()
