"""Denoises a recording as if it came live from a microphone, on a server, with no labels.

python examples/live_stream.py noisy.wav cleaner.wav
"""

import sys
import time

import soundfile

from equiquant_client import Client

CHUNKS_A_SECOND = 10


def main(noisy_path, cleaner_path, name="live-mic"):
    with (
        soundfile.SoundFile(noisy_path) as mic,
        soundfile.SoundFile(cleaner_path, "w", mic.samplerate, mic.channels, "FLOAT") as speaker,
        Client() as client,
    ):
        model = client.create_scalar(name, columns=mic.channels, sample_rate=mic.samplerate, exist_ok=True)
        with model.stream() as stream:

            def heard():
                """Each chunk teaches the map on its way to the denoiser. This one waits as a microphone would."""
                for chunk in mic.blocks(mic.samplerate // CHUNKS_A_SECOND):
                    stream.send(chunk)
                    yield chunk
                    time.sleep(1 / CHUNKS_A_SECOND)

            for piece in model.denoise_stream(heard()):
                speaker.write(piece)
        print(f"noise level: {model.report().noise_level}")


if __name__ == "__main__":
    main(*sys.argv[1:])
