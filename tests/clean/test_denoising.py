"""The posterior mean, the report and the intervals."""

import numpy as np
import pytest
from scipy import stats
from scipy.signal import lfilter

from equiquant import InvalidArgument, NotReady
from tests.clean.signals import LEVELS, gamma, gaussian, learn, mixed, two_modes


def test_the_error_is_within_a_hundredth_of_the_least_possible():
    model, clean, noisy = mixed(two_modes, gaussian(0.7, 4))
    modes = np.array([[-1.0], [1.5]])
    likelihoods = stats.norm.pdf(noisy - 4, modes, np.hypot(0.3, 0.7))
    best = np.average(modes + (noisy - 4 - modes) * 0.3**2 / (0.3**2 + 0.7**2), axis=0, weights=likelihoods)
    assert np.mean((model.denoise(noisy) - clean) ** 2) < 1.01 * np.mean((best - clean) ** 2)


def test_far_samples_follow_whichever_tail_is_heavier():
    def cauchy(rng, n):
        return rng.standard_cauchy(n)

    far = np.array([-1e9, 1e9])
    np.testing.assert_allclose(mixed(cauchy, gaussian(1))[0].denoise(far), far, rtol=0.01)
    assert np.abs(mixed(gaussian(1), cauchy)[0].denoise([-100, 100])).max() < 1


def test_shapes_and_gaps_are_kept():
    model, _, _ = mixed(gamma, gaussian(1), clean_bounds=(0, None))
    np.testing.assert_array_equal(model.denoise([[np.nan], [np.inf], [-np.inf]]), [[np.nan], [np.inf], [0]])
    assert model.denoise([]).shape == (0,)
    with pytest.raises(InvalidArgument, match="shape"):
        model.denoise(np.zeros((4, 2)))


def test_a_denoiser_outlives_later_learning():
    model, _, noisy = mixed(gamma, gaussian(1))
    denoise, before = model.denoiser(), model.denoise(noisy)
    model.update(noisy + 3)
    np.testing.assert_array_equal(denoise(noisy), before)
    assert not np.allclose(model.denoise(noisy), before)


def test_silent_and_empty_columns_block_no_other():
    rng = np.random.default_rng(0)
    noisy = rng.normal([0, 7, np.nan], [2, 1, 1], (50_000, 3))
    model = learn(noisy, rng.normal(2, 1, (50_000, 3)), columns=["loud", "silent", "empty"])
    cleaned = model.denoise({"loud": [2, 0], "silent": [9, np.nan], "empty": [0, 0]})
    np.testing.assert_allclose(cleaned, [[-0.5, 5, np.nan], [-2, np.nan, np.nan]], atol=0.03)
    assert [report.not_ready is None for report in model.reports()] == [True, False, False]


def test_a_map_with_no_signal_at_all_refuses_to_denoise():
    with pytest.raises(NotReady, match="no signal"):
        mixed(gaussian(0), gaussian(1))[0].denoise([1.0])


def test_complex_samples_are_denoised_part_by_part():
    def circular(sigmas):
        return lambda rng, n: rng.normal(0, sigmas, (n, 2)) + 1j * rng.normal(0, sigmas, (n, 2))

    model, _, _ = mixed(circular([1, 2]), circular(1), columns=2, complex=True)
    cleaned = model.denoise(np.array([[1 - 2j, 1 - 2j]], np.complex64))
    np.testing.assert_allclose(cleaned, [[0.5 - 1j, 0.8 - 1.6j]], atol=0.02)


def test_the_report_gives_a_gaussian_channels_figures():
    report = mixed(gaussian(2), gaussian(1, 5), levels=300)[0].report()
    assert (report.noise_mean, report.noise_level) == pytest.approx((5, 1), abs=0.01)
    assert report.snr_db == pytest.approx(6.02, abs=0.1)
    assert report.mutual_information == pytest.approx(np.log2(1 + 4) / 2, abs=0.03)  # Shannon's capacity.
    assert report.fit > 0.99


def test_noise_that_has_grown_passes_for_signal_and_leaves_the_fit_high(rng):
    report = learn(rng.normal(0, np.hypot(1, 2), 100_000), rng.normal(size=100_000)).report()
    assert report.snr_db == pytest.approx(6, abs=0.2)
    assert report.fit > 0.99


def test_without_noise_a_code_carries_every_bit():
    report = mixed(gamma, gaussian(0), levels=8)[0].report()
    assert report.mutual_information == pytest.approx(3)
    assert report.snr_db is None


@pytest.mark.parametrize("memory", [0, 0.95])
def test_intervals_hold_the_truth_and_are_not_idle(memory):
    def wandering(sigma):
        return lambda rng, n: lfilter([sigma * np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=n))

    truth, held, errors, widths = stats.norm.ppf(LEVELS), [], [], []
    for seed in range(20):
        found = mixed(wandering(1), wandering(0.7), 50_000, seed=seed)[0].intervals(0.9)
        held.append((found.lower <= truth) & (truth <= found.upper))
        errors.append(found.thresholds - truth)
        widths.append(found.upper - found.lower)
    assert np.mean(held) > 0.85
    assert np.mean(widths) < 2 * (2 * 1.645 * np.std(errors))


def test_intervals_widen_with_confidence():
    model, _, _ = mixed(gamma, gaussian(1))
    narrow, wide = model.intervals(0.5), model.intervals(0.99)
    assert (np.diff([wide.lower, narrow.lower, narrow.thresholds, narrow.upper, wide.upper], axis=0) > 0).all()


@pytest.mark.parametrize("confidence", [0, 1, 90, np.nan, "high"])
def test_a_confidence_is_a_probability(confidence):
    with pytest.raises(InvalidArgument, match="confidence"):
        mixed(gamma, gaussian(1), 2000)[0].intervals(confidence)


def impulses(rng, n):
    return np.where(rng.random(n) < 0.99, 0, rng.normal(0, 3, n))


def three_values(rng, n):
    return rng.choice([-0.3113, 0, 0.471], n)


@pytest.mark.parametrize(("noise", "most_error"), [(impulses, 0.8), (three_values, 0.05)])
@pytest.mark.parametrize("values", [[-1.0, 1.0], [-2.13, -0.377, 0.9, np.pi]])
def test_exact_values_are_found_under_a_noise_that_repeats_too(values, noise, most_error):
    """They lie on no grid, and both channels have atoms."""
    model, clean, noisy = mixed(lambda rng, n: rng.choice(values, n), noise)
    middles = (np.arange(len(values)) + 0.5) / len(values)
    np.testing.assert_allclose(model.quantiles(middles, "clean"), values, atol=0.02)
    assert np.mean((model.denoise(noisy) - clean) ** 2) < most_error * np.mean((noisy - clean) ** 2)


def as_it_is(samples):
    return samples


def rounded(step):
    return lambda samples: np.round(samples / step) * step


def converted(samples):
    """By a converter of 12 bits, whose rails each take 3% of the observed samples."""
    return rounded(4.2 / 4096)(samples).clip(-2.1, 2.1)


def mostly_rounded(samples):
    return np.where(np.arange(len(samples)) % 50, samples.round(1), samples)


@pytest.mark.parametrize(
    ("record_observed", "record_noise"),
    [
        pytest.param(lambda samples: samples.clip(max=2.3), as_it_is, id="saturated"),
        pytest.param(converted, converted, id="converted"),
        pytest.param(rounded(0.1), as_it_is, id="rounded"),
        pytest.param(rounded(0.1), rounded(0.01), id="the noise less"),
        pytest.param(rounded(0.5), rounded(0.1), id="coarsely"),
        pytest.param(rounded(0.1), rounded(0.25), id="to other steps"),
        pytest.param(rounded(0.1), mostly_rounded, id="with strays"),
    ],
)
def test_values_that_a_recorder_repeats_are_not_taken_for_the_signals(rng, record_observed, record_noise):
    clean = rng.normal(size=50_000)
    noisy = record_observed(clean + rng.normal(0, 0.5, len(clean)))
    model = learn(noisy, record_noise(rng.normal(0, 0.5, len(clean))))
    np.testing.assert_allclose(model.quantiles(LEVELS, "clean"), stats.norm.ppf(LEVELS), atol=0.05)
    assert np.mean((model.denoise(noisy) - clean) ** 2) < 0.92 * np.mean((noisy - clean) ** 2)
