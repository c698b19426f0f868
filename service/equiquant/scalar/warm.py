"""Compiles the kernels ahead of use."""

import numpy as np

from equiquant.distribution import Distribution
from equiquant.scalar.codebooks import codebook_of
from equiquant.scalar.map import ScalarMap
from equiquant.scalar.quantizer import ScalarQuantizer
from equiquant.scalar.rules import RULES
from equiquant.scalar.sketch import counting
from equiquant.scalar.sketch.knots import forget, prune
from equiquant_api.checks import OBJECTIVES
from equiquant_api.options import ScalarOptions
from equiquant_api.rows import RowFormat


def warm_up_counting() -> None:
    """Ready the kernels that a first update compiles last, so that another process can meet it halfway."""
    knots, masses = np.arange(8.0), np.ones(16)
    prune(knots, masses, 6)
    forget(knots, masses)
    counting.warm_up()


def warm_up_quantizing() -> None:
    """Ready the kernels that make a codebook and quantize, without those that learn."""
    ranks = np.linspace(0, 1, 9)
    book = codebook_of(Distribution(ranks, ranks, ranks), 4, "entropy")
    quantize = ScalarQuantizer(RowFormat(ScalarOptions()), [book])
    for dtype in (np.float64, np.float32):
        quantize(np.zeros(1, dtype))


def warm_up() -> None:
    """Compile every scalar kernel, or load it from the cache, so that no later call waits for that."""
    values = np.minimum(np.arange(1000), 900)  # The ties call for a search.
    for rule in RULES:
        for levels in (4, 200):  # Codes of one byte and of two.
            model = ScalarMap(levels, rule=rule)
            for samples in (values.astype(np.float32), values.astype(np.float64)):
                model.update(samples)
                model.update(samples[:2])  # A small batch goes through the queue.
                for objective in OBJECTIVES:
                    model.quantize(samples, objective=objective)

    for samples in (values.astype(np.float32), values.astype(np.float64)):
        ScalarMap().update(samples, weights=values)
    ScalarMap(half_life="auto").update(values.repeat(10))

    model = ScalarMap(complex=True)
    model.update(values + 1j * (values + 0.5))
    model.merge(model)
    model.cdf(0)
    model.report()  # It prunes the mixture of the parts.

    noise = np.random.default_rng(0).normal(size=(2, 1000))
    for samples in (noise[0], noise[0] + 1j * noise[1]):
        model = ScalarMap(complex=np.iscomplexobj(samples), sample_rate=50)  # A slow waveform needs every kernel.
        model.update(samples)
        model.denoise(samples)
        model.update(samples, "noise")
        model.denoise(samples)
