"""The example that scripts/demo runs."""

import re
import subprocess
import sys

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
