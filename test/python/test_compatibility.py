"""The current runtime on the artifacts that earlier compilers left in test/compatibility."""

import platform

import numpy as np
import pytest

from helpers import ROOT, assert_close, run_onnxruntime
from test_compiler import image
from test_processors import arm, x86_only  # noqa: F401 (a fixture)

pytestmark = pytest.mark.parametrize(
    "kept", [ROOT / f"test/compatibility/format-{n}" for n in (1, 2)], ids=lambda path: path.name
)


def check(kept, run):
    for batch, height in [(2, 3), (5, 40)]:
        inputs = [image(batch, 2, height, 5), np.int64([1, -2])]
        assert_close(run(inputs), run_onnxruntime(kept / "model.onnx", inputs))
    with pytest.raises(AssertionError, match=r"exit status 1(?s:.*)conv0"):
        run([image(2, 2, 1, 5), np.int64([0, 0])])
    with pytest.raises(AssertionError, match=r"exit status 1(?s:.*)gather2"):
        run([image(2, 2, 3, 5), np.int64([0, 2])])


def test_on_this_machine(tools, kept):
    check(kept, lambda inputs: tools.run(kept / platform.machine(), inputs, threads=3))


@x86_only
def test_on_the_simulated_gpu(tools, kept):
    check(kept, lambda inputs: tools.simulate(kept / "x86_64", inputs))


@pytest.mark.slow
def test_on_arm(arm, kept):  # noqa: F811
    check(kept, lambda inputs: arm.run(kept / "aarch64", inputs, threads=3))
