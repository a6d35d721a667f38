"""CPU code and simulated PTX against the interpreter, on the networks of random_models.py.

A test's name, such as conv-17, fixes its model. FUSEC_RANDOM_CASES sets how many there are.
"""

import os

import onnx
import pytest

from helpers import ROUNDING, assert_close, assert_rounded_alike, assert_same_bits, run_onnxruntime
from random_models import MOST_ROUNDINGS, draw_case

COUNT = int(os.environ.get("FUSEC_RANDOM_CASES", "200"))
QUICK_COUNT = 30
# The lengths of these three share no factor, so that every family meets every tiling.
FAMILIES = [
    *["conv", "matmul", "conv", "transposed", "3x3", "attention", "conv"],
    *["matmul", "conv", "pool", "transposed", "separable", "attention"],
]
TILINGS = [None, "x86-64-v2", "x86-64-v3", "x86-64-v4", "armv8-a"]
GPUS = [
    *[(arch, precision) for arch in ("sm_75", "sm_80", "sm_90") for precision in ("f16", "bf16")],
    ("sm_80", "tf32"),
]


def without_weights(model):
    outline = onnx.GraphProto(name="outline", input=model.graph.input, node=model.graph.node)
    outline.output.extend(model.graph.output)
    for weight in model.graph.initializer:
        outline.input.append(
            onnx.helper.make_tensor_value_info(weight.name, weight.data_type, weight.dims)
        )
    return outline


def each_seed(families, quick_count):
    """The families take turns. Seeds from `quick_count` on are slow."""

    def parameters(seed):
        family = families[seed % len(families)]
        marks = [pytest.mark.slow] if seed >= quick_count else []
        return pytest.param(family, seed, id=f"{family}-{seed}", marks=marks)

    return pytest.mark.parametrize(("family", "seed"), [parameters(seed) for seed in range(COUNT)])


def save_case(tools, case, seed):
    """The model's path, and the flags that its seed chooses."""
    model = tools.save(case.model)
    tiling = TILINGS[seed % len(TILINGS)]
    flags = [f"--tiles-for={tiling}"] if tiling else []
    print("fusec", model, *flags)  # Shown on failure.
    print(onnx.printer.to_text(without_weights(case.model)))
    return model, flags


@each_seed(FAMILIES, QUICK_COUNT)
def test_random_network(tools, family, seed):
    case = draw_case(family, seed)
    model, flags = save_case(tools, case, seed)
    artifact = tools.compile(model, *flags)
    arch, precision = GPUS[seed % len(GPUS)]
    print("on a GPU:", arch, "in f32, and in", precision)
    kernels = tools.compile(model, "--target=cuda", f"--arch={arch}")
    rounded = tools.compile(model, "--target=cuda", f"--arch={arch}", f"--precision={precision}")
    for inputs in case.runs:
        print("inputs:", *(value.shape for value in inputs))
        expected = tools.interpret(model, inputs)
        # The interpreter shares the importer with the compiler, so it needs a check of its own.
        assert_close(expected, run_onnxruntime(model, inputs))
        outputs = tools.run(artifact, inputs, threads=1)
        assert_close(outputs, expected)
        for threads in (2, 3, 5):
            assert_same_bits(tools.run(artifact, inputs, threads), outputs)
        assert_close(tools.simulate(kernels, inputs), expected)
        outputs = tools.simulate(rounded, inputs)
        assert_close(outputs, expected, MOST_ROUNDINGS * ROUNDING[precision])
        if precision != "tf32":
            assert_rounded_alike(outputs, tools.interpret(model, inputs, precision), precision)
