"""Audio, EDF and radio: waveforms, which bring their sample rate."""

import json

import edfio
import numpy as np
import pytest
import sigmf
import soundfile

from equiquant.files import open_table
from equiquant.files.dialect import Dialect
from equiquant_api.errors import InvalidArgument
from tests.data import recordings
from tests.files.reading import read

pytestmark = pytest.mark.usefixtures("small_batches")


def test_recordings_of_every_encoding_are_read_exactly():
    for path in recordings("wav_formats/*.wav"):
        np.testing.assert_array_equal(read(path), soundfile.read(path, always_2d=True)[0])


def test_flac_has_full_scale_at_one(tmp_path):
    soundfile.write(path := tmp_path / "a.FLAC", np.array([-32768, 16384] * 99, np.int16), 8000)
    assert read(path).ravel().tolist() == [-1, 0.5] * 99


@pytest.mark.parametrize("stated", [0, 400, 0xFFFFFFFF])
@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "FLOAT"])
def test_a_wav_is_read_to_its_end_whatever_length_it_states(tmp_path, rng, subtype, stated):
    soundfile.write(path := tmp_path / "a.wav", rng.uniform(-1, 1, (500, 2)), 8000, subtype)
    whole = read(path)
    content = bytearray(path.read_bytes())
    length = content.index(b"data") + 4
    content[length : length + 4] = stated.to_bytes(4, "little")
    path.write_bytes(content)
    np.testing.assert_array_equal(read(path), whole)


@pytest.mark.parametrize("appended", [b"LIST\x64\0\0\0" + b"x" * 100, b"TAG" + b" " * 125, bytes(300)])
def test_what_follows_the_samples_of_a_wav_is_not_read(tmp_path, appended):
    soundfile.write(path := tmp_path / "a.wav", np.full(100, 0.5), 8000)
    path.write_bytes(path.read_bytes() + appended)
    assert read(path).ravel().tolist() == [0.5] * 100


def test_a_flac_that_states_no_length(tmp_path, rng):
    soundfile.write(path := tmp_path / "a.flac", rng.uniform(-1, 1, 5000), 8000)
    whole = read(path)
    content = bytearray(path.read_bytes())
    content[22:26] = bytes(4)  # The low 32 bits of STREAMINFO's count of samples.
    path.write_bytes(content)
    np.testing.assert_array_equal(read(path), whole)


@pytest.mark.parametrize("suffix", [".edf", ".bdf"])
def test_edf_signals_go_by_rate(tmp_path, rng, suffix):
    recording, signal = (edfio.Edf, edfio.EdfSignal) if suffix == ".edf" else (edfio.Bdf, edfio.BdfSignal)
    leads = rng.uniform(-2, 2, (250, 2))
    breath = rng.uniform(0, 9, 20)
    signals = [signal(breath, 1, label="Resp"), signal(leads[:, 0], 12.5, label="I"), signal(leads[:, 1], 12.5)]
    recording(signals, annotations=[edfio.EdfAnnotation(1, None, "start")]).write(path := tmp_path / f"a{suffix}")

    table = open_table(path, Dialect())
    assert (table.rate, table.rate_of([0]), table.left_out) == (12.5, 1, {0: "at 1 Hz, not 12.5"})
    np.testing.assert_allclose(read(path), leads, atol=1e-4)
    np.testing.assert_allclose(read(path, [0]).ravel(), breath, atol=1e-3)
    with pytest.raises(InvalidArgument, match="Resp at 1 Hz, I at 12"):
        read(path, [0, 1])


@pytest.mark.parametrize(("stated", "message"), [(b"-1      ", "not a whole record"), (b"4       ", "cut short")])
def test_an_edf_that_was_not_closed(tmp_path, stated, message):
    edfio.Edf([edfio.EdfSignal(np.arange(40.0), 10)]).write(path := tmp_path / "a.edf")
    content = path.read_bytes()
    path.write_bytes(content[:236] + stated + content[244:-3])
    with pytest.warns(UserWarning, match=message):
        open_table(path, Dialect())
    np.testing.assert_allclose(read(path).ravel(), np.arange(30), atol=1e-3)


@pytest.mark.parametrize(
    ("suffix", "stored"),
    [
        (".cf32", np.array([0.5, -1], "<f4")),
        (".cs16", np.array([16384, -32768], "<i2")),
        (".cs8", np.array([64, -128], "i1")),
        (".cu8", np.array([192, 0], "u1")),
    ],
)
def test_raw_iq(tmp_path, suffix, stored):
    np.tile(stored, 100).tofile(path := tmp_path / f"a{suffix}")
    assert read(path).tolist() == [[0.5 - 1j]] * 100


def write_sigmf(folder, datatype, content, channels=1, captures=()):
    facts = {"core:datatype": datatype, "core:sample_rate": 2.5e5, "core:num_channels": channels}
    metadata = {"global": facts | {"core:version": "1.2.0"}, "captures": list(captures), "annotations": []}
    (folder / "a.sigmf-meta").write_text(json.dumps(metadata))
    (folder / "a.sigmf-data").write_bytes(content)
    return folder / "a.sigmf-meta"


@pytest.mark.parametrize("datatype", ["cf32_le", "ci16_be", "cu8", "ri16_le", "ru16_be"])
@pytest.mark.parametrize("channels", [1, 2])
def test_sigmf_agrees_with_its_library(tmp_path, rng, datatype, channels):
    meta = write_sigmf(tmp_path, datatype, rng.normal(size=400).astype("<f4").tobytes(), channels)
    recording = sigmf.fromfile(meta)
    recording.archive(tmp_path / "b.sigmf")
    for name in ("a.sigmf-meta", "a.sigmf-data", "b.sigmf"):
        table = open_table(tmp_path / name, Dialect())
        assert (table.rate, table.complex) == (2.5e5, datatype.startswith("c"))
        np.testing.assert_array_equal(read(tmp_path / name), recording.read_samples().reshape(-1, channels))


def test_sigmf_keeps_doubles_and_skips_the_headers_of_captures(tmp_path):
    captures = [{"core:sample_start": start, "core:header_bytes": 8} for start in (0, 2)]
    meta = write_sigmf(tmp_path, "rf64_le", np.array([9, 0.1, 0.2, 9, 0.3]).tobytes(), captures=captures)
    assert read(meta).ravel().tolist() == [0.1, 0.2, 0.3]


@pytest.mark.parametrize(("lost", "given"), [("meta", "data"), ("data", "meta")])
def test_half_of_a_sigmf_pair_is_refused(tmp_path, lost, given):
    write_sigmf(tmp_path, "cu8", bytes(8))
    (tmp_path / f"a.sigmf-{lost}").unlink()
    with pytest.raises(InvalidArgument, match="missing"):
        read(tmp_path / f"a.sigmf-{given}")
