import re

import pytest

from tests.servers import Server, eventually


def test_the_demonstration_finds_each_noise_and_goes_on_after_a_restart(tmp_path):
    with Server(tmp_path, "--demo") as server, server.client() as client:
        for _ in range(2):
            eventually(lambda: "Try next" in server.log, 120)
            rooms = re.findall(r"([\d.]+) +([\d.]+) +(\S+) dB +(\S+) dB", server.log)
            assert len(rooms) == 3
            for level, found, before, after in (map(float, room) for room in rooms):
                assert found == pytest.approx(level, rel=0.2)
                assert after > before + 5
            assert f"watch demo-mic --server {server.address}" in server.log
            model = client.map("demo-mic")
            assert model.info().learned["noise"] == 0
            offset = model.producers()[0].offset
            assert server.stop() == 0
            server.start()
            assert model.producers()[0].offset >= offset > 0
