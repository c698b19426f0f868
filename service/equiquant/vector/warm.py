"""Readies the kernels before a caller waits for them."""

from typing import Any

import numpy as np

from equiquant.vector.map import VectorMap
from equiquant.vector.rules import RULES


def warm_up() -> None:
    """Compile every kernel that a call can reach, or load it from numba's cache."""
    rows = np.random.default_rng(0).random((8192, 2)).round()  # Four points, so that k-means has units waiting.
    for name, rule in RULES.items():
        quick: dict[str, Any] = {"steps": 2} if name == "neural-field" else {}
        model = VectorMap(dim=2, shape=(2, 3), rule=name, **quick)
        model.update(rows[: rule.start_rows(model.options) + rule.window_rows(model.options)])
        model.report()
    diagonal = np.linspace(0, 1, 512).repeat(2).reshape(-1, 2) ** 4  # Thin, so that `mer` has to balance its units.
    thin = VectorMap(dim=2, shape=(3, 3), rule="mer")
    thin.update(diagonal)
    thin.codebook()
    for dtype in np.float32, np.float64:
        model.update(rows[:1].astype(dtype))
        for count in 1, 64, 1:  # One for each way to search.
            model.quantize(rows[:count].astype(dtype))
