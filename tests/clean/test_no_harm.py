"""Denoising keeps a real signal where the evidence is weak, and where a sample is beyond what was seen."""

import numpy as np
import pytest
import soundfile

from tests.clean.signals import gaussian, learn, mixed
from tests.data import recordings

FIVE_MINUTES = 108_000


def ecg_under_later_noise(kind, start, snr_db):
    """An ECG, the electrode noise under it, and the five minutes of that noise before."""
    ecg = np.load(recordings("ecg/mitdb_100.npy")[0])[start : start + FIVE_MINUTES].astype(float)
    noise = np.load(recordings(f"electrode_noise/{kind}.npy")[0])[start : start + 2 * FIVE_MINUTES, 1].astype(float)
    before, under = noise.reshape(2, -1)
    scale = ecg.std() / under.std() / 10 ** (snr_db / 20)
    return ecg, scale * under, scale * before


def pulses(height, rate):
    return lambda rng, n: height * (rng.random(n) < rate)


def snr_db(estimate, signal):
    return 10 * np.log10(signal.var() / np.var(estimate - signal))


@pytest.mark.parametrize("kind", ["bw", "em", "ma"])
@pytest.mark.parametrize("start", [0, 150_000, 400_000])
@pytest.mark.parametrize("snr", [0, 6])
def test_an_ecg_survives_noise_that_has_changed_since_it_was_recorded(kind, start, snr):
    ecg, under, before = ecg_under_later_noise(kind, start, snr)
    # A column with a plain signal keeps the map from refusing, so that a harmful answer could be seen.
    model = learn(np.c_[ecg + under, ecg], np.c_[before, 0 * before], columns=2)
    cleaned = model.denoise(np.c_[ecg + under, ecg])[:, 0]
    assert np.var(cleaned - ecg) < 1.05 * under.var()


def test_intervals_allow_for_the_noise_to_have_wandered():
    held = []
    for kind in ("bw", "em", "ma"):
        for start in range(0, 400_001, 100_000):
            ecg, under, before = ecg_under_later_noise(kind, start, 6)
            model = learn(ecg + under, before, levels=8)
            if not model.report().not_ready:
                found, truth = model.intervals(0.9), np.quantile(ecg, np.arange(1, 8) / 8)
                held.append((found.lower <= truth) & (truth <= found.upper))
    assert len(held) >= 10
    assert np.mean(held) >= 0.9


@pytest.mark.parametrize(("height", "rate"), [(20, 1e-4), (-9, 1e-4), (20, 2e-4), (300, 4e-5), (6, 1e-3)])
def test_rare_pulses_are_kept_and_counted(height, rate):
    model, clean, noisy = mixed(pulses(height, rate), gaussian(1), 1_000_000)
    assert model.denoise([height]) == pytest.approx([height], abs=0.7)
    assert np.mean((model.denoise(noisy) - clean) ** 2) < 0.003
    beyond_half = abs((height > 0) - model.cdf(height / 2, "clean"))
    assert beyond_half == pytest.approx(np.mean(clean != 0), rel=0.35)


def test_a_tail_that_fits_is_not_widened_by_its_noise():
    model, _, _ = mixed(gaussian(1), gaussian(0.5), 1_000_000)
    np.testing.assert_allclose(model.quantiles([1e-5, 1 - 1e-5], "clean"), [-4.26, 4.26], atol=0.15)


def test_a_silent_column_passes_what_its_noise_cannot_explain():
    model, _, _ = mixed(
        lambda rng, n: rng.normal(0, [0, 2], (n, 2)), lambda rng, n: rng.normal(5, 1, (n, 2)), columns=2
    )
    assert "no signal" in model.report(0).not_ready
    cleaned = model.denoise([[-10, 0], [4, 0], [7, 0], [1e6, 0]])[:, 0]
    np.testing.assert_allclose(cleaned, [-15, 0, 0, 1e6 - 5], atol=0.05)


def test_a_column_whose_noise_channel_is_too_wide_is_left_alone():
    rng = np.random.default_rng(0)
    model = learn(rng.normal(0, [1, 3], (20_000, 2)), rng.normal(5, 2, (20_000, 2)), columns=2)
    assert "noise is wider" in model.report(0).not_ready
    np.testing.assert_allclose(model.denoise([[-1, 0], [2, 0]])[:, 0], [-6, -3], atol=0.05)


@pytest.mark.parametrize("count", [10, 30, 100])
def test_few_samples_do_not_erase_a_signal(count):
    errors = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        model = learn(rng.normal(0, [3**0.5, 100], (count, 2)), rng.normal(size=(count, 2)), columns=2)
        clean = rng.normal(0, 2**0.5, (2000, 2))
        errors.append(np.var((model.denoise(clean + rng.normal(size=clean.shape)) - clean)[:, 0]))
    assert np.mean(errors) < 1  # Doing nothing gives 1, and erasing the signal 2.


@pytest.mark.parametrize("talker", range(3))
@pytest.mark.parametrize("room", range(2))
def test_a_talker_who_gets_louder_is_not_hurt(talker, room):
    speech = soundfile.read(recordings("speech/*.wav")[talker])[0]
    before, later = np.array_split(soundfile.read(recordings("room_noise/*.wav")[room])[0], 2)
    scale = speech.std() / later[: len(speech)].std() / 10 ** (5 / 20)
    under = scale * later[: len(speech)]
    model = learn(speech + under, scale * before)
    louder = 3 * speech
    assert snr_db(model.denoise(louder + under), louder) > snr_db(louder + under, louder) - 1


def test_the_curve_does_not_fold_back_under_impulsive_noise():
    model, _, noisy = mixed(gaussian(1), lambda rng, n: 0.5 * rng.standard_t(3, n))
    far = np.geomspace(np.quantile(noisy, 0.995), 1e4, 500)
    assert (np.diff(model.denoise(far)) >= 0).all()
    assert (np.diff(model.denoise(-far)) <= 0).all()
    assert model.denoise([1e4]) == pytest.approx([1e4], abs=0.1)
