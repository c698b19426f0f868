"""The self-organising neural field of Detorakis and Rougier, which needs no one to pick a winner.

Each sample v, scaled to the unit cube, drives a sheet of neurons from rest. At each step of the sheet's dynamics

    r = max(u, 0),   E = Ke G_0.11 * r,   H = Ki G_1 * r,   u += dt (-u + E - H + I),   I_i = 1 - mean|v - w_i|

and unit i steps by g dt E_i (v - w_i). Activity gathers in one bubble, whose units learn.

The sheet is stored line by line, and each line is padded to whole runs of lanes.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from equiquant.checkpoints import checkpoint
from equiquant.jit import kernel
from equiquant.simd.inlining import inlined, unsigned
from equiquant.simd.lanes import LANES, Lanes, any_less, greater, lesser, load, multiply_add, repeat, runs, store
from equiquant.vector.rules.rule import Fraction, MetricSettings
from equiquant.vector.rules.scaling import CUBE_DIAGONAL
from equiquant.vector.rules.stepwise.rule import StepwiseRule
from equiquant.vector.rules.stepwise.tiles import TiledUnits, find_winner, pull
from equiquant_api.arrays import Array, Floats
from equiquant_api.checks import Record, check_limit
from equiquant_api.errors import InvalidArgument
from equiquant_api.options import VectorOptions

# Each row costs hundreds of blurs of the whole sheet, so a larger one would seem to hang.
MAX_FIELD_UNITS = 4096
MAX_SIDE = 128
PUBLISHED_UNITS = 256  # The gains are stated for a 16 x 16 sheet, and its sums stand for integrals.
# The published widths of G, as shares of the sheet's side.
EXCITATION_WIDTH = 0.11
INHIBITION_WIDTH = 1.0
FAINTEST_COUPLING = 1e-12  # Less counts as 0, since products with it could be subnormal, and those are slow.
SLICE_NEURON_STEPS = 2**23  # Between two checkpoints: some tens of milliseconds.
SATURATION = 1e6  # Holds u finite where excitation outweighs inhibition.

Gain = Annotated[float, Field(gt=0, le=1000)]


class NeuralFieldSettings(MetricSettings):
    learning_rate: Fraction = 0.002
    """g."""
    excitation: Gain = 0.9
    """Ke."""
    inhibition: Gain = 0.86
    """Ki."""
    time_step: Fraction = 0.05
    """dt."""
    steps: Annotated[int, Field(ge=2, le=10_000)] = 500
    """Of the dynamics, for each row."""


class Sheet(NamedTuple):
    """The constants of the dynamics. G is separable, so it is a blur along the lines and then one between them."""

    along_lines: Array
    """float32, by (from, excitation or inhibition, to), where the last axis is a padded line."""
    between_lines: Array
    """float32, by (to, from, excitation or inhibition), with Ke and Ki in it."""
    cube_side: float
    """The side of the unit cube, in radii."""
    learning_rate: float
    time_step: float
    steps: int


class NeuralField(StepwiseRule[NeuralFieldSettings]):
    settings_type = NeuralFieldSettings

    def __init__(self, options: VectorOptions) -> None:
        super().__init__(options)
        height, width = options.shape
        padded = np.pad(_gaussians(width).transpose(0, 2, 1), [(0, 0), (0, 0), (0, -width % LANES)])
        along_lines = runs(padded.size // LANES).reshape(padded.shape)
        along_lines[...] = padded
        gains = np.array([self.settings.excitation, self.settings.inhibition]) * PUBLISHED_UNITS / options.units
        self._sheet = Sheet(
            along_lines=along_lines,
            between_lines=(_gaussians(height) * gains).astype(np.float32),
            cube_side=CUBE_DIAGONAL / math.sqrt(options.dim),
            learning_rate=self.settings.learning_rate,
            time_step=self.settings.time_step,
            steps=self.settings.steps,
        )

    @classmethod
    def settle(cls, options: VectorOptions) -> Record:
        if len(options.shape) != 2:
            raise InvalidArgument(f"a neural field is a sheet: give a shape of two axes, got {options.shape}")
        check_limit("units of a neural field", options.units, MAX_FIELD_UNITS)
        check_limit("a side of a neural field", max(options.shape), MAX_SIDE)
        return super().settle(options)

    def step(self, points: Array) -> None:
        rows = max(1, SLICE_NEURON_STEPS // (self.options.units * self.settings.steps))
        for start in range(0, len(points), rows):
            checkpoint()
            _step(points[start : start + rows], self.units, self._sheet)


def _gaussians(side: int) -> Floats:
    """G along one axis, by (one neuron, another, excitation or inhibition)."""
    apart = np.subtract.outer(range(side), range(side)) / side
    values = np.exp(-0.5 * (apart[..., None] / [EXCITATION_WIDTH, INHIBITION_WIDTH]) ** 2)
    return np.where(values > FAINTEST_COUPLING, values, 0)


@inlined
def _blur_along_lines(u: Array, sheet: Sheet, blurred: Array, firing_lines: Array) -> int:
    """Blur r along each line in which any neuron fires, and count those lines. Few do, once a bubble has formed.

    Their numbers go into `firing_lines`, and their blurs into `blurred`: for each run of a line, that of E and of H.
    """
    width = len(sheet.along_lines)
    line_runs = sheet.along_lines.shape[2] // LANES
    count = 0
    for line in range(len(sheet.between_lines)):
        fires = False
        for run in range(line_runs):
            fires |= any_less(0, load(u, line * line_runs + run))
        if not fires:
            continue
        for run in range(line_runs):
            excitation = inhibition = repeat(0)
            for x in range(width):
                r = max(u[unsigned(line * line_runs * LANES + x)], np.float32(0))
                excitation = multiply_add(load(sheet.along_lines, 2 * x * line_runs + run), r, excitation)
                inhibition = multiply_add(load(sheet.along_lines, (2 * x + 1) * line_runs + run), r, inhibition)
            pair = 2 * (count * line_runs + run)
            store(blurred, pair, excitation)
            store(blurred, pair + 1, inhibition)
        firing_lines[count] = line
        count += 1
    return count


@kernel()
def _settle_sheet(drive: Array, sheet: Sheet, remaining: Array) -> None:
    """Run the dynamics under the input I. `remaining` gets the share of each v - w_i that all the steps leave."""
    between_lines = sheet.between_lines
    height = len(between_lines)
    line_runs = sheet.along_lines.shape[2] // LANES
    u = runs(height * line_runs)
    blurred = runs(2 * height * line_runs)
    firing_lines = np.empty(height, np.uintp)
    for run in range(height * line_runs):
        store(u, run, repeat(0))
        store(remaining, run, repeat(1))

    for _ in range(sheet.steps):
        firing = _blur_along_lines(u, sheet, blurred, firing_lines)
        for line in range(height):
            for run in range(line_runs):
                excitation = inhibition = repeat(0)
                for source in range(firing):
                    pair = 2 * (source * line_runs + run)
                    other = firing_lines[source]
                    excitation = multiply_add(load(blurred, pair), between_lines[line, other, 0], excitation)
                    inhibition = multiply_add(load(blurred, pair + 1), between_lines[line, other, 1], inhibition)
                here = line * line_runs + run
                change = excitation - inhibition + load(drive, here) - load(u, here)
                store(u, here, lesser(multiply_add(change, sheet.time_step, load(u, here)), SATURATION))
                gain = excitation * (sheet.learning_rate * sheet.time_step)
                store(remaining, here, load(remaining, here) * greater(1 - gain, 0))


@inlined
def _input(tiles: Array, tile: int, points: Array, row: int, cube_side: float) -> Lanes:
    """I for a tile of units."""
    dim = tiles.shape[1]
    total = repeat(0)
    for axis in range(dim):
        offset = load(tiles, tile * dim + axis) - points[row, axis]
        total = total + greater(offset, 0 - offset)
    return 1 - total * (1 / (dim * cube_side))


@kernel()
def _step(points: Array, units: TiledUnits, sheet: Sheet) -> None:
    tiles, _, squares, wins = units
    width, _, padded_width = sheet.along_lines.shape
    sheet_runs = len(sheet.between_lines) * padded_width // LANES
    # The first two are laid out as the sheet is, and the others as the units are.
    drive = runs(sheet_runs)
    remaining = runs(sheet_runs)
    inputs = runs(len(tiles))
    gains = runs(len(tiles))
    drive[:] = 0
    gains[:] = 0
    for row in range(len(points)):
        winner, _ = find_winner(tiles, points, row, squares)
        wins[winner] += 1
        for tile in range(len(tiles)):
            store(inputs, tile, _input(tiles, tile, points, row, sheet.cube_side))
        for unit in range(len(wins)):
            drive[unit // width * padded_width + unit % width] = inputs[unit]
        _settle_sheet(drive, sheet, remaining)
        for unit in range(len(wins)):
            gains[unit] = 1 - remaining[unit // width * padded_width + unit % width]
        for tile in range(len(tiles)):
            pull(tiles, tile, points, row, load(gains, tile))
