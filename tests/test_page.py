"""The status page, over HTTP and in a browser."""

import io
import re
import shutil
from html import unescape
from urllib.error import HTTPError
from urllib.parse import urljoin

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from equiquant.plots.style import COLOURS
from equiquant.server.web.page import PAGE_MAPS
from tests.servers import Server, eventually

MARKUP = "<script>$x_{$</script> & a #tag"
OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
WIDTHS = {"phone": 375, "desktop": 1200}
REFRESH_MS = 5000


@pytest.fixture
def rig(client, name, rng):
    model = client.create_scalar(name, 8, ["flow", MARKUP])
    model.update(rng.uniform(0, 5, (5000, 2)) + rng.normal(size=(5000, 2)))
    model.update(rng.normal(size=(4000, 2)), "noise")
    return model


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=OFFLINE)


@pytest.fixture(params=WIDTHS.values(), ids=WIDTHS)
def page(request, browser, server):
    """A tab whose timers run only when the test moves its clock."""
    viewport = {"width": request.param, "height": 500}
    with browser.new_context(base_url=f"http://{server.http}", viewport=viewport, device_scale_factor=2) as tabs:
        tab = tabs.new_page()
        tab.clock.install()
        yield tab


def figure(page, label):
    return page.locator(f"dt:text-is('{label}') + dd")


def test_a_column_is_chosen_by_name_and_its_figures_are_text(page, rig, name):
    page.goto(f"/map?name={name}&paused=1")
    page.get_by_label("Column").select_option(MARKUP)
    page.get_by_role("button", name="Show").click()
    expect(page.locator("h2").first).to_have_text(f"Column {MARKUP}")
    expect(figure(page, "Noise level")).to_have_text(f"{rig.report(1).noise_level:.4g}")
    expect(figure(page, "Signal to noise")).to_have_text(f"{rig.report(1).snr_db:.1f} dB")
    assert page.locator("script").count() == 0  # Neither the name, nor the refreshing: the pause has been kept.
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.get_by_role("link", name="Previous").click()
    expect(page).to_have_url(re.compile(r"column=flow&paused=1$"))


def test_the_picture_shows_three_densities_and_the_theme_follows_the_system(page, rig, name):
    page.goto(f"/map?name={name}&column=1&paused=1")
    pixels = np.asarray(Image.open(io.BytesIO(page.locator("img").screenshot())).convert("RGB"), int)
    for colour in COLOURS.values():
        assert (np.abs(pixels - list(bytes.fromhex(colour[1:]))).max(axis=2) < 12).sum() > 200
    assert np.median(pixels) > 240
    page.emulate_media(color_scheme="dark")
    assert np.median(Image.open(io.BytesIO(page.screenshot(full_page=True)))) < 30


def test_refreshing_keeps_the_scroll_and_the_focus(page, rig, name):
    page.goto(f"/map?name={name}")
    page.get_by_label("Column").focus()
    page.evaluate("scrollTo(0, 150)")
    rig.update(np.ones((500, 2)))
    page.clock.fast_forward(REFRESH_MS)
    expect(figure(page, "Observed")).to_have_text("11,000")
    expect(page.get_by_label("Column")).to_be_focused()
    assert page.evaluate("scrollY") == 150


def test_a_growing_list_keeps_the_focus_and_a_deleted_map_says_so(page, client, rig, name):
    page.goto(f"/?search={name.upper()}")
    page.locator("td a").focus()
    client.create_scalar(f"{name}-new")
    page.clock.fast_forward(REFRESH_MS)
    expect(page.locator("td a")).to_have_text([name, f"{name}-new"])
    expect(page.locator("td a").first).to_be_focused()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    page.goto(f"/map?name={name}-new")
    client.delete(f"{name}-new")
    page.clock.fast_forward(REFRESH_MS)
    expect(page.get_by_role("status")).to_contain_text("out of date: There is no map named")


def test_the_reason_for_no_clean_codebook_is_on_the_page(server, client, name, rng):
    silent, vectors = client.create_scalar(name), client.create_vector(f"{name}-v", 2, (2, 2))
    for channel in ("observed", "noise"):
        silent.update(rng.normal(0, 3, 20_000), channel)
    vectors.update(rng.random((99, 2)))
    page = server.get(f"/map?name={name}").decode()
    assert "No clean codebook: no signal" in page
    assert f"<dt>Noise level</dt><dd>{silent.report().noise_level:.4g}</dd>" in page
    assert b"No clean codebook: the noise channel is empty" in server.get(f"/map?name={name}-v")


def test_a_search_pages_through_its_maps_in_natural_order(server, client, name):
    names = [f"{name}-{number}" for number in range(PAGE_MAPS + 1)]
    for each in names:
        client.create_scalar(each)
    seen, following = [], [f"./?search={name}"]
    while following:
        page = server.get(unescape(following[0])[1:]).decode()
        seen += re.findall(r'<td><a href="map\?name=([^"]+)"', page)
        following = re.findall(r'rel="next" href="([^"]+)"', page)
    assert seen == names
    for each in names:
        client.delete(each)


def test_a_browser_is_told_how_to_sign_in(tmp_path):
    with Server(tmp_path, env={"EQUIQUANT_READ_TOKEN": "a-token-that-is-long-enough"}) as guarded:
        with pytest.raises(HTTPError) as caught:
            guarded.get("/")
        assert caught.value.code == 401
        assert b"as the password" in caught.value.read()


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
    [("/map?name=absent", 404), ("/map", 400), ("/?page=0", 400), ("/a/b/c", 404), ("/plot.png?name={}&column=2", 400)],
)
def test_a_bad_address_gives_a_page_that_links_back(server, client, name, path, status):
    client.create_scalar(name)
    with pytest.raises(HTTPError) as caught:
        server.get(path.format(name))
    assert caught.value.code == status
    (link,) = re.findall(r'href="([^"]+)">Back to the list', caught.value.read().decode())
    assert urljoin(f"http://host{path}", link) == "http://host/"
