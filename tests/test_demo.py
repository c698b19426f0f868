import re

from tests.servers import Server, eventually


def test_the_demonstration_reports_and_goes_on_after_a_restart(tmp_path):
    with Server(tmp_path, "--demo") as server, server.client() as client:
        for _ in range(2):
            eventually(lambda: "Try next" in server.log, 120)
            observed, shortcut, default = map(float, re.findall(r"([\d.]+)%", server.log))
            assert default < shortcut < observed
            assert f"codebook demo --source clean --server {server.address}" in server.log
            offset = client.map("demo").producers()[0].offset
            assert server.stop() == 0
            server.start()
            assert client.map("demo").producers()[0].offset >= offset > 0
