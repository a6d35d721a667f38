"""Graphs that are very long or very wide compile, and their cost grows no faster than they do."""

import os
import subprocess

import numpy as np
import pytest

import make_inputs
from helpers import assert_close

LIMIT = 15  # For a graph ten times the size.


def compile_and_measure(tools, model, name):
    """The artifact, with the compiler's peak memory and the size of what it wrote."""
    artifact = tools.work_dir / name
    with subprocess.Popen([tools.bin_dir / "fusec", tools.save(model), "-o", artifact]) as child:
        _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    return artifact, np.array([usage.ru_maxrss, (artifact / "libmodel.so").stat().st_size])


@pytest.mark.slow
@pytest.mark.parametrize(("make", "size"), make_inputs.SCALES.items())
def test_growth(tools, make, size):
    _, before = compile_and_measure(tools, make(size // 10)[0], "small")
    model, x, y = make(size)
    artifact, after = compile_and_measure(tools, model, "large")
    assert_close(tools.run(artifact, [x]), [y.astype(np.float32)])
    np.testing.assert_array_less(after / before, LIMIT)
