"""The quality gauges describe the codes that samples got before the map learned them."""

import numpy as np
import pytest

from equiquant import ScalarMap, VectorMap
from equiquant.server.monitor.allowance import Allowance
from equiquant.server.monitor.quality import measure
from equiquant.server.monitor.recent import RECENT_ROWS, Recent
from equiquant.server.registry import Batch
from equiquant_api.codebooks import entropy_bits
from equiquant_api.samples import Rows
from tests.servers import eventually


@pytest.fixture(scope="module")
def server(quiet_server):
    return quiet_server


class Watched:
    """A map that learns as it does on a server."""

    def __init__(self, model, columns=1):
        self.model = model
        self.recent = Recent(model, columns, Allowance(share=1, burst_seconds=1e9))  # No request is passed over.

    def request(self, *batches):
        with self.recent.learning(batches):
            for each in batches:
                self.model.update(each.rows, each.channel)

    def update(self, values):
        self.request(batch(values))

    def gauges(self, column=0):
        return {one.gauge: one.value for one in measure(self.model, self.recent) if one.column == column}


def batch(values, channel="observed", joined=()):
    return Batch(Rows(values), channel, None, joined)


@pytest.mark.parametrize("zeros", [0, 0.7])
def test_a_batch_is_scored_against_the_codebook_before_it(rng, zeros):
    def draw(mean, rows):
        return rng.normal(mean, size=rows) * (rng.random(rows) >= zeros)

    watched = Watched(ScalarMap())
    watched.update(draw(0, 5000))
    book, samples = watched.model.codebook(), draw(0.5, RECENT_ROWS)
    watched.update(samples)
    codes = book.quantize(samples)
    shares = np.bincount(codes, minlength=len(book)) / len(codes)
    found = watched.gauges()
    assert found["distortion"] == pytest.approx(np.mean((samples - book.decode(codes)) ** 2))
    assert found["drift_ratio"] == pytest.approx(np.abs(np.cumsum(shares - book.probabilities)).max(), abs=1e-5)
    ratio = entropy_bits(shares) / entropy_bits(book.probabilities)
    assert found["code_entropy_ratio"] == pytest.approx(min(1, ratio), abs=0.003)


@pytest.mark.parametrize("rows", [64, 1024, RECENT_ROWS])
@pytest.mark.parametrize("options", [{}, {"half_life": "auto"}, {"rule": "mer-fast"}], ids=str)
def test_later_learning_leaves_a_waiting_capture_as_it_was(rng, rows, options):
    watched = Watched(ScalarMap(**options))
    watched.model.update(rng.normal(size=5000))
    errors = []
    for mean in np.linspace(0, 3, RECENT_ROWS // rows):
        book, samples = watched.model.codebook(), rng.normal(mean, size=rows)
        errors.append((samples - book.decode(book.quantize(samples))) ** 2)
        watched.update(samples)
    assert watched.gauges()["distortion"] == pytest.approx(np.mean(errors))


def test_recent_is_the_last_rows_or_from_across_a_larger_batch(rng):
    watched = Watched(ScalarMap())
    watched.update(rng.normal(size=500_000))
    watched.update(np.concatenate([rng.normal(9, size=20_000), rng.normal(size=20_000)]))
    assert watched.gauges()["drift_ratio"] == pytest.approx(0.48, abs=0.04)
    for _ in range(5):
        watched.update(rng.normal(size=1000))
    assert watched.gauges()["drift_ratio"] < 0.07
    watched.update(rng.normal(-9, size=RECENT_ROWS // 4))
    assert watched.gauges()["drift_ratio"] == pytest.approx(0.25, abs=0.04)


@pytest.mark.parametrize("sent", ["apart", "as segments", "joined"])
def test_a_map_that_follows_a_ramp_reads_well_however_its_batches_travel(rng, sent):
    watched = Watched(ScalarMap(half_life=200))
    steps = [rng.normal(step / 50, size=20) for step in range(400)]
    if sent == "apart":
        for values in steps:
            watched.update(values)
    elif sent == "as segments":
        watched.request(*(each for values in steps for each in (batch(values), batch(values[:1], "noise"))))
    else:
        watched.request(batch(np.concatenate(steps), joined=[20] * 400))
    # The map lags by its mean age of 200 / ln 2 rows, or 0.29 sigma, which moves the median's rank by 0.11.
    assert watched.gauges()["drift_ratio"] == pytest.approx(0.11, abs=0.03)
    assert watched.gauges()["code_entropy_ratio"] > 0.97


def test_a_jump_shows_at_the_end_of_a_first_request(rng):
    watched = Watched(ScalarMap())
    watched.request(batch(np.concatenate([rng.normal(size=50_000), rng.normal(3, size=50_000)]), joined=[50_000] * 2))
    assert watched.gauges()["drift_ratio"] == pytest.approx(0.866, abs=0.03)


def test_a_first_batch_counts_only_until_there_are_enough_later_rows(rng):
    watched = Watched(ScalarMap())
    watched.update(rng.normal(size=5000))
    assert watched.gauges()["drift_ratio"] < 0.03
    watched.update(rng.normal(9, size=300))
    assert watched.gauges()["drift_ratio"] > 0.95


def test_both_parts_of_complex_values_are_scored(rng):
    watched = Watched(ScalarMap(complex=True))
    for shift in (0, 9j):
        watched.update(rng.normal(size=(20_000, 2)).view(complex) + shift)
    assert watched.gauges()["drift_ratio"] == pytest.approx(0.48, abs=0.03)


def test_missing_values_are_left_out(rng):
    watched = Watched(ScalarMap(columns=2), columns=2)
    for _ in range(2):
        rows = rng.normal(size=(5000, 2))
        rows[::2, 0] = np.inf
        rows[:, 1] = np.nan
        watched.update(rows)
    assert watched.gauges(0)["drift_ratio"] < 0.06
    assert watched.gauges(1) == {}


def test_a_vector_map_is_scored_before_it_learns_too(rng):
    watched = Watched(VectorMap(2, (4, 4)))
    watched.update(rng.random((10_000, 2)))
    units, rows = watched.model.codebook().values, rng.random((RECENT_ROWS, 2)) + np.array([0.6, 0])
    watched.update(rows)
    distances = np.linalg.norm(rows[:, None] - units, axis=2)
    first, second = distances.argsort(axis=1)[:, :2].T
    apart = np.maximum(abs(first // 4 - second // 4), abs(first % 4 - second % 4)) > 1
    assert watched.gauges() == {
        "distortion": pytest.approx(np.mean(distances.min(axis=1) ** 2)),
        "topographic_error_ratio": pytest.approx(apart.mean()),
        "code_entropy_ratio": pytest.approx(entropy_bits(np.bincount(first) / len(rows)) / 4, abs=0.002),
    }


def test_requests_are_passed_over_while_the_allowance_is_spent(rng):
    watched = Watched(ScalarMap())
    watched.recent.allowance.spend(2e9)
    watched.update(rng.normal(size=5000))
    assert watched.gauges() == {}


@pytest.mark.parametrize(("before", "after", "drift"), [([0], [50], 1), ([0], [0], 0), ([0, 1], [-20, 20], 0.5)])
def test_a_jump_that_stays_within_the_end_cells_is_drift(server, client, name, before, after, drift):
    model = client.create_scalar(name)
    model.update(before * 9000)
    model.update(after * 9000)
    eventually(lambda: server.metric("equiquant_drift_ratio", map=name) == [pytest.approx(drift, abs=0.03)])
