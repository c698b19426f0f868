"""The examples of a live stream, an ECG and a radio."""

import numpy as np
import pytest
import soundfile

from equiquant.demo.scene import RATE, scene
from examples import ecg, live_stream, radio
from tests.data import recordings


def test_a_live_stream_comes_out_whole_and_cleaner(server, name, tmp_path, monkeypatch):
    monkeypatch.setenv("EQUIQUANT_SERVER", server.address)
    heard = scene(1)
    tune, noisy = heard.tune[: 6 * RATE], heard.noisy[: 6 * RATE]
    soundfile.write(tmp_path / "noisy.wav", noisy, RATE, "FLOAT")
    live_stream.main(tmp_path / "noisy.wav", tmp_path / "cleaner.wav", name)
    cleaned, _ = soundfile.read(tmp_path / "cleaner.wav")
    assert np.std((cleaned - tune)[-2 * RATE :]) < heard.room.level / 2


def test_an_ecg_gains_under_electrode_motion():
    assert ecg.main(recordings("ecg/*.npy")[0], recordings("electrode_noise/em.npy")[0]) > ecg.SNR_DB + 4


def test_a_radio_finds_its_noise_between_bursts():
    found, gain_db = radio.main()
    assert found == pytest.approx(radio.NOISE_LEVEL, rel=0.1)
    assert gain_db > 10
