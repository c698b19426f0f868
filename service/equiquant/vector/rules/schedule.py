"""The geometric schedule of the rules that settle."""

import math
from typing import Annotated

from pydantic import Field

from equiquant.simd.inlining import inner
from equiquant.vector.rules.rule import Fraction
from equiquant_api.checks import Record


class Annealed(Record):
    horizon: Annotated[int, Field(ge=1, le=2**53)] = 20_000
    """The rows over which the rate and the neighbourhood shrink. After that they rest at their final values."""
    learning_rate: Fraction = 0.5
    final_learning_rate: Fraction = 0.005


@inner
def annealed(first: float, last: float, done: int, horizon: int) -> float:
    if done >= horizon:
        return last
    return math.exp(math.log(first) + done / horizon * (math.log(last) - math.log(first)))
