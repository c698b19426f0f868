"""A vector map's clean codebook and denoiser, from the model of its clean signal."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from equiquant.clean.mixture.model import CleanModel
from equiquant.vector.channel import train
from equiquant_api.arrays import Floats
from equiquant_api.codebooks import VectorCodebook
from equiquant_api.limits import CHUNK_BYTES
from equiquant_api.options import VectorOptions
from equiquant_api.rows import RowFormat
from equiquant_api.samples import Samples

Draw = Callable[[int, np.random.Generator], Floats]
"""Gives so many rows of a source."""

# A rule learns at least this many clean rows, or this many values if the rows are wide.
TRAINING_ROWS = 65_536
TRAINING_VALUES = 2**22
SLOW_TRAINING_ROWS = {"neural-field": 8192}  # Its field settles anew for each row, and is in order after these.
ROWS_PER_UNIT = 128  # A large map learns this many, though no more than it has seen, so that it takes no longer.


def drawn_batches(draw: Draw, count: int, dim: int, seed: int | None) -> Iterator[Floats]:
    """So many rows in all, in batches that each fit a message. There is always a first."""
    random = np.random.default_rng(seed)
    size = CHUNK_BYTES // (8 * dim)
    for first in range(0, max(count, 1), size):
        yield draw(min(size, count - first), random)


class CleanCodebooks:
    """Trains the map's rule on rows from a model, and keeps the codebook for as long as the model stays the same."""

    def __init__(self, options: VectorOptions) -> None:
        self._options = options
        self._lock = threading.Lock()
        self._last: tuple[CleanModel, VectorCodebook] | None = None

    def of(self, model: CleanModel, observed_rows: int) -> VectorCodebook:
        with self._lock:
            if self._last is None or self._last[0] is not model:
                self._last = model, self._train(model, observed_rows)
            return self._last[1]

    def _train(self, model: CleanModel, observed_rows: int) -> VectorCodebook:
        options = self._options
        fewest = min(SLOW_TRAINING_ROWS.get(options.rule, TRAINING_ROWS), TRAINING_VALUES // options.dim)
        count = max(fewest, min(ROWS_PER_UNIT * options.units, observed_rows))
        settings = dict(options.rule_options)
        if "horizon" in settings:  # The schedule must reach its end.
            settings["horizon"] = min(settings["horizon"], count)
        if "half_life" in settings:  # The model has faded already, and its rows do not drift.
            settings["half_life"] = None
        options = options.model_copy(update={"rule_options": settings})
        return train(options, drawn_batches(model.draw, count, options.dim, options.seed))


@dataclass(frozen=True)
class VectorDenoiser:
    """Maps noisy rows to estimates of the clean ones. It never changes, whatever its map learns later."""

    row_format: RowFormat
    model: CleanModel

    def __call__(self, samples: Samples) -> Floats:
        checked = self.row_format.check(samples)
        rows = checked.reshape(-1, self.row_format.options.width)
        finite = np.isfinite(rows).all(axis=1)
        if finite.all():
            return self.model.denoise(rows).reshape(checked.shape)
        cleaned = np.full(rows.shape, np.nan)
        cleaned[finite] = self.model.denoise(rows[finite])
        return cleaned.reshape(checked.shape)
