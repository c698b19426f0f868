"""The narrow peaks of a floor. One that lasts may be a hum; one that came a moment ago is more likely a note."""

from equiquant.jit import kernel
from equiquant.waveform.tracking.state import State
from equiquant_api.arrays import Floats

# A line is a peak that is narrower than twice LINE_REACH bins, and stands LINE_HEIGHT times above their least.
LINE_REACH = 8
LINE_HEIGHT = 4.0
LASTING_SPANS = 32.0
"""A line that has stood for this many spans has outlasted a chord."""


@kernel()
def find_lines(state: State, eroded: Floats, broad: Floats) -> None:
    """Fill `broad` with the floor less its lines, by a morphological opening, and let the lines age by a span."""
    floor, line_spans = state.floor, state.line_spans
    bins = len(floor)
    for k in range(bins):
        eroded[k] = floor[k]
    _spread_least(floor, eroded)
    for k in range(bins):
        eroded[k] = broad[k] = -eroded[k]
    _spread_least(eroded, broad)
    for k in range(bins):
        broad[k] = min(floor[k], -LINE_HEIGHT * broad[k])
        line_spans[k] = line_spans[k] + 1 if broad[k] < floor[k] else 0.0
    # A rumble falls away from the lowest bins, and is no note.
    for k in range(min(LINE_REACH, bins)):
        if floor[k] <= LINE_HEIGHT * floor[1] and line_spans[1]:
            line_spans[k] = max(line_spans[k], LASTING_SPANS)


@kernel()
def _spread_least(values: Floats, least: Floats) -> None:
    """Lower each of `least` to the least of the values within reach."""
    bins = len(values)
    for shift in range(1, min(LINE_REACH + 1, bins)):
        upper_values = values[shift:]
        upper_least = least[shift:]
        for k in range(bins - shift):
            least[k] = min(least[k], upper_values[k])
        for k in range(bins - shift):
            upper_least[k] = min(upper_least[k], values[k])
