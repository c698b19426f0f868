"""Learning in partitions, on a real cluster of worker processes."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from scipy import stats

from equiquant import InvalidArgument, ScalarMap
from equiquant.dask import learn

LEVELS = np.linspace(0, 1, 1001)[1:-1]


@pytest.fixture(scope="module", autouse=True)
def workers():
    loopback = {"host": "127.0.0.1", "dashboard_address": None}  # Or Dask looks for a public address.
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **loopback) as cluster, Client(cluster):
        yield


def rank_error(model, samples, column=0):
    ranks = np.searchsorted(np.sort(samples), model.quantiles(LEVELS, column=column)) / len(samples)
    return np.abs(ranks - LEVELS).max()


@pytest.mark.filterwarnings("ignore:Sending large graph")
def test_a_thousand_partitions_keep_the_rank_error_whatever_their_order(rng):
    rows = 1_000_000
    columns = [rng.lognormal(0, 3, rows), np.sort(rng.normal(size=rows)), np.cumsum(rng.standard_t(2, rows))]
    model = learn(da.from_array(np.stack(columns, axis=1), chunks=(rows // 1000, -1)))
    assert model.info().learned == {"observed": 3 * rows, "noise": 0}
    for index, samples in enumerate(columns):
        assert rank_error(model, samples, index) <= 1e-3
        assert list(model.quantiles([0, 1], column=index)) == [samples.min(), samples.max()]


def test_an_array_may_be_chunked_across_its_columns_and_filtered(rng):
    samples = rng.integers(0, 5, (1000, 3))
    array, whole = da.from_array(samples, chunks=(300, 2)), ScalarMap(8, ["a", "b", "c"])
    whole.update(samples[samples[:, 0] > 0])
    assert learn(array[array[:, 0] > 0], columns=["a", "b", "c"], levels=8).codebooks() == whole.codebooks()


def test_a_data_frame_is_matched_by_name_and_its_gaps_are_counted():
    table = pd.DataFrame(
        {"id": list("abcdef"), "x": [1, 2, np.nan, 4, 5, 6], "y": pd.array([9, None, 7, 6, 5, 4], "Int64")}
    )
    frame = dd.from_pandas(table, npartitions=3)
    model = learn(frame[frame.x > 4], frame[["y", "x"]], columns=["X", "y"])  # Two partitions are empty.
    assert (model.info().learned, model.info().skipped) == ({"observed": 4, "noise": 10}, {"observed": 0, "noise": 2})
    assert list(model.quantiles([0, 1], "noise", "y")) == [4, 9]
    assert learn(frame[["x", "y"]]).options.names == ("x", "y")
    assert learn(frame.x).info().learned["observed"] == 5
    with pytest.raises(InvalidArgument, match="column 'id' must be real numbers"):
        learn(frame)


def test_a_server_goes_on_from_the_result(client, name):
    random = da.random.default_rng(0)
    observed, noise = (random.normal(0, scale, 400_000, chunks=40_000) for scale in (1.25**0.5, 0.5))
    served = client.import_map(name, learn(observed, noise, levels=8))
    served.update([0.0])
    assert served.info().learned == {"observed": 400_001, "noise": 400_000}
    assert served.codebook("clean").thresholds == pytest.approx(stats.norm.ppf(np.arange(1, 8) / 8), abs=0.03)


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((4,), {"half_life": 10}, "leave the half-life out"),
        ((4,), {"half_life_seconds": 10}, "leave the half-life out"),
        ((4,), {"rule": "mer-fast"}, "merge"),
        ((4,), {"noise": np.zeros(4)}, "expected a Dask array"),
        ((4, 2), {"columns": 3}, "needs shape"),
        ((4, 2, 2), {}, "needs shape"),
    ],
)
def test_mistakes_are_refused_before_any_work(shape, options, message):
    unreadable = da.zeros(shape).map_blocks(lambda _: 1 / 0, meta=np.empty((0,) * len(shape)))
    with pytest.raises(InvalidArgument, match=message):
        learn(unreadable, **options)
