"""Recordings bring their sample rate, and are denoised without labels."""

import json

import numpy as np
import pytest
import soundfile

from equiquant import AlreadyExists
from equiquant.demo.scene import RATE, scene

HEARD = scene(1)


@pytest.fixture
def recording(tmp_path):
    soundfile.write(tmp_path / "noisy.wav", HEARD.noisy, RATE, "FLOAT")
    soundfile.write(tmp_path / "slow.wav", HEARD.noisy[:9000], 8000, "FLOAT")
    np.save(tmp_path / "noisy.npy", HEARD.noisy)


pytestmark = pytest.mark.usefixtures("recording")


@pytest.mark.parametrize(("file", "options"), [("noisy.wav", ()), ("noisy.npy", ("--sample-rate", RATE))])
def test_two_commands_denoise_a_recording(cli, client, name, file, options, monkeypatch):
    monkeypatch.setattr("equiquant.files.table.BATCH_VALUES", 50_000)
    cli("push", name, file, *options)
    cli("denoise", name, file, "-o", "cleaner.wav")
    cleaned, rate = soundfile.read("cleaner.wav")
    assert rate == RATE
    assert np.std(cleaned - HEARD.tune) < HEARD.room.level / 2
    np.testing.assert_allclose(cleaned, client.map(name).denoise(HEARD.noisy), atol=1e-4)


def test_watch_and_report_give_the_noise(cli, name):
    cli("push", name, "noisy.wav")
    watched = json.loads(cli("watch", name, "--count", 1, "--json").stdout)
    (reported,) = json.loads(cli("report", name, "--json").stdout)
    assert watched["noise_level"] == reported["noise_level"] == pytest.approx(HEARD.room.level, rel=0.1)
    assert watched["snr_db"] == pytest.approx(20 * np.log10(HEARD.tune.std() / HEARD.room.level), abs=1)
    assert f"signal to noise {watched['snr_db']:.1f} dB" in cli("watch", name, "--count", 1).stdout


def test_another_rate_is_refused_with_both(cli, refusal, client, name):
    both = "is 8,000 Hz, and the map's is 16,000 Hz"
    assert both in refusal("push", name, "noisy.wav", "--noise", "slow.wav")
    assert name not in [info.name for info in client.list()]
    cli("push", name, "noisy.wav")
    assert both in refusal("push", name, "slow.wav")
    assert both in refusal("denoise", name, "slow.wav")


def test_a_map_without_a_rate_never_gains_one(cli, refusal, client, name):
    cli("push", name, "noisy.wav", "--sample-rate", "off")
    cli("push", name, "slow.wav")
    assert client.map(name).options.sample_rate is None
    assert "another --sample-rate" in refusal("push", name, "noisy.npy", "--sample-rate", RATE)


def test_exist_ok_without_a_rate_accepts_only_a_files(cli, client, name):
    cli("push", name, "noisy.wav")
    cli("create", f"{name}-chosen", "--sample-rate", RATE)
    for options in ({}, {"sample_rate": RATE}):
        assert client.create_scalar(name, exist_ok=True, **options).options.sample_rate == RATE
    for taken, options in ((name, {"sample_rate": 8000}), (name, {"levels": 8}), (f"{name}-chosen", {})):
        with pytest.raises(AlreadyExists):
            client.create_scalar(taken, exist_ok=True, **options)
    cli("merge", f"{name}-chosen", name)


@pytest.mark.parametrize("subtype", ["FLOAT", "PCM_16"])
def test_denoise_says_when_it_removes_nothing_and_why(cli, name, rng, subtype, monkeypatch):
    monkeypatch.setattr("equiquant.files.table.BATCH_VALUES", 50_000)
    noise = rng.normal(0, 0.05, (2, len(HEARD.noisy)))
    steady = 0.3 * np.sin(2 * np.pi * 440 * np.arange(len(HEARD.noisy)) / RATE) + noise[0]
    soundfile.write("both.wav", np.c_[0.1 * HEARD.noisy, steady], RATE, subtype)
    soundfile.write("pause.wav", noise.T, RATE, subtype)
    cli("push", name, "both.wav")
    said = cli("denoise", name, "both.wav", "-o", "out.wav").stderr
    assert "Nothing was removed from column 1: no pause has been found" in said
    assert f"equiquant push {name} --noise FILE" in said
    assert f"equiquant push {name} --noise FILE" in cli("report", name).stderr
    assert json.loads(cli("report", name, "--json").stdout)[1]["noise_level"] == pytest.approx(0.05, rel=0.05)

    cli("push", name, "--noise", "pause.wav")
    assert cli("denoise", name, "both.wav", "-o", "out.wav").stderr.endswith("rows to out.wav.\n")


def test_denoise_is_silent_if_it_finds_the_noise_within_the_file(cli, name):
    cli("create", name, "--sample-rate", RATE)
    assert cli("denoise", name, "noisy.wav", "-o", "out.wav").stderr.endswith("rows to out.wav.\n")


def test_a_silent_channel_gets_no_advice_about_the_clean_codebook(cli, name, rng):
    soundfile.write("both.wav", np.c_[0.1 * HEARD.noisy, np.zeros(len(HEARD.noisy))], RATE)
    soundfile.write("pause.wav", rng.normal(0, 0.01, (RATE, 2)), RATE)
    cli("push", name, "both.wav", "--noise", "pause.wav")
    said = cli("denoise", name, "both.wav", "-o", "out.wav").stderr
    assert "Nothing was removed from column 1: no noise has been found." in said
