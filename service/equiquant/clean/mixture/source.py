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
from equiquant_api.errors import NotReady

TURNOVER = 1 / 16  # A fit holds until this share of a sample has changed, which moves it by a third of its own error.
FARTHER = math.log(1.5)  # Or until one new row lies this much farther out than any before.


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
            return f"the {channel} channel is empty; feed it with update(samples, channel={channel!r})"
    return None


class _Memory:
    """Enough of the sample that a model was fitted to, to tell whether a later one still agrees with it."""

    def __init__(self, model: CleanModel, rows: Floats, channel: Channel) -> None:
        self._model = model
        self._channel: Channel = channel
        self._fingerprints = _fingerprints(rows)
        self._oddness = model.oddness(probe(rows), channel)

    def agrees(self, rows: Floats) -> bool:
        known = len(self._fingerprints)
        changed = np.ones(len(rows), bool)
        changed[:known] = _fingerprints(rows[:known]) != self._fingerprints[: len(rows)]
        count = np.count_nonzero(changed)
        if max(count, known - len(rows)) > TURNOVER * known:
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


class CleanSource:
    """Safe across threads. Callers wait for one another's fit, and for nothing else."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last: tuple[CleanModel, _Memory, _Memory] | None = None

    def model(self, observed: Floats, noise: Floats) -> CleanModel:
        """The model for a sample of each channel: the very same object for as long as it holds."""
        if emptiness := _why_empty(observed, noise):
            raise NotReady(emptiness)
        with self._lock, one_thread():
            last = None
            if self._last:
                last, observed_memory, noise_memory = self._last
                if observed_memory.agrees(observed) and noise_memory.agrees(noise):
                    return last
            centred = Centred.of(observed), Centred.of(noise)
            if silence := why_silent(*centred):
                raise NotReady(silence)
            model = CleanModel.fit(observed, *centred, last)
            self._last = model, _Memory(model, observed, "observed"), _Memory(model, noise, "noise")
            return model
