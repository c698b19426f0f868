"""The shell examples of the manual run as they are written."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import soundfile
from PIL import Image

from equiquant.demo.scene import RATE, scene
from tests.servers import CLEAN_ENVIRONMENT, COMMAND, Server

PAGES = [Path(__file__).parents[2] / "docs" / name for name in ("command-line.md", "files.md")]


def test_the_shell_examples(tmp_path, rng):
    def rows(signal):
        return signal * rng.uniform(-1, 1, (5000, 2)) + rng.normal(0, 0.1, (5000, 2))

    soundfile.write(tmp_path / "noisy.wav", scene(0).noisy, RATE)
    for name, signal in {"day1": 1, "day2": 1, "idle": 0, "stained-1": 1, "stained-2": 2, "control": 0}.items():
        np.savetxt(tmp_path / f"{name}.csv", rows(signal), delimiter=",", header="flow,pressure", comments="")
    Image.fromarray(rng.integers(0, 256, (30, 40, 3), np.uint8)).save(tmp_path / "photo.png")

    script = "".join(re.findall(r"```sh\n(.*?)```", "".join(page.read_text() for page in PAGES), re.S))
    with Server(tmp_path / "server") as server, server.client() as client:
        path = f"{Path(COMMAND).parent}{os.pathsep}{os.environ['PATH']}"
        environment = CLEAN_ENVIRONMENT | {"EQUIQUANT_SERVER": server.address, "PATH": path}
        subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=environment, check=True)
        learned = {info.name: info.learned["observed"] for info in client.list()}
    assert learned.items() >= {"rig": 20_000, "stained-2": 10_000, "palette": 1200, "live": 1000, "scope": 2}.items()
    assert all((tmp_path / name).exists() for name in ("mic.png", "values.csv", "cleaner.wav", "poster.png"))
