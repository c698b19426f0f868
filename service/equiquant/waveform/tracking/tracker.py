"""The tracker of one column."""

from typing import Self

import numpy as np

from equiquant import snapshot
from equiquant.jit import kernel
from equiquant.waveform.frames import LEAST_COVERAGE, Frames
from equiquant.waveform.framing import Framing
from equiquant.waveform.tracking import floor, noise
from equiquant.waveform.tracking.outlook import Outlook, look_out
from equiquant.waveform.tracking.review import review
from equiquant.waveform.tracking.state import LEAST_RECENT_FRAMES, Pace, State, pace_of
from equiquant_api.arrays import Array, Floats
from equiquant_api.checks import Channel

# A frame looks like noise if its kurtosis, over Gaussian noise's, lies between a carrier's and that of an ECG's spikes.
LEAST_KURTOSIS = 0.72
GREATEST_KURTOSIS = 1.5

# Below the first activity a frame is quiet, and teaches the noise's spectrum. Its distribution is taught by all frames
# below the second, the pauses, since the quiet ones alone would understate a noise that varies.
QUIET_ACTIVITY = 1.35
PAUSE_ACTIVITY = 2.0
# A quiet frame rests on the floor above this activity. An echo sinks through it.
RESTING_ACTIVITY = 0.6

NO_OUTLOOK = Outlook.empty(0, 0)
SCRATCH_ROWS = 2

# The arrays and the status fields that go with each channel. A proof concerns both, and goes when either does.
ARRAYS_OF = {
    "observed": ("spans", "minima", "smoothed", "excess", "floor", "line_spans", "signal"),
    "noise": ("recent", "earlier", "settled", "labels", "bursts"),
}
NOISE_COUNTS = ("recent_frames", "settled_frames", "label_frames", "burst_frames")
STATUS_OF = {
    "observed": ("frames", "activity", "rest", "signal_frames"),
    "noise": ("labelled", "noise_like", *NOISE_COUNTS, "mean_real", "mean_imag"),
}
COUNTS = ("signal_frames", *NOISE_COUNTS)


class Tracker:
    """Follows the noise of one column, in a state of fixed size."""

    def __init__(self, framing: Framing, state: State | None = None) -> None:
        self._framing = framing
        self._pace = pace_of(framing)
        self._state = state or State.empty(framing.bins)

    def observe(self, frames: Frames, outlook: Outlook = NO_OUTLOOK) -> Array:
        """Learn observed frames, and say of each whether it is a pause, which is a guess until the floor is proven.

        Fills the outlook, if one is given.
        """
        pauses = np.zeros(len(frames.power), np.bool_)
        _observe(self._state, self._pace, frames.power, frames.means, frames.measures, self._scratch(), pauses, outlook)
        return pauses

    def label(self, frames: Frames) -> None:
        """Learn frames that are known to hold noise alone."""
        _label(self._state, self._pace, frames.power, frames.means, frames.measures, self._scratch())
        self._state.earlier.fill(0)

    @property
    def labelled(self) -> bool:
        """Whether the noise channel has given a frame."""
        return bool(self._status["labelled"])

    @property
    def proven(self) -> bool:
        """Whether a signal has come and gone above the floor."""
        return bool(self._status["proven"])

    def noise_power(self) -> Floats | None:
        """The recent noise in each bin, or None while nothing has looked like noise."""
        noise_like = self._status["noise_like"] or (
            self._status["frames"] >= LEAST_RECENT_FRAMES and self._state.spans[-1]["noise_like"]
        )
        if not (self.labelled or noise_like):
            return None
        earlier = self._state.earlier
        return np.asarray((self._state.recent + earlier.sum(axis=0)) / (1 + earlier.any(axis=1).sum()))

    def are_level(self, means: Array) -> Array:
        """Which frames with these means lie at the noise's level, as that is known now."""
        mean = complex(self._status["mean_real"], self._status["mean_imag"])
        return np.asarray(np.abs(means - mean) ** 2 <= noise.LEVEL_DEVIATIONS**2 * self._state.floor.mean())

    def signal_power(self) -> Floats:
        """The usual power above the floor in each bin."""
        return self._state.signal.clip(min=0)

    def break_off(self) -> None:
        """Say that the next frames do not continue the last, so that no proof is pieced together from both."""
        self._state.spans["noise_like"] = 0

    def copy(self) -> Self:
        return type(self)(self._framing, State(*[array.copy() for array in self._state]))

    def take_channel(self, other: Self, channel: Channel) -> None:
        """Replace what one channel taught with another tracker's. Noise that it has proven counts as labelled."""
        for name in ARRAYS_OF[channel]:
            getattr(self._state, name)[:] = getattr(other._state, name)
        for name in STATUS_OF[channel]:
            self._status[name] = other._status[name]
        if channel == "noise":
            self._status["labelled"] = other.labelled or other.proven
            if other.proven and not other.labelled:
                self._state.labels[:] = other._state.settled
                self._status["label_frames"] = other._status["settled_frames"]
        inherits_proof = channel == "observed" and other.proven
        self._status["proven"] = inherits_proof
        self._state.ceiling[:] = other._state.ceiling if inherits_proof else 0

    def merge(self, other: Self) -> None:
        """Average the two trackers' means, each by the frames that it holds. The last frames stay this one's."""
        ours, theirs = self._status, other._status
        if not ours["frames"]:
            for name in ("spans", "minima", "smoothed", "excess", "line_spans"):
                getattr(self._state, name)[:] = getattr(other._state, name)
            for name in ("activity", "rest"):
                ours[name] = theirs[name]
        share = self._share_of(other, "frames")
        self._average(other, share, "floor")
        self._average(other, self._share_of(other, "signal_frames"), "signal")
        self._average(other, self._share_of(other, "recent_frames", of_noise=True), "recent")
        self._state.earlier.fill(0)
        share = self._share_of(other, "settled_frames", of_noise=True)
        self._average(other, share, "settled")
        self._average(other, self._share_of(other, "burst_frames", of_noise=True), "bursts")
        self._average(other, self._share_of(other, "label_frames"), "labels")
        if self.labelled != other.labelled:  # A level that was only found may be the signal's baseline.
            share = float(other.labelled)
        for name in ("mean_real", "mean_imag"):
            ours[name] += share * (theirs[name] - ours[name])
        np.maximum(self._state.ceiling, other._state.ceiling, out=self._state.ceiling)
        for name in ("labelled", "proven", "noise_like", *COUNTS):
            ours[name] = max(ours[name], theirs[name])
        ours["frames"] = ours["frames"] or theirs["frames"]

    def arrays(self) -> dict[str, Floats]:
        return {name: array.view(np.float64) for name, array in self._state._asdict().items()}

    def restore(self, arrays: dict[str, Floats]) -> None:
        """Take arrays of the shapes that `arrays` gives."""
        for name, target in self.arrays().items():
            target[:] = arrays[name]
            snapshot.require(name in ("status", "signal") or target.min() >= 0, f"{name} is negative")
        counts = [self._status[name] for name in self._status.dtype.names or () if not name.startswith("mean")]
        snapshot.require(min(counts) >= 0, "a count of frames is negative")

    @property
    def _status(self) -> np.void:
        status: np.void = self._state.status[0]
        return status

    def _scratch(self) -> Floats:
        return np.empty((SCRATCH_ROWS, self._framing.bins))

    def _share_of(self, other: Self, count: str, of_noise: bool = False) -> float:
        """The other's share in a merged mean. Noise that is only a guess gives way to noise that is known."""
        sure, other_sure = (tracker.labelled or tracker.proven for tracker in (self, other))
        if of_noise and sure != other_sure:
            return float(other_sure)
        theirs = float(other._status[count])
        return theirs / (self._status[count] + theirs) if theirs else 0.0

    def _average(self, other: Self, share: float, name: str) -> None:
        ours = getattr(self._state, name)
        ours += share * (getattr(other._state, name) - ours)


@kernel()
def _observe(
    state: State,
    pace: Pace,
    power: Floats,
    means: Array,
    measures: Array,
    scratch: Floats,
    pauses: Array,
    outlook: Outlook,
) -> None:
    status = state.status[0]
    evidence = scratch[1]
    for t in range(len(power)):
        frame, measure = power[t], measures[t]
        # Once there is known to be noise, digital silence is a muted input. Before that it shows that there is none.
        muted = measure.silent and (status.proven > 0 or status.labelled > 0)
        if measure.coverage >= LEAST_COVERAGE and not muted:
            noise_like = LEAST_KURTOSIS < measure.kurtosis < GREATEST_KURTOSIS and not measure.silent
            floor.smooth(state, pace, frame, noise_like, scratch)
            activity = floor.judge(state, frame, scratch[0], evidence)
            quiet = activity < QUIET_ACTIVITY
            status.rest = status.rest + 1 if quiet and activity > RESTING_ACTIVITY else 0.0
            state.spans[-1].rest = max(state.spans[-1].rest, status.rest)
            if not quiet:
                floor.follow_signal(state, pace, frame)
            if not floor.only_labels(state):
                floor.follow_recent(state, pace, frame, evidence, quiet)
            floor.follow_floor(state, pace, frame, evidence, quiet)
            pauses[t] = activity < PAUSE_ACTIVITY and not measure.silent and noise.floor_is_noise(state)
            level = noise.is_level(state, means[t])
            if pauses[t] and quiet:
                noise.doubt_settled(state)
                noise.settle(state, pace, frame, state.floor, scratch)
                if level:
                    noise.follow_mean(state, means[t], 1 / status.settled_frames)
                elif (
                    not status.proven or status.settled_frames == 1
                ):  # With only a guess at the level, take the newest.
                    noise.follow_mean(state, means[t], 1.0)
            pauses[t] = pauses[t] and level
            status.frames += 1
            if status.frames % pace.span == 0:
                review(state, pace, scratch)
        if len(outlook.floor):
            look_out(state, outlook, t)


@kernel()
def _label(state: State, pace: Pace, power: Floats, means: Array, measures: Array, scratch: Floats) -> None:
    status = state.status[0]
    recent, labels = state.recent, state.labels
    for t in range(len(power)):
        if measures[t].coverage < LEAST_COVERAGE:
            continue
        # What was found so far may be a signal that never pauses, or a plateau of one.
        if not status.labelled and not (status.proven and noise.is_level(state, means[t])):
            status.settled_frames = 0
            status.burst_frames = 0
            status.recent_frames = 0
        status.labelled = 1
        noise.settle(state, pace, power[t], state.settled, scratch)
        noise.follow_mean(state, means[t], 1 / status.settled_frames)
        status.recent_frames = min(status.recent_frames + 1, pace.recent_labelled)
        status.label_frames = min(status.label_frames + 1, pace.settled)
        for k in range(len(recent)):
            recent[k] += (power[t, k] - recent[k]) / status.recent_frames
            labels[k] += (power[t, k] - labels[k]) / status.label_frames
