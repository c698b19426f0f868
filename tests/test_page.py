import io
import os
import re
import shutil
import subprocess
from urllib.error import HTTPError

import numpy as np
import pytest
from PIL import Image

from equiquant.plots import COLOURS
from equiquant.server.web.page import PAGE_MAPS
from tests.servers import eventually

MARKUP = "<script>$x_{$</script>"
OFFLINE = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --no-proxy-server"
)


@pytest.fixture
def rig(client, name, rng):
    model = client.create_scalar(name, 8, ["flow", MARKUP])
    model.update(rng.uniform(0, 5, (5000, 2)) + rng.normal(size=(5000, 2)))
    model.update(rng.normal(size=(4000, 2)), "noise")
    return model


@pytest.fixture
def chromium(server, tmp_path):
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")

    def browse(path, *flags):
        command = [program, *OFFLINE.split(), *["--no-sandbox"] * (os.geteuid() == 0), f"--user-data-dir={tmp_path}"]
        command += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", *flags, f"http://{server.http}{path}"]
        return subprocess.run(command, check=True, capture_output=True, text=True, timeout=120).stdout

    return browse


def test_a_browser_shows_the_three_densities_and_names_as_text(chromium, rig, name, tmp_path):
    shot = tmp_path / "page.png"
    document = chromium(
        f"/map?name={name}&column=1&paused", "--dump-dom", f"--screenshot={shot}", "--window-size=1200,900"
    )
    assert "&lt;script&gt;" in document
    assert "<script" not in document
    pixels = np.asarray(Image.open(shot).convert("RGB"), int)
    for colour in COLOURS.values():
        assert (np.abs(pixels - list(bytes.fromhex(colour[1:]))).max(axis=2) < 12).sum() > 200


def test_pages_refresh_unless_paused(server, rig, name):
    page = server.get(f"/map?name={name}").decode()
    assert all(part in page for part in ('http-equiv="refresh"', "10,000", "8,000", f"?name={name}&amp;paused=1"))
    assert b"http-equiv" not in server.get(f"/map?name={name}&paused=1")


def test_the_list_pages_through_every_map(server, client, name):
    for number in range(PAGE_MAPS + 1):
        client.create_scalar(f"{name}-{number}")
    seen, query = [], [""]
    while query:
        page = server.get(f"/{query[0]}").decode()
        seen += re.findall(r'<td><a href="map\?name=([^"]+)"', page)
        query = re.findall(r'rel="next" href="([^"]+)"', page)
    assert seen == [info.name for info in client.list()]
    for number in range(PAGE_MAPS + 1):
        client.delete(f"{name}-{number}")


def test_a_picture_follows_its_map_and_column(server, client, rig, name):
    first = server.get(path := f"/plot.png?name={name}")
    assert server.get(path) == first != server.get(f"{path}&column=1")
    rig.update(np.full((3000, 2), 2.0))
    second = eventually(lambda: (picture := server.get(path)) != first and picture)
    client.delete(name)
    client.create_vector(name, 2).update(np.eye(2))
    assert Image.open(io.BytesIO(server.get(path))).size != Image.open(io.BytesIO(second)).size
    assert b"16\xc3\x9716 units" in server.get(f"/map?name={name}")


@pytest.mark.parametrize(
    ("path", "status"),
    [("/map?name=absent", 404), ("/map", 400), ("/?after=%00", 400), ("/plot.png?name={}&column=2", 400)],
)
def test_bad_addresses(server, client, name, path, status):
    client.create_scalar(name)
    with pytest.raises(HTTPError) as caught:
        server.get(path.format(name))
    assert caught.value.code == status
