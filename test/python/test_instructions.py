"""Each integer row of the table of multiply instructions, on the layers of random_quantized.py.

Code that this machine can't run goes to qemu or Node, or else has its instruction spelled out.
"""

import os
import platform
from pathlib import Path

import numpy as np
import pytest
from onnx import numpy_helper

from bench.engines.wasm import NodeModel
from helpers import assert_close, assert_same_bits, assert_within_a_step
from random_quantized import draw_requantized, draw_sums, draw_weights_only
from test_processors import ARM, ON_ARM, arm, emulating, host_levels, x86_only  # noqa: F401
from test_wasm import compile_wasm

INSTRUCTIONS = {
    "x86-64": "pmaddwd",
    "x86-64-v3": "pmaddwd",
    "x86-64-v4": "pmaddwd",
    "x86-64-v3+avxvnni": "vpdpbusd",
    "x86-64-v4+avx512vnni": "vpdpbusd",
    "armv8-a": "smull",
    "armv8-a+dotprod": "sdot",
    "armv8-a+dotprod+i8mm": "usmmla",
    "simd128": "i32x4.dot",
    "relaxed-simd": "i32x4.dot",
}
CPUINFO = {
    "avxvnni": "avx_vnni",
    "avx512vnni": "avx512_vnni",
    "dotprod": "asimddp",
    "i8mm": "i8mm",
}
COUNT = int(os.environ.get("FUSEC_RANDOM_CASES", "200")) // 60
SEEDS = [pytest.param(seed, marks=[pytest.mark.slow] if seed else []) for seed in range(COUNT)]
FAMILIES = {
    "sums": (draw_sums, assert_same_bits),
    "requantized": (draw_requantized, assert_within_a_step),
    "weights only": (draw_weights_only, assert_close),
}


def runs_here(cpu):
    level, *features = cpu.split("+")
    levels = ["armv8-a"] if ON_ARM else [platform.machine().replace("_", "-"), *host_levels()]
    found = Path("/proc/cpuinfo").read_text().split()
    return level in levels and all(CPUINFO[name] in found for name in features)


def check(tools, family, seed, prepare):
    """`prepare(model)` gives a function from inputs to outputs."""
    draw, compare = FAMILIES[family]
    model, runs = draw(seed)
    run = prepare(tools.save(model))
    for inputs in runs:
        compare(run(inputs), tools.interpret(model, inputs))


def compiled(tools, runner, *flags):
    def prepare(model):
        artifact = tools.compile(model, *flags)
        return lambda inputs: runner.run(artifact, inputs, threads=3)

    return prepare


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("cpu", INSTRUCTIONS)
def test_instruction(tools, request, cpu, family, seed):
    flags, runner = [f"--cpu={cpu}"], tools
    if "simd" in cpu:
        flags.append("--triple=wasm32")
    elif cpu.startswith("arm") and not ON_ARM:
        flags, runner = [*flags, f"--triple={ARM}"], request.getfixturevalue("arm")
    elif not runs_here(cpu):
        flags = [f"--tiles-for={cpu}"]

    def prepare(model):
        kernels = tools.call("fusec", model, *flags, "--emit=fused").stdout
        is_float = family == "weights only"
        assert ("fc.scaled_contract" if is_float else f'"{INSTRUCTIONS[cpu]}"') in kernels
        if "simd" not in cpu:
            return compiled(tools, runner, *flags)(model)
        module = compile_wasm(tools, model, *flags[:1])
        return lambda inputs: NodeModel(module, cpu, inputs)()

    check(tools, family, f"{cpu} {seed}", prepare)


@pytest.mark.parametrize("cpu", ["x86-64-v4+avx512vnni", "armv8-a+dotprod+i8mm"])
def test_spelled_out(tools, cpu):
    baseline = "armv8-a" if ON_ARM else "x86-64"
    check(tools, "sums", cpu, compiled(tools, tools, f"--cpu={baseline}", f"--tiles-for={cpu}"))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("flag", ["--small", "--no-fuse", "--reference", "--precision=f16"])
def test_other_builds(tools, family, flag):
    check(tools, family, flag, compiled(tools, tools, flag))


@pytest.mark.parametrize("seed", SEEDS[:2])
@pytest.mark.parametrize("family", FAMILIES)
def test_on_the_gpu(tools, family, seed):
    def prepare(model):
        artifact = tools.compile(model, "--target=cuda", "--arch=sm_80")
        return lambda inputs: tools.simulate(artifact, inputs)

    check(tools, family, f"gpu {seed}", prepare)


def test_the_interpreter_s_sums_are_numpy_s(tools):
    model, (inputs, _) = draw_sums("numpy")
    zeros = {tensor.name: tensor for tensor in model.graph.initializer}
    left, right = (
        x.astype(np.int32) - numpy_helper.to_array(zeros[name])
        for x, name in zip(inputs[-2:], model.graph.node[-1].input[2:], strict=True)
    )
    assert_same_bits(tools.interpret(model, inputs)[-1:], [left @ right])


@x86_only
def test_the_runtime_checks_each_feature(tools):
    model, _ = draw_sums("features")
    haswell = emulating("Haswell", tools)
    both = tools.compile(model, "--cpu=x86-64-v3,x86-64-v3+avxvnni")
    assert "x86-64-v3 code" in haswell.call("fusec-run", both, "-v", status=1).stderr
    if runs_here("x86-64-v3+avxvnni"):
        assert "+avxvnni code" in tools.call("fusec-run", both, "-v", status=1).stderr
    alone = tools.compile(model, "--cpu=x86-64-v3+avxvnni")
    message = haswell.call("fusec-run", alone, status=1).stderr
    assert "needs processor x86-64-v3+avxvnni, but this machine is x86-64-v3;" in message


@x86_only
@pytest.mark.slow
def test_the_runtime_checks_each_feature_on_arm(tools, arm, monkeypatch):  # noqa: F811
    choices = {
        "cortex-a72": "armv8-a",
        "neoverse-n1": "armv8-a+dotprod",
        "max": "armv8-a+dotprod+i8mm",
    }
    model, _ = draw_sums("features")
    artifact = tools.compile(model, f"--triple={ARM}", "--cpu=" + ",".join(choices.values()))
    for processor, variant in choices.items():
        monkeypatch.setenv("QEMU_CPU", processor)
        assert f"{variant} code" in arm.call("fusec-run", artifact, "-v", status=1).stderr
