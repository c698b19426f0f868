import doctest
import gc
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from equiquant import InvalidArgument, LimitExceeded, NotReady, ScalarMap, from_bytes
from equiquant.scalar import ScalarQuantizer
from equiquant.scalar import map as map_module
from equiquant.scalar.rules import RULES
from equiquant_api.limits import MAX_STATE_BYTES
from tests.scalar.naive import rank_error, taught

every_rule = pytest.mark.parametrize("rule", RULES)


def test_the_docstrings_example():
    assert doctest.testmod(map_module) == (0, 3)


@every_rule
@pytest.mark.parametrize("size", [1, 5, 5000])
def test_a_constant_round_trips(rule, size):
    model = taught([7] * size, rule=rule)
    assert model.quantiles([0, 0.5, 1]).tolist() == [7] * 3
    assert model.quantize([-1, 7, 8]).decode().tolist() == [7] * 3


@pytest.mark.parametrize("counts", [(100, 101), (1, 10_000), (8, 1, 1), (1, 1, 9000, 1)])
def test_as_many_values_as_levels_get_a_code_each(counts):
    values = list(range(len(counts)))
    assert taught(np.repeat(values, counts), levels=len(counts)).quantize(values).codes.tolist() == values


@pytest.mark.parametrize("size", [19, 50_000])
@pytest.mark.parametrize("outlier", [1e6, -1e300])
def test_an_outlier_drags_no_quantile(size, outlier):
    found = taught([outlier, *np.linspace(1, 2, size)], 1000).quantiles([0.06, 0.9, 0.94])
    assert ((found >= 1) & (found <= 2)).all()


@every_rule
@pytest.mark.parametrize("repeats", [1, 1000])
def test_values_that_are_not_finite(rule, repeats):
    model = taught([2, 4, 6, 8], levels=4, rule=rule)
    assert model.update([5, np.nan, np.inf, -np.inf, -np.nan] * repeats) == (repeats, 4 * repeats)
    assert model.update([np.nan]) == (0, 1)
    result = model.quantize([-np.inf, -1e308, 10, np.inf, np.nan] * repeats)
    assert result.codes.tolist() == [0, 0, 3, 3, -1] * repeats
    assert np.isnan(result.decode()[4])


@every_rule
@pytest.mark.parametrize("size", [1, 30, 3000])
@pytest.mark.parametrize("dtype", ["?", "i1", ">i2", "u4", "i8", "f2", "f4", ">f8", "g"])
def test_dtype_and_layout_change_nothing(rng, rule, size, dtype):
    plain = rng.integers(0, 100, (size, 3)).astype(dtype).astype(float)
    odd = np.asfortranarray(plain[::-1].repeat(2, axis=1).astype(dtype))[::-1, ::2]
    unaligned = np.frombuffer(b"." + plain.tobytes(), offset=1).reshape(plain.shape)
    expected = taught(plain, columns=3, rule=rule)
    for samples in (odd, unaligned):
        model = taught(samples, columns=3, rule=rule)
        assert model.to_bytes() == expected.to_bytes()
        assert np.array_equal(model.quantize(samples).codes, expected.quantize(plain).codes)


def test_one_sample_a_call_in_any_form():
    model = ScalarMap()
    for samples in ([1.0], [2], (3.0,), np.array([4], "f4"), np.array([[5.0]]), np.array([6], "g"), [[7.0]]):
        assert model.update(samples) == (1, 0)
    assert model.update(np.ma.array([8.0], mask=True)) == (0, 1)
    assert model.codebook().values.tolist() == [1, 2, 3, 4, 5, 6, 7]


@pytest.mark.parametrize(("levels", "dtype"), [(2, np.int8), (128, np.int8), (129, np.int16)])
def test_codes_have_the_samples_shape_and_the_smallest_type(rng, levels, dtype):
    model = taught(rng.normal(size=2000), levels=levels)
    for shape in ((0,), (5,), (5, 1), (70_000,)):
        x = rng.normal(size=shape)
        codes = model.quantize(x).codes
        assert (codes.shape, codes.dtype) == (shape, dtype)
        assert np.array_equal(codes, model.codebook().quantize(x))


def test_named_columns_and_an_empty_one():
    model = ScalarMap(levels=2, columns=["a", "B"])
    model.update(pd.DataFrame({"b ": [np.nan, np.nan], "other": ["x", "y"], "A": [1, 3]}))
    assert model.quantize({"a": [0, 5], "b": [0, 5]}).codes.tolist() == [[0, -1], [1, -1]]
    assert model.codebooks() == (model.codebook(column="a"), None)
    with pytest.raises(NotReady, match="column 'b'"):
        model.codebook(column="b")


@pytest.mark.parametrize("size", [100, 70_000])
@pytest.mark.parametrize("columns", [1, 2, 9])
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_parts_share_their_column(rng, size, columns, dtype):
    z = (rng.normal(size=(size, columns)) + 1j * rng.normal(2, 3, (size, columns))).astype(dtype)
    z[0, -1] = complex(1e9, np.nan)
    model = ScalarMap(columns=columns, complex=True, half_life=size / 2)
    assert model.update(z) == (z.size - 1, 1)
    parts = np.stack([z.real, z.imag], axis=-1)
    weights = 0.5 ** (np.arange(size - 1)[::-1] / (size / 2))
    assert rank_error(model.distribution(column=columns - 1), parts[1:, -1].ravel(), weights.repeat(2)) < 1e-3
    result = model.quantize(z)
    assert np.array_equal(result.codes[:, -1], result.codebooks[-1].quantize(parts[:, -1]))
    assert result.decode().shape == z.shape


@pytest.mark.parametrize(
    "call",
    [
        lambda model: model.update(np.zeros((3, 4))),
        lambda model: model.update(1.0),
        lambda model: model.update(["1"]),
        lambda model: model.update([1j]),
        lambda model: model.update([1.0, None, "2"]),
        lambda model: model.update([[1], [2, 3]]),
        lambda model: model.update([1.0], "clean"),
        lambda model: model.quantize([[1, 2]]),
        lambda model: model.codebook("signal"),
        lambda model: model.codebook(column=1),
        lambda model: model.codebook(column=-1),
        lambda model: model.codebook(method="shortcut"),
        lambda model: model.quantize([1], objective="mse"),
        lambda model: model.quantize([1], ["observed"]),
        lambda model: model.quantiles([0.5], "clean", method="magic"),
        lambda model: model.reset("clean"),
        lambda model: ScalarQuantizer(model.row_format, []),
        lambda model: ScalarMap(rule="kll"),
        lambda model: ScalarMap(learning_rate=0.1),
    ],
)
def test_a_refused_call_changes_nothing(call):
    model = taught([1, 2, 3])
    before = model.to_bytes()
    with pytest.raises(InvalidArgument):
        call(model)
    assert model.to_bytes() == before


@every_rule
@pytest.mark.parametrize("source", ["observed", "noise", "clean"])
def test_an_empty_map_is_not_ready(rule, source):
    model = ScalarMap(rule=rule)
    assert model.update([]) == (0, 0)
    model.update([np.nan])
    with pytest.raises(NotReady, match="empty"):
        model.quantize([1], source)


def test_the_state_limit():
    assert ScalarMap(64, 4096, complex=True).options.columns == ScalarMap(4096).options.levels
    with pytest.raises(LimitExceeded, match="state"):
        ScalarMap(4096, 4096)


def test_a_quantizer_lasts_until_the_map_changes():
    model = taught([1, 2])
    first = model.quantizer()
    assert model.quantizer() is first
    model.update([3.0])
    assert (first([3]).codes[0], model.quantize([3]).codes[0]) == (1, 2)


def test_the_clean_source_is_read_like_the_others(rng):
    model = taught(rng.normal(3, 1.25, 200_000), levels=4)
    model.update(rng.normal(0, 0.75, 200_000), "noise")
    assert model.codebook("clean").thresholds == pytest.approx([2.326, 3, 3.674], abs=0.03)
    assert model.codebook("clean", objective="distortion").thresholds == pytest.approx([2.018, 3, 3.982], abs=0.05)
    assert model.quantize([0, 3.3], "clean", "shortcut").codes.tolist() == [0, 2]


def test_readers_see_one_state_while_threads_write():
    model = taught([[0, 0]], columns=2)

    def work(seed):
        for size in np.random.default_rng(seed).integers(1, 2000, 50):
            model.update(np.random.default_rng(size).normal(size=(size, 1)).repeat(2, axis=1))
            first, second = model.codebooks()
            assert first == second
            yield 2 * size

    with ThreadPoolExecutor(3) as pool:
        sent = sum(pool.map(lambda seed: sum(work(seed)), range(3)))
    assert model.info().learned["observed"] == sent + 2


def test_a_dropped_map_is_freed_at_once():
    gc.disable()
    try:
        model = taught([1, 2])
        model.quantize([1])
        watcher, model = weakref.ref(model), None
        assert watcher() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("shape", [(40_000,), (40_000, 1), (4000, 19)])
@pytest.mark.parametrize("is_complex", [False, True])
def test_long_batches_are_coded_and_decoded_as_each_codebook_would(rng, shape, is_complex):
    parts = rng.normal(size=(*shape, 2)) + np.arange(shape[1] if shape[1:] else 1)[:, None]
    parts[rng.random(shape) < 0.01] = np.nan
    x = parts.view(complex)[..., 0] if is_complex else parts[..., 0]
    result = taught(x, columns=x[0].size, complex=is_complex).quantize(x)
    by_column = (len(x), x[0].size, -1)
    for column, book in enumerate(result.codebooks):
        codes = book.quantize(parts.reshape(by_column)[:, column, : 1 + is_complex])
        assert np.array_equal(result.codes.reshape(by_column)[:, column], codes)
        decoded = result.decode().view(float).reshape(by_column)[:, column]
        assert np.array_equal(decoded, book.decode(codes), equal_nan=True)


@pytest.mark.parametrize(("columns", "levels"), [(64, 32), (1500, 32), (1500, 1000), (4096, 256)])
def test_a_longer_queue_takes_no_map_past_the_limit(columns, levels):
    assert ScalarMap.state_bytes(ScalarMap(levels, columns).options) <= MAX_STATE_BYTES


@pytest.mark.parametrize("weighed", [False, True])
@pytest.mark.parametrize("half_life", [None, 20_000])
def test_a_growing_queue_depends_on_neither_cuts_nor_snapshots(rng, half_life, weighed):
    rows = rng.normal(size=(40_000, 64))
    weights = np.geomspace(1, 1e6, len(rows))  # The later rows outweigh the earlier, so the queue also shrinks.

    def learned(size, restarts):
        model = ScalarMap(columns=64, half_life=half_life)
        for start in range(0, len(rows), size):
            batch = slice(start, start + size)
            model.update(rows[batch], weights=weights[batch] if weighed else None)
            model = from_bytes(model.to_bytes()) if restarts else model
        return [book.id for book in model.codebooks()]

    assert learned(125, restarts=False) == learned(1000, restarts=True)


def test_a_long_queue_stays_whole_when_a_copy_reorders_its_columns(rng):
    table = pd.DataFrame(rng.normal(size=(32_000, 64)), columns=[f"c{column}" for column in range(64)])
    table.loc[rng.random(len(table)) < 0.8, "c63"] = np.nan
    donor, model = ScalarMap(columns=64), ScalarMap(columns=64)
    donor.update(table[:30_000], "noise")
    donor.update(table[30_000:], "noise")
    model.update(table.iloc[:100, ::-1])
    model.copy_channel(donor, "noise")
    for each in (donor, model := from_bytes(model.to_bytes())):
        each.update(table[:10], "noise")
    assert model.codebook("noise", column="c63").id == donor.codebook("noise", column="c63").id


def test_the_last_kernels_of_an_update_can_be_readied_by_themselves():
    program = (
        "from equiquant.scalar import sketch, warm; warm.warm_up_counting();"
        "assert sketch.knots.prune.signatures and sketch.counting._pick.signatures;"
        "assert not sketch.sketches._learn_block.signatures"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
