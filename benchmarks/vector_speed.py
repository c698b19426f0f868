"""Vector maps beside MiniSom, MiniBatchKMeans and faiss, on one thread: python -m benchmarks.vector_speed [PART ...]

On a processor with AVX-512, each part runs a second time with every library held to AVX2. A cell then has both figures.
"""

import multiprocessing
import os
import sys
import tracemalloc
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from time import process_time
from unittest.mock import patch

import faiss
import numpy as np
from minisom import MiniSom
from sklearn.cluster import MiniBatchKMeans

from benchmarks.harness import cut, race, table, text
from equiquant.simd.lanes import LANES, MOST_LANES
from equiquant.vector import VectorMap

RNG = np.random.default_rng(0)
BATCH = 4096
SIZES = [((16, 16), 3), ((16, 16), 16), ((32, 32), 64)]
ODD_SIZES = [((2, 2), 1), ((4, 8), 3), ((3, 3), 512), ((10, 10), 784), ((16, 16), 4096), ((64, 64), 1), ((256, 256), 3)]
SEARCH_SIZES = [((2,), 300), ((2, 2), 16), ((10,), 64), ((4, 4), 128), ((40,), 1536), ((50,), 200), ((64, 64), 128)]
ENVIRONMENTS = {
    # The OpenBLAS inside faiss is older than some processors, and would take them for ones without AVX.
    "AVX-512": {"OPENBLAS_CORETYPE": "SkylakeX"},
    "AVX2": {
        "NUMBA_CPU_NAME": "haswell",
        "NUMBA_CPU_FEATURES": "",  # Without this numba keeps the host's features, whatever the name.
        "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
        "FAISS_SIMD_LEVEL": "AVX2",
        "OPENBLAS_CORETYPE": "Haswell",
    },
}

race_on_one_thread = partial(race, rounds=5, clock=process_time)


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


def over_faiss(model, parts):
    ours, theirs = race_on_one_thread(feeding(model.quantize, parts), feeding(flat_index(model), parts))
    return len(parts) * len(parts[0]) / ours, theirs / ours


def peers():
    def measure(shape, dim):
        x = uniform(shape, dim, 2**28)
        parts, few = cut(x, BATCH), x[:500]
        dsom, kmeans = started(shape, dim), started(shape, dim, "kmeans")
        som, minibatch = MiniSom(*shape, dim), MiniBatchKMeans(np.prod(shape), n_init=1)
        ours, theirs = race_on_one_thread(feeding(dsom.update, parts), lambda: som.train(few, len(few)))
        yield from (len(x) / ours / 1e6, theirs / len(few) / (ours / len(x)))
        ours, theirs = race_on_one_thread(feeding(kmeans.update, parts), feeding(minibatch.partial_fit, parts))
        yield from (len(x) / ours / 1e6, theirs / ours)
        rate, ratio = over_faiss(kmeans, [x])
        yield from (rate / 1e6, ratio)

    header = ["Units x dim", "dsom", "over MiniSom", "kmeans", "over MiniBatchKMeans", "quantize", "over faiss"]
    return "Million rows a second", header, [[label(*size), *measure(*size)] for size in SIZES]


def rules():
    def rates(rule, shape, dim):
        x = RNG.random((512 if rule == "neural-field" else 20_000, dim), dtype=np.float32)
        rested = started(shape, dim, rule, 2 * len(x))
        fresh, later = race_on_one_thread(
            lambda: started(shape, dim, rule, len(x)).codebook(), feeding(rested.update, cut(x, BATCH)), rounds=3
        )
        return [rule, label(shape, dim), len(x) / fresh / 1e6, len(x) / later / 1e6]

    cases = [(rule, *size) for rule in ("som", "neural-gas") for size in SIZES]
    cases += [("mer", (256,), 1), ("mer", (16, 16), 2), ("mer", (6, 6, 6), 3), ("neural-field", (16, 16), 2)]
    header = ["Rule", "Units x dim", "From empty", "At rest"]
    return "The other rules, million rows a second", header, [rates(*case) for case in cases]


def shapes():
    def measure(shape, dim):
        x = uniform(shape, dim, 2**25)
        model, som = started(shape, dim, rows=2048), MiniSom(*shape, dim)
        few = x[:30]
        for size in 1, len(x):
            parts = cut(x[: 300 * size], size)
            ours, theirs = race_on_one_thread(feeding(model.update, parts), lambda: som.train(few, len(few)), rounds=3)
            yield theirs / len(few) / (ours / sum(map(len, parts)))

    header = ["Units x dim", "1 row a call", "Many"]
    return "dsom, times as fast as MiniSom", header, [[label(*size), *measure(*size)] for size in SIZES + ODD_SIZES]


def nearest():
    def measure(shape, dim):
        model = started(shape, dim, rows=2048)
        work = np.prod(shape) * max(dim, 32)  # For one row.
        x = RNG.random((int(np.clip(min(2**31 // work, 2**25 // dim), 1000, 100_000)), dim), dtype=np.float32)
        for size in 8, 100, 1000, len(x):
            calls = int(np.clip(2**26 // (work * size), 1, 30))
            yield over_faiss(model, cut(x[: calls * size], size))[1]
        yield len(x)

    header = ["Units x dim", "8 rows a call", "100", "1,000", "Many", "Many is"]
    sizes = sorted(SIZES + ODD_SIZES + SEARCH_SIZES, key=lambda size: (np.prod(size[0]), size[1]))
    return "quantize, times as fast as faiss", header, [[label(*size), *measure(*size)] for size in sizes]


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
    return "Scaling, at 256 x 3 and 2 million rows", header, [measure("dsom"), measure("kmeans")]


def run(parts, environment):
    """The parts' tables, from a new process, since the libraries read their environment once."""
    with patch.dict(os.environ, environment), ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return [process.submit(part).result() for part in parts]


def joined(cells):
    """One cell of a table, from that of each run."""
    return " / ".join(map(text, cells)) if isinstance(cells[0], float) else cells[0]


def main(names):
    parts = [part for part in (peers, rules, shapes, nearest, scaling) if part.__name__ in names or not names]
    environments = ENVIRONMENTS if LANES == MOST_LANES else {"this processor": {}}
    runs = [run(parts, environment) for environment in environments.values()]
    for tables in zip(*runs, strict=True):
        title, header, _ = tables[0]
        rows_by_run = zip(*(rows for _, _, rows in tables), strict=True)
        rows = [[joined(cells) for cells in zip(*rows, strict=True)] for rows in rows_by_run]
        table(f"{title}, with {' / '.join(environments)}", header, rows)


if __name__ == "__main__":
    main(sys.argv[1:])
