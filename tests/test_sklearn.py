"""The transformers behave as scikit-learn's own do."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import KMeans
from sklearn.exceptions import NotFittedError
from sklearn.preprocessing import KBinsDiscretizer
from sklearn.utils.estimator_checks import check_estimator

from equiquant.sklearn import Discretizer, VectorQuantizer


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")  # That of the array API, which is opt-in.
@pytest.mark.parametrize(
    "estimator", [Discretizer(), Discretizer(4, objective="distortion"), VectorQuantizer(4, passes=3)], ids=repr
)
def test_scikit_learns_own_checks(estimator):
    check_estimator(estimator)


def test_bins_agree_with_kbinsdiscretizer(rng):
    table = rng.lognormal(size=(50_000, 3))
    ours = Discretizer(10).fit(table)
    theirs = KBinsDiscretizer(10, encode="ordinal", subsample=None, quantile_method="linear").fit(table)
    assert np.mean(ours.transform(table) == theirs.transform(table)) > 0.998
    np.testing.assert_allclose(ours.thresholds_[1], theirs.bin_edges_[1][1:-1], rtol=0.003)


def test_batches_weights_and_gaps():
    model = Discretizer(2).partial_fit([[1, np.nan], [2, np.nan]])
    model.partial_fit([[3, np.nan]], sample_weight=[2])
    codes = model.transform([[2, 1], [3, 1], [np.nan, 1]])
    assert codes.tolist() == [[0, -1], [1, -1], [-1, -1]]
    np.testing.assert_array_equal(model.inverse_transform(codes[1:].astype(float)), [[3, np.nan], [np.nan, np.nan]])
    for wrong in ([[0.5, 0]], [[2, 0]], [[0]]):
        with pytest.raises(ValueError, match="codes"):
            model.inverse_transform(wrong)


@pytest.mark.parametrize(("kind", "names"), [(Discretizer, ["a", "b"]), (VectorQuantizer, ["vectorquantizer0"])])
def test_names_and_pickles(rng, kind, names):
    frame = pd.DataFrame(rng.normal(size=(500, 2)), columns=["a", "b"], index=range(7, 507))
    model = kind().set_output(transform="pandas").fit(frame)
    twin = pickle.loads(pickle.dumps(model))
    codes = twin.partial_fit(frame + 1).transform(frame)
    assert (list(codes), codes.index[0]) == (names, 7)
    assert codes.equals(model.partial_fit(frame + 1).transform(frame))
    with pytest.raises(ValueError, match="feature names"):
        model.transform(frame[["b", "a"]])


@pytest.mark.parametrize("kind", [Discretizer, VectorQuantizer])
def test_a_failed_fit_leaves_no_stale_model(kind):
    model = kind().fit([[1.0], [2.0]])
    with pytest.raises(ValueError, match="nothing to learn"):
        model.fit([[np.nan, np.nan]])
    with pytest.raises(NotFittedError):
        model.transform([[1.0, 2.0]])


@pytest.mark.parametrize("rows", [300, 20_000])
def test_sorted_rows_are_quantized_about_as_well_as_by_kmeans(rng, rows):
    table = rng.normal(size=(rows, 3))
    table = table[table[:, 0].argsort()]
    model = VectorQuantizer(16).fit(table)
    error = np.sum((model.inverse_transform(model.transform(table)) - table) ** 2)
    assert error < 1.1 * KMeans(16, random_state=0).fit(table).inertia_
    assert model.units_.shape == (16, 3)
