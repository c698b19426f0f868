"""The narrow peaks of a floor. One that lasts may be a hum; one that came a moment ago is more likely a note."""

from equiquant.jit import kernel
from equiquant.simd.inlining import inlined
from equiquant.waveform.smoothing import total
from equiquant.waveform.tracking.state import TINY, State
from equiquant_api.arrays import Floats

# A line is a peak that is narrower than twice LINE_REACH bins, and stands LINE_HEIGHT times above their least.
LINE_REACH = 8
LINE_HEIGHT = 4.0
TONAL_SHARE = 0.3
"""A floor is tonal if its lines hold more than this share. With less, the noise outweighs any note in it."""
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
    for k in range(min(LINE_REACH, bins)):
        if _is_rumble(floor, line_spans, k):
            line_spans[k] = max(line_spans[k], LASTING_SPANS)


@kernel()
def is_tonal(state: State) -> bool:
    """Whether the floor may be a held chord, which lasts as a hum does."""
    floor, line_spans, labels = state.floor, state.line_spans, state.labels
    on_lines = 0.0
    for k in range(len(floor)):
        if _may_be_note(floor, line_spans, k) and not _is_labelled(floor, labels, k):
            on_lines += floor[k]
    return bool(on_lines > TONAL_SHARE * total(floor))


@kernel()
def spare_lines(state: State, noise_share: Floats) -> None:
    """At each line and around it, where weaker notes hide, count as noise only the labels or the hiss of all bins."""
    floor, line_spans, labels = state.floor, state.line_spans, state.labels
    bins = len(floor)
    hiss = LINE_HEIGHT * floor.min()
    for k in range(bins):
        if _may_be_note(floor, line_spans, k) and not _is_labelled(floor, labels, k):
            for near in range(max(k - LINE_REACH, 0), min(k + LINE_REACH + 1, bins)):
                noise_share[near] = min(noise_share[near], max(hiss, labels[near]) / (floor[near] + TINY))


@inlined
def _may_be_note(floor: Floats, line_spans: Floats, k: int) -> bool:
    return bool(line_spans[k] > 0 and not _is_rumble(floor, line_spans, k))


@inlined
def _is_labelled(floor: Floats, labels: Floats, k: int) -> bool:
    """Whether the labelled noise explains a line of the floor, by its power there or by a line of its own."""
    return bool(floor[k] <= LINE_HEIGHT * labels[k] or _has_line(labels, k))


@inlined
def _has_line(power: Floats, k: int) -> bool:
    """Whether the bin stands out on both sides. It goes by shape, so a labelled hum is known at any loudness."""
    below = above = power[k]
    for step in range(1, LINE_REACH + 1):
        below = min(below, power[abs(k - step)])
        above = min(above, power[min(k + step, len(power) - 1)])
    return bool(power[k] > LINE_HEIGHT * max(below, above))


@inlined
def _is_rumble(floor: Floats, line_spans: Floats, k: int) -> bool:
    """A rumble falls away from the lowest bins, and is no note."""
    return bool(k < LINE_REACH and line_spans[1] > 0 and floor[k] <= LINE_HEIGHT * floor[1])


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
