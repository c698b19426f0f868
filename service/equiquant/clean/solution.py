"""One column's solve: its clean distribution or why it has none, and its denoising curve."""

from functools import cached_property

from equiquant.clean.channels import Channels
from equiquant.clean.curves import Bounds, clipped
from equiquant.clean.denoising.curve import fitted_curve, passing_curve, silent_curve, silent_gain
from equiquant.clean.denoising.denoiser import Table
from equiquant.clean.detection import NO_SIGNAL, NOISE_IS_WIDER, is_much_wider, why_silent
from equiquant.clean.fit.likelihood import likelihood
from equiquant.clean.fit.model_selection import NO_FITS, AllFits
from equiquant.clean.landmarks import Landmarks
from equiquant.clean.paper.cepstrum import cepstrum
from equiquant.clean.paper.shortcut import shortcut
from equiquant.distribution import Distribution
from equiquant_api.checks import Method
from equiquant_api.errors import NotReady

# From this gain on, an undetected signal may be within 5 dB of the noise.
DOUBTFUL_GAIN = 0.25


class Solution:
    """What one method makes of a column's channels. `earlier` are the last solve's fits, if there was one."""

    def __init__(
        self, observed: Distribution, noise: Distribution, bounds: Bounds, method: Method, levels: int, earlier: AllFits
    ) -> None:
        self._observed_landmarks = Landmarks(observed)
        self._noise_landmarks = Landmarks(noise)
        self.channels = Channels.of(observed, noise, bounds)
        self._table: Table | None = None
        self.fits = NO_FITS
        """The next solve starts from these."""
        self.refusal = why_silent(self.channels.observed, self.channels.noise)
        """Why there is no clean distribution, or None if there is one."""
        if self.refusal:
            return
        try:
            self._estimate = self._infer(method, levels, earlier)
        except NotReady as refusal:
            self.refusal = str(refusal)
            return
        self._clean = self.channels.admissible(self._estimate)
        if self.channels.grids:
            self._clean = clipped(self.channels.grids.clean.spelled_like(self._clean, observed), bounds)

    def holds_for(self, observed: Distribution, noise: Distribution) -> bool:
        """Whether a new solve would be no better."""
        return self._observed_landmarks.hold_for(observed) and self._noise_landmarks.hold_for(noise)

    @property
    def clean(self) -> Distribution:
        """The clean distribution. Raises `NotReady` if there is none."""
        if self.refusal:
            raise NotReady(self.refusal)
        return self._clean

    @property
    def smooth_clean(self) -> Distribution:
        """The clean distribution before it is rounded to the data's grid, if there is one."""
        return self._estimate if self.channels.grids else self.clean

    @property
    def is_silent(self) -> bool:
        """Whether the clean signal may pass for a constant: none was detected, and the channels are about as wide."""
        observed, noise = self.channels.observed, self.channels.noise
        if self.refusal == NOISE_IS_WIDER and is_much_wider(noise, observed):
            return False
        return self.refusal in (NO_SIGNAL, NOISE_IS_WIDER) and not is_much_wider(observed, noise)

    @property
    def table(self) -> Table:
        """The denoiser's curve. A column without a clean distribution has one too."""
        if self._table is None:  # Before Python 3.12, `cached_property` would make all columns wait for one lock.
            self._table = self._new_table()
        return self._table

    def _new_table(self) -> Table:
        if self.refusal is None:
            return fitted_curve(self.channels, self.clean)
        if self.refusal == NO_SIGNAL:
            return silent_curve(self.channels)
        # The noise channel is not the noise that is under the signal, so it cannot say what to remove.
        return passing_curve(self.channels.noise)

    @cached_property
    def denoising_refusal(self) -> str | None:
        """Why the column is not worth denoising; None if it has a signal, or may have one that is undetected."""
        if self.refusal == NO_SIGNAL and silent_gain(self.channels.observed, self.channels.noise) >= DOUBTFUL_GAIN:
            return None
        return self.refusal

    def _infer(self, method: Method, levels: int, earlier: AllFits) -> Distribution:
        if method == "shortcut":
            return shortcut(self.channels.observed, self.channels.noise)
        if method == "cepstrum":
            return cepstrum(self.channels.observed, self.channels.noise, levels)
        estimate, self.fits = likelihood(self.channels, earlier)
        return estimate
