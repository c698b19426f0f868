"""What each verb promises, in process, on a server and through asyncio."""

import numpy as np
import pytest

from equiquant import InvalidArgument, NotReady, ScalarMap, VectorMap, from_bytes

CORNERS = np.array([[0.0, 0], [0, 10], [10, 0], [10, 10]])


@pytest.fixture
def noisy(make, rng):
    """A signal of standard deviation 2, under noise of mean 5 and standard deviation 1."""
    model = make.scalar(4)
    model.update(rng.normal(5, 5**0.5, 50_000))
    model.update(rng.normal(5, 1, 50_000), "noise")
    return model


def test_update_counts_and_reset_keeps_the_counts(make):
    model = make.scalar(2)
    assert model.update([1, np.nan, 3]) == (2, 1)
    model.reset("observed")
    assert (model.info().learned["observed"], model.info().skipped["observed"]) == (2, 1)
    with pytest.raises(NotReady, match="observed channel is empty"):
        model.codebook()


def test_codes_come_with_their_codebooks(make):
    model = make.scalar(4, 2)
    model.update(np.c_[np.arange(100), np.full(100, np.nan)])
    result = model.quantize([[0, 1], [60, 1], [np.nan, 1]])
    assert result.codes.tolist() == [[0, -1], [2, -1], [-1, -1]]
    assert result.codebooks == model.codebooks() == (model.codebook(), None)
    assert model.codebook().thresholds.tolist() == [24.5, 49.5, 74.5]


@pytest.mark.parametrize("shape", [(50,), (50, 1), (50, 3), (0, 3)])
@pytest.mark.parametrize("dtype", [float, complex])
def test_a_quantizer_gives_the_same_codes_and_never_changes(make, rng, shape, dtype):
    columns = shape[1] if shape[1:] else 1
    model = make.scalar(200, columns, complex=dtype is complex)
    model.update(rng.normal(size=(2000, columns * 2)).view(dtype)[:, :columns])
    samples = rng.normal(size=shape).astype(dtype)
    quantizer, before = model.quantizer(), model.quantize(samples)
    model.update(np.ones((2000, columns), dtype))
    np.testing.assert_array_equal(quantizer(samples).codes, before.codes, strict=True)
    np.testing.assert_array_equal(quantizer(samples).decode(), before.decode(), strict=True)


def test_a_distribution_answers_like_its_map_and_never_changes(noisy):
    distribution, points = noisy.distribution("clean"), np.array([[0, 0.1], [0.7, 1]])
    answers = {verb: getattr(noisy, verb)(points, "clean") for verb in ("quantiles", "cdf", "density")}
    noisy.reset("noise")
    for verb, answer in answers.items():
        np.testing.assert_allclose(getattr(distribution, verb)(points), answer, rtol=1e-12)
    assert distribution.density(0) == pytest.approx(1 / np.sqrt(8 * np.pi), rel=0.05)


def test_repeated_values_are_spikes(make):
    model = make.scalar()
    model.update([0] * 70 + [1] * 30)
    np.testing.assert_allclose(model.distribution().spikes, [[0, 1], [0.7, 0.3]])
    assert model.distribution().count == 100
    assert model.density([0, 0.5, 1]).tolist() == [0, 0, 0]


def test_the_clean_signal_is_inferred(noisy):
    assert noisy.denoise([10.0]) == pytest.approx([4], abs=0.1)
    assert noisy.reports() == (noisy.report(),)
    assert noisy.report().snr_db == pytest.approx(6, abs=0.2)
    intervals = noisy.intervals(0.999)
    assert (intervals.lower < [-1.349, 0, 1.349]).all()
    assert (intervals.upper > [-1.349, 0, 1.349]).all()


@pytest.mark.parametrize("given_as", ["the same kind", "a local map", "bytes"])
def test_merge_and_copy_take_any_map_or_its_bytes(make, given_as):
    model, other = make.scalar(2), ScalarMap(2) if given_as == "a local map" else make.scalar(2)
    model.update([1])
    other.update([3])
    other.update([7], "noise")
    source = other.to_bytes() if given_as == "bytes" else other
    model.merge(source)
    model.copy_channel(source, "noise")
    assert model.codebook().values.tolist() == [1, 3]
    assert from_bytes(model.to_bytes()).info().learned == {"observed": 2, "noise": 1}


def test_only_scalar_maps_merge(make):
    for model, other in ((make.scalar(), VectorMap(1)), (make.vector(1), VectorMap(1)), (make.scalar(), "text")):
        with pytest.raises(InvalidArgument, match=r"scalar maps|expected a map"):
            model.merge(other)


def test_a_vector_map_gives_its_nearest_units(make):
    model = make.vector(2, (4,), "kmeans")
    model.update(CORNERS.repeat(25, axis=0))
    rows = [[3, 14], [np.inf, 0]]
    quantizer, served = model.quantizer(), model.quantize(rows, "observed", True)
    assert served.codebooks == model.codebooks() == (model.codebook(),)
    assert (model.report().distortion, model.report("observed").entropy) == (0, 2)
    model.update(CORNERS + 50)
    for result in (served, quantizer(rows, distances=True)):
        np.testing.assert_array_equal(result.decode(), [[0, 10], [np.nan, np.nan]])
        np.testing.assert_array_equal(result.distances, [5, np.nan])
