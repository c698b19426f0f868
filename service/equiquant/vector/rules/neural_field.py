"""The self-organising neural field of Detorakis and Rougier, which needs no one to pick a winner.

Each sample v, scaled to the unit cube, drives a sheet of neurons from rest. At each step of the sheet's dynamics

    r = max(u, 0),   E = Ke G_0.11 * r,   H = Ki G_1 * r,   u += dt (-u + E - H + I),   I_i = 1 - mean|v - w_i|

and unit i steps by g dt E_i (v - w_i). Activity gathers in one bubble, whose units learn.
"""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from equiquant.jit import kernel
from equiquant.simd.inlining import unsigned
from equiquant.simd.lanes import (
    LANES,
    any_less,
    greater,
    lesser,
    load,
    multiply_add,
    repeat,
    runs,
    store,
)
from equiquant.vector.rules.rule import Fraction
from equiquant.vector.rules.scaling import CUBE_DIAGONAL
from equiquant.vector.rules.stepwise import Stepwise
from equiquant.vector.tiles import find_winner, pull
from equiquant_api.arrays import Array, Floats
from equiquant_api.checks import Record, check_limit
from equiquant_api.errors import InvalidArgument
from equiquant_api.options import VectorOptions

MAX_FIELD_UNITS, MAX_SIDE = 4096, 128
PUBLISHED_UNITS = 256  # The gains are stated for a 16 x 16 sheet, and its sums stand for integrals.
EXCITATION_WIDTH, INHIBITION_WIDTH = 0.11, 1.0
SATURATION = 1e6  # Holds u finite where excitation outweighs inhibition.

Gain = Annotated[float, Field(gt=0, le=1000)]


class NeuralFieldSettings(Record):
    learning_rate: Fraction = 0.002
    excitation: Gain = 0.9
    inhibition: Gain = 0.86
    time_step: Fraction = 0.05
    steps: Annotated[int, Field(ge=2, le=10_000)] = 500


class NeuralField(Stepwise[NeuralFieldSettings]):
    settings_type = NeuralFieldSettings

    def __init__(self, options: VectorOptions) -> None:
        super().__init__(options)
        height, width = options.shape
        gains = np.array([self.settings.excitation, self.settings.inhibition]) * PUBLISHED_UNITS / options.units
        self._down = (_gaussians(height) * gains).astype(np.float32)
        across = np.pad(_gaussians(width).transpose(0, 2, 1), [(0, 0), (0, 0), (0, -width % LANES)])
        self._across = runs(across.size // LANES).reshape(across.shape)
        self._across[...] = across

    @classmethod
    def settle(cls, options: VectorOptions) -> Record:
        if len(options.shape) != 2:
            raise InvalidArgument(f"a neural field is a sheet: give a shape of two axes, got {options.shape}")
        check_limit("units of a neural field", options.units, MAX_FIELD_UNITS)
        check_limit("a side of a neural field", max(options.shape), MAX_SIDE)
        return super().settle(options)

    def step(self, points: Array, done: int) -> None:
        s, side = self.settings, CUBE_DIAGONAL / math.sqrt(self.options.dim)
        dynamics = side, s.learning_rate, s.time_step, s.steps
        _step(points, self.tiles, self.squares, self.hits, self._across, self._down, dynamics)


def _gaussians(side: int) -> Floats:
    """G along one axis, by (from, to, excitation or inhibition)."""
    apart = np.subtract.outer(range(side), range(side)) / side
    values = np.exp(-0.5 * (apart[..., None] / [EXCITATION_WIDTH, INHIBITION_WIDTH]) ** 2)
    return np.where(values > 1e-12, values, 0)


@kernel()
def _settle(drive: Array, kept: Array, across: Array, down: Array, g: float, dt: float, steps: int) -> None:
    """Run the sheet under the input `drive`. `kept` gets the share of each v - w_i that the steps leave."""
    height, width, spans = len(down), len(across), across.shape[2] // LANES
    u, blurred, active = runs(height * spans), runs(2 * height * spans), np.empty(height, np.uintp)
    for run in range(height * spans):
        store(u, run, repeat(0))
        store(kept, run, repeat(1))
    for _ in range(steps):
        count = 0
        for y in range(height):  # G is separable: first along the lines that are active at all,
            fires = False
            for span in range(spans):
                fires |= any_less(0, load(u, y * spans + span))
            if fires:
                for span in range(spans):
                    E = H = repeat(0)
                    for x in range(width):
                        r = max(u[unsigned(y * spans * LANES + x)], np.float32(0))
                        E = multiply_add(load(across, 2 * x * spans + span), r, E)
                        H = multiply_add(load(across, (2 * x + 1) * spans + span), r, H)
                    store(blurred, 2 * (count * spans + span), E)
                    store(blurred, 2 * (count * spans + span) + 1, H)
                active[count] = y
                count += 1
        for y in range(height):  # then from those lines to all.
            for span in range(spans):
                E = H = repeat(0)
                for line in range(count):
                    E = multiply_add(load(blurred, 2 * (line * spans + span)), down[y, active[line], 0], E)
                    H = multiply_add(load(blurred, 2 * (line * spans + span) + 1), down[y, active[line], 1], H)
                run = y * spans + span
                change = E - H + load(drive, run) - load(u, run)
                store(u, run, lesser(multiply_add(change, dt, load(u, run)), SATURATION))
                store(kept, run, load(kept, run) * greater(1 - E * (g * dt), 0))


@kernel()
def _step(
    points: Array,
    tiles: Array,
    squares: Array,
    hits: Floats,
    across: Array,
    down: Array,
    dynamics: tuple[float, float, float, int],
) -> None:
    side, g, dt, steps = dynamics
    dim, width, pitch = tiles.shape[1], len(across), across.shape[2]
    drive, kept, values = runs(len(down) * pitch // LANES), runs(len(down) * pitch // LANES), runs(len(tiles))
    for run in range(len(drive) // LANES):
        store(drive, run, repeat(0))
    for row in range(len(points)):
        hits[find_winner(tiles, points, row, squares)[0]] += 1
        for tile in range(len(tiles)):
            total = repeat(0)
            for axis in range(dim):
                offset = load(tiles, tile * dim + axis) - points[row, axis]
                total = total + greater(offset, 0 - offset)
            store(values, tile, 1 - total * (1 / (dim * side)))
        for unit in range(len(hits)):
            drive[unit // width * pitch + unit % width] = values[unit]
        _settle(drive, kept, across, down, g, dt, steps)
        for unit in range(len(hits)):
            values[unit] = 1 - kept[unit // width * pitch + unit % width]
        for tile in range(len(tiles)):
            pull(tiles, tile, points, row, load(values, tile))
