"""Complex columns, whose parts may differ in offset, gain and shape."""

import numpy as np
import pytest

from equiquant import NotReady, ScalarMap, from_bytes, snapshot
from equiquant.scalar.complex.mixture import mixture_of
from equiquant.scalar.rules import RULES, mer, stepping
from equiquant_api.limits import MAX_STATE_BYTES
from equiquant_api.options import ScalarOptions
from tests.scalar.naive import rank_error, taught

N = 40_000


def parts(z):
    return np.ascontiguousarray(z).view(float).reshape(len(z), -1)


def circular(rng, level, shape=N):
    return rng.normal(0, level, shape) + 1j * rng.normal(0, level, shape)


def both(observed, noise, **options):
    model = taught(observed, **options)
    model.update(noise, "noise")
    return model


def qam(rng):
    return rng.choice([-3, -1, 1, 3], (N, 2)) @ [1, 1j]


def bpsk(rng):
    return rng.choice([-1, 1], N) + 0j


RADIOS = {
    "QAM with an offset": (qam, lambda rng: circular(rng, 0.3) - 2 + 0.4j),
    "BPSK on the imaginary axis": (lambda rng: 1j * bpsk(rng) + 0.5, lambda rng: circular(rng, 0.5) + 3j),
    "rotated BPSK": (lambda rng: bpsk(rng) * np.exp(0.5j), lambda rng: circular(rng, 0.3)),
    "unequal gains": (qam, lambda rng: rng.normal(0, [0.2, 0.5], (N, 2)) @ [1, 1j]),
}


@pytest.mark.parametrize("radio", RADIOS)
def test_unlike_parts_are_denoised_and_reported_as_two_real_columns_are(rng, radio):
    make_signal, make_noise = RADIOS[radio]
    signal, noise = make_signal(rng), make_noise(rng)
    noisy = signal + make_noise(rng)
    model = both(noisy, noise, complex=True)
    apart = both(parts(noisy), parts(noise), columns=2)
    assert parts(model.denoise(noisy)) == pytest.approx(apart.denoise(parts(noisy)))
    report = model.report()
    assert report.snr_db == pytest.approx(10 * np.log10(signal.var() / noise.var()), abs=0.2)
    assert report.noise_level == pytest.approx(np.sqrt(noise.var() / 2), rel=0.01)
    assert report.noise_mean == pytest.approx(parts(noise).mean(), abs=0.01)
    assert report.fit > 0.97


def test_a_silent_part_is_a_point_that_follows_its_mean(rng):
    model = both(bpsk(rng) + circular(rng, 0.3) + 0.2j, circular(rng, 0.3), complex=True, half_life=N)
    clean = model.distribution("clean")
    assert clean.cdf([-0.5, 0.18, 0.22]) == pytest.approx([0.25, 0.25, 0.75], abs=0.01)
    assert model.report().mutual_information == pytest.approx(0.5, abs=0.05)  # A bit in one part of two.
    model.update([1 + 0.2j])
    assert model.distribution("clean") is clean
    for _ in range(12):
        model.update(bpsk(rng) + circular(rng, 0.3))
    assert model.quantiles(0.5, "clean") == pytest.approx(0, abs=0.01)


def test_a_part_whose_noise_channel_is_far_too_wide_is_not_taken_for_silent(rng):
    def model_with(imaginary_noise):
        observed = rng.normal(0, [3, 1], (N, 2)) @ [1, 1j]
        return both(observed, rng.normal(0, [1, imaginary_noise], (N, 2)) @ [1, 1j], complex=True)

    assert "noise is wider" in model_with(3).report().not_ready
    with pytest.raises(NotReady, match="noise is wider"):
        model_with(3).codebook("clean")
    assert model_with(1.1).cdf([-0.03, 0.03], "clean") == pytest.approx([0.25, 0.75], abs=0.02)


def test_a_part_that_no_clean_signal_explains_is_not_taken_for_silent(rng):
    observed = rng.normal(0, 3, N) + 1j * (rng.normal(0, 1.1, N) - 4)
    model = both(observed + 8, circular(rng, 1), complex=True, clean_bounds=(0, None))
    assert "no clean signal within" in model.report().not_ready


def test_an_offset_alone_is_no_signal(rng):
    model = both(circular(rng, 1) + 3, circular(rng, 1) + 3, complex=True)
    with pytest.raises(NotReady, match="no signal"):
        model.codebooks("clean")
    assert model.report().noise_level == pytest.approx(1, abs=0.02)


def test_alike_parts_share_a_solve_beside_unlike_ones(rng):
    offsets = np.array([0, 4j, 0])
    noisy = circular(rng, 2**0.5, (N, 3)) + offsets
    noisy[:, 2] = np.nan
    model = both(noisy, circular(rng, 1, (N, 3)) + offsets, columns=3, complex=True)
    alike, unlike, _ = model.denoise([[1 + 1j, 1 + 5j, 0]])[0]
    assert alike.real == alike.imag
    assert [alike, unlike] == pytest.approx([0.5 + 0.5j] * 2, abs=0.04)
    assert [report.column for report in model.reports()] == [0, 1, 2]
    assert [book is None for book in model.codebooks("clean")] == [False, False, True]


def test_intervals_hold_the_thresholds_of_the_mixed_parts(rng):
    def signal(n):
        return rng.normal([0, 1], [1, 2], (n, 2)) @ [1, 1j]

    model = both(signal(N) + circular(rng, 0.5) + 2, circular(rng, 0.5) + 2, levels=8, complex=True)
    found = model.intervals(0.99)
    truth = np.quantile(parts(signal(1_000_000)), np.arange(1, 8) / 8)
    assert np.array_equal(found.thresholds, model.codebook("clean").thresholds)
    assert ((found.lower < truth) & (truth < found.upper) & (found.upper - found.lower < 0.2)).all()


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("batch", [70, 3000])
def test_each_part_is_learned_as_a_real_column_is(rng, rule, batch):
    z = circular(rng, 1, (3000, 5)) + 3j
    z[::7, 4] = complex(1e9, np.inf)
    model = taught(z, batch, columns=5, complex=True, rule=rule)
    apart = taught(parts(np.where(np.isfinite(z), z, complex(np.nan, np.nan))), batch, columns=10, rule=rule)
    assert model.info().learned["observed"] == np.isfinite(z).sum()
    x = np.linspace(-3, 6, 50)
    assert model.cdf(x, column=4) == pytest.approx((apart.cdf(x, column=8) + apart.cdf(x, column=9)) / 2)


def test_a_mixture_keeps_the_masses_on_knots():
    mixture = mixture_of(taught([0, 1, 1, 2]).distribution(), taught([1, 5]).distribution())
    assert mixture.knots.tolist() == [0, 1, 2, 5]
    assert (8 * mixture.ranks).tolist() == [0, 1, 1, 5, 5, 6, 6, 8]


def test_merging_keeps_the_parts_apart(rng):
    z = circular(rng, 1) + 5j
    model = taught(z[: N // 2], complex=True)
    model.merge(taught(z[N // 2 :], 100, complex=True))
    real, imaginary = model.distribution().parts
    assert max(rank_error(real, z.real), rank_error(imaginary, z.imag)) < 1e-3


def format_1(z, rule):
    """A complex column as format 1 held it: one real column that has learned both parts."""
    shared = taught(parts(z).ravel(), rule=rule)
    info = ScalarMap(rule=rule, complex=True).info()
    return shared, ScalarMap.from_snapshot(info, snapshot.Arrays(shared._arrays(), version=1))


@pytest.mark.parametrize("rule", RULES)
def test_format_1_opens_whole_and_goes_on(rng, rule):
    shared, model = format_1(circular(rng, 1, 5000) + 1j, rule)
    assert model.codebook() == shared.codebook()
    assert model.distribution().count == shared.distribution().count
    assert model.update(circular(rng, 1, 2000)) == (2000, 0)
    assert from_bytes(model.to_bytes()).codebook() == model.codebook()


@pytest.mark.parametrize(("rule", "module", "limit"), [("mer", mer, 24_000), ("mer-fast", stepping, 300)])
def test_format_1_opens_where_each_part_has_less_room(rng, monkeypatch, rule, module, limit):
    z = circular(rng, 1, 5000)
    monkeypatch.setattr(module, "MOST_CHANNEL_BYTES", limit)
    shared, model = format_1(z, rule)
    assert len(model.distribution().knots) < len(shared.distribution().knots)
    x = np.linspace(-1, 1, 50)
    assert model.cdf(x) == pytest.approx(shared.cdf(x), abs=1e-3 if rule == "mer" else 0.04)
    assert from_bytes(model.to_bytes()).codebook() == model.codebook()


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("levels", [2, 192, 300, 1000, 4096])
def test_a_map_fits_with_complex_samples_if_it_does_with_real_ones(rule, levels):
    def fits(columns, complex):
        options = ScalarOptions(levels=levels, columns=columns, rule=rule, complex=complex)
        return ScalarMap.state_bytes(options) <= MAX_STATE_BYTES

    widest = next(columns for columns in range(4096, 0, -1) if fits(columns, complex=False))
    assert fits(widest, complex=True)


def test_alike_parts_are_solved_for_with_the_knots_of_one_sketch(rng):
    mixture = taught(circular(rng, 1), complex=True).distribution()
    assert mixture.parts_are_alike
    assert len(mixture.pruned.knots) <= 576 < len(mixture.knots)
    assert mixture.pruned.cdf(mixture.knots) == pytest.approx(mixture.upto, abs=3e-4)
