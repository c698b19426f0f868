"""Weights, times, other levels, an automatic half-life and drift: in process, on a server and through asyncio."""

import math
from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pytest

from equiquant import Drift, InvalidArgument, NotReady, ScalarCodebook, ScalarMap, VectorMap

DAYS = np.array(["2024-01-01", "2024-01-03", "2024-01-02"], "datetime64[D]")
SECONDS = DAYS.astype("datetime64[s]").astype(np.int64)


def test_weights_count_in_batches_of_any_size(make, rng):
    model, x = make.scalar(), rng.random(300_000).astype(np.float32)
    assert model.update([5, 6], weights=[0, 1e-9]) == (1, 1)
    model.update(x, weights=x)
    assert model.cdf([0.5, 0.9]) == pytest.approx([0.25, 0.81], abs=0.003)


@pytest.mark.parametrize("weights", [[1, -1], [1, np.nan], [1, np.inf], [1], [[1, 1]], 1, ["a", "b"], [1, None]])
def test_wrong_weights_are_refused(make, weights):
    model = make.scalar()
    with pytest.raises(InvalidArgument, match="weights must"):
        model.update([1, 2], weights=weights)
    assert model.info().learned["observed"] == 0


def test_maps_that_step_refuse_weights(make):
    for model in (make.scalar(rule="mer-fast"), make.vector(1)):
        with pytest.raises(InvalidArgument, match="once for each row"):
            model.update([1, 2], weights=[1, 1])


@pytest.mark.parametrize(
    "times",
    [
        SECONDS,
        DAYS,
        DAYS.astype("datetime64[ns]"),
        DAYS.tolist(),
        [datetime.fromtimestamp(each, timezone(timedelta(hours=9))) for each in SECONDS],
        pd.Series(DAYS),
        pd.Series(DAYS).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        pl.Series(DAYS.astype("datetime64[ms]")),
    ],
)
def test_each_row_fades_by_its_own_time(make, times):
    model = make.scalar(half_life_seconds=86_400)
    model.update([1, 3, 2], timestamp=times)
    model.update([4], timestamp=datetime(2024, 1, 4, tzinfo=UTC))
    model.update([5], timestamp=date(2024, 1, 1))
    assert model.cdf([1, 2, 3, 4]) == pytest.approx(np.array([1, 3, 7, 15]) / 16)


@pytest.mark.parametrize("times", [[1.0], [1, np.nan], [1, 1.7e12], ["2024", "2025"], [DAYS[0], np.datetime64("NaT")]])
def test_wrong_times_are_refused(make, times):
    with pytest.raises(InvalidArgument, match="timestamp must"):
        make.scalar(half_life_seconds=1).update([1, 2], timestamp=times)


def test_a_waveform_takes_an_automatic_half_life_but_nothing_for_each_row(make, rng):
    timed = make.scalar(sample_rate=8000, half_life_seconds=60)
    with pytest.raises(InvalidArgument, match="without a sample rate"):
        timed.update([1, 2], weights=[1, 1])
    with pytest.raises(InvalidArgument, match="one timestamp for the batch"):
        timed.update([1, 2], timestamp=[1, 2])
    model, t = make.scalar(sample_rate=8000, half_life="auto"), np.arange(80_000)
    for chunk in np.split(np.sin(t / 3) * (t // 4000 % 2) + rng.normal(0, 0.1, len(t)), 20):
        model.update(chunk)
    assert model.report().not_ready is None
    assert model.quantiles(0.84, "noise") == pytest.approx(0.1, rel=0.15)


def test_one_history_serves_any_number_of_levels(make):
    model = make.scalar(4)
    model.update(np.arange(400))
    book = model.codebook(levels=200)
    assert book.thresholds.tolist() == list(np.arange(1.5, 399, 2))
    assert model.codebooks(levels=200) == model.quantizer(levels=200).codebooks == (book,)
    assert model.quantize([399], levels=200).codes.tolist() == [199]
    assert model.quantize([399]).codes.tolist() == [3]
    for levels, cause in ((257, "accurate enough for 256"), (1, "from 2"), (2.5, "whole number")):
        with pytest.raises(InvalidArgument, match=cause):
            model.codebook(levels=levels)


def test_a_half_life_picks_itself(make, rng):
    model = make.scalar(columns=2, half_life="auto")
    for batch in range(8):
        model.update(rng.normal([0, 5 * (batch > 3)], 1, (400, 2)))
    assert model.info().options.half_life == "auto"
    assert model.report(0).half_life == math.inf
    assert model.report(1).half_life <= 512
    assert (make.scalar(half_life=50).report().half_life, make.scalar().report().half_life) == (50, None)


def test_drift_is_psi_and_ks_over_the_references_cells(make):
    model = make.scalar(2, 3)
    book = ScalarCodebook([0, 1], [0.5, 0.5], [1.0])
    with pytest.raises(NotReady):
        model.drift([book] * 3)
    model.update(np.c_[[0, 1, 1, 1], [0, 0, 0, 0], [np.nan] * 4])
    moved, no_reference, empty = model.drift([book, None, book])
    assert (moved.psi, moved.ks) == pytest.approx((0.25 * math.log(3), 0.25))
    assert (no_reference, empty) == (Drift(column=1), Drift(column=2))
    assert 2 < model.drift([book] * 3)[1].psi < math.inf
    assert model.drift(model.codebooks())[0] == Drift(column=0, psi=0, ks=0)


def test_a_large_reference_travels_in_pieces(make, rng):
    model = make.scalar(256, 800)
    model.update(rng.normal(size=(300, 800)))
    assert max(each.psi for each in model.drift(model.codebooks())) < 1e-12


@pytest.mark.parametrize("rule", ["kmeans", "balanced"])
def test_a_vector_map_drifts_only_when_its_rows_do(make, rng, rule):
    model = make.vector(2, (256,), rule)
    model.update(rng.normal(size=(30_000, 2)))
    reference = model.codebook()
    model.update(rng.normal(size=(5000, 2)))
    (steady,) = model.drift(reference)
    model.update(rng.normal([0, 1], 1, (5000, 2)))
    (moved,) = model.drift(reference)
    assert (steady.psi, steady.ks) == pytest.approx((0, 0), abs=0.08)
    assert (moved.psi, moved.ks) == pytest.approx((1, 0.383), rel=0.25)


def test_a_reference_must_fit_the_map(make):
    scalar, vector = ScalarMap(), VectorMap(3)
    scalar.update([1, 2])
    vector.update(np.eye(3))
    cases = [
        (make.scalar(), vector.codebooks(), "codebooks of a scalar map"),
        (make.scalar(), 5, "codebooks of a scalar map"),
        (make.scalar(columns=2), scalar.codebooks(), "has 1 codebooks"),
        (make.scalar(), ScalarCodebook([0, 1], [0.5, 0.1], [1.0]), "inconsistent"),
        (make.vector(2), vector.codebook(), "dimension is 3"),
    ]
    for model, reference, cause in cases:
        with pytest.raises(InvalidArgument, match=cause):
            model.drift(reference)
    with pytest.raises(InvalidArgument, match="only a map on a server has pins"):
        scalar.drift("v1")
