"""Readies the kernels before a caller waits for them."""

from typing import Any

import numpy as np

from equiquant.vector.map import VectorMap
from equiquant.vector.rules import RULES
from equiquant_api.codebooks import METRICS


def warm_up() -> None:
    """Compile every kernel that a call can reach, or load it from the cache."""
    # Only four distinct rows, so that k-means has spare units and `mer` has to balance its own.
    rows = np.random.default_rng(0).random((8192, 2)).round()
    for name, rule in RULES.items():
        quick: dict[str, Any] = {"steps": 2} if name == "neural-field" else {}
        model = VectorMap(dim=2, shape=(2, 3), rule=name, **quick)
        model.update(rows[: rule.start_rows(model.options) + rule.window_rows(model.options)])
        model.report()
    uneven = VectorMap(dim=2, shape=(4,), rule="balanced")
    uneven.update(np.random.default_rng(0).lognormal(size=(256, 2)))  # Its cells need penalties.
    for dtype in np.float32, np.float64:
        uneven.quantize(rows[:1].astype(dtype), distances=True)
        model.update(rows[:1].astype(dtype))
        for count in 1, 64, 1:  # A plain scan, then the search across rows, then that across units.
            model.quantize(rows[:count].astype(dtype))
    for metric in METRICS:
        wide = VectorMap(dim=256, shape=(2,), rule="kmeans", metric=metric)  # Few wide units have their own search.
        wide.update(np.eye(8, 256))
        for dtype in np.float32, np.float64:
            wide.quantize(np.eye(8, 256, dtype=dtype))
    model = VectorMap(dim=2, shape=(2,), rule="kmeans")
    model.update(rows[:64])
    model.update(np.zeros((64, 2)), "noise")
    model.denoise(rows[:1])
