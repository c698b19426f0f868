"""Denoising of speech and ECG beside other denoisers, the tracking of noise, and their speed."""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import soundfile
from pystoi import stoi
from scipy.signal import butter, resample_poly, sosfiltfilt, welch

from benchmarks import denoisers
from benchmarks.harness import cut, race, recordings, table
from equiquant import ScalarMap
from tests.servers import Server

RATE = 16_000
ECG_RATE = 360
CHUNK = RATE // 10
SPEECH_DB = 5
ECG_DB = 3
DRAWS = 2
STREAMS = 50


def equiquant(noisy, rate, noise):
    model = ScalarMap(sample_rate=rate)
    if noise is not None:
        model.update(noise, "noise")
    model.update(noisy)
    return model.denoise(noisy)


def live(noisy, rate, noise):
    """From an empty map, which learns each 100 ms as it is denoised."""
    model = ScalarMap(sample_rate=rate)

    def learned():
        for chunk in cut(noisy, CHUNK):
            model.update(chunk)
            yield chunk

    return np.concatenate(list(model.denoise_stream(learned())))


def snr_db(estimate, clean):
    """Scale-invariant: the estimate is split into a multiple of the clean signal, and error."""
    correlation = np.corrcoef(estimate, clean)[0, 1]
    return 10 * np.log10(correlation**2 / (1 - correlation**2))


def mixed(clean, noise, db, spare):
    """The clean signal under the start of the noise, and `spare` rows from its end at the same gain."""
    noise = noise * clean.std() / noise[: len(clean)].std() * 10 ** (-db / 20)
    return clean + noise[: len(clean)], noise[-spare:]


def sounds(folder):
    read = {path.stem: soundfile.read(path) for path in recordings(f"{folder}/*.wav")}
    return {name: resample_poly(samples, RATE, rate) for name, (samples, rate) in read.items()}


def speech_rows(talkers, noises, rng):
    methods = [
        ("equiquant", equiquant, False),
        ("equiquant, live from empty", live, False),
        ("log-MMSE", denoisers.log_mmse, False),
        ("noisereduce", denoisers.noisereduce, False),
        ("RNNoise", denoisers.rnnoise, False),
        ("equiquant", equiquant, True),
        ("log-MMSE", denoisers.log_mmse, True),
        ("Wiener", denoisers.wiener, True),
        ("noisereduce", denoisers.noisereduce, True),
    ]
    cleans = [np.pad(talker, (RATE // 2, 0)) for talker in talkers] * DRAWS
    scenes = [
        [(clean, *mixed(clean, np.roll(noise, rng.integers(len(noise))), SPEECH_DB, 10 * RATE)) for clean in cleans]
        for noise in noises
    ]

    def cell(method, labelled, mixtures):
        gains = []
        for clean, noisy, pause in mixtures:
            cleaned = method(noisy, RATE, pause if labelled else None)
            clarity = stoi(clean, cleaned, RATE) - stoi(clean, noisy, RATE)
            gains.append((snr_db(cleaned, clean) - snr_db(noisy, clean), clarity))
        return "{:.1f} ({:+.3f})".format(*np.mean(gains, axis=0))

    for name, method, labelled in methods:
        yield [name, "10 s" if labelled else "none", *(cell(method, labelled, mixtures) for mixtures in scenes)]


def ecg_rows(rng):
    rows = 300 * ECG_RATE
    for record in recordings("ecg/*.npy"):
        for path in recordings("electrode_noise/*.npy"):
            gains = []
            for start in rng.integers(400_000, size=DRAWS):
                clean = np.load(record)[start : start + rows].astype(float)
                clean = sosfiltfilt(butter(2, 0.5, "highpass", fs=ECG_RATE, output="sos"), clean)
                noisy, noise = mixed(clean, np.load(path)[start : start + 2 * rows, 0].astype(float), ECG_DB, rows)
                estimates = [method(noisy, ECG_RATE, noise) for method in (equiquant, denoisers.wiener)]
                gains.append([snr_db(estimate, clean) - snr_db(noisy, clean) for estimate in estimates])
            yield [record.stem, path.stem, *np.mean(gains, axis=0).round(1)]


def band_levels(frequencies, power):
    edges = np.geomspace(125, 7500, 13)
    return 10 * np.log10(np.histogram(frequencies, edges, weights=power)[0] / np.histogram(frequencies, edges)[0])


def tracking_rows(speech, noises):
    """Each noise is 10 dB under the speech for 20 s, as loud for 20 s, and 5 dB under for 20 s."""
    transform = denoisers.transform_at(RATE)
    for name, noise in noises.items():
        parts = np.resize(noise, len(speech)).reshape(3, -1)
        noise = (parts / parts.std(axis=1, keepdims=True) * 10 ** (-np.c_[[10, 0, 5]] / 20)).ravel() * speech.std()
        textbook = 2 * denoisers.tracked(transform.spectrogram(speech + noise, padding="even").T)
        model = ScalarMap(sample_rate=RATE)
        errors = []
        for second, chunk in enumerate(cut(speech + noise, RATE), 1):
            model.update(chunk)
            if second >= 4:
                truth = band_levels(*welch(noise[(second - 2) * RATE : second * RATE], RATE, nperseg=512))
                ours = model.noise_spectrum()
                theirs = textbook[(second - 2) * RATE // transform.hop : second * RATE // transform.hop].mean(axis=0)
                errors.append([band_levels(ours.frequencies, ours.power), band_levels(transform.f, theirs)] - truth)
        yield [name, *np.abs(errors).mean(axis=(0, 2))]


def speed_rows(noisy):
    model = ScalarMap(sample_rate=RATE)
    jobs = {
        "Learn": lambda: model.update(noisy),
        "Denoise": lambda: model.denoise(noisy),
        "Learn and denoise, 100 ms at a time": lambda: live(noisy, RATE, None),
        "log-MMSE in numpy": lambda: denoisers.log_mmse(noisy, RATE, None),
        "noisereduce": lambda: denoisers.noisereduce(noisy, RATE, None),
        "RNNoise": lambda: denoisers.rnnoise(noisy, RATE, None),
    }
    for name, seconds in zip(jobs, race(*jobs.values()), strict=True):
        yield [name, len(noisy) / RATE / seconds]


def server_rows(noisy):
    """Each stream has a map of its own, which learns and denoises every 100 ms in real time."""

    def speak(model, delay):
        start = time.monotonic() + delay
        with model.stream("mic") as stream:

            def spoken():
                for index, chunk in enumerate(cut(noisy.astype(np.float32), CHUNK)):
                    time.sleep(max(start + index * CHUNK / RATE - time.monotonic(), 0))
                    stream.send(chunk)
                    yield chunk

            assert sum(map(len, model.denoise_stream(spoken()))) == len(noisy)

    with tempfile.TemporaryDirectory() as folder, Server(folder) as server, server.client() as client:
        models = [client.create_scalar(f"mic-{index}", sample_rate=RATE) for index in range(STREAMS)]
        process = psutil.Process(server.process.pid)
        before = sum(process.cpu_times()[:2])
        start = time.monotonic()
        with ThreadPoolExecutor(STREAMS) as threads:
            list(threads.map(speak, models, np.linspace(0, CHUNK / RATE, STREAMS)))
        cores = (sum(process.cpu_times()[:2]) - before) / (len(noisy) / RATE)
        yield [STREAMS, len(noisy) / RATE, time.monotonic() - start, cores]


def main():
    rng = np.random.default_rng(0)
    talkers = list(sounds("speech").values())
    noises = sounds("room_noise") | {"white": rng.normal(size=60 * RATE)}
    if talkers:
        speech = np.resize(np.concatenate([np.zeros(RATE // 2), *talkers]), 60 * RATE)
        rows = speech_rows(talkers, noises.values(), rng)
        table("Speech: gain in dB (and in STOI)", ["Method", "Labelled noise", *noises], rows)
        table("Tracking: error in dB", ["Noise", "equiquant", "Gerkmann and Hendriks"], tracking_rows(speech, noises))
        noisy, _ = mixed(speech, noises["white"], SPEECH_DB, 1)
        table("Speed", ["Job", "Times real time"], speed_rows(noisy))
        table("A server", ["Streams", "Audio, s", "Taken, s", "Server's cores"], server_rows(noisy[: 10 * RATE]))
    table("ECG: gain in dB", ["Record", "Noise", "equiquant", "Wiener"], ecg_rows(rng))


if __name__ == "__main__":
    main()
