"""A vector map's clean source, and reports on given rows, through every interface."""

import numpy as np
import pytest

from equiquant import InvalidArgument, NotReady

POINTS = np.array([[-3.0, 0], [3, 0], [0, 5]])


@pytest.fixture
def model(make, rng):
    model = make.vector(shape=(3,), rule="kmeans", columns=["x", "y"])
    model.update(rng.choice(POINTS, 6000) + rng.normal(2, 1, (6000, 2)))
    model.update(rng.normal(2, 1, (6000, 2)), "noise")
    return model


def nearest_points(rows):
    return np.linalg.norm(rows[:, None] - POINTS, axis=2).min(axis=1)


def test_the_clean_units_are_the_signals(model):
    assert nearest_points(model.codebook("clean").values).max() < 0.1
    np.testing.assert_allclose(model.quantize(POINTS, "clean").decode(), POINTS, atol=0.1)


def test_denoise_takes_columns_by_name_and_passes_over_missing_rows(model):
    cleaned = model.denoise({"y": [2.5, 1, 6.2], "x": [-0.3, np.nan, 2]})
    np.testing.assert_allclose(cleaned, [POINTS[0], [np.nan, np.nan], POINTS[2]], atol=0.15)
    assert model.denoise(np.empty((0, 2))).shape == (0, 2)


def test_samples_follow_their_source_and_their_seed(model):
    clean = model.sample(150_000, "clean", seed=1)  # More than one message holds.
    assert clean.shape == (150_000, 2)
    assert len(np.unique(clean[:, 0])) == len(clean)
    assert nearest_points(clean).mean() < 0.35
    np.testing.assert_array_equal(model.sample(150_000, "clean", seed=1), clean)
    assert not np.array_equal(model.sample(10), model.sample(10))
    np.testing.assert_allclose(model.sample(5000).mean(axis=0), POINTS.mean(axis=0) + 2, atol=0.3)
    np.testing.assert_allclose(model.sample(5000, "noise", seed=0).std(axis=0), 1, atol=0.05)
    assert model.sample(0, "clean").shape == (0, 2)


@pytest.mark.parametrize("wrong", [{"count": -1}, {"count": 2.5}, {"seed": -1}, {"seed": "a"}, {"source": "dirty"}])
def test_sample_names_a_wrong_argument(model, wrong):
    with pytest.raises(InvalidArgument, match=next(iter(wrong))):
        model.sample(**{"count": 5} | wrong)


def test_the_report_has_the_noises_level(model):
    report = model.report()
    assert report.noise_level == pytest.approx(1, rel=0.03)
    assert report.snr_db == pytest.approx(10 * np.log10(POINTS.var(axis=0).mean()), abs=0.3)
    assert (report.not_ready, report.rows) == (None, 1024)


@pytest.mark.parametrize("source", ["observed", "noise", "clean"])
def test_a_report_scores_the_given_rows(model, rng, source):
    rows = rng.normal(size=(150_000, 2)).cumsum(axis=0) / 50  # Each message's rows differ from the others'.
    rows[7, 0] = np.nan
    report = model.report(source, samples=rows)
    found = model.quantize(np.delete(rows, 7, axis=0), source, distances=True)
    shares = np.bincount(found.codes, minlength=3) / 149_999
    assert report.rows == 149_999
    assert report.distortion == pytest.approx(np.mean(found.distances**2))
    np.testing.assert_allclose(report.hit_shares, shares)
    assert 2**report.entropy == pytest.approx(np.prod(shares**-shares))
    assert report.snr_db == model.report().snr_db


@pytest.mark.parametrize("rows", [np.empty((0, 2)), [[np.nan, 1]]])
def test_a_report_needs_a_finite_row(model, rows):
    with pytest.raises(InvalidArgument, match="nothing to score"):
        model.report(samples=rows)


def test_every_question_gives_the_same_cause(make, rng):
    model = make.vector(1, (2,), "kmeans")
    model.update(rng.normal(size=3000))
    for noise, cause in (
        ([], "noise channel is empty"),
        (rng.normal(size=3000), "no signal"),
        ([9, -9] * 500, "swapped"),
    ):
        model.update(noise, "noise")
        assert cause in model.report().not_ready
        for ask in lambda: model.codebook("clean"), lambda: model.denoise([1]), lambda: model.sample(1, "clean"):
            with pytest.raises(NotReady, match=cause):
                ask()
