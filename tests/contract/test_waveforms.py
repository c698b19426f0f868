"""Maps with a sample rate answer alike in process, on a server, and through asyncio."""

import numpy as np
import pytest

from equiquant import InvalidArgument, NotReady, ScalarMap
from tests.waveform.signals import RATE, notes, pieces, snr_db, taught


@pytest.fixture
def noisy(rng):
    return notes(rng, 6) + rng.normal(0, 0.4, 6 * RATE)


def test_updates_continue_one_another(make, noisy):
    model = make.scalar(sample_rate=RATE)
    with pytest.raises(NotReady):
        model.noise_spectrum()
    for part in pieces(noisy, 20_001):
        model.update(part)
    local = taught(noisy)
    assert model.info() == local.info().model_copy(update={"name": model.info().name})
    np.testing.assert_array_equal(model.noise_spectrum().frequencies, local.noise_spectrum().frequencies)
    np.testing.assert_allclose(model.noise_spectrum().power, local.noise_spectrum().power)
    assert model.report().noise_level == pytest.approx(local.report().noise_level)


def test_a_clip_of_many_messages_is_denoised_as_one(make, noisy):
    model = make.scalar(sample_rate=RATE)
    model.update(noisy)
    clip = np.tile(noisy, 4)
    expected = taught(noisy).denoise(clip)
    np.testing.assert_allclose(model.denoise(clip), expected, atol=1e-5)
    np.testing.assert_allclose(np.concatenate(list(model.denoise_stream([clip]))), expected, atol=1e-5)
    assert model.denoise(clip[:0]).shape == (0,)


def test_complex_columns_go_by_name_and_in_pieces(make, noisy):
    table = {"left": noisy * 1j, "right": noisy[::-1] * (1 + 1j)}
    model = make.scalar(columns=list(table), complex=True, sample_rate=RATE)
    model.update(table)
    chunks = [{name: table[name][start : start + 700] for name in ("right", "left")} for start in range(0, 7000, 700)]
    whole = model.denoise({name: values[:7000] for name, values in table.items()})
    np.testing.assert_allclose(np.concatenate(list(model.denoise_stream(chunks))), whole, atol=1e-5)
    assert model.noise_spectrum("right").power.mean() == pytest.approx(2 * 0.4**2 / RATE, rel=0.15)


def test_a_stream_follows_a_map_that_learns(make, rng):
    tone = np.sin(0.3 * np.arange(2 * RATE))
    noisy = tone + rng.normal(0, 0.5, len(tone))
    model = make.scalar(sample_rate=RATE)

    def chunks():
        yield noisy[:RATE]
        model.update(noisy[:RATE])
        model.update(rng.normal(0, 0.5, RATE), "noise")
        yield noisy[RATE:]

    first, *rest = model.denoise_stream(chunks())
    np.testing.assert_array_equal(first, noisy[: len(first)])
    assert snr_db(np.concatenate(rest), tone[len(first) :]) > 13


def test_without_a_rate_each_chunk_is_denoised_by_itself(make, rng):
    observed, noise = rng.choice([-1.0, 1.0], 5000) + rng.normal(0, 0.5, 5000), rng.normal(0, 0.5, 5000)
    model = make.scalar()
    with pytest.raises(NotReady):
        list(model.denoise_stream([observed]))
    model.update(observed)
    model.update(noise, "noise")
    cleaned = list(model.denoise_stream(pieces(observed, 2000)))
    assert list(map(len, cleaned)) == [2000, 2000, 1000]
    np.testing.assert_array_equal(np.concatenate(cleaned), model.denoise(observed))
    with pytest.raises(InvalidArgument, match="sample rate"):
        model.noise_spectrum()


def test_a_stream_of_nothing_or_of_bad_chunks(make):
    model = make.scalar(sample_rate=RATE)
    assert list(model.denoise_stream([])) == list(model.denoise_stream([[], []])) == []
    with pytest.raises(InvalidArgument, match="shape"):
        list(model.denoise_stream([np.zeros(10), np.zeros((10, 2))]))


def test_a_snapshot_carries_the_waveform(make, noisy):
    model = make.scalar(sample_rate=RATE)
    model.merge(taught(noisy))
    twin = ScalarMap(sample_rate=RATE)
    twin.merge(model.to_bytes())
    np.testing.assert_allclose(twin.denoise(noisy), taught(noisy).denoise(noisy), atol=1e-6)
