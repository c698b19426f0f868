"""What only a server has to get right about waveforms: who sent which rows, and outages."""

import asyncio

import numpy as np
import pytest

from equiquant import NotFound, NotReady, ScalarMap
from equiquant_client import AsyncClient
from tests.servers import eventually
from tests.waveform.signals import RATE, notes, pieces, snr_db, taught


@pytest.fixture(scope="module")
def server(quiet_server):
    return quiet_server


def test_each_sender_has_a_segment_of_its_own(client, name, rng):
    """It takes 1,024 rows to make a frame."""
    model = client.create_scalar(name, sample_rate=RATE)
    local = ScalarMap(sample_rate=RATE)
    parts = iter(rng.normal(size=(6, 600)))

    def send(stream, segment):
        part = next(parts)
        with stream:
            stream.send(part, "noise")
        local.update_segment(segment, part, "noise")

    for segment in ("one", "other"):
        send(model.stream(segment), segment)
    for segment in ("unnamed", "unnamed too"):
        send(model.stream(), segment)
    model.update(next(parts), "noise")
    with pytest.raises(NotReady):
        model.noise_spectrum()
    send(model.stream("one"), "one")
    np.testing.assert_allclose(model.noise_spectrum().power, local.noise_spectrum().power)


def test_a_restart_in_mid_stream_changes_nothing_audible(own_server, rng):
    clean = notes(rng, 12)
    noisy = clean + rng.normal(0, 0.4, len(clean))

    def live(model, learn, at_chunk=lambda index: None):
        def chunks():
            for index, chunk in enumerate(pieces(noisy, 4001)):
                learn(chunk)
                at_chunk(index)
                yield chunk

        return np.concatenate(list(model.denoise_stream(chunks())))

    local = ScalarMap(sample_rate=RATE)
    expected = live(local, local.update)
    with own_server.client() as client:
        model = client.create_scalar("mic", sample_rate=RATE)
        with model.stream("mic") as stream:

            def learn(chunk):
                stream.send(chunk)
                stream.flush()

            cleaned = live(model, learn, lambda index: index == 30 and own_server.restart())
        np.testing.assert_allclose(model.noise_spectrum().power, local.noise_spectrum().power)
    assert snr_db(cleaned, expected) > 40


def test_a_stream_ends_with_its_map(client, name):
    model = client.create_scalar(name, sample_rate=RATE)
    cleaned = model.denoise_stream(iter(lambda: [0.0] * 4000, None))
    next(cleaned)
    client.delete(name)
    client.create_scalar(name, sample_rate=RATE)
    with pytest.raises(NotFound):
        next(cleaned)


def test_a_stream_that_is_dropped_ends_its_call(server, client, name):
    def ended():
        samples = server.scrape()
        return sum(one.value for one in samples if one.labels.get("method") == "DenoiseStream" and "total" in one.name)

    before = ended()
    cleaned = client.create_scalar(name, sample_rate=RATE).denoise_stream(iter(lambda: [0.0] * 4000, None))
    next(cleaned)
    del cleaned
    eventually(lambda: ended() > before)


def test_an_async_map_takes_async_chunks(server, name, rng):
    noisy = notes(rng, 5) + rng.normal(0, 0.4, 5 * RATE)

    async def chunks():
        for chunk in pieces(noisy, 9000):
            await asyncio.sleep(0)
            yield chunk

    async def run():
        async with AsyncClient(server.address) as client:
            model = await client.create_scalar(name, sample_rate=RATE)
            await model.update(noisy)
            return [piece async for piece in model.denoise_stream(chunks())]

    np.testing.assert_allclose(np.concatenate(asyncio.run(run())), taught(noisy).denoise(noisy), atol=1e-5)
