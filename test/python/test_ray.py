"""The Ray example, on a local cluster that never leaves the loopback address."""

import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import fusec
from helpers import ROOT
from test_embedding import run

UPSCALER = ROOT / "examples/upscale/upscaler.onnx"
# No network but its own, and no process that outlives the test.
ISOLATED = "unshare --map-root-user --net --pid --mount-proc --kill-child".split()


@pytest.mark.slow
def test_a_batch_spreads_over_two_workers(tmp_path):
    if subprocess.run([*ISOLATED, "true"]).returncode:
        pytest.skip("this system does not let the test give Ray a network of its own")
    rng = np.random.default_rng(0)
    pictures = [rng.integers(0, 256, (10 + size, 20 - size), np.uint8) for size in range(6)]
    for index, pixels in enumerate(pictures):
        Image.fromarray(pixels).save(tmp_path / f"{index}.png")

    script = ROOT / "examples/batch/upscale_on_ray.py"
    cluster = [*ISOLATED, sys.executable, ROOT / "test/python/ray_cluster.py"]
    report = run(*cluster, sys.executable, script, UPSCALER, tmp_path, tmp_path / "large")
    assert "Enlarged 6 pictures on 2 nodes" in report

    session = fusec.InferenceSession(UPSCALER)
    for index, pixels in enumerate(pictures):
        (luma,) = session.run(None, {"luma": np.float32(pixels[None, None]) / 127.5 - 1})
        expected = ((luma[0, 0] + 1) * 127.5).clip(0, 255)
        assert np.abs(Image.open(tmp_path / f"large/{index}.png") - expected).max() < 0.501
