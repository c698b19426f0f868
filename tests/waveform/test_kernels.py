"""Each kernel against a slow, obvious version."""

import numpy as np
import pytest
from scipy.ndimage import grey_opening
from scipy.signal import welch

from equiquant.waveform.denoising.cues import BAND_REACH, LEAST_SIGNAL, VALLEY_OFFSET, Cues, cues_of
from equiquant.waveform.denoising.shapes import Shapes
from equiquant.waveform.frames import Offset, analyse, blocks, bridged
from equiquant.waveform.framing import OVERLAP, Framing
from equiquant.waveform.smoothing import blur, box
from equiquant.waveform.tracking.lines import LINE_HEIGHT, LINE_REACH, find_lines, is_tonal
from equiquant.waveform.tracking.outlook import Outlook
from equiquant.waveform.tracking.state import State
from equiquant.waveform.wiener import periodograms, taps_of, usable_frames
from tests.waveform.signals import heartbeats


def slow_box(values, reach):
    return np.array([values[max(k - reach, 0) : k + reach + 1].mean() for k in range(len(values))])


@pytest.mark.parametrize("bins", [3, 17, 513])
def test_averages_over_bins(rng, bins):
    values = rng.exponential(size=bins) * 10.0 ** rng.integers(-20, 20, bins)
    out = np.empty(bins)
    for reach in (1, 4, 20):
        box(values, reach, out)
        np.testing.assert_allclose(out, slow_box(values, reach))
    blur(values, out)
    np.testing.assert_allclose(out, np.convolve(np.pad(values, 1, "reflect"), [0.25, 0.5, 0.25], "valid"))


def test_gaps_are_bridged_by_straight_lines(rng):
    samples = rng.normal(size=200)
    gaps = rng.random(200) < 0.4
    gaps[[0, 1, -1]] = True
    expected = np.interp(np.arange(200), np.flatnonzero(~gaps), samples[~gaps])
    samples[gaps] = rng.choice([np.nan, np.inf, -1e200], gaps.sum())
    np.testing.assert_allclose(bridged(samples), expected)
    assert not bridged(np.full(5, np.nan)).any()


@pytest.mark.parametrize("complex", [False, True])
def test_frames_and_their_measures(rng, complex):
    framing = Framing.at(100.0, complex)
    samples = 5 + rng.laplace(size=1000) + (1j * rng.normal(size=1000) if complex else 0)
    samples[300:310] = np.nan
    samples[640:720] = 5
    frames = analyse(samples, framing, Offset())

    def kurtosis(values):
        return np.mean(abs(values) ** 4) / np.mean(abs(values) ** 2) ** 2 / (2 if complex else 3)

    means = []
    starts = range(0, len(samples) - framing.length + 1, framing.hop)
    for start, spectrum, measure in zip(starts, frames.spectra, frames.measures, strict=True):
        raw = samples[start : start + framing.length]
        frame = bridged(raw)
        means.append(frame.mean())
        np.testing.assert_allclose(framing.invert(spectrum), (frame - np.mean(means)) * framing.window, atol=1e-12)
        assert measure["coverage"] == pytest.approx(np.sum(framing.window[np.isfinite(raw)] ** 2))
        assert measure["silent"] == any((raw[part] == 5).all() for part in np.s_[: framing.hop, -framing.hop :])
        assert measure["kurtosis"] == pytest.approx(max(kurtosis(frame[1:] - means[-1]), kurtosis(np.diff(frame))))
    assert frames.measures["silent"].any()
    np.testing.assert_allclose(frames.power, abs(frames.spectra) ** 2)


def test_blocks_hold_each_frame_once(rng):
    framing = Framing.at(16_000.0)
    samples = rng.normal(size=30_123)
    offset = Offset()
    parts = [analyse(block, framing, offset).power for block in blocks(samples, framing)]
    assert len(parts) > 2
    np.testing.assert_allclose(np.concatenate(parts), analyse(samples, framing, Offset()).power)


@pytest.mark.parametrize("rate", [2.0, 360.0, 2000.0, 44_100.0, 2.4e6])
def test_overlapping_frames_add_up_to_the_samples(rate):
    framing = Framing.at(rate)
    np.testing.assert_allclose((framing.window * framing.synthesis_window).reshape(OVERLAP, -1).sum(axis=0), 1)


def test_cues(rng):
    bins = 70
    power = rng.exponential(size=(5, bins))
    floor, share, bursts = rng.uniform(0.5, 1, (3, 1, bins))
    signal = rng.normal(size=(1, bins))
    found = Cues(*cues_of(power, Outlook(floor, share, signal, bursts, np.zeros(1, complex)))[:, 0])

    ratios = power / floor
    brief = np.array([0, 0.25, 0.5, 0.25, 0]) @ ratios
    weights = (np.maximum(signal, 0) + LEAST_SIGNAL * floor)[0]
    usual = weights / floor[0]
    strength, activity = np.average(usual, weights=weights), np.average(brief, weights=weights)
    expected = Cues(
        own=ratios[2],
        brief=brief,
        lasting=ratios.mean(axis=0),
        flanks=np.convolve(np.pad(brief, 1, "reflect"), [0.5, 0, 0.5], "valid"),
        band_valleys=1 / slow_box(1 / (brief + VALLEY_OFFSET), BAND_REACH),
        all_valleys=1 / np.mean(1 / (brief + VALLEY_OFFSET)),
        usual=usual,
        prominence=weights / weights.mean(),
        strength=strength,
        activity=activity,
        expected=usual * activity / (1 + strength),
        bursts=bursts[0],
    )
    for name in Cues._fields:
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-5, err_msg=name)


def test_lines_are_what_an_opening_takes_away(rng):
    state = State.empty(200)
    state.floor[:] = rng.uniform(1, 2, 200)
    state.floor[[50, 51, 120]] = 30
    state.floor[150:180] = 30
    eroded, broad = np.empty((2, 200))
    for _ in range(3):
        find_lines(state, eroded, broad)
    opened = grey_opening(state.floor, 2 * LINE_REACH + 1, mode="nearest")
    np.testing.assert_array_equal(broad, np.minimum(state.floor, LINE_HEIGHT * opened))
    np.testing.assert_array_equal(state.line_spans, 3 * np.isin(np.arange(200), [50, 51, 120]))


@pytest.mark.parametrize(("place", "loudness"), [(50, 1), (50, 0.01), (199, 1)])
def test_a_line_that_the_labels_explain_is_no_note(place, loudness):
    state = State.empty(200)
    state.floor[:] = 1
    state.floor[place] = 500
    find_lines(state, *np.empty((2, 200)))
    state.labels[:] = 1
    assert is_tonal(state)
    state.labels[:] = loudness * state.floor
    assert not is_tonal(state)


def test_the_fine_spectrum_is_welchs(rng):
    samples = np.cumsum(rng.normal(size=20_000))
    ours = periodograms(usable_frames(samples, 256)).mean(axis=0) / (256 * 3 / 8)
    _, theirs = welch(samples, nperseg=256, noverlap=192, return_onesided=False)
    np.testing.assert_allclose(ours, theirs, rtol=0.05)


def test_taps_have_the_gains_that_were_asked_for():
    gains = 1 - np.exp(-((np.fft.fftfreq(256) / 0.05) ** 2))
    taps = taps_of(gains, 96, complex=False)
    np.testing.assert_allclose(abs(np.fft.fft(taps, 256)), gains, atol=1e-3)
    np.testing.assert_allclose(taps, taps[::-1], atol=1e-15)


def test_a_typical_shape_is_much_cleaner_than_the_stretch_that_found_it(rng):
    clean = heartbeats(rng, 70)
    noisy = clean + rng.normal(0, 0.5, len(clean))
    history, noise = noisy[:21_600], rng.normal(0, 0.5, 21_600)
    shapes = Shapes(history, 64, *(periodograms(usable_frames(each, 1024)).mean(axis=0) for each in (history, noise)))
    assert shapes.recur
    errors = [shapes.typical(noisy[at - 64 : at + 320]) - clean[at : at + 256] for at in range(22_000, 24_500, 100)]
    assert np.std(np.array(errors)[:, 64:192]) < 0.25
