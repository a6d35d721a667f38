"""The example that scripts/demo runs."""

import re
import runpy
import subprocess
import sys

import onnx
from PIL import Image

from helpers import ROOT, unwrap

EXAMPLE = ROOT / "examples/upscale"


def test_demo_beats_bicubic(bin_dir, tmp_path):
    command = [sys.executable, EXAMPLE / "demo.py", "--fusec", bin_dir / "fusec", "-o", tmp_path]
    report = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    ours, bicubic = map(float, re.search(r"PSNR: (\S+) dB.* (\S+) dB", report).groups())
    assert ours > bicubic + 1
    assert sum(bool(re.match(r" *\d+ +conv .*Conv .*PRelu ", line)) for line in unwrap(report)) == 6
    with (
        Image.open(EXAMPLE / "astronaut.png") as picture,
        Image.open(tmp_path / "comparison.png") as sheet,
    ):
        assert sheet.width == 3 * picture.width


def test_the_colour_model_is_up_to_date():
    add_colour = runpy.run_path(EXAMPLE / "add_colour.py")["add_colour"]
    expected = add_colour(onnx.load(EXAMPLE / "upscaler.onnx"))
    assert onnx.load(EXAMPLE / "upscaler_rgb.onnx").graph == expected.graph
