"""Averages over neighbouring bins."""

from equiquant.jit import kernel
from equiquant_api.arrays import Floats


@kernel(reorder=True)
def blur(values: Floats, out: Floats) -> None:
    """Weights of 1/4, 1/2 and 1/4."""
    middle = values[1:]
    upper = values[2:]
    inner = out[1:]
    for k in range(len(upper)):
        inner[k] = 0.25 * (values[k] + upper[k]) + 0.5 * middle[k]
    out[0] = 0.5 * (values[0] + values[1])
    out[-1] = 0.5 * (values[-1] + values[-2])


@kernel(reorder=True)
def box(values: Floats, reach: int, out: Floats) -> None:
    """The mean of the bins within `reach` of each. A running sum would lose the weak bins that follow a strong one."""
    bins = len(values)
    for k in range(bins):
        out[k] = values[k]
    for shift in range(1, min(reach + 1, bins)):
        upper_values = values[shift:]
        upper_out = out[shift:]
        for k in range(bins - shift):
            out[k] += upper_values[k]
        for k in range(bins - shift):
            upper_out[k] += values[k]
    for k in range(bins):
        out[k] /= min(k, reach) + min(bins - 1 - k, reach) + 1


@kernel(reorder=True)
def total(values: Floats) -> float:
    result = 0.0
    for k in range(len(values)):
        result += values[k]
    return result
