"""The fitted signal and noise, and what they can say: the clean row behind a noisy one, and rows like the clean."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from equiquant.clean.mixture import shrinkage
from equiquant.clean.mixture.centring import LARGEST, Centred, radii
from equiquant.clean.mixture.coordinates import MOST_AXES, Subspace, Whitening
from equiquant.clean.mixture.density import BLOCK_ROWS, Block, Density, reach
from equiquant.clean.mixture.dither import Dither
from equiquant.clean.mixture.em import Problem
from equiquant.clean.mixture.gaussians import Mixture, with_eigenvalues
from equiquant.clean.mixture.points import Points
from equiquant.clean.mixture.search import search
from equiquant.clean.mixture.tail import Tail
from equiquant.clean.mixture.threads import one_thread
from equiquant_api.arrays import Array, Floats
from equiquant_api.checks import Channel

MOST_NOISE_COMPONENTS = 10
MOST_PAIR_VALUES = 3 * 2**16  # Pairs of components times the entries of a covariance, which is what a step costs.
SIGNAL_COMPONENTS = (16, 64)  # The limit that this cost sets is kept within these.
NARROWEST_NOISE = 0.02  # The least variance of a component of the noise, so that repeated rows leave a smooth fit.
STRAY_SHARE = 1 / 512  # At most this share of the rows are strays.
STRAY_REACH = 4.0  # A stray is this many times farther out than the other rows, and than the noise
NOISE_OUTLIERS = 4  # without this many of its farthest rows.
MOST_STRETCH = 4.0  # A last fit is no start if the coordinates have been stretched by more since.


@dataclass(frozen=True, eq=False)
class CleanModel:
    """Immutable, so any number of threads may use it at once."""

    observed_centre: Floats
    noise_centre: Floats
    whitening: Whitening
    dither: Dither
    subspace: Subspace
    signal: Mixture
    noise: Mixture
    """Both along the subspace's axes, and about the channels' centres."""
    strays: Floats
    """Observed rows so far out that the noise hardly matters to them. They stand for themselves, and bend no fit."""
    stray_share: float

    @classmethod
    def fit(
        cls, rows: Floats, observed: Centred, noise: Centred, last: "CleanModel | None" = None, explore: bool = True
    ) -> Self:
        """Fit the observed `rows`, which `observed` has centred.

        Args:
            last: A model to start from.
            explore: Whether to try other components than it has.
        """
        # In many dimensions the rows that a whitening came from look whiter than any others, so half are kept apart.
        halved = rows.shape[1] > MOST_AXES
        whitening = Whitening.of(observed, noise, np.s_[::2] if halved else np.s_[:])
        dither = Dither.of(observed, noise, whitening.units)
        white_observed, white_noise = map(whitening.whiten, dither.added(observed, noise))
        usual_noise = noise.usual
        if halved:
            white_noise = white_noise[1::2]
            usual_noise = usual_noise[1::2]
        stray = _strays(white_observed, white_noise)
        if stray.any():
            white_observed = white_observed[~stray]
        subspace = Subspace.of(white_observed, white_noise[usual_noise])
        signal_start, noise_start = last._starts(observed, noise, whitening, subspace) if last else (None, None)
        noise_mixture = _fit_noise(white_noise @ subspace.axes, noise_start, explore)
        signal = _fit_signal(Points(white_observed @ subspace.axes), noise_mixture, signal_start, explore)
        return cls(
            observed_centre=observed.centre,
            noise_centre=noise.centre,
            whitening=whitening,
            dither=dither,
            subspace=subspace,
            signal=signal,
            noise=noise_mixture,
            strays=rows[stray],
            stray_share=float(stray.mean()),
        )

    @one_thread()
    @np.errstate(over="ignore")
    def denoise(self, rows: Array) -> Floats:
        """The posterior mean of the clean row behind each finite one.

        It is found as the row less the posterior mean of its noise. So a row keeps all its digits, and where the model
        does not apply, all that is taken away is the noise's mean.
        """
        cleaned = np.empty(rows.shape)
        for first in range(0, len(rows), BLOCK_ROWS):
            part = np.s_[first : first + BLOCK_ROWS]
            noise = self.whitening.restore(self._white_noise(self._white(rows[part], self.observed_centre)))
            cleaned[part] = rows[part] - (self.noise_centre + self.dither.real_shares * noise)
        return cleaned

    @one_thread()
    @np.errstate(over="ignore")
    def draw(self, count: int, random: np.random.Generator) -> Floats:
        """Rows of the clean signal."""
        white = self.signal.draw(count, random) @ self.subspace.axes.T
        if others := self.subspace.others:
            white += random.standard_normal(white.shape) @ others.signal_deviations
        rows = self.whitening.restore(white) + self.observed_centre
        stray = np.flatnonzero(random.random(count) < self.stray_share)
        if len(stray):
            rows[stray] = random.choice(self.strays, len(stray))
        return np.asarray(np.nan_to_num(rows - self.noise_centre, copy=False))

    def oddness(self, rows: Floats, channel: Channel) -> Floats:
        """How far out each row lies, in a column for each measure: from the centre, and from the nearest component."""
        if channel == "noise":
            return np.log1p(radii(self._white(rows, self.noise_centre)))[:, None]
        white = self._white(rows, self.observed_centre)
        along = white @ self.subspace.axes
        blocks = (Block(along[first : first + BLOCK_ROWS]) for first in range(0, len(rows), BLOCK_ROWS))
        squares = np.concatenate([self._density.likelihoods(block).squares[: block.count] for block in blocks])
        return np.log1p(np.column_stack([radii(white), np.sqrt(squares)]))

    def _starts(
        self, observed: Centred, noise: Centred, whitening: Whitening, subspace: Subspace
    ) -> tuple[Mixture, Mixture] | tuple[None, None]:
        """The signal and the noise in a later fit's coordinates, unless those are too different."""

        def project(offsets: Floats) -> Floats:
            return whitening.whiten(offsets) @ subspace.axes

        matrix = project(self.whitening.restore(self.subspace.axes.T))
        if np.abs(matrix).max() > MOST_STRETCH:
            return None, None
        observed_shift = project(self.observed_centre[None] - observed.centre)[0]
        noise_shift = project(self.noise_centre[None] - noise.centre)[0]
        return self.signal.mapped(matrix, observed_shift - noise_shift), self.noise.mapped(matrix, noise_shift)

    def _white(self, rows: Array, centre: Floats) -> Floats:
        return self.whitening.whiten(np.asarray(rows, np.float64).clip(-LARGEST, LARGEST) - centre)

    def _white_noise(self, white: Floats) -> Floats:
        block = Block(white @ self.subspace.axes)
        found = self._density.likelihoods(block)
        noise = self._density.blend(block, found, *self._noise_given_pair)
        noise *= _trust(found.squares[: len(white)], self.signal.dim)
        noise = noise @ self.subspace.axes.T
        if others := self.subspace.others:
            squares = np.einsum("ij,ij->i", white, white @ others.precisions)
            noise += (white @ others.noise_shares) * _trust(squares, white.shape[1])
        return np.asarray(noise)

    @cached_property
    def _density(self) -> Density:
        return Density(self.signal.plus(self.noise))

    @cached_property
    def _noise_given_pair(self) -> tuple[Array, Array]:
        """For each pair, the gain and intercept of a row's expected noise: n + N T^-1 (row - the pair's mean)."""
        # Along a direction in which the noise does not vary, the least width must not be taken for noise.
        real = with_eigenvalues(
            self.noise.covariances, lambda values: np.where(values > 1.5 * NARROWEST_NOISE, values, 0)
        )
        gains = np.tile(real, (len(self.signal), 1, 1)) @ self._density.precisions
        return gains.astype(np.float32), np.tile(self.noise.means, (len(self.signal), 1)).astype(np.float32)


def _trust(squares: Array, dim: int) -> Floats:
    """The share of each row's estimated noise to take away: all of it, but quickly less beyond what was seen."""
    limit = reach(dim)
    return np.asarray((limit / np.maximum(squares, limit))[:, None] ** 2)


def _strays(observed: Floats, noise: Floats) -> Array:
    """Which white rows lie far beyond both the noise and nearly all other rows."""
    lengths = radii(observed)
    bulk = np.quantile(lengths, 1 - STRAY_SHARE, method="lower")
    tail = Tail.of(noise)
    noise_reach = tail.reach if tail else np.sort(radii(noise))[-NOISE_OUTLIERS - 1 :][0]
    return np.asarray(lengths > STRAY_REACH * max(bulk, noise_reach))


def _fit_noise(rows: Floats, start: Mixture | None, explore: bool) -> Mixture:
    points = Points(rows)
    blur = Mixture.single(np.zeros(points.dim), NARROWEST_NOISE * np.eye(points.dim))
    most = min(max(points.count // (shrinkage.ROWS_PER_AXIS * points.dim), 1), MOST_NOISE_COMPONENTS)
    fitted = search(Problem(points, blur, shrinkage.of_noise), most, start, explore)
    if tail := Tail.of(rows):
        fitted = tail.added_to(fitted)
    return fitted.widened(NARROWEST_NOISE + points.lost_variance)


def _fit_signal(points: Points, noise: Mixture, start: Mixture | None, explore: bool) -> Mixture:
    most = int(np.clip(MOST_PAIR_VALUES // (len(noise) * points.dim**2), *SIGNAL_COMPONENTS))
    return search(Problem(points, noise.widened(-points.lost_variance), shrinkage.of_signal), most, start, explore)
