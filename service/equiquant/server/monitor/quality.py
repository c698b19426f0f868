"""How good a map's quantizers are just now."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from equiquant.kinds import Model
from equiquant.scalar import ScalarMap
from equiquant.server.registry import Batch
from equiquant.vector import VectorMap
from equiquant_api.arrays import Array
from equiquant_api.codebooks import Codebook, entropy_bits
from equiquant_api.errors import NotReady

GAUGES = {
    "code_entropy_ratio": "Entropy of recent samples' observed codes, as a share of the most that the codebook allows.",
    "drift_ratio": "The largest gap between recent samples' distribution function and the observed codebook's.",
    "distortion": "Mean squared error of recent samples after quantizing.",
    "topographic_error_ratio": "Share of a vector map's recent samples whose two nearest units are not neighbours.",
    "noise_level": "Standard deviation of the noise.",
    "snr_decibels": "Variance of the clean signal over that of the noise.",
    "mutual_information": "The bits that a noisy sample's code tells of its clean cell.",
}

MIN_RECENT_ROWS = 4096
ROWS_PER_CELL = 8  # With fewer, chance alone would take over 2% off the entropy.
BATCHES_REMEMBERED = 16


class Reading(NamedTuple):
    gauge: str
    column: int
    value: float


class Recent:
    """A thinned sample of a scalar map's latest observed rows, in its first columns."""

    def __init__(self, levels: int, columns: int) -> None:
        self._capacity, self._columns = max(MIN_RECENT_ROWS, 2 * ROWS_PER_CELL * levels), columns
        self.rows: Array = np.empty((0, columns))
        self._random = np.random.default_rng(0)

    def add(self, batches: list[Batch]) -> None:
        """Keep a random few rows of each large batch: neighbours in a real signal are alike, and a stride aliases."""
        observed = [batch.rows.values for batch in batches if batch.channel == "observed" and len(batch.rows.values)]
        share = self._capacity // BATCHES_REMEMBERED
        parts = [self.rows]
        for samples in observed[:: max(1, len(observed) // share)]:
            wanted = max(1, share // len(observed))
            picked = samples[self._random.integers(len(samples), size=wanted)] if len(samples) > wanted else samples
            parts.append(picked.reshape(len(picked), -1)[:, : self._columns].real)
        self.rows = np.concatenate(parts)[-self._capacity :]


def measure(model: Model, recent: Recent | None) -> list[Reading]:
    """Every gauge that the map is ready for. This may solve for the clean signal, so it takes a while."""
    if isinstance(model, VectorMap):
        return list(_vector(model))
    rows = recent.rows if recent else np.empty((0, 0))
    return [reading for column, samples in enumerate(rows.T) for reading in _scalar(model, column, samples)]


def _scalar(model: ScalarMap, column: int, samples: Array) -> Iterator[Reading]:
    figures: dict[str, float | None] = {}
    with suppress(NotReady):
        figures |= _fit(model.codebook(column=column), samples[np.isfinite(samples)])
    report = model.report(column)
    figures |= {
        "noise_level": report.noise_level,
        "snr_decibels": report.snr_db,
        "mutual_information": report.mutual_information,
    }
    return (Reading(gauge, column, value) for gauge, value in figures.items() if value is not None)


def _fit(book: Codebook, samples: Array) -> dict[str, float]:
    if len(samples) < ROWS_PER_CELL * len(book):
        return {}
    codes = book.quantize(samples)
    shares, best = np.bincount(codes, minlength=len(book)) / len(codes), entropy_bits(book.probabilities)
    with np.errstate(over="ignore"):
        distortion = float(np.mean((samples - book.decode(codes)) ** 2))
    return {
        "code_entropy_ratio": min(1, entropy_bits(shares) / best) if best else 1,
        "drift_ratio": float(np.abs(np.cumsum(shares - book.probabilities)).max()),
        "distortion": distortion,
    }


def _vector(model: VectorMap) -> Iterator[Reading]:
    with suppress(NotReady):
        report, best = model.report(), np.log2(model.options.units)
        yield Reading("code_entropy_ratio", 0, report.entropy / best if best else 1)
        yield Reading("distortion", 0, report.distortion)
        yield Reading("topographic_error_ratio", 0, report.topographic_error)
