"""`serve --demo`: feeds a map with a drifting signal in noise, and says how close its clean codebook comes."""

import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from equiquant.server.settings import Address, Settings
from equiquant_api.arrays import Floats
from equiquant_api.codebooks import ScalarCodebook
from equiquant_client import Client, EquiquantError, InvalidArgument, RemoteScalarMap

NAME = "demo"
LEVELS = 32
HALF_LIFE = 400_000
BATCH, TICK_SECONDS = 10_000, 0.2
DRIFT_PERIOD = 60 * HALF_LIFE
NOISE_LEVEL = 0.6


class Signal:
    """Two humps of unequal weight, which sway slowly as the rows go by."""

    def __init__(self) -> None:
        self._random = np.random.default_rng()

    def clean(self, count: int, row: int) -> Floats:
        low = self._random.random(count) < 0.35
        sway = 0.15 * np.sin(2 * np.pi * row / DRIFT_PERIOD)
        return np.asarray(sway + self._random.normal(np.where(low, -1, 1), np.where(low, 0.3, 0.4)))

    def noise(self, count: int) -> Floats:
        return self._random.normal(0, NOISE_LEVEL, count)


def demonstration(settings: Settings) -> Callable[[Address, Address], None]:
    """What to call when the server is ready. The demonstration is a client like any other."""
    if settings.tls_cert or (settings.read_tokens and not settings.write_tokens):
        raise InvalidArgument("--demo feeds the server as a plain client, so it needs no TLS, and the right to write")

    def start(grpc: Address, http: Address) -> None:
        client = Client(str(_from_here(grpc)), token=next(iter(settings.write_tokens), None), insecure=True)
        threading.Thread(target=_run, args=(client, _from_here(grpc), _from_here(http)), daemon=True).start()

    return start


def _run(client: Client, grpc: Address, http: Address) -> None:
    try:
        model = client.create_scalar(NAME, levels=LEVELS, half_life=HALF_LIFE, exist_ok=True)
        with model.stream(producer=NAME) as stream:
            signal, first = Signal(), stream.offset
            for tick in range(sys.maxsize):
                row = first + 2 * BATCH * tick
                stream.send(signal.clean(BATCH, row) + signal.noise(BATCH))
                stream.send(signal.noise(BATCH), channel="noise")
                if 2 * BATCH * tick == 2 * HALF_LIFE:
                    stream.flush()
                    print(_summary(model, signal.clean(1_000_000, row), grpc, http), flush=True)
                elif 2 * BATCH * tick > 2 * HALF_LIFE:
                    time.sleep(TICK_SECONDS)
    except EquiquantError as error:
        print(f"The demonstration has stopped: {error}", flush=True)


def _summary(model: RemoteScalarMap, truth: Floats, grpc: Address, http: Address) -> str:
    def miss(book: ScalarCodebook) -> float:
        shares = np.bincount(book.quantize(truth), minlength=len(book)) / len(truth)
        return float(np.abs(shares - 1 / LEVELS).sum() / 2)

    command = Path(sys.argv[0])
    server = "" if str(grpc) == Settings.listen else f" --server {grpc}"
    return f"""
The map "{NAME}" is learning a drifting two-humped signal under noise, and sees only the mixture and the noise.
A perfect codebook fills its {LEVELS} cells evenly with the clean signal. The surplus in overfull cells:

    observed codebook           {miss(model.codebook()):6.1%}
    clean, by the shortcut      {miss(model.codebook("clean", method="shortcut")):6.1%}
    clean, by default           {miss(model.codebook("clean")):6.1%}

Try next:

    open http://{http}/ to watch the three densities
    {command} codebook {NAME} --source clean{server}
    {command} push mine noisy.wav{server}
    {command} push mine pauses.wav --channel noise{server}

Press Ctrl-C to stop.
"""


def _from_here(address: Address) -> Address:
    """Where this machine reaches a port that may be bound to every interface."""
    return address._replace(host={"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address.host, address.host))
