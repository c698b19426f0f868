import numpy as np
import pytest

from equiquant import InvalidArgument, NotReady, ScalarMap, from_bytes, snapshot

OPTIONS = [
    {},
    {"half_life": 900, "columns": 3},
    {"half_life_seconds": 5},
    {"complex": True, "half_life": 5000, "columns": 2},
    {"rule": "mer-basic"},
    {"rule": "mer-fast", "columns": 2, "complex": True},
]


def feed(models, rng, sizes):
    options = models[0].options
    for size in sizes:
        for channel in ("observed", "noise"):
            x = rng.normal(size=(size, options.columns, 2)) @ [1, 1j if options.complex else 0]
            x[rng.random(size) < 0.05] = rng.choice([np.nan, np.inf])
            timestamp = options.half_life_seconds and rng.uniform(0, 50)
            for model in models:
                model.update(x, channel, timestamp)


def read(model):
    for channel in ("observed", "noise"):
        for objective in ("entropy", "distortion"):
            model.codebooks(channel, objective=objective)
        model.density([0, 1], channel)


@pytest.mark.parametrize("options", OPTIONS)
def test_a_restored_map_goes_on_exactly_and_reading_changes_nothing(rng, options):
    original, restored = ScalarMap(**options), ScalarMap(**options)
    for size in (5, 0, 400, 3000, 1, 200, 70_000, 333, 333):
        restored = from_bytes(restored.to_bytes())
        feed([original, restored], rng, [size])
        read(restored)
        assert restored.to_bytes() == original.to_bytes()
    assert restored.codebooks() == original.codebooks()


@pytest.mark.parametrize("options", OPTIONS)
def test_a_forged_snapshot_is_refused_or_harmless(rng, options):
    model = ScalarMap(**options)
    feed([model], rng, [3000, 20])
    refused = 0
    for _ in range(150):
        arrays = {name: array.copy() for name, array in model._arrays().items()}
        name = rng.choice(list(arrays))
        if rng.random() < 0.2:
            arrays[name] = rng.choice([lambda a: a[1:], lambda a: np.concatenate([a] * 30), np.zeros_like])(
                arrays[name]
            )
        else:
            value = rng.choice([0, -1, 0.5, 5e-324, 1e6, 1e29, 1e308, -1e308, np.nan])
            with np.errstate(invalid="ignore"):
                arrays[name].reshape(-1)[rng.integers(min(arrays[name].size, rng.choice([3, 76, 9999])))] = np.array(
                    value
                ).astype(arrays[name].dtype)
        try:
            forged = from_bytes(snapshot.encode(model.info(), arrays))
        except InvalidArgument:
            refused += 1
            continue
        try:
            read(forged)
        except NotReady:
            assert name.endswith(("sizes", "ledgers"))
        feed([forged], rng, [1500])
        assert np.isfinite(forged.codebook().values).all()
        assert forged.codebook().probabilities.sum() == pytest.approx(1)
    assert 10 < refused < 150


def test_empty_and_small_maps_are_small():
    model = ScalarMap(levels=64, columns=4096)
    assert len(model.to_bytes()) < 1000
    model.update(np.ones((1, 4096)))
    assert len(model.to_bytes()) < 40_000
