"""The schedule of the rules that settle: a rate and a radius that shrink geometrically, and then rest."""

import math
from typing import Annotated, NamedTuple

from pydantic import Field

from equiquant.simd.inlining import inlined
from equiquant.vector.rules.rule import Fraction, MetricSettings, Width


class Schedule(NamedTuple):
    """`ScheduleSettings` in a form that kernels take."""

    horizon: int
    learning_rate: float
    final_learning_rate: float
    radius: float
    final_radius: float


class ScheduleSettings(MetricSettings):
    horizon: Annotated[int, Field(ge=1, le=2**53)] = 20_000
    """The rows over which the rate and the radius shrink. After that they rest at their final values."""
    learning_rate: Fraction = 0.5
    final_learning_rate: Fraction = 0.005
    radius: Width
    final_radius: Width = 0.01

    def schedule(self) -> Schedule:
        return Schedule(self.horizon, self.learning_rate, self.final_learning_rate, self.radius, self.final_radius)


@inlined
def _shrunk(first: float, final: float, learned: int, horizon: int) -> float:
    """first (final / first)^(learned / horizon), up to the horizon."""
    if learned >= horizon:
        return final
    return math.exp(math.log(first) + learned / horizon * (math.log(final) - math.log(first)))


@inlined
def rate_after(schedule: Schedule, learned: int) -> float:
    """The learning rate after this many rows."""
    return _shrunk(schedule.learning_rate, schedule.final_learning_rate, learned, schedule.horizon)


@inlined
def radius_after(schedule: Schedule, learned: int) -> float:
    """The radius after this many rows."""
    return _shrunk(schedule.radius, schedule.final_radius, learned, schedule.horizon)
