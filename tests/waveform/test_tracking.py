"""The noise that a map finds in an unlabelled waveform."""

import numpy as np
import pytest
from scipy.signal import butter, sosfilt, welch

from equiquant import InvalidArgument, NotReady, ScalarMap
from tests.waveform.signals import RATE, coloured, heartbeats, notes, pieces, taught


def level_db(model, truth, column=0):
    return 20 * np.log10(model.report(column).noise_level / truth)


def band_errors_db(spectrum, noise, rate):
    frequencies, truth = welch(noise, rate, nperseg=512, return_onesided=not np.iscomplexobj(noise))
    edges = np.linspace(spectrum.frequencies[0], spectrum.frequencies[-1], 9)

    def bands(frequencies, power):
        return np.histogram(frequencies, edges, weights=power)[0] / np.histogram(frequencies, edges)[0]

    return 10 * np.log10(bands(spectrum.frequencies, spectrum.power) / bands(frequencies, truth))


@pytest.mark.parametrize("rate", [8000, 44_100])
def test_the_noise_is_found_under_a_signal(rng, rate):
    noise = 0.4 * coloured(rng, 10 * rate)
    model = taught(notes(rng, 10, rate) + noise, rate=rate)
    assert abs(band_errors_db(model.noise_spectrum(), noise, rate)).max() < 1
    assert abs(level_db(model, 0.4)) < 0.7
    assert np.diff(model.quantiles([0.1587, 0.8413], "noise"))[0] / 2 == pytest.approx(0.4, rel=0.08)


@pytest.mark.parametrize("rate", [5, 360, 16_000, 2.4e6])
@pytest.mark.parametrize("complex", [False, True])
@pytest.mark.parametrize("channel", ["observed", "noise"])
def test_the_spectrum_of_noise_alone_is_welchs(rng, rate, complex, channel):
    noise = coloured(rng, 200_000, 0.5)
    if complex:
        noise = (noise + 1j * coloured(rng, 200_000, 0.5)) * np.exp(1j * np.arange(200_000))
    model = ScalarMap(sample_rate=rate, complex=complex)
    model.update(noise + 1000, channel)
    assert abs(band_errors_db(model.noise_spectrum(), noise, rate)).mean() < 1
    assert abs(level_db(model, 1)) < 0.8


@pytest.mark.parametrize("change_db", [-15, -5, 5, 15])
def test_a_change_of_level_is_followed_within_seconds(rng, change_db):
    clean = notes(rng, 12)
    levels = 0.15 * np.where(np.arange(len(clean)) < 8 * RATE, 1, 10 ** (change_db / 20))
    assert abs(level_db(taught(clean + levels * coloured(rng, len(clean))), levels[-1])) < 1.5


def test_a_new_hum_shows(rng):
    noisy = notes(rng, 14) + 0.1 * rng.normal(size=14 * RATE)
    noisy[8 * RATE :] += 0.2 * np.sin(2 * np.pi * 100 * np.arange(6 * RATE) / RATE)
    spectrum = taught(noisy).noise_spectrum()
    near = abs(spectrum.frequencies - 100) < 40
    assert spectrum.power[near].sum() * spectrum.frequencies[1] == pytest.approx(0.02, rel=0.25)


def test_the_clean_codebook_needs_no_labels(rng):
    clean = notes(rng, 15)
    model = taught(clean + 0.5 * rng.normal(size=len(clean)), levels=9)
    truth = np.quantile(clean, np.arange(1, 9) / 9)
    errors = {source: abs(model.codebook(source).thresholds - truth).mean() for source in ("observed", "clean")}
    assert errors["clean"] < errors["observed"] / 3
    assert model.report().snr_db == pytest.approx(6, abs=1)
    assert model.info().learned == {"observed": len(clean), "noise": 0}


@pytest.mark.parametrize("batch", [4000, 10**6])
def test_found_noise_fades_like_the_observed_channel(rng, batch):
    noisy = notes(rng, 24) + np.repeat([0.5, 0.1], 12 * RATE) * rng.normal(size=24 * RATE)
    model = ScalarMap(sample_rate=RATE, half_life=RATE)
    for part in pieces(noisy, batch):
        model.update(part)
    assert np.diff(model.quantiles([0.025, 0.975], "noise"))[0] == pytest.approx(0.392, rel=0.1)


def test_columns_are_followed_apart(rng):
    noisy = np.stack([notes(rng, 8) + level * rng.normal(size=8 * RATE) for level in (0.1, 0.5, np.nan)], axis=1)
    model = taught(noisy)
    for column, level in enumerate((0.1, 0.5)):
        assert abs(level_db(model, level, column)) < 0.7
        assert model.quantiles(0.8413, "noise", column) == pytest.approx(level, rel=0.15)
    assert model.report(2).noise_level is None


def test_a_signal_that_never_pauses_is_not_taken_for_noise(rng):
    tone = np.sin(np.arange(8 * RATE) * 0.3)
    for model in taught(heartbeats(rng, 120) + 0.05 * rng.normal(size=43_200), rate=360), taught(tone):
        assert "never pauses" in model.report().not_ready
        assert model.report().noise_level is None
        with pytest.raises(NotReady, match="never pauses"):
            model.noise_spectrum()
        with pytest.raises(NotReady, match="noise channel"):
            model.codebook("clean")


def tones(*hertz):
    """Their phases are scattered, or the sum would be a train of spikes, which nothing takes for noise."""
    return sum(np.sin(2 * np.pi * each * np.arange(6 * RATE) / RATE + each**2) for each in hertz)


@pytest.mark.parametrize(
    "steady",
    [
        0.3 * tones(440),
        0.05 * tones(440),
        0.3 * tones(40),
        0.2 * tones(262, 330, 392, 523),
        0.05 * tones(*range(100, 2000, 100)),
        0.1 * np.sin(0.4 * np.arange(6 * RATE) + 10 * tones(5)),
        0.1 * np.exp(-1j * np.arange(6 * RATE)),
    ],
    ids=["tone", "faint", "low", "chord", "buzz", "vibrato", "carrier"],
)
def test_a_steady_line_does_not_count_in_the_noise_level(rng, steady):
    real, imaginary = rng.normal(0, 0.05, (2, len(steady)))
    noise = real + 1j * imaginary if np.iscomplexobj(steady) else real
    model = taught(steady + noise)
    assert abs(level_db(model, 0.05)) < 0.5


@pytest.mark.parametrize(
    ("steady", "level"), [(tones(262, 330, 392, 523), 1e-4), (tones(*range(70, 1400, 70)), 0.2)], ids=["loud", "dense"]
)
def test_lines_that_hide_the_noise_leave_its_level_unknown(rng, steady, level):
    model = taught(steady + rng.normal(0, level, len(steady)))
    assert model.report().noise_level is None
    assert model.noise_spectrum().power.any()


def test_the_skirt_of_a_low_band_is_not_given_as_the_noise_level(rng):
    band = sosfilt(butter(4, [20, 60], "band", fs=RATE, output="sos"), rng.normal(size=6 * RATE))
    level = taught(band / band.std()).report().noise_level
    assert level is None or level == pytest.approx(1, rel=0.2)


def test_a_rumble_is_no_line(rng):
    assert abs(level_db(taught(coloured(rng, 6 * RATE, 0.98)), 1)) < 1


@pytest.mark.parametrize("label_first", [False, True])
def test_the_noise_channel_is_trusted_over_a_steady_signal(rng, label_first):
    batches = [(coloured(rng, 8 * RATE) + 0.3 * rng.normal(size=8 * RATE), "observed")]
    batches.insert(0 if label_first else 1, (0.3 * rng.normal(size=RATE), "noise"))
    model = ScalarMap(sample_rate=RATE)
    for samples, channel in batches:
        model.update(samples, channel)
    assert abs(level_db(model, 0.3)) < 0.3
    assert model.quantiles(0.8413, "noise") == pytest.approx(0.3, rel=0.05)


def test_gaps_and_a_muted_input_leave_the_noise_as_it_was(rng):
    model = taught(notes(rng, 8) + 0.3 * rng.normal(size=8 * RATE))
    for filler in (np.nan, 0.0, np.inf):
        model.update(np.full(5 * RATE, filler))
        assert abs(level_db(model, 0.3)) < 0.7


def test_a_spectrum_needs_a_sample_rate():
    with pytest.raises(InvalidArgument, match="sample rate"):
        ScalarMap().noise_spectrum()


@pytest.mark.parametrize("rate", [0, -1, np.nan, np.inf, 1e13, "fast"])
def test_a_bad_rate_is_refused(rate):
    with pytest.raises(InvalidArgument, match="sample_rate"):
        ScalarMap(sample_rate=rate)
