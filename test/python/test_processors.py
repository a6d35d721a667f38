"""Code for other processors: the choice among x86-64 levels, and AArch64, under qemu-user."""

import os
import platform
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto

import random_operators
from helpers import (
    ROOT,
    TIMEOUT_SECONDS,
    GraphBuilder,
    Tools,
    assert_close,
    assert_rounded_alike,
    run_onnxruntime,
)
from random_models import FAMILIES, draw_case, in_half_precision

ON_ARM = platform.machine() == "aarch64"
ARM = "aarch64-linux-gnu"
LEVELS = ["x86-64-v2", "x86-64-v3", "x86-64-v4"]
# What each level adds, as /proc/cpuinfo spells it.
FEATURES = [
    "ssse3 sse4_1 sse4_2 popcnt cx16 lahf_lm",
    "avx avx2 fma f16c bmi1 bmi2 movbe abm",
    "avx512f avx512bw avx512cd avx512dq avx512vl",
]

x86_only = pytest.mark.skipif(ON_ARM, reason="needs an x86-64 host")


def require(program):
    return shutil.which(program) or pytest.skip(f"{program} is not installed")


def launching(folder, *command):
    """Tools whose fusec-run is `command`."""
    script = folder / "fusec-run"
    script.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    script.chmod(0o755)
    return Tools(folder, folder)


def emulating(cpu, tools):
    qemu = require("qemu-x86_64")
    return launching(tools.work_dir, qemu, "-cpu", cpu, tools.bin_dir / "fusec-run")


def host_levels():
    flags = set(Path("/proc/cpuinfo").read_text().split())
    return [
        level
        for count, level in enumerate(LEVELS, 1)
        if flags.issuperset(" ".join(FEATURES[:count]).split())
    ]


def conv_prelu():
    """A layer that is large enough for Winograd, and its inputs. Its edges cut tiles short."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((1, 32, 27, 30), np.float32)
    graph = GraphBuilder()
    weights = graph.constant(rng.standard_normal((40, 32, 3, 3)) / 17)
    y = graph.op("Conv", graph.input(x.shape), weights, pads=[1] * 4)
    return graph.model(graph.op("PRelu", y, graph.constant(rng.uniform(-1, 2, (40, 1, 1))))), [x]


def check_choice(runner, artifact, level):
    """`artifact`, made from conv_prelu, gives the right result with its code for `level`."""
    model, inputs = conv_prelu()
    assert_close(runner.run(artifact, inputs, threads=2), run_onnxruntime(model, inputs))
    # The choice is announced before the input is missed.
    assert f"{level} code" in runner.call("fusec-run", artifact, "-v", status=1).stderr


@pytest.fixture(scope="module")
def all_levels(bin_dir, tmp_path_factory):
    tools = Tools(bin_dir, tmp_path_factory.mktemp("levels"))
    return tools.compile(conv_prelu()[0], "--cpu", ",".join(LEVELS))


@x86_only
@pytest.mark.parametrize("level", LEVELS)
def test_each_level_that_runs_here(tools, level):
    if level not in host_levels():
        pytest.skip(f"this machine lacks {level}")
    check_choice(tools, tools.compile(conv_prelu()[0], "--cpu", level), level)


@x86_only
def test_picks_this_machines_best_level(tools, all_levels):
    check_choice(tools, all_levels, host_levels()[-1])


@x86_only
@pytest.mark.parametrize(("cpu", "level"), [("Nehalem", "x86-64-v2"), ("Haswell", "x86-64-v3")])
def test_picks_an_older_machines_best_level(tools, all_levels, cpu, level):
    check_choice(emulating(cpu, tools), all_levels, level)


@x86_only
def test_refuses_levels_that_the_machine_lacks(tools, all_levels):
    message = emulating("core2duo", tools).call("fusec-run", all_levels, status=1).stderr
    assert f"needs processor {' or '.join(LEVELS[::-1])}, but this machine is x86-64;" in message


def test_refuses_another_architecture(tools):
    artifact = tools.compile(conv_prelu()[0], "--triple", "x86_64-linux-gnu" if ON_ARM else ARM)
    message = tools.call("fusec-run", artifact, status=1).stderr
    assert re.search("the artifact is for (AArch64|x86-64), but this machine is", message)


@pytest.fixture(scope="module")
def arm(bin_dir, tmp_path_factory):
    """Tools whose fusec-run is for AArch64. The cross build is kept beside the native one."""
    folder = tmp_path_factory.mktemp("arm")
    if ON_ARM:
        return Tools(bin_dir, folder)
    qemu, compiler = require("qemu-aarch64"), require(f"{ARM}-g++")
    build = bin_dir.parent / ARM
    build.mkdir(exist_ok=True)
    configure = [
        *("cmake", "-S", ROOT, "-B", build, "-G", "Ninja"),
        *("-DCMAKE_SYSTEM_NAME=Linux", "-DCMAKE_SYSTEM_PROCESSOR=aarch64"),
        *(f"-DCMAKE_C_COMPILER={ARM}-gcc", f"-DCMAKE_CXX_COMPILER={compiler}"),
        "-DCMAKE_BUILD_TYPE=Unoptimized",  # Quick to build: the time goes into the artifacts.
        *(f"-DFUSEC_BUILD_{part}=OFF" for part in ("COMPILER", "PYTHON", "TESTS")),
    ]
    # The host's flags are not for this compiler.
    environment = {name: value for name, value in os.environ.items() if not name.endswith("FLAGS")}
    # Each of pytest's workers comes here. To configure again would relink what another is running.
    once = ["sh", "-c", 'test -e "$0" || "$@"', build / "build.ninja"]
    for command in ([*once, *configure], ["cmake", "--build", build]):
        locked = ["flock", build, *command]
        subprocess.run(locked, env=environment, check=True, timeout=TIMEOUT_SECONDS)
    libc = subprocess.check_output([compiler, "-print-file-name=libc.so.6"], text=True).strip()
    return launching(folder, qemu, "-L", Path(libc).resolve().parents[1], build / "bin/fusec-run")


@pytest.mark.slow
def test_winograd_on_arm(tools, arm):
    artifact, kernels = tools.explain(conv_prelu()[0], "--triple", ARM)
    assert any("winograd" in kernel.line for kernel in kernels)
    check_choice(arm, artifact, "armv8-a")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("family", [*FAMILIES, *random_operators.FAMILIES])
def test_random_network_on_arm(tools, arm, family, seed):
    case = (draw_case if family in FAMILIES else random_operators.draw_case)(family, seed)
    artifact = tools.compile(case.model, "--triple", ARM)
    for inputs in case.runs:
        expected = run_onnxruntime(case.model, inputs)
        assert_close(arm.run(artifact, inputs, threads=2), expected)


@pytest.fixture(params=["x86-64", *LEVELS, pytest.param("armv8-a", marks=pytest.mark.slow)])
def processor(request, tools):
    """The flags that compile for each processor, and tools that run its code."""
    if request.param == "armv8-a":
        return ["--triple", ARM], request.getfixturevalue("arm")
    if ON_ARM or request.param not in ["x86-64", *host_levels()]:
        pytest.skip(f"this machine lacks {request.param}")
    return ["--cpu", request.param], tools


def test_every_f16_converts_exactly(tools, processor):
    flags, runner = processor
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    finite = np.sort(halves[np.isfinite(halves)]).astype(np.float32)
    ties = np.concatenate([(finite[1:] + finite[:-1]) / 2, np.float32([-65520, 65520])])
    near = [np.nextafter(ties, np.float32(side)) for side in (-np.inf, np.inf)]
    singles = np.concatenate([finite, ties, *near, np.float32([1e30, -np.inf, np.nan, 1e-30, 1])])
    graph = GraphBuilder()
    wide = graph.op("Cast", graph.input(halves.shape, np.float16), to=TensorProto.FLOAT)
    narrow = graph.op("Cast", graph.input(singles.shape), to=TensorProto.FLOAT16)
    outputs = runner.run(tools.compile(graph.model(wide, narrow), *flags), [halves, singles])
    with np.errstate(over="ignore", invalid="ignore"):
        expected = [halves.astype(np.float32), singles.astype(np.float16)]
    for got, want in zip(outputs, expected, strict=True):
        np.testing.assert_array_equal(got, want)
        np.testing.assert_array_equal(np.signbit(got), np.signbit(want))


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["f16", "bf16"])
@pytest.mark.parametrize("family", FAMILIES)
def test_half_precision(tools, processor, family, precision):
    flags, runner = processor
    case = draw_case(family, precision)
    model, inputs = in_half_precision(case.model, precision), case.runs[-1]
    outputs = runner.run(tools.compile(model, *flags), inputs, threads=2)
    assert_rounded_alike(outputs, tools.interpret(model, inputs), precision)
