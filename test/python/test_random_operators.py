"""CPU code and simulated PTX against the interpreter, on the models of random_operators.py.

A test's name, such as warp-13, fixes its model. FUSEC_RANDOM_CASES sets how many there are.
"""

import pytest

from helpers import ROUNDING, assert_close, assert_same_bits, run_onnxruntime
from random_models import MOST_ROUNDINGS
from random_operators import FAMILIES, draw_case
from test_random import each_seed, save_case


@each_seed(list(FAMILIES), 2 * len(FAMILIES))
def test_random_operator(tools, family, seed):
    case = draw_case(family, seed)
    model, flags = save_case(tools, case, seed)
    artifact, kernels = tools.explain(model, *flags)
    if "attention" in family:
        assert [k.anchor for k in kernels if k.anchor != "map"] == ["attention"]
    other = tools.compile(model, ["--reference", "--no-fuse"][seed % 2])
    gpu = tools.compile(model, "--target=cuda", "--arch=sm_80")
    for inputs in case.runs:
        print("inputs:", *(value.shape for value in inputs))
        expected = tools.interpret(model, inputs)
        # The interpreter shares the importer with the compiler, so it needs a check of its own.
        assert_close(expected, run_onnxruntime(model, inputs))
        outputs = tools.run(artifact, inputs, threads=1)
        assert_close(outputs, expected)
        assert_same_bits(tools.run(artifact, inputs, threads=3), outputs)
        assert_close(tools.run(other, inputs), expected)
        assert_close(tools.simulate(gpu, inputs), expected)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("family", ["exported_attention", "deformation", "few_channels"])
def test_in_half_precision(tools, family, seed):
    case = draw_case(family, f"half {seed}")
    artifact = tools.compile(case.model, "--precision=f16")
    for inputs in case.runs:
        expected = run_onnxruntime(case.model, inputs)
        assert_close(tools.run(artifact, inputs), expected, MOST_ROUNDINGS * ROUNDING["f16"])
