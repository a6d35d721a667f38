"""Compiled models under many threads, long runs, guard pages, and failures of the machine."""

import functools
import mmap
import re
import signal
import subprocess

import numpy as np
import pytest

import fusec
import make_cases
import random_operators
from helpers import ROOT, GraphBuilder, assert_close, read_tensors
from random_models import FAMILIES, draw_case
from test_compiler import image, network
from test_embedding import run, scaling

UPSCALER = ROOT / "examples/upscale/upscaler.onnx"


def stress_arguments(folder, cases):
    """fusec-stress's arguments for pairs of a compiled model and its inputs."""
    arguments = []
    for number, (artifact, inputs) in enumerate(cases):
        arguments += ["--", artifact]
        for index, value in enumerate(inputs):
            arguments.append(folder / f"case{number}_{index}.npy")
            np.save(arguments[-1], value)
    return arguments[1:]


@pytest.fixture
def stress(bin_dir, tmp_path):
    def call(check, cases, program=bin_dir / "fusec-stress", status=0):
        return run(program, check, *stress_arguments(tmp_path, cases), status=status)

    return call


@pytest.fixture
def two_models(tools):
    upscaler, layer = tools.compile(UPSCALER), tools.compile(network())
    return [
        case
        for batch, height, width in [(1, 5, 7), (2, 23, 18), (1, 40, 31)]
        for case in [
            (upscaler, [image(batch, 1, height, width)]),
            (layer, [image(batch, 16, width, height)]),
        ]
    ]


def test_eight_threads_give_one_threads_bits(stress, two_models):
    assert stress("threads", two_models) == "320 of 320 runs gave the same bits\n"


@pytest.mark.slow
def test_thread_sanitizer_finds_no_race(stress, two_models, bin_dir):
    """In a build of the runtime alone, kept beside the usual one. A race fails the program."""
    build = bin_dir.parent / "tsan"
    cache = (bin_dir.parent / "CMakeCache.txt").read_text()
    options = ["-DFUSEC_BUILD_COMPILER=OFF", "-DFUSEC_BUILD_TESTS=ON", "-DCMAKE_BUILD_TYPE=None"]
    options += [f"-D{line}" for line in re.findall(r"^CMAKE_(?:C|CXX)_COMPILER:.*", cache, re.M)]
    options += [f"-DCMAKE_{language}_FLAGS=-fsanitize=thread" for language in ("C", "CXX")]
    run("cmake", "-S", ROOT, "-B", build, "-G", "Ninja", *options)
    run("ninja", "-C", build, "-j1", "fusec-stress", "fusec-runtime-test")
    assert "__tsan_write8" in run("nm", "-D", build / "lib/libfusec_runtime.so")

    assert stress("threads", two_models, build / "bin/fusec-stress").startswith("320 of 320")
    # These run a model that is written in C, so its kernels' accesses are checked too.
    wanted = "SharedPool.*:ParallelFor.*:*AmongThreads:*SecondCall*:Cancel.*Thread*:*Stress*/1"
    assert "PASSED" in run(build / "bin/fusec-runtime-test", f"--gtest_filter={wanted}")


def test_memory_does_not_grow(stress, tools, monkeypatch):
    # glibc counts the freed chunks that it caches for a thread as in use.
    monkeypatch.setenv("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0")
    small = tools.compile(scaling([1, 2, 3]))
    cases = [(small, [image(rows, 3)]) for rows in (1, 0, 9)]
    assert stress("growth", [*cases, (tools.compile(network()), [image(1, 16, 9, 9)])]) == (
        "1000000 runs: +0 bytes, +0 files\n1000 loads: +0 bytes, +0 files\n"
    )


@pytest.mark.parametrize("family", [*FAMILIES, *random_operators.FAMILIES])
def test_kernels_stay_between_guard_pages(stress, tools, family):
    cases, draw = [], draw_case if family in FAMILIES else random_operators.draw_case
    for seed in range(4):
        case = draw(family, seed)
        artifact = tools.compile(case.model)
        cases += [(artifact, inputs) for inputs in case.runs]
    assert stress("guards", cases) == f"{len(cases)} cases stayed inside\n"


def test_other_kernels_stay_between_guard_pages(stress, tools, tmp_path):
    graph = GraphBuilder()
    x = graph.input(["N", 5])
    found = graph.op("NonZero", graph.op("Relu", x))
    picked = graph.op(
        "Gather", graph.op("Softmax", x), graph.constant([4, 0, -2], np.int64), axis=1
    )
    sums = graph.op("CumSum", x, graph.constant(0, np.int64))
    artifact = tools.compile(graph.model(found, picked, sums))
    cases = [(artifact, [image(rows, 5)]) for rows in (0, 1, 37)]
    for recipe in make_cases.RECIPES:
        make_cases.write_case(recipe, tmp_path)
        case = tmp_path / recipe.__name__
        cases.append((tools.compile(case / "model.onnx"), read_tensors(case, "input")))
    assert stress("guards", cases) == f"{len(cases)} cases stayed inside\n"


def test_guard_pages_catch_an_overrun(stress, two_models):
    assert stress("guards", two_models) == "6 cases stayed inside\n"
    stress("overrun", two_models, status=-signal.SIGSEGV)


def test_a_run_on_the_applications_means_makes_no_system_call(stress, tools):
    stress("silence", [(tools.compile(UPSCALER), [image(1, 1, 30, 30)])])


def test_a_truncated_artifact_is_refused(tools, tmp_path):
    whole = (tools.compile(network()) / "libmodel.so").read_bytes()
    for size in (0, 40, 3000, len(whole) // 2, len(whole) - 1):
        (tmp_path / "cut.so").write_bytes(whole[:size])
        with pytest.raises(fusec.Error, match=f"cut.so: the file is truncated, at {size} bytes"):
            fusec.InferenceSession(tmp_path / "cut.so")


def contents(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}


def test_a_full_disk_keeps_the_earlier_files(tools, bin_dir, tmp_path):
    """The disk grows until the compile fits, so that each of its writes gets to fail."""
    disk, isolated = tmp_path / "disk", ["unshare", "--map-root-user", "--mount"]
    disk.mkdir()
    if subprocess.run([*isolated, "mount", "-t", "tmpfs", "none", disk]).returncode:
        pytest.skip("this system does not let the test mount a small disk")
    earlier, model = tools.compile(scaling([1, 2])), tools.save(scaling(np.arange(50_000)))
    script = """
        mount -t tmpfs -o size="$0" none disk && cp "$1"/* disk || exit 9
        "$2" "$3" -o disk && exit
        status=$?
        diff -r "$1" disk && exit $status || exit 8"""
    failures = 0
    used = sum(
        -(-len(file) // mmap.PAGESIZE) * mmap.PAGESIZE for file in contents(earlier).values()
    )
    for free_kilobytes in (0, 4, 16, 100, 200, 2000):
        arguments = [str(used + 1024 * free_kilobytes), earlier, bin_dir / "fusec", model]
        result = subprocess.run(
            [*isolated, "sh", "-c", script, *arguments],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        if result.returncode:
            assert (result.returncode, "No space left on device" in result.stderr) == (1, True)
            failures += 1
    assert failures == 5


KILL_AT_RENAME = """
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <fcntl.h>
int rename(const char *from, const char *to) {
  if (strstr(to, VICTIM))
    raise(SIGKILL);
  return renameat(AT_FDCWD, from, AT_FDCWD, to);
}
"""


@pytest.mark.parametrize("victim", ["/linked", "/libmodel.so"])
def test_a_killed_compile_damages_nothing(tools, tmp_path, victim):
    (tmp_path / "kill.c").write_text(KILL_AT_RENAME)
    run("cc", "-shared", "-fPIC", f'-DVICTIM="{victim}"', "kill.c", "-o", "kill.so", cwd=tmp_path)
    out = tools.compile(scaling([1, 2]))
    before = contents(out)
    recompile = functools.partial(tools.call, "fusec", tools.save(scaling([3, 4])), "-o", out)

    recompile(status=-signal.SIGKILL, variables={"LD_PRELOAD": str(tmp_path / "kill.so")})
    assert contents(out) == before | {".fusec-scratch-0": False}
    assert_close(tools.run(out, [np.float32([[1, 1]])]), [np.float32([[1, 2]])])
    recompile()
    assert contents(out).keys() == before.keys()
    assert_close(tools.run(out, [np.float32([[1, 1]])]), [np.float32([[3, 4]])])


def test_compiles_into_one_folder_at_once(tools, bin_dir, tmp_path):
    model, out = tools.save(scaling([1, 2])), tmp_path / "out"
    compiles = [subprocess.Popen([bin_dir / "fusec", model, "-o", out]) for _ in range(6)]
    assert [each.wait() for each in compiles] == [0] * 6
    assert contents(out) == contents(tools.compile(model))


def test_a_failed_allocation_and_an_absurd_shape_are_errors(tools, bin_dir):
    graph = GraphBuilder()
    table = graph.op("Add", graph.input(["N", 1]), graph.input([1, "N"]))
    artifact = tools.compile(graph.model(table))

    def attempt(side):
        command = [bin_dir / "fusec-run", artifact, "--bench", "--threads=1"]
        shapes = ["--shape", f"x0={side}x1", "--shape", f"x1=1x{side}"]
        return run("prlimit", f"--as={1 << 30}", *command, *shapes, status=1)

    assert "out of memory" in attempt(30_000)
    assert "over the limit of 1 TiB" in attempt(1_000_000)
