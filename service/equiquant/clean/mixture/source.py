"""What a vector map says about its clean signal: fits on demand, and keeps the fit while it holds."""

import math
import threading
from typing import NamedTuple

import numpy as np
from scipy.linalg import norm

from equiquant.clean.mixture.centring import Centred, probe
from equiquant.clean.mixture.detection import STANDARD_ERRORS, why_silent
from equiquant.clean.mixture.model import CleanModel
from equiquant.clean.mixture.threads import one_thread
from equiquant_api.arrays import Array, Floats
from equiquant_api.checks import Channel
from equiquant_api.errors import NotReady, empty_channel

# The shares of a sample that may change before the model is fitted again, and before new components are tried.
REFIT_TURNOVER = 1 / 16  # This would move a fit by about a third of its own error.
EXPLORE_TURNOVER = 1 / 2
FARTHER = math.log(1.5)  # One new row that lies this much farther out than any before is reason enough for both.


class Levels(NamedTuple):
    """The figures of a report. One that cannot be had is None."""

    noise_level: float | None
    snr_db: float | None
    not_ready: str | None


@one_thread()
def measure(observed: Floats, noise: Floats) -> Levels:
    """The levels for a sample of each channel. They need no fit."""
    centred_noise = Centred.of(noise) if len(noise) else None
    noise_level = _level(centred_noise) if centred_noise else None
    if not (centred_noise and len(observed)):
        return Levels(noise_level, None, _why_empty(observed, noise))
    centred_observed = Centred.of(observed)
    silence = why_silent(centred_observed, centred_noise)
    observed_level = _level(centred_observed)
    if silence or not noise_level or observed_level <= noise_level:
        return Levels(noise_level, None, silence)
    observed_db = 20 * (math.log10(observed_level) - math.log10(noise_level))
    return Levels(noise_level, observed_db + 10 * math.log10(1 - (noise_level / observed_level) ** 2), None)


def _level(channel: Centred) -> float:
    """The root of the columns' mean variance."""
    offsets = channel.offsets - (channel.offsets / len(channel.offsets)).sum(axis=0)
    return float(norm(offsets.ravel("K") / math.sqrt(offsets.size)))  # SciPy's norm of a vector cannot overflow.


def _why_empty(observed: Floats, noise: Floats) -> str | None:
    for channel, rows in ("observed", observed), ("noise", noise):
        if not len(rows):
            return empty_channel(channel)
    return None


class _Memory:
    """Enough of the sample that a model was fitted to, to tell whether a later one still agrees with it."""

    def __init__(self, model: CleanModel, rows: Floats, channel: Channel) -> None:
        self._model = model
        self._channel: Channel = channel
        self._fingerprints = _fingerprints(rows)
        self._oddness = model.oddness(probe(rows), channel)

    def agrees(self, rows: Floats, turnover: float) -> bool:
        """Whether at most this share of the rows has changed, and the new ones are like the old."""
        known = len(self._fingerprints)
        changed = np.ones(len(rows), bool)
        changed[:known] = _fingerprints(rows[:known]) != self._fingerprints[: len(rows)]
        count = int(np.count_nonzero(changed))
        if max(count, known - len(rows)) > turnover * known:
            return False
        if not count:
            return True
        oddness = self._model.oddness(rows[changed], self._channel)
        errors = self._oddness.std(axis=0) * math.sqrt(1 / count + 1 / len(self._oddness))
        shifted = np.abs(oddness.mean(axis=0) - self._oddness.mean(axis=0)) > STANDARD_ERRORS * errors
        return not (shifted.any() or np.any(oddness > self._oddness.max(axis=0) + FARTHER))


def _fingerprints(rows: Floats) -> Array:
    """A sum of each row's bits, in which each column has another odd factor."""
    return np.asarray(rows.view(np.uint64) @ np.arange(1, 2 * rows.shape[1], 2, dtype=np.uint64))


class _Solution:
    def __init__(self, model: CleanModel, observed: Floats, noise: Floats) -> None:
        self.model = model
        self._observed = _Memory(model, observed, "observed")
        self._noise = _Memory(model, noise, "noise")

    def holds(self, observed: Floats, noise: Floats, turnover: float) -> bool:
        return self._observed.agrees(observed, turnover) and self._noise.agrees(noise, turnover)


class CleanSource:
    """Safe across threads. Callers wait for one another's fit, and for nothing else."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last: _Solution | None = None
        self._explored: _Solution | None = None
        """The last for which new components were tried."""

    def model(self, observed: Floats, noise: Floats) -> CleanModel:
        """The model for a sample of each channel: the very same object for as long as it holds."""
        if emptiness := _why_empty(observed, noise):
            raise NotReady(emptiness)
        with self._lock, one_thread():
            if self._last and self._last.holds(observed, noise, REFIT_TURNOVER):
                return self._last.model
            centred = Centred.of(observed), Centred.of(noise)
            if silence := why_silent(*centred):
                raise NotReady(silence)
            explore = not (self._explored and self._explored.holds(observed, noise, EXPLORE_TURNOVER))
            model = CleanModel.fit(observed, *centred, self._last.model if self._last else None, explore)
            self._last = _Solution(model, observed, noise)
            if explore:
                self._explored = self._last
            return model
