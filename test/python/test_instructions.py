"""Each integer row of the table of multiply instructions, and the features that name them."""

import platform
from pathlib import Path

import numpy as np
import pytest

from helpers import GraphBuilder, assert_close
from test_processors import ON_ARM, arm, emulating, host_levels, x86_only  # noqa: F401

U8, I8 = np.uint8, np.int8
# The processor, the operands' types, whether they have zero points, and the instruction.
ROWS = [
    ("x86-64", U8, I8, False, "pmaddwd"),
    ("x86-64-v3", I8, U8, True, "pmaddwd"),
    ("x86-64-v4", U8, U8, True, "pmaddwd"),
    ("x86-64-v3+avxvnni", U8, I8, False, "vpdpbusd"),
    ("x86-64-v4+avx512vnni", U8, I8, False, "vpdpbusd"),
    ("armv8-a", U8, I8, True, "imul"),
    ("armv8-a+dotprod", I8, I8, False, "sdot"),
]
CPUINFO = {"avxvnni": "avx_vnni", "avx512vnni": "avx512_vnni", "dotprod": "asimddp"}


def extremes(rng, shape, dtype):
    """Mostly the ends of the type, where a narrow sum would saturate."""
    limits = np.iinfo(dtype)
    return rng.choice([limits.min, limits.max, limits.max, 1], shape).astype(dtype)


def products(left, right, zero_points):
    """A model of tiles that end early, with odd and even depths, and its inputs."""
    g, rng, inputs, outputs = GraphBuilder(), np.random.default_rng(0), [], []

    def add(op, x, w, **attributes):
        inputs.append(extremes(rng, x, left))
        operands = [g.input(x, left), g.constant(extremes(rng, w, right), right)]
        if zero_points:
            operands += [g.constant(np.iinfo(t).max, t) for t in (left, right)]
        outputs.append(g.op(op, *operands, **attributes))

    add("MatMulInteger", (13, 72), (72, 37))
    add("MatMulInteger", (5, 71), (71, 2))
    add("ConvInteger", (2, 1, 9, 11), (8, 1, 3, 3))
    add("ConvInteger", (2, 16, 9, 11), (42, 8, 3, 3), group=2, pads=[1, 0, 2, 1], strides=[1, 2])
    # Channels-last, as inside a network.
    inputs.append(extremes(rng, (1, 7, 6, 12), left))
    x = g.op("Transpose", g.input((1, 7, 6, 12), left), perm=[0, 3, 1, 2])
    for size in (1, 3):
        w = g.constant(extremes(rng, (19, 12, size, size), right), right)
        outputs.append(g.op("ConvInteger", x, w, pads=[size // 2] * 4))
    inputs += [extremes(rng, (2, 9, 300), left), extremes(rng, (2, 300, 21), right)]
    outputs.append(g.op("MatMulInteger", g.input((2, 9, 300), left), g.input((2, 300, 21), right)))
    return g.model(*outputs), inputs


def runs_here(cpu):
    level, *features = cpu.split("+")
    levels = ["armv8-a"] if ON_ARM else [platform.machine().replace("_", "-"), *host_levels()]
    found = Path("/proc/cpuinfo").read_text().split()
    return level in levels and all(CPUINFO[name] in found for name in features)


@pytest.mark.parametrize(("cpu", "left", "right", "zero_points", "instruction"), ROWS)
def test_sums_are_exact(tools, request, cpu, left, right, zero_points, instruction):
    model, inputs = products(left, right, zero_points)
    fused = tools.call("fusec", tools.save(model), f"--cpu={cpu}", "--emit=fused").stdout
    assert f'instruction = "{instruction}"' in fused
    artifact = tools.compile(model, f"--cpu={cpu}")
    runner = tools
    if cpu.startswith("arm") and not ON_ARM:
        runner = request.getfixturevalue("arm")
    elif not runs_here(cpu):
        pytest.skip(f"this machine lacks {cpu}")
    assert_close(runner.run(artifact, inputs, threads=2), tools.interpret(model, inputs))


def test_sums_are_exact_on_the_gpu(tools):
    model, inputs = products(U8, I8, zero_points=False)
    outputs = tools.simulate(tools.compile(model, "--target=cuda"), inputs)
    assert_close(outputs, tools.interpret(model, inputs))
    a, b = (x.astype(np.int32) for x in inputs[-2:])
    assert_close(outputs[-1:], [a @ b])


@x86_only
def test_the_runtime_checks_each_feature(tools):
    model, _ = products(U8, I8, zero_points=False)
    haswell = emulating("Haswell", tools)
    both = tools.compile(model, "--cpu=x86-64-v3,x86-64-v3+avxvnni")
    assert "x86-64-v3 code" in haswell.call("fusec-run", both, "-v", status=1).stderr
    if runs_here("x86-64-v3+avxvnni"):
        assert "+avxvnni code" in tools.call("fusec-run", both, "-v", status=1).stderr
    alone = tools.compile(model, "--cpu=x86-64-v3+avxvnni")
    message = haswell.call("fusec-run", alone, status=1).stderr
    assert "needs processor x86-64-v3+avxvnni, but this machine is x86-64-v3;" in message
