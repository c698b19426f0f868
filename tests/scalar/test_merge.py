from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from equiquant import InvalidArgument, LimitExceeded, NotReady, ScalarMap, from_bytes
from tests.scalar.naive import rank_error, taught


def chain(models):
    for model in models[1:]:
        models[0].merge(model)
    return models[0]


def tree(models):
    return (
        models[0] if len(models) == 1 else chain([tree(models[: len(models) // 2]), tree(models[len(models) // 2 :])])
    )


@pytest.mark.parametrize("combine", [chain, tree])
@pytest.mark.parametrize("arrange", [np.asarray, np.sort, np.cumsum, np.exp, lambda x: x + 90 * (x > 0.3)])
def test_a_thousand_partitions(rng, combine, arrange):
    x = arrange(rng.normal(0, 3, 2_000_000))
    merged = combine([taught(part) for part in np.split(x, 1000)])
    assert rank_error(merged.distribution(), x) < 1e-3
    assert merged.info().learned["observed"] == len(x)
    assert merged.distribution().count == pytest.approx(len(x))


def test_merging_shrinks_the_covariance(rng):
    merged = tree([taught(rng.normal(size=20_000)) for _ in range(16)])
    assert merged.distribution().covariance[3, 3] == pytest.approx(0.25 / 320_000, rel=0.3)


def test_merging_covers_both_channels_and_leaves_the_other_map_alone():
    ours, theirs = taught([[1, np.nan]], columns=2), taught([[2, 7]], columns=2)
    theirs.update([[3, 4]], "noise")
    before = theirs.to_bytes()
    ours.merge(theirs)
    assert [book.values.tolist() for book in ours.codebooks() + ours.codebooks("noise")] == [[1, 2], [7], [3], [4]]
    assert ours.info().skipped == {"observed": 1, "noise": 0}
    assert theirs.to_bytes() == before


@pytest.mark.parametrize("flip", [1, -1])
def test_masses_fade_to_the_later_clock(flip):
    models = [ScalarMap(half_life_seconds=10), ScalarMap(half_life_seconds=10)]
    for value, model in enumerate(models):
        model.update([value] * 50, timestamp=1000 + 20 * value)
    assert chain(models[::flip]).cdf(0) == pytest.approx(0.2)


@pytest.mark.parametrize("flip", [1, -1])
def test_samples_keep_their_age_in_rows(flip):
    merged = chain([taught([0] * 300, half_life=10), taught([1] * 90_000, half_life=10)][::flip])
    assert merged.cdf(0) == pytest.approx(0.5)


def test_counts_stay_exact_far_past_32_bits():
    model = taught([0, 1, 1])
    for _ in range(40):
        model.merge(model)
    model.update([0])
    model = from_bytes(model.to_bytes())
    assert model.info().learned["observed"] == 3 * 2**40 + 1
    assert model.cdf(0) == (2**40 + 1) / (3 * 2**40 + 1)
    for _ in range(21):
        model.merge(model)
    with pytest.raises(LimitExceeded):
        model.merge(model)


def test_two_maps_can_merge_each_other_at_once():
    first, second = taught([1.0]), taught([2.0])
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda pair: [chain(pair) for _ in range(20)], [(first, second), (second, first)], timeout=60))
    assert first.codebook().values.tolist() == second.codebook().values.tolist() == [1, 2]


@pytest.mark.parametrize("verb", [ScalarMap.merge, ScalarMap.copy_channel])
@pytest.mark.parametrize("other", [{"levels": 8}, {"columns": 2}, {"half_life": 9}, {"rule": "mer-fast"}, None])
def test_unlike_maps_are_refused(verb, other):
    model = taught([1, 2])
    before = model.to_bytes()
    with pytest.raises(InvalidArgument, match=next(iter(other or ["expected a map"]))):
        verb(model, other and ScalarMap(**other))
    assert model.to_bytes() == before


@pytest.mark.parametrize("options", [{}, {"half_life": 500}, {"rule": "mer-fast"}])
def test_a_copied_channel_is_equal_and_independent(rng, options):
    control, model = ScalarMap(**options), taught(rng.normal(size=9000), clean_bounds=(0, None), **options)
    model.update([99], "noise")
    control.update(rng.normal(size=3000), "noise")
    control.update(rng.normal(size=30), "noise")
    expected, observed = control.codebook("noise"), model.codebook()
    model.copy_channel(control)
    control.update(np.ones(999), "noise")
    assert (model.codebook("noise"), model.codebook()) == (expected, observed)
    assert model.info().learned == {"observed": 9000, "noise": 3030}


def test_reset_empties_one_channel():
    model = taught([1, 2])
    model.update([3], "noise")
    model.quantize([1], "noise")
    model.reset("noise")
    assert model.codebook().values.tolist() == [1, 2]
    with pytest.raises(NotReady, match="noise channel is empty"):
        model.quantize([1], "noise")


def table(names, rows=1500, unit=1):
    """Each column holds the place of its name in the alphabet."""
    return {name: np.full(rows, unit * (ord(name) - ord("a"))) for name in names}


def named(names, rows=1500, **options):
    model = ScalarMap(columns=len(names), **options)
    model.update(table(names, rows, 1 + 1j if model.options.complex else 1))
    return model


def copy_observed(model, other):
    model.copy_channel(other, "observed")


each_way_to_share = pytest.mark.parametrize("share", [ScalarMap.merge, copy_observed])


@each_way_to_share
@pytest.mark.parametrize("rows", [10, 1500])
@pytest.mark.parametrize("options", [{}, {"complex": True, "half_life": 1e4}])
def test_the_same_names_in_another_order_are_put_in_order(share, rows, options):
    model = named("abc", **options)
    share(model, named("cab", rows, **options).to_bytes())
    assert [book.values.tolist() for book in model.codebooks()] == [[0], [1], [2]]


def test_the_papers_rules_copy_a_channel_by_name():
    model = named("abc", rule="mer-fast")
    copy_observed(model, named("bca", rule="mer-fast"))
    assert [book.values.tolist() for book in model.codebooks()] == [[0], [1], [2]]


@each_way_to_share
def test_names_that_overlap_in_part_are_refused(share):
    model = named("abc")
    before = model.to_bytes()
    with pytest.raises(InvalidArgument, match="lack c"):
        share(model, named("abd"))
    assert model.to_bytes() == before


@each_way_to_share
def test_a_map_without_names_adopts_them_and_other_names_go_by_position(share):
    model = ScalarMap(columns=2)
    share(model, named("ba"))
    assert model.quantiles(1, column="b") == 1
    share(model, named("yz"))
    assert model.info().remembered_names == ("b", "a")
    assert model.quantiles(1, column="a") == 25
