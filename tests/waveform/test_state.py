"""Segments, snapshots, and the verbs that replace a waveform's state."""

import numpy as np
import pytest

import equiquant
from equiquant import InvalidArgument, NotReady, ScalarMap, snapshot
from tests.waveform.signals import RATE, coloured, heartbeats, notes, pieces, snr_db, taught


@pytest.fixture
def clean(rng):
    return notes(rng, 8)


@pytest.fixture
def noisy(rng, clean):
    return clean + 0.4 * coloured(rng, len(clean))


def test_batches_continue_one_another(noisy):
    model = ScalarMap(sample_rate=RATE)
    for part in pieces(noisy, 333):
        model.update(part)
    np.testing.assert_allclose(model.noise_spectrum().power, taught(noisy).noise_spectrum().power)


def test_no_frame_spans_two_segments_though_they_take_turns(rng):
    """Frames across the two would have the step between their offsets."""
    model = ScalarMap(sample_rate=RATE)
    for part in pieces(rng.normal(size=4 * RATE), 300):
        model.update_segment("one", part, "noise")
        model.update_segment("other", part[::-1] + 0.2, "noise")
    spectrum = model.noise_spectrum()
    assert spectrum.power[2:8].mean() == pytest.approx(2 / RATE, rel=0.2)


def test_segments_shorter_than_a_frame_make_none(rng):
    model = ScalarMap(sample_rate=RATE)
    for index, part in enumerate(pieces(rng.normal(size=RATE), 1000)):
        model.update_segment(str(index), part, "noise")
    with pytest.raises(NotReady):
        model.noise_spectrum()


@pytest.mark.parametrize("rate", [360, RATE])
def test_state_is_bounded(rng, rate):
    model = ScalarMap(sample_rate=rate)
    for index in range(30):
        for channel in ("observed", "noise"):
            model.update_segment(str(index), rng.normal(size=10_000), channel)
    assert len(model.to_bytes()) < ScalarMap.state_bytes(model.options) < 500_000


@pytest.mark.parametrize("rate", [360, RATE])
@pytest.mark.parametrize("complex", [False, True])
def test_a_restored_map_goes_on_alike(rng, noisy, rate, complex):
    noisy = np.stack([noisy, heartbeats(rng, 1280, 100)], axis=1)[:90_000] * (1 + 1j if complex else 1)
    noisy[[30_000, 49_990]] = np.nan
    model = taught(noisy[:50_001], noisy[:7000], rate)
    restored = equiquant.from_bytes(model.to_bytes())
    for each in (model, restored):
        each.update(noisy[50_001:])
        each.update(noisy[1000:2000], "noise")
    assert restored.to_bytes() == model.to_bytes()
    np.testing.assert_array_equal(restored.denoise(noisy[:5000]), model.denoise(noisy[:5000]))


@pytest.mark.parametrize("name", ["floor", "status", "observed.unframed", "observed.lengths", "fine.power"])
def test_a_damaged_snapshot_is_refused(rng, name):
    model = taught(rng.normal(size=5000), rng.normal(size=5000), 360)
    arrays = dict(model._arrays())
    arrays[f"waveforms.{name}"] = -1 - arrays[f"waveforms.{name}"]
    with pytest.raises(InvalidArgument, match="damaged"):
        equiquant.from_bytes(snapshot.encode(model.info(), arrays))


def test_resetting_the_noise_forgets_what_was_found(noisy):
    model = taught(noisy)
    model.reset("noise")
    assert model.report().noise_level is None
    np.testing.assert_array_equal(model.denoise(noisy[:4000]), noisy[:4000])
    model.update(noisy)
    assert model.report().noise_level == pytest.approx(0.4, rel=0.1)


def test_resetting_the_observed_channel_keeps_the_labelled_noise(rng, clean, noisy):
    model = taught(noisy, 0.4 * coloured(rng, 2 * RATE))
    level = model.report().noise_level
    model.reset("observed")
    assert model.report().noise_level == level
    assert snr_db(model.denoise(noisy), clean) > snr_db(noisy, clean) + 6


def test_found_noise_can_serve_another_map(rng, noisy):
    tone = np.sin(0.3 * np.arange(4 * RATE))
    heard = tone + 0.4 * coloured(rng, len(tone))
    model, control = taught(heard), taught(noisy)
    model.copy_channel(control)
    np.testing.assert_array_equal(model.noise_spectrum().power, control.noise_spectrum().power)
    assert snr_db(model.denoise(heard), tone) > snr_db(heard, tone) + 8


@pytest.mark.parametrize("rate", [360, RATE])
def test_merging_into_an_empty_map_copies_and_goes_by_name(rng, noisy, rate):
    other = ScalarMap(columns=2, sample_rate=rate)
    other.update({"a": 0.4 * coloured(rng, 9000), "b": 0.8 * coloured(rng, 9000)}, "noise")
    other.update({"a": noisy, "b": 2 * noisy})
    model = ScalarMap(columns=2, sample_rate=rate)
    model.update({"b": [np.nan], "a": [np.nan]}, "noise")
    model.merge(other)
    clip = {"a": noisy[:9000], "b": noisy[:9000]}
    np.testing.assert_allclose(model.denoise(clip)[:, ::-1], other.denoise(clip), atol=1e-6)


def test_merging_averages_the_noise(rng):
    model, other = (ScalarMap(sample_rate=RATE) for _ in range(2))
    model.update(rng.normal(0, 1, 4 * RATE), "noise")
    other.update(rng.normal(0, 3, 4 * RATE), "noise")
    model.merge(other)
    assert model.report().noise_level == pytest.approx(np.sqrt(5), rel=0.03)
    with pytest.raises(InvalidArgument, match="sample_rate"):
        model.merge(ScalarMap(sample_rate=8000))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rate", [360, RATE])
@pytest.mark.parametrize("labelled", [False, True])
def test_wild_values_leave_a_sound_state(rng, noisy, rate, labelled):
    scales = [1, 1e69, 0, 1e-200, 1e300, np.nan, 1e-140, 1, np.inf, 1e-30]
    wild = np.concatenate([scale * noisy[:9000] for scale in scales])
    model = taught(np.r_[noisy, wild], wild[::-1] if labelled else None, rate)
    restored = equiquant.from_bytes(model.to_bytes())
    np.testing.assert_array_equal(np.isfinite(restored.denoise(wild)), np.isfinite(wild))
    assert np.isfinite(restored.noise_spectrum().power).all()


def test_recovery_from_a_huge_glitch(clean, noisy):
    glitched = noisy.copy()
    glitched[3 * RATE] = 1e9
    model = taught(np.r_[glitched, noisy])
    assert model.report().noise_level == pytest.approx(0.4, rel=0.1)
    assert snr_db(model.denoise(noisy), clean) > snr_db(noisy, clean) + 6


@pytest.mark.parametrize("options", [{"rule": "mer-fast", "learning_rate": 5}, {"half_life_seconds": 60}])
def test_other_options_and_integer_samples_go_with_a_rate(clean, noisy, options):
    samples = (1000 * noisy).astype(np.int16)
    model = taught(samples, **options)
    assert model.quantiles(0.8413, "noise") == pytest.approx(400, rel=0.15)
    assert snr_db(model.denoise(samples) / 1000, clean) > snr_db(noisy, clean) + 6
