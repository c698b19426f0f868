"""What denoising gains, and what it leaves alone."""

import numpy as np
import pytest
import soundfile
from scipy.signal import butter, fftconvolve, hilbert, sosfiltfilt, welch

from equiquant import ScalarMap
from tests.data import recordings
from tests.waveform.signals import RATE, coloured, heartbeats, notes, pieces, snr_db, taught


def wiener(noisy, noise):
    """The best fixed filter for the two spectra."""
    (frequencies, mixed), (_, alone) = welch(noisy, nperseg=1024), welch(noise, nperseg=1024)
    gains = np.interp(np.fft.rfftfreq(len(noisy)), frequencies, np.maximum(1 - alone / mixed, 0))
    return np.fft.irfft(np.fft.rfft(noisy) * gains, len(noisy))


@pytest.fixture
def scene(rng):
    clean = notes(rng, 8)
    return clean, clean + 0.5 * coloured(rng, len(clean))


@pytest.mark.parametrize("rate", [4000, 16_000, 48_000])
def test_an_unlabelled_signal_gains(rng, rate):
    clean = notes(rng, 8, rate)
    noisy = clean + 0.5 * coloured(rng, len(clean))
    assert snr_db(taught(noisy, rate=rate).denoise(noisy), clean) > snr_db(noisy, clean) + 5.5


@pytest.mark.parametrize("rate", [4, 200])
def test_a_slow_signal_with_pauses_gains(rng, rate):
    rows = np.arange(rate * 20 * 60 if rate < 10 else rate * 300)
    period = 2400 // 8 if rate < 10 else 3000
    clean = np.sin(0.7 * rows) * (rows % period > period / 2) * 2
    noisy = clean + 0.5 * rng.normal(size=len(rows))
    assert snr_db(taught(noisy, rate=rate).denoise(noisy), clean) > snr_db(noisy, clean) + 6


def test_a_radios_bursts_gain(rng):
    rows = np.arange(2_000_000)
    clean = np.exp(-0.9j * rows + 3j * np.sin(rows / 300)) * (rows % 100_000 > 60_000)
    noisy = (clean + rng.normal(0, 0.3, (len(rows), 2)) @ [1, 1j]).astype(np.complex64)
    cleaned = taught(noisy, rate=1e6).denoise(noisy[:400_000])
    assert snr_db(cleaned, clean[:400_000]) > snr_db(noisy, clean) + 12


def test_complex_samples_keep_their_side_of_the_spectrum(rng, scene):
    clean = hilbert(scene[0]).conj()
    noisy = clean + rng.normal(0, 0.5, (len(clean), 2)) @ [1, 1j]
    assert snr_db(taught(noisy).denoise(noisy), clean) > snr_db(noisy, clean) + 10


def test_recorded_speech_gains_under_room_noise_and_is_unharmed_without():
    noise, _ = soundfile.read(recordings("room_noise/*.wav")[0])
    for path in recordings("speech/*.wav"):
        clean, rate = soundfile.read(path)
        noisy = clean + noise[: len(clean)] * clean.std() / noise[: len(clean)].std()
        assert snr_db(taught(noisy, rate=rate).denoise(noisy), clean) > 4
        assert snr_db(taught(clean, rate=rate).denoise(clean), clean) > 20  # They have some noise of their own.


def test_a_heartbeat_gains_more_than_by_any_fixed_filter(rng):
    clean = heartbeats(rng, 90)
    noise, under = 0.7 * coloured(rng, 2 * len(clean), 0.9).reshape(2, -1)
    noisy = clean + under
    assert snr_db(taught(noisy, noise, 360).denoise(noisy), clean) > snr_db(wiener(noisy, noise), clean) + 4


def test_a_recorded_ecg_under_each_electrode_noise():
    clean = np.load(recordings("ecg/*.npy")[-1])[:43_200].astype(float)
    clean = sosfiltfilt(butter(2, 0.5, "highpass", fs=360, output="sos"), clean)
    for path in recordings("electrode_noise/*.npy"):
        noise, under = np.load(path)[:86_400, 0].reshape(2, -1) * 1.0
        scale = 0.7 * clean.std() / under.std()
        noisy = clean + scale * under
        cleaned = taught(noisy, scale * noise, 360).denoise(noisy)
        assert snr_db(cleaned, clean) > snr_db(wiener(noisy, scale * noise), clean) - 0.5
        np.testing.assert_array_equal(taught(noisy, rate=360).denoise(noisy), noisy)


def test_a_lurch_of_the_baseline_is_not_taken_for_a_new_event():
    start, rows = 324_000, 108_000
    clean = np.load(recordings("ecg/*.npy")[0])[start : start + rows].astype(float)
    clean = sosfiltfilt(butter(2, 0.5, "highpass", fs=360, output="sos"), clean)
    noise, under = np.load(recordings("electrode_noise/*.npy")[0])[start : start + 2 * rows, 0].reshape(2, -1) * 1.0
    scale = 0.7 * clean.std() / under.std()
    noisy = clean + scale * under
    cleaned = taught(noisy, scale * noise, 360).denoise(noisy)
    assert snr_db(cleaned, clean) > snr_db(wiener(noisy, scale * noise), clean)


@pytest.mark.parametrize("rate", [10, 360, 16_000])
def test_a_steady_random_signal_gets_the_linear_filter(rng, rate):
    clean = coloured(rng, 60_000, 0.95)
    noise, under = rng.normal(0, 0.7, (2, len(clean)))
    noisy = clean + under
    assert snr_db(taught(noisy, noise, rate).denoise(noisy), clean) > snr_db(wiener(noisy, noise), clean) - 0.5


def never_pausing(rng):
    rows = np.arange(8 * RATE)
    tone = np.sin(0.2 * rows)
    knock = np.where(abs(rows - 4 * RATE) < 500, 5 * rng.normal(size=len(rows)), 0)
    hiss = 0.1 * rng.normal(size=len(rows))
    return {
        "tone": tone,
        "noisy tone": tone + hiss,
        "tone that fades": np.where(rows < 3 * RATE, 1, 0.3) * tone + hiss,
        "wideband carrier": coloured(rng, len(rows)),
        "wideband carrier that starts late": np.where(rows > RATE, coloured(rng, len(rows)), 0) + hiss,
        "wideband carrier and a knock": coloured(rng, len(rows)) + knock,
        "phase keying": np.repeat(rng.choice([-1, 1], len(rows) // 16), 16) * np.sin(rows) + hiss,
        "silence": np.zeros(len(rows)),
        "constant": np.full(len(rows), 3.0),
    }


@pytest.mark.parametrize("name", never_pausing(np.random.default_rng(0)))
def test_a_signal_that_never_pauses_comes_back_as_it_is(rng, name):
    samples = never_pausing(rng)[name]
    np.testing.assert_array_equal(taught(samples).denoise(samples), samples)


@pytest.mark.parametrize("rate", [10, 250, 16_000])
@pytest.mark.parametrize("pole", [0.9, 0.99, 0.999, -0.99])
def test_the_swells_of_a_narrow_random_signal_are_not_taken_for_a_signal_over_noise(rng, rate, pole):
    samples = coloured(rng, 200_000, pole)
    assert snr_db(taught(samples, rate=rate).denoise(samples), samples) > 20


@pytest.mark.parametrize("rests", [False, True])
@pytest.mark.parametrize("drone", [0, 1])
def test_music_is_unharmed(rng, rests, drone):
    music = notes(rng, 10, rests=rests) + drone * np.sin(0.05 * np.arange(10 * RATE))
    music += 1e-3 * rng.normal(size=len(music))
    assert snr_db(taught(music).denoise(music), music) > 30


def test_drums_and_chords_in_a_hall_are_unharmed(rng):
    time = np.arange(20 * RATE) / RATE
    pitches = np.repeat(110 * 2 ** (rng.integers(24, size=(4, 5)) / 12), 4 * RATE, axis=1)
    phases = 2 * np.pi * np.cumsum(pitches, axis=1) / RATE
    chords = sum(np.sin(overtone * phases).sum(axis=0) / overtone for overtone in range(1, 9))
    drums = 5 * rng.normal(size=len(time)) * np.exp(-30 * (time % 0.5))
    hall = np.r_[1, 0.02 * rng.normal(size=RATE) * np.exp(-5 * time[:RATE])]
    for dry in drums, chords + drums, chords + 4 * notes(rng, 20):
        music = fftconvolve(dry, hall)[: len(time)]
        assert snr_db(taught(music).denoise(music), music) > 25


@pytest.mark.parametrize("pitches", [(220, 277, 330), (110, 165, 220, 277, 330, 440)])
@pytest.mark.parametrize("vibrato", [0, 0.015])
def test_a_held_chord_under_louder_music_stays(rng, pitches, vibrato):
    time = np.arange(12 * RATE) / RATE
    wavering = [time + vibrato * np.sin(2 * np.pi * 5 * time + pitch) / (2 * np.pi * 5) for pitch in pitches]
    chord = 0.1 * sum(np.sin(2 * np.pi * pitch * each) for pitch, each in zip(pitches, wavering, strict=True))
    drums = rng.normal(size=len(time)) * np.exp(-25 * (time % 0.5))
    for music in chord + drums, chord + 0.6 * notes(rng, 12):
        assert snr_db(taught(music).denoise(music), music) > 25
        hiss, under = rng.normal(0, 0.003, (2, len(time)))
        assert snr_db(taught(music + under, hiss[: 2 * RATE]).denoise(music + under), music) > 25


def test_a_hum_is_reported_but_removed_only_if_labelled(rng):
    clean = notes(rng, 12)
    hum = 0.6 * np.sin(2 * np.pi * 100 * np.arange(len(clean)) / RATE)
    noise, under = hum + rng.normal(0, 0.02, (2, len(clean)))
    noisy = clean + under
    model = taught(noisy)
    assert model.report().noise_level == pytest.approx(hum.std(), rel=0.1)
    assert snr_db(model.denoise(noisy), clean + hum) > 30
    for loudness in (1, 0.3):
        labelled = taught(noisy, loudness * noise[: 2 * RATE])
        assert snr_db(labelled.denoise(noisy), clean) > snr_db(noisy, clean) + 10 * loudness


def test_a_carrier_that_starts_after_the_noise_is_known_stays(rng, scene):
    carrier = 2 * coloured(rng, 10 * RATE, -0.9)
    noisy = carrier + 0.5 * coloured(rng, len(carrier))
    model = taught(np.r_[scene[1], noisy])
    assert snr_db(model.denoise(noisy), carrier) > snr_db(noisy, carrier)


def test_digital_silence_within_noise_stays_silent(scene):
    _, noisy = scene
    noisy[50_001:53_007] = 0
    assert not taught(noisy).denoise(noisy)[50_001:53_007].any()


@pytest.mark.parametrize("slow", [False, True])
def test_a_gap_stays_a_gap_and_spoils_nothing(rng, scene, slow):
    clean = heartbeats(rng, 60) if slow else scene[0]
    noise, under = 0.5 * coloured(rng, 2 * len(clean)).reshape(2, -1)
    noisy = clean + under + 100
    gappy = noisy.copy()
    gappy[9000:10_500] = gappy[rng.integers(len(noisy), size=40)] = np.nan
    whole, cleaned = (taught(each, noise + 100, 360 if slow else RATE).denoise(each) for each in (noisy, gappy))
    np.testing.assert_array_equal(np.isnan(cleaned), np.isnan(gappy))
    assert snr_db(cleaned, clean) > snr_db(whole, clean) - 0.5
    around = np.r_[8800:9000, 10_500:10_700]
    assert np.nanstd((cleaned - clean)[around]) < 0.8 * under.std()


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_units_and_the_baseline_do_not_matter(scene, scale):
    _, noisy = scene
    moved = (noisy + 500) * scale
    np.testing.assert_allclose(taught(moved).denoise(moved) / scale - 500, taught(noisy).denoise(noisy), atol=0.02)


@pytest.mark.parametrize("rate", [30, 360, 1000, 4000, 8000, 44_100, 1e6])
@pytest.mark.parametrize("labelled", [False, True])
def test_pieces_join_to_the_whole_and_are_not_late(rng, rate, labelled):
    noisy = np.stack([notes(rng, 2.5), heartbeats(rng, 400, 100)], axis=1) + rng.normal(0, 0.3, (40_000, 2))
    model = taught(noisy, rng.normal(0, 0.3, (20_000, 2)) if labelled else None, rate)
    clip = noisy[:14_000]
    before = model.to_bytes()
    given = []

    def chunks():
        sent = 0
        for chunk in np.split(clip, np.sort(rng.integers(len(clip), size=150))):
            assert sent - sum(map(len, given)) <= rate * (0.1 if rate >= 4000 else 2)
            sent += len(chunk)
            yield chunk

    for piece in model.denoise_stream(chunks()):
        given.append(piece)
    np.testing.assert_allclose(np.concatenate(given), model.denoise(clip), atol=1e-5)
    assert model.to_bytes() == before


@pytest.mark.parametrize("rows", [0, 1, 100, 1500])
def test_a_short_clip_keeps_its_shape(scene, rows):
    model = taught(scene[1])
    for clip in (scene[1][:rows], scene[1][:rows, None]):
        cleaned = model.denoise(clip)
        assert cleaned.shape == clip.shape
        assert np.isfinite(cleaned).all()


def test_a_clip_is_followed_into_noise_that_the_map_has_not_met(rng, scene):
    clean, noisy = scene
    for model in ScalarMap(sample_rate=RATE), taught(clean + 0.05 * rng.normal(size=len(clean))):
        late = slice(4 * RATE, None)
        assert snr_db(model.denoise(noisy)[late], clean[late]) > snr_db(noisy[late], clean[late]) + 7


@pytest.mark.parametrize("rate", [360, RATE])
def test_a_stream_follows_a_map_that_learns_the_noise_meanwhile(rng, rate):
    clean = np.sin(0.3 * np.arange(40_000))
    noisy = clean + rng.normal(0, 0.5, len(clean))
    model = ScalarMap(sample_rate=rate)

    def chunks():
        for index, chunk in enumerate(pieces(noisy, 1000)):
            model.update(chunk)
            if index == 20:
                model.update(rng.normal(0, 0.5, 30_000), "noise")
            yield chunk

    cleaned = np.concatenate(list(model.denoise_stream(chunks())))
    np.testing.assert_array_equal(cleaned[:18_000], noisy[:18_000])
    assert snr_db(cleaned[20_000:], clean[20_000:]) > 14


def test_a_live_stream_is_denoised_again_soon_after_its_noise_has_grown(rng):
    clean = notes(rng, 14)
    noisy = clean + np.where(np.arange(len(clean)) < 10 * RATE, 0.25, 0.9) * coloured(rng, len(clean))
    model = ScalarMap(sample_rate=RATE)
    cleaned = np.concatenate(list(model.denoise_stream(part for part in pieces(noisy, 1600) if model.update(part))))
    late = slice(12 * RATE, None)
    assert snr_db(cleaned[late], clean[late]) > snr_db(noisy[late], clean[late]) + 7


def test_a_denoiser_is_not_changed_by_use_or_by_learning(rng, scene):
    _, noisy = scene
    model = taught(noisy)
    denoise = model.denoiser()
    first = denoise(noisy)
    model.update(rng.normal(size=5 * RATE))
    np.testing.assert_array_equal(denoise(noisy), first)
