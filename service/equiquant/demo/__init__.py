"""`serve --demo`: streams a noisy tune to a map without any labels, and says how well it finds the noise."""

import itertools
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from equiquant.demo.scene import RATE, ROOM_SECONDS, ROOMS, Scene, scene
from equiquant.server.settings import Address, Settings
from equiquant_client import Client, EquiquantError, InvalidArgument, RemoteScalarMap, Stream

NAME = "demo-mic"
HALF_LIFE = 5 * RATE  # So that the codebooks follow the room too.
CHUNKS_A_SECOND = 5
JUDGED_ROWS = 5 * RATE  # The end of each scene, by when the map has had time to follow.


def demonstration(settings: Settings) -> Callable[[Address, Address], None]:
    """What to call when the server is ready. The demonstration is a client like any other."""
    if settings.tls_cert or (settings.read_tokens and not settings.write_tokens):
        raise InvalidArgument("--demo feeds the server as a plain client, so it needs no TLS, and the right to write")

    def start(grpc: Address, http: Address) -> None:
        client = Client(str(_from_here(grpc)), token=next(iter(settings.write_tokens), None), insecure=True)
        threading.Thread(target=_run, args=(client, _from_here(grpc), _from_here(http)), daemon=True).start()

    return start


def _run(client: Client, grpc: Address, http: Address) -> None:
    """Hurry through each room once, print what was found, and then go on in real time."""
    try:
        model = client.create_scalar(NAME, half_life=HALF_LIFE, sample_rate=RATE, exist_ok=True)
        with model.stream(producer=NAME) as stream:
            scenes = map(scene, itertools.count(stream.offset // (ROOM_SECONDS * RATE)))
            findings = [_judge(model, stream, each) for each in itertools.islice(scenes, len(ROOMS))]
            print(_summary(findings, grpc, http), flush=True)
            for each in scenes:
                for chunk in np.split(each.noisy, ROOM_SECONDS * CHUNKS_A_SECOND):
                    stream.send(chunk)
                    time.sleep(1 / CHUNKS_A_SECOND)
    except EquiquantError as error:
        print(f"The demonstration has stopped: {error}", flush=True)


def _judge(model: RemoteScalarMap, stream: Stream, heard: Scene) -> str:
    """Teach a scene, and give a line of the table. Only this function knows the tune and the noise apart."""
    stream.send(heard.noisy)
    stream.flush()
    tune, noisy = heard.tune[-JUDGED_ROWS:], heard.noisy[-JUDGED_ROWS:]
    before, after = (20 * np.log10(tune.std() / np.std(each - tune)) for each in (noisy, model.denoise(noisy)))
    found = model.report().noise_level or np.nan
    return f"    {heard.room.name:14}{heard.room.level:11.3f}{found:8.3f}{before:16.1f} dB{after:8.1f} dB"


def _summary(findings: list[str], grpc: Address, http: Address) -> str:
    command = Path(sys.argv[0])
    server = "" if str(grpc) == Settings.listen else f" --server {grpc}"
    table = "\n".join(findings)
    return f"""
The map "{NAME}" hears a tune under noise that changes every {ROOM_SECONDS} seconds. Nobody tells it which is which.

    room          noise level   found    signal to noise   denoised
{table}

Try next:

    open http://{http}/ to watch the noise's spectrum change
    {command} watch {NAME}{server}
    {command} push mine noisy.wav{server}
    {command} denoise mine noisy.wav -o cleaner.wav{server}

Press Ctrl-C to stop.
"""


def _from_here(address: Address) -> Address:
    """Where this machine reaches a port that may be bound to every interface."""
    return address._replace(host={"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address.host, address.host))
