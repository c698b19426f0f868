"""Signals that lie in a waveform's level, or that its history has never held."""

import numpy as np
import pytest

from equiquant import ScalarMap, from_bytes
from tests.waveform.signals import RATE, taught


def rms(values):
    return np.sqrt(np.mean(abs(values) ** 2))


def switched(seconds):
    """A sensor that is off for a second, and then on for one."""
    return 5.0 * (np.arange(seconds * RATE) // RATE % 2)


@pytest.mark.parametrize("labelled", [False, True])
def test_a_plateau_is_no_pause(rng, labelled):
    clean = switched(8)
    noisy = clean + rng.normal(0, 0.2, len(clean))
    model = taught(noisy, rng.normal(0, 0.2, 2 * RATE) if labelled else None)
    assert rms(model.denoise(noisy) - clean) < 0.1
    assert abs(model.codebook("noise").thresholds).max() < 1


def test_a_level_that_was_only_found_stays(rng):
    clean = 20 + switched(8)
    noisy = clean + rng.normal(0, 0.2, len(clean))
    assert rms(taught(noisy).denoise(noisy) - clean) < 0.1


@pytest.mark.parametrize("labels_first", [False, True])
def test_a_merged_map_takes_off_the_labelled_mean_alone(rng, labels_first):
    clean = 20 + switched(8)
    noisy = clean + rng.normal(3, 0.2, len(clean))
    labelled = ScalarMap(sample_rate=RATE)
    labelled.update(rng.normal(3, 0.2, 2 * RATE), "noise")
    model, other = (labelled, taught(noisy)) if labels_first else (taught(noisy), labelled)
    model.merge(other)
    assert rms(model.denoise(noisy) - clean) < 0.1


def test_labelled_noise_overrules_a_level_that_was_found(rng):
    clean = 20 + switched(8)
    noisy = clean + rng.normal(0, 0.2, len(clean))
    model = taught(noisy)
    model.update(rng.normal(0, 0.2, 2 * RATE), "noise")
    assert rms(model.denoise(noisy) - clean) < 0.1


@pytest.mark.parametrize("shape", ["swell", "walk", "ramp"])
def test_a_signal_that_is_slower_than_a_frame_stays(rng, shape):
    time = np.arange(8000) / 10
    clean = {
        "swell": 20 + 3 * np.sin(2 * np.pi * time / 500),
        "walk": np.cumsum(rng.normal(0, 0.05, len(time))),
        "ramp": time / 100,
    }[shape]
    noisy = clean + rng.normal(0, 0.3, len(clean))
    model = taught(noisy, rng.normal(0, 0.3, 2000), rate=10)
    cleaned = model.denoise(noisy)
    assert rms(cleaned - clean) < 0.25
    np.testing.assert_array_equal(from_bytes(model.to_bytes()).denoise(noisy), cleaned)


@pytest.mark.parametrize("event", ["tremor", "step"])
def test_an_event_that_the_history_lacks_stays(rng, event):
    rate = 250
    time = np.arange(60 * rate) / rate
    usual = np.sin(2 * np.pi * 2 * time)
    model = taught(usual + rng.normal(0, 0.3, len(time)), rng.normal(0, 0.3, 20 * rate), rate=rate)
    novel = 5 * np.sin(2 * np.pi * 10 * time) if event == "tremor" else 5.0
    clean = (usual + novel * ((time > 2) & (time < 6)))[: 8 * rate]
    cleaned = model.denoise(clean + rng.normal(0, 0.3, len(clean)))
    assert rms(cleaned - clean) < 0.5  # A tenth of the event
