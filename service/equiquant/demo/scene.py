"""A made-up recording: a tune with rests, in a room whose noise changes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from equiquant_api.arrays import Floats

RATE = 16_000
ROOM_SECONDS = 15  # How long each kind of noise lasts.
NOTE_SECONDS = 0.25
NOTES_A_PHRASE, RESTS_A_PHRASE = 4, 3
PITCHES = 220 * 2 ** (np.array([0, 3, 5, 7, 10, 12]) / 12)  # A minor pentatonic scale, in hertz.
HARMONICS = np.arange(1, 7)


class Room(NamedTuple):
    name: str
    level: float
    """The noise's standard deviation."""
    shape: Callable[[Floats], Floats]
    """The noise's amplitude at each frequency, up to a factor."""


ROOMS = (
    Room("a quiet hiss", 0.03, np.ones_like),
    Room("a loud hiss", 0.12, np.ones_like),
    Room("a fan", 0.08, lambda hertz: 1 / np.hypot(1, hertz / 500)),
)


class Scene(NamedTuple):
    """One room's stretch of the recording."""

    room: Room
    tune: Floats
    noise: Floats

    @property
    def noisy(self) -> Floats:
        return self.tune + self.noise


def scene(number: int) -> Scene:
    """The scenes go through the rooms in turn. The same number gives the same samples."""
    rng = np.random.default_rng(number)
    room = ROOMS[number % len(ROOMS)]
    return Scene(room, _tune(rng), _noise(room, rng))


def _tune(rng: np.random.Generator) -> Floats:
    time = np.arange(round(NOTE_SECONDS * RATE)) / RATE
    envelope = 0.25 * np.sin(np.pi * time / NOTE_SECONDS) ** 0.5
    notes = np.zeros((round(ROOM_SECONDS / NOTE_SECONDS), len(time)))
    for index, pitch in enumerate(rng.choice(PITCHES, len(notes))):
        if index % (RESTS_A_PHRASE + NOTES_A_PHRASE) >= RESTS_A_PHRASE:
            partials = np.sin(2 * np.pi * pitch * np.outer(time, HARMONICS)) / HARMONICS
            notes[index] = envelope * partials.sum(axis=1)
    return notes.ravel()


def _noise(room: Room, rng: np.random.Generator) -> Floats:
    count = ROOM_SECONDS * RATE
    spectrum = np.fft.rfft(rng.normal(size=count)) * room.shape(np.arange(count // 2 + 1) / ROOM_SECONDS)
    noise = np.fft.irfft(spectrum)
    return np.asarray(room.level / noise.std() * noise)
