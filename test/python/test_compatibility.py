"""The current runtime on the artifacts that earlier compilers left in test/compatibility."""

import platform

import numpy as np
import pytest

from helpers import ROOT, assert_close, run_onnxruntime
from test_compiler import image
from test_processors import arm, x86_only  # noqa: F401 (a fixture)

FORMAT_1 = ROOT / "test/compatibility/format-1"


def check(run):
    for batch, height in [(2, 3), (5, 40)]:
        inputs = [image(batch, 2, height, 5), np.int64([1, -2])]
        assert_close(run(inputs), run_onnxruntime(FORMAT_1 / "model.onnx", inputs))
    with pytest.raises(AssertionError, match=r"exit status 1(?s:.*)conv0"):
        run([image(2, 2, 1, 5), np.int64([0, 0])])
    with pytest.raises(AssertionError, match=r"exit status 1(?s:.*)gather2"):
        run([image(2, 2, 3, 5), np.int64([0, 2])])


def test_format_1_on_this_machine(tools):
    check(lambda inputs: tools.run(FORMAT_1 / platform.machine(), inputs, threads=3))


@x86_only
def test_format_1_on_the_simulated_gpu(tools):
    check(lambda inputs: tools.simulate(FORMAT_1 / "x86_64", inputs))


@pytest.mark.slow
def test_format_1_on_arm(arm):  # noqa: F811
    check(lambda inputs: arm.run(FORMAT_1 / "aarch64", inputs, threads=3))
