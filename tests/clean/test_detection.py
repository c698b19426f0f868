"""When there is no clean signal to serve."""

import numpy as np
import pytest
import soundfile
from scipy.signal import lfilter

from equiquant import NotReady, ScalarMap
from equiquant_api.checks import METHODS
from tests.clean.signals import gaussian, learn, mixed
from tests.data import recordings

NOISES = {
    "gaussian": gaussian(1),
    "heavy-tailed": lambda rng, n: rng.standard_t(2, n),
    "bounded": lambda rng, n: rng.random(n),
    "repeating": lambda rng, n: 0.1 * rng.poisson(4, n),
    "constant": lambda _, n: np.ones(n),
    "correlated": lambda rng, n: lfilter([1], [1, -0.95], rng.normal(size=n)),
}


def in_turns(recording, turn):
    turns = recording[: len(recording) // (2 * turn) * 2 * turn].reshape(-1, 2, turn)
    return turns[:, 0].ravel(), turns[:, 1].ravel()


@pytest.mark.parametrize(("fed", "empty"), [("noise", "observed"), ("observed", "noise")])
def test_an_empty_channel_is_named(fed, empty):
    model = ScalarMap()
    model.update([1, 2, 3], channel=fed)
    for call in (lambda: model.codebook("clean"), lambda: model.denoise([1]), model.intervals):
        with pytest.raises(NotReady, match=f"the {empty} channel is empty"):
            call()
    assert f"the {empty} channel is empty" in model.report().not_ready


@pytest.mark.parametrize("name", NOISES)
@pytest.mark.parametrize(("n", "pauses"), [(3, 3), (50_000, 5000), (200_000, 200_000)])
def test_noise_with_an_offset_is_no_signal(name, n, pauses):
    for seed in range(5):
        model, _, _ = mixed(lambda _, n: np.full(n, 7.0), NOISES[name], n, pauses=pauses, seed=seed)
        assert "no signal" in model.report().not_ready


@pytest.mark.parametrize("method", METHODS)
def test_swapped_channels_are_named(method):
    rng = np.random.default_rng(0)
    with pytest.raises(NotReady, match="noise is wider"):
        learn(rng.normal(0, 1, 5000), rng.normal(0, 1.3, 5000)).codebook("clean", method=method)


def test_the_papers_rules_find_no_signal_in_noise():
    for seed in range(5):
        model, _, _ = mixed(gaussian(0), gaussian(0.5), 1_000_000, seed=seed, rule="mer-fast")
        assert "no signal" in model.report().not_ready


@pytest.mark.parametrize(
    "signal", [gaussian(0.25), lambda rng, n: rng.normal(0, 20, n) * (rng.random(n) < 0.002)], ids=["faint", "rare"]
)
def test_a_weak_signal_is_found(signal):
    assert mixed(signal, gaussian(1), 300_000)[0].report().not_ready is None


@pytest.mark.parametrize("turn", [720, 4000])
def test_turns_of_one_noise_recording_hold_no_signal(turn):
    noises = [soundfile.read(path)[0] for path in recordings("room_noise/*.wav")]
    noises += [lead for path in recordings("electrode_noise/*.npy") for lead in np.load(path).T]
    for noise in noises:
        assert "no signal" in learn(*in_turns(noise, turn)).report().not_ready


def test_an_ecg_is_found_under_baseline_wander():
    ecg, wander = np.load(recordings("ecg/mitdb_100.npy")[0]), np.load(recordings("electrode_noise/bw.npy")[0])[:, 0]
    under, pauses = in_turns(0.7 * ecg.std() / wander.std() * wander, 720)
    assert learn(ecg[: len(under)] + under, pauses).report().snr_db == pytest.approx(3, abs=1)
