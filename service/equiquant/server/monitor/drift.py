"""Gauges that look at every column of a map's latest rows, so that the worst shows even if it has no other series."""

from collections.abc import Sequence

import numpy as np

from equiquant.kinds import Model, Quantizer
from equiquant.scalar import ScalarMap
from equiquant.server.monitor.quality import Reading
from equiquant.server.monitor.scores import Served, gauges, score
from equiquant_api.arrays import Array
from equiquant_api.codebooks import ScalarCodebook
from equiquant_api.drift import cells_of_constant, drift_of_codes
from equiquant_api.errors import NotReady
from equiquant_api.results import Drift

ENOUGH_ROWS = 256  # With these, chance moves the PSI of 32 cells by about 0.03.


def drift_from_pin(pin: Quantizer, rows: Array, exported: int) -> list[Reading]:
    """PSI and KS of the first `exported` columns, and of the one among the rest that has the highest PSI."""
    drifts = _drifts(pin, rows)
    shown = [drift for drift in drifts if drift.column < exported]
    rest = [drift for drift in drifts if drift.column >= exported]
    if rest:
        shown.append(max(rest, key=lambda drift: drift.psi or 0))
    readings = []
    for drift in shown:
        readings.append(Reading("pin_psi", drift.column, drift.psi or 0))
        readings.append(Reading("pin_ks_ratio", drift.column, drift.ks or 0))
    return readings


def worst_unexported(model: Model, rows: Array, exported: int) -> list[Reading]:
    """The quality of the column, past the first `exported`, whose latest rows are furthest from its codebook.

    The rows are scored against the present codebook. That is fair only to a map that never forgets, whose codebook
    they have hardly moved. One that forgets has no reason to fit its older rows.
    """
    if not isinstance(model, ScalarMap) or model.options.columns <= exported:
        return []
    if model.options.half_life or model.options.half_life_seconds:
        return []
    try:
        present = model.quantizer()
    except NotReady:
        return []
    rest = [drift for drift in _drifts(present, rows) if drift.column >= exported]
    if not rest:
        return []
    column = max(rest, key=lambda drift: drift.ks or 0).column
    least, greatest = model.quantiles([0, 1], column=column)
    scores = score(model.row_format, [Served(model.codebook(column=column), least, greatest)], rows[:, column])
    figures = gauges(scores[:, 0], model.options.levels, vector=False)
    return [Reading(gauge, column, value) for gauge, value in figures.items()]


def _drifts(reference: Quantizer, rows: Array) -> Sequence[Drift]:
    """Of the columns that have a codebook and enough values."""
    if len(rows) < ENOUGH_ROWS:
        return []
    codes = reference(rows).codes.reshape(len(rows), len(reference.codebooks), -1)
    drifts = []
    for column, book in enumerate(reference.codebooks):
        if not book or (codes[:, column] >= 0).sum() < ENOUGH_ROWS:
            continue
        if isinstance(book, ScalarCodebook) and len(book) == 1 and not np.iscomplexobj(rows):
            cells = cells_of_constant(book)
            drifts.append(drift_of_codes(column, cells, cells.quantize(rows[:, column])))
        else:
            drifts.append(drift_of_codes(column, book, codes[:, column]))
    return drifts
