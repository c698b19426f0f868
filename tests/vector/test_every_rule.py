"""What every rule promises."""

import copy
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest

from equiquant import InvalidArgument, NotReady, snapshot
from equiquant.vector import VectorMap
from equiquant.vector.rules import RULES
from tests.vector.naive import distances, distortion

# Short schedules and settlings keep the suite quick.
SETTINGS = {
    "som": {"horizon": 3000},
    "neural-gas": {"horizon": 3000},
    "kmeans": {"half_life": 500},
    "neural-field": {"steps": 40, "time_step": 0.2, "learning_rate": 0.01},
}


@pytest.fixture(params=RULES)
def new(request):
    def make(*batches, seed=0):
        model = VectorMap(2, (6, 5), request.param, seed, **SETTINGS.get(request.param, {}))
        for batch in batches:
            model.update(batch)
        return model

    return make


@pytest.fixture
def eventful(rng):
    """A stream that rests, moves, has gaps and an outlier, and jumps."""
    rows = np.concatenate([np.ones((300, 2)), rng.normal(size=(5500, 2)), rng.random((3000, 2)) + 1e5])
    rows[::97, 0], rows[5::211, 1], rows[4500] = np.nan, -np.inf, 1e30
    return rows.astype(np.float32)


def assert_as_good_as_new(model, new, rows, offset=0.0, scale=1.0):
    errors = [
        distances((each.codebook().values - at) / by, rows).min(axis=1)
        for each, at, by in [(model, offset, scale), (new(rows), 0, 1)]
    ]
    assert np.mean(errors[0] ** 2) < 1.5 * np.mean(errors[1] ** 2)
    assert np.isfinite(model.report().distortion)
    assert copy.copy(model).codebook() == model.codebook()


def test_batch_cuts_dtypes_and_reads_change_nothing(new, eventful, rng):
    model = new()
    cuts = np.sort(np.r_[rng.integers(len(eventful), size=40), 1, 2, 3, 5000, 5000, 5001, 5002])
    for index, part in enumerate(np.split(eventful, cuts)):
        model.update([part, part.astype(">f8"), np.asfortranarray(part)][index % 3])
        if index:
            model.quantize(part), model.report()
    assert model.to_bytes() == new(eventful).to_bytes()


@pytest.mark.parametrize("rows", [5, 700, 3001])
def test_reads_during_the_start_depend_on_the_rows_alone(new, rng, rows):
    x, model = rng.random((rows, 2)), new()
    for part in np.split(x, [rows - 3, rows - 1]):
        model.update(part)
        model.codebook()
    assert model.codebook() == new(x).codebook()


def test_the_seed_decides_the_map(new, rng):
    rows = rng.random((60, 2))
    assert new(rows, seed=1).codebook() == new(rows, seed=1).codebook() != new(rows, seed=2).codebook()


@pytest.mark.parametrize("cut", [0, 1, 700, 4700, 7000])
def test_a_restored_map_goes_on_bit_for_bit(new, eventful, cut):
    model = new(eventful[:cut])
    model.update(eventful[: cut // 3], "noise")
    restored = copy.copy(model)
    for each in model, restored:
        each.update(eventful[cut:])
        each.update(eventful[:5000], "noise")
    assert restored.to_bytes() == model.to_bytes()
    assert restored.codebook("noise") == model.codebook("noise")


@pytest.mark.parametrize("step", ["start", "review"])
def test_a_map_goes_on_after_an_interrupted_update(new, rng, monkeypatch, step):
    def interrupt(*_):
        raise KeyboardInterrupt

    rows = rng.random((7000, 2))
    model = new(rows[: 10 if step == "start" else 5000])
    with monkeypatch.context() as patch:
        patch.setattr(RULES[model.options.rule], step, interrupt)
        with pytest.raises(KeyboardInterrupt):
            model.update(rows)
    model = copy.copy(model)
    model.update(rows)
    assert_as_good_as_new(model, new, rows)


def test_rows_that_are_not_finite_are_skipped_and_counted(new):
    model = new()
    assert model.update([[np.nan, 0], [0, np.inf]]) == (0, 2)
    with pytest.raises(NotReady, match="observed channel is empty"):
        model.codebook()
    assert model.update([[1, 2], [np.nan, 0]]) == (1, 1)
    assert (model.info().learned["observed"], model.info().skipped["observed"]) == (1, 3)
    assert model.quantize([[0, 0], [np.nan, 0], [0, -np.inf]]).codes.tolist() == [0, -1, -1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.update(np.zeros((4, 3))), r"\(4, 3\).*dim=2"),
        (lambda model: model.quantize(np.zeros((4, 3))), r"\(4, 3\).*dim=2"),
        (lambda model: model.quantize(np.zeros(2)), r"\(n, 2\)"),
        (lambda model: model.update([["a", "b"]]), "real numbers"),
        (lambda model: model.update([[0, 0]], "clean"), "unknown channel"),
        (lambda model: model.update([[0, 0]], timestamp=1.0), "no clock"),
        (lambda model: model.codebook(["observed"]), "unknown source"),
        (lambda model: model.report("clean"), "no report"),
    ],
)
def test_a_refused_call_changes_nothing(new, rng, call, message):
    model = new(rng.random((50, 2)))
    before = model.to_bytes()
    with pytest.raises(InvalidArgument, match=message):
        call(model)
    assert model.to_bytes() == before


def test_settled_options_survive_json_with_floats_for_integers(new):
    options = new().options
    travelled = json.loads(json.dumps(options.rule_options), parse_int=float)
    assert VectorMap.from_options(options.model_copy(update={"rule_options": travelled})).to_bytes() == new().to_bytes()


def test_channels_are_separate_and_reset_alone(new, rng):
    rows = rng.random((1500, 2))
    model = new(rows)
    model.update(rows + 50, "noise")
    quantizer = model.quantizer("noise")
    model.reset("noise")
    with pytest.raises(NotReady, match="noise channel is empty"):
        model.codebook("noise")
    assert model.codebook() == new(rows).codebook()
    assert quantizer.codebooks[0].values.min() > 49


def test_the_state_stays_within_its_stated_size(new, rng):
    model, header = new(), 3000
    for part in np.split(rng.random((6000, 2)), [1023, 4095]):
        model.update(part), model.update(part, "noise")
        assert len(model.to_bytes()) < VectorMap.state_bytes(model.options) + header


def test_threads_lose_no_rows(new, rng):
    model, rows = new([[0, 0]]), rng.random((300, 2))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: (model.update(rows), model.quantize(rows)), range(20)))
    assert model.to_bytes() == new([[0, 0]], *[rows] * 20).to_bytes()


@pytest.mark.parametrize("count", [1, 128, 6000])
def test_a_constant_is_kept_exactly(new, count):
    assert np.all(new(np.full((count, 2), 1000001)).codebook().values == 1000001)


def test_fewer_rows_than_units_give_units_among_them(new):
    book = new([[0, 10], [4, 10], [0, 13]]).codebook()
    assert np.all((book.values > [-0.1, 9.9]) & (book.values < [4.1, 13.1]))
    assert len(np.unique(book.values, axis=0)) >= 3
    assert book.probabilities.sum() == pytest.approx(1)


@pytest.mark.parametrize(("offset", "scale"), [(1e12, 1), (0, 1e-200), (-1e300, 1e299), (-8e307, 1.6e308)])
def test_any_offset_and_scale(new, rng, offset, scale):
    rows = rng.random((6000, 2))
    assert_as_good_as_new(new(rows * scale + offset), new, rows, offset, scale)


@pytest.mark.parametrize("place", [0, 1, 5000])
@pytest.mark.parametrize("outlier", [1e6, 1e300, -np.finfo(float).max])
def test_an_outlier_does_no_lasting_harm(new, rng, place, outlier):
    rows = rng.random((8000, 2))
    with np.errstate(over="ignore"):
        assert_as_good_as_new(new(np.insert(rows, place, outlier, axis=0)), new, rows)


@pytest.mark.parametrize(
    "past",
    [
        lambda rng: np.full((9000, 2), 0.5),
        lambda rng: rng.random((6000, 2)) - 1e9,
        lambda rng: rng.random((6000, 2)) * 1e-9,
        lambda rng: rng.random((6000, 2)) * 1e4,
        lambda rng: rng.random((6000, 2)) * 1e9,
    ],
    ids=["constant", "far away", "tiny", "wide", "huge"],
)
def test_no_past_leaves_a_map_stuck(new, rng, past):
    rows = rng.random((8000, 2))
    model = new(past(rng), *[rows] * 8)
    assert_as_good_as_new(model, new, rows)


def test_a_start_at_the_largest_scale_is_forgotten(new, rng):
    rows = rng.random((50_000, 2))
    repeats = 10 if new().options.rule == "kmeans" else 1  # By its half-life, 1e300 takes that long to fade.
    assert_as_good_as_new(new(rows[:6000] * 1e300, *[rows] * repeats), new, rows)


def test_a_stream_that_drifts_far_is_not_left_behind(new, rng):
    rows = rng.random((8000, 2))
    model = new(rng.random((40_000, 2)) + np.linspace(-300, 0, 40_000)[:, None], *[rows] * 8)
    assert distortion(model, rows) < rows.var(axis=0).sum() / 2


@pytest.mark.filterwarnings("error")
def test_a_forged_snapshot_is_refused_or_harmless(new, rng):
    rows = rng.normal(size=(5200, 2))
    model = new(rows)
    model.update(rows[:100] / 3, "noise")
    arrays, refused = model._arrays(), 0
    for name, array in arrays.items():
        values = (
            [0, -1, 2**40, 2**62 + 1]
            if array.dtype.kind == "i"
            else [0, -1, 1e-40, 1e11, np.finfo(array.dtype).max, np.nan]
        )
        forgeries = [array[:-1], array.astype(np.uint8 if array.dtype.kind == "i" else array.dtype)[None]]
        forgeries += [np.full_like(array, value) for value in values]
        forgeries += [np.where(rng.random(array.shape) < 0.3, value, array).astype(array.dtype) for value in values]
        for forged in forgeries:
            try:
                restored = VectorMap.from_snapshot(
                    *snapshot.decode(snapshot.encode(model.info(), arrays | {name: forged}))
                )
            except InvalidArgument:
                refused += 1
                continue
            with suppress(NotReady):
                assert np.isfinite(restored.codebook("clean").values).all()
            for _ in range(2):
                assert np.isfinite(restored.codebook().values).all()
                assert restored.report().hit_shares.sum() == pytest.approx(1)
                restored.update(rows[:1000])
    assert refused > 2 * len(arrays)
