"""examples/web in headless Chromium."""

import io
import re
import shutil
import subprocess
import threading
from base64 import b64encode
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image
from playwright.sync_api import expect, sync_playwright

from helpers import ROOT, TIMEOUT_SECONDS, run_onnxruntime
from test_processors import require

UPSCALER = ROOT / "examples/upscale/upscaler.onnx"
ASTRONAUT = ROOT / "examples/upscale/astronaut.png"
DROP = """([name, base64]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([Uint8Array.from(atob(base64), (c) => c.charCodeAt(0))], name));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""

pytestmark = pytest.mark.slow


class Handler(SimpleHTTPRequestHandler):
    def log_request(self, *_):
        self.server.served.append(Path(self.translate_path(self.path)))


@pytest.fixture(scope="module")
def server(bin_dir, tmp_path_factory):
    site = shutil.copytree(ROOT / "examples/web", tmp_path_factory.mktemp("page") / "web")
    command = [bin_dir / "fusec", UPSCALER, "--triple", "wasm32", "-o", site / "model"]
    images = [f"--image={name}=gray,mean=127.5,std=127.5" for name in ("luma", "enlarged")]
    subprocess.run([*command, *images], check=True)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=site)) as server:
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def browser():
    chromium = require("chromium")
    offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[offline])


@pytest.fixture
def page(server, browser):
    server.served = []
    with browser.new_page(viewport={"width": 1000, "height": 800}) as page:
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(f"http://127.0.0.1:{server.server_port}/index.html")
        yield page
        assert not errors


def encode(picture, kind="PNG", **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def drop(page, data, name="picture.png"):
    page.evaluate(DROP, [name, b64encode(data).decode()])


def outcome(page):
    status = page.get_by_role("status")
    expect(status).not_to_contain_class("busy", timeout=TIMEOUT_SECONDS * 1000)
    return status.text_content()


def saved(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Save as PNG").click()
    return np.asarray(Image.open(download.value.path()).convert("RGBA"), int)


def test_a_dropped_picture_becomes_the_network_s_output(page, server):
    grey = Image.open(ASTRONAUT).convert("L").crop((0, 0, 360, 259))
    drop(page, encode(grey))
    assert re.fullmatch(r"360 . 259 to 1080 . 777 in \d+ ms, .* \(relaxed-simd\)\.", outcome(page))
    (luma,) = run_onnxruntime(UPSCALER, [np.asarray(grey, np.float32)[None, None] / 127.5 - 1])
    expected = ((luma[0, 0, :, :, None] + 1) * 127.5).clip(0, 255)
    assert np.abs(saved(page)[..., :3] - expected).max() < 0.51

    assert len(page.workers) == 1
    assert [p.name for p in server.served if p.suffix == ".wasm"] == ["upscaler.relaxed-simd.wasm"]
    assert sum(path.stat().st_size for path in server.served) < 250_000


def test_the_slider_moves_the_seam_between_before_and_after(page):
    page.locator("#file").set_input_files(ASTRONAUT)
    assert outcome(page).startswith("360")

    def view(split):
        page.get_by_role("slider").fill(str(split))
        picture = Image.open(io.BytesIO(page.locator("#view").screenshot()))
        return np.asarray(picture.convert("L"), int)[50:200]  # Clear of the tags and the handle.

    after, half, before = view(0), view(50), view(100)
    left, right = np.s_[:, 10 : half.shape[1] // 2 - 10], np.s_[:, half.shape[1] // 2 + 10 : -10]
    np.testing.assert_array_equal(half[left], before[left])
    np.testing.assert_array_equal(half[right], after[right])
    assert np.square(np.diff(after[left])).mean() > 1.2 * np.square(np.diff(before[left])).mean()


def test_transparency_is_kept_and_leaves_no_fringe(page):
    picture = Image.new("RGBA", (40, 30))
    picture.paste((250, 200, 40, 255), (10, 10, 30, 20))
    drop(page, encode(picture))
    assert outcome(page).startswith("40")
    result = saved(page)
    assert (result[:20, :, 3] == 0).all()
    assert (result[35:55, 35:85, 3] == 255).all()
    assert np.abs(result[result[..., 3] > 60][:, :3] - [250, 200, 40]).max() < 25


def test_a_large_photo_is_turned_upright_and_cropped(page):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    drop(page, encode(Image.open(ASTRONAUT).resize((6000, 300)), "JPEG", exif=exif))
    assert re.search(r"only its middle was enlarged: 300 . 2048 to 900 . 6144", outcome(page))


def test_a_new_picture_replaces_one_in_progress(page):
    drop(page, encode(Image.new("RGB", (2000, 2000))))
    drop(page, encode(Image.new("RGB", (1, 1))))
    assert outcome(page).startswith("1 ")
    assert saved(page).shape == (3, 3, 4)


def test_a_file_that_is_no_picture(page):
    drop(page, b"Dear diary", "<b>notes.txt")
    assert outcome(page).startswith("Can't enlarge <b>notes.txt: it is not a picture")
    drop(page, ASTRONAUT.read_bytes())
    assert outcome(page).startswith("360")
