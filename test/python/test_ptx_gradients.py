"""A filter's gradient as a product on the simulated GPU, against the CPU's kernels."""

import pytest

from helpers import assert_close
from test_filter_gradients import draw_layer


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(10))
def test_random_layer(tools, seed):
    case = draw_layer(seed)
    precision, algorithm, tolerance = [("f32", "shared", 2e-4), ("f16", "mma", 1e-2)][seed % 2]
    flags = ["--grad", "--target=cuda", "--arch=sm_80", f"--precision={precision}"]
    artifact, kernels = tools.explain(case.model, *flags)
    [line] = [kernel.line for kernel in kernels if kernel.anchor == "correlate"]
    assert f" {algorithm} " in line
    inputs = min(case.runs, key=lambda run: run[0].size)
    expected = tools.run(tools.compile(case.model, "--grad"), inputs)
    assert_close(tools.simulate(artifact, inputs), expected, tolerance)
