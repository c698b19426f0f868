import numpy as np
import pytest

from tests.servers import eventually


@pytest.fixture(scope="module")
def server(quiet_server):
    return quiet_server


def test_counts_by_map_and_channel_go_with_their_map(server, client, name):
    client.create_scalar(name, columns=2).update([[1, np.nan], [2, 3]], "noise")
    assert server.metric("equiquant_samples_learned_total", map=name) == [0, 3]
    assert server.metric("equiquant_samples_skipped_total", map=name, channel="noise") == [1]
    assert server.metric("equiquant_last_sample_age_seconds", map=name) == [pytest.approx(0, abs=60)]
    assert server.metric("equiquant_calls_total", method="CreateMap", code="OK")[0] >= 1
    assert server.metric("equiquant_call_duration_seconds_count", method="CreateMap")[0] >= 1
    assert server.metric("equiquant_commit_duration_seconds_count")[0] >= 1
    client.delete(name)
    assert name.encode() not in server.get("/metrics")


def test_quality_falls_when_the_data_leaves_the_codebook(server, client, name, rng):
    def gauge(metric):
        return eventually(lambda: server.metric(f"equiquant_{metric}", map=name, column='say "hi"\n'))[0]

    model = client.create_scalar(name, levels=8, columns=['say "hi"\n'])
    model.update(rng.normal(0, 0.5, 100_000), "noise")
    model.update(rng.normal(0, 1.25**0.5, 2_000_000))
    assert gauge("snr_decibels") == pytest.approx(6, abs=0.3)
    assert gauge("noise_level") == pytest.approx(0.5, rel=0.02)
    assert 0.5 < gauge("mutual_information") < 1.2
    assert (gauge("code_entropy_ratio"), gauge("drift_ratio")) == pytest.approx((1, 0), abs=0.05)
    assert gauge("distortion") == pytest.approx(0.075, abs=0.025)
    for _ in range(16):
        model.update(rng.normal(9, 1, 300))
    eventually(lambda: gauge("code_entropy_ratio") < 0.05 and gauge("drift_ratio") > 0.8)


def test_the_sends_that_a_stream_joins_are_scored_apart_and_a_reset_forgets_them(server, client, name, rng):
    def drift():
        return server.metric("equiquant_drift_ratio", map=name)

    model = client.create_scalar(name, half_life=200)
    with model.stream() as stream:
        for step in range(400):
            stream.send(rng.normal(step / 50, size=20))
    eventually(lambda: drift() == [pytest.approx(0.11, abs=0.04)])
    model.reset("observed")
    eventually(lambda: not drift())


def test_columns_are_capped(server, client, name, rng):
    client.create_scalar(name, levels=4, columns=10).update(rng.random((500, 10)))
    assert len(eventually(lambda: server.metric("equiquant_distortion", map=name))) == 4 + 1  # And the worst other.
    assert server.metric("equiquant_unexported", kind="columns")[0] >= 6


def test_a_vector_map_has_a_noise_level_and_then_a_signal_to_noise_ratio(server, client, name, rng):
    def gauge(metric):
        return eventually(lambda: server.metric(f"equiquant_{metric}", map=name))

    model = client.create_vector(name, 2, (4,), "kmeans")
    model.update(rng.normal(0, 0.5, (20_000, 2)), "noise")
    assert gauge("noise_level") == [pytest.approx(0.5, rel=0.02)]
    assert not server.metric("equiquant_snr_decibels", map=name)
    model.update(rng.normal(0, 1.25**0.5, (20_000, 2)))
    assert gauge("snr_decibels") == [pytest.approx(6, abs=0.3)]


def test_a_vector_map_has_quality_too(server, client, name, rng):
    model = client.create_vector(name, 2, (4, 4))
    model.update(rng.random((10_000, 2)))
    assert eventually(lambda: server.metric("equiquant_distortion", map=name)) == [
        pytest.approx(model.report().distortion, rel=0.2)
    ]
    assert server.metric("equiquant_samples_learned_total", map=name, channel="observed") == [10_000]


def test_a_new_hum_shows_in_its_octave(server, client, name, rng):
    def level(band):
        return eventually(lambda: server.metric("equiquant_noise_band_level", map=name, band=band))[0]

    def share_of_white_noise(centre):
        return centre * (2**0.5 - 0.5**0.5) / 8000

    model, seconds = client.create_scalar(name, sample_rate=16_000), np.arange(160_000) / 16_000
    model.update(rng.normal(size=len(seconds)))
    assert level("1000") ** 2 == pytest.approx(share_of_white_noise(1000), rel=0.2)
    hum = np.sqrt(2 * 9 * share_of_white_noise(125)) * np.sin(2 * np.pi * 120 * seconds)  # Its band rises by 10 dB.
    model.update(rng.normal(size=len(seconds)) + hum)
    eventually(lambda: level("125") ** 2 > 5 * share_of_white_noise(125))
    assert level("1000") ** 2 == pytest.approx(share_of_white_noise(1000), rel=0.2)
