import numpy as np
import pytest

from equiquant import InvalidArgument, ScalarMap
from equiquant.scalar.rules import RULES
from tests.scalar.naive import equation_11, equation_12, taught

PAPER = ["mer-basic", "mer-fast"]


def medians(n):
    return (np.arange(n) + 0.5) / n


@pytest.mark.parametrize(("rule", "equation"), [("mer-basic", equation_11), ("mer-fast", equation_12)])
def test_steps_are_the_papers(rng, rule, equation):
    x = np.concatenate([np.linspace(1, -1, 6), rng.normal(size=500)])
    weights = x[5::-1]
    for v in x[6:]:
        weights = equation(weights, v, 1e-3)
    book = taught(x, 4, levels=6, rule=rule, learning_rate=1e-3).codebook()
    assert book.values == pytest.approx(weights)
    assert book.thresholds == pytest.approx((weights[1:] + weights[:-1]) / 2)


@pytest.mark.parametrize("rule", PAPER)
def test_a_tangled_start_unfolds_to_the_medians_of_equal_cells(rng, rule):
    for _ in range(4):
        weights = rng.random(9)
        RULES[rule].step(weights, rng.random(1_000_000), 1e-4)
        assert weights == pytest.approx(medians(9), abs=0.025)


@pytest.mark.parametrize("n", [16, 32])
def test_the_fast_rule_settles_about_n_times_sooner(rng, n):
    def samples_to_settle(rule):
        weights, samples = medians(n) / 100 - 0.02, 0
        while np.abs(weights - medians(n)).mean() > 0.1:
            RULES[rule].step(weights, rng.random(2000), 1e-4)
            samples += 2000
        return samples

    assert n / 4 < samples_to_settle("mer-basic") / samples_to_settle("mer-fast") < 2 * n


@pytest.mark.parametrize("rule", PAPER)
def test_batch_cuts_change_nothing_and_gaps_are_skipped(rng, rule):
    x = np.where(rng.random((600, 9)) < 0.1, np.nan, rng.normal(size=(600, 9)))
    whole = taught(x, columns=9, rule=rule)
    assert whole.to_bytes() == taught(x, 7, columns=9, rule=rule).to_bytes()
    assert whole.info().skipped["observed"] == np.isnan(x).sum()
    assert whole.codebook(column=8) == taught(x[np.isfinite(x[:, 8]), 8], rule=rule).codebook()


@pytest.mark.parametrize("rule", PAPER)
def test_what_a_rule_cannot_honour_is_refused(rule):
    model = taught([1, 2], rule=rule)
    before = model.to_bytes()
    for call in (
        lambda: ScalarMap(rule=rule, half_life=9),
        lambda: ScalarMap(rule=rule, half_life_seconds=9),
        lambda: ScalarMap(rule=rule, learning_rate=1e308),
        lambda: model.codebook("clean", method="likelihood"),
        lambda: model.merge(model),
    ):
        with pytest.raises(InvalidArgument):
            call()
    assert model.to_bytes() == before
