"""What a context gives a compiled model: memory that follows the data, and seeds."""

import re

import numpy as np
import pytest

from flow_cases import normal, parse
from helpers import assert_close, assert_same_bits, run_onnxruntime
from test_processors import launching
from test_robustness import stress  # noqa: F401 (a fixture)

SEED_STEP = 0xD1B54A32D192ED03
# Its length has no bound.
NOISY_RAMP = """g (float[2] x) => (y) <float zero = {0}, float one = {1}> {
    limit = ReduceMax <keepdims = 0> (x)  ramp = Range(zero, limit, one)
    noise = RandomUniformLike(ramp)  y = Add(ramp, noise) }"""
TABLE = """g (int64 n) => (sums) <int64 zero = {0}, int64 one = {1}, int64[1] last = {1}> {
    [count] ramp = Range(zero, n, one)  column = Unsqueeze(ramp, last)
    table = Mul(column, ramp)  running = CumSum(table, zero)  sums = ReduceMax(running, last) }"""
# The bound of its result is the square of the mask's size.
PAIRS = """g (uint8[H,W] mask) => (products) {
    where = NonZero(mask)  points = Cast <to = 1> (where)  rows = Transpose(points)
    products = MatMul(rows, points) }"""


def noisy_ramp(tools):
    """A model, its inputs, and the outputs of its first run, for the tests of each system."""
    model, inputs = parse(NOISY_RAMP), [np.float32([3, 700])]
    return model, inputs, tools.interpret(model, inputs)


def within(megabytes, tools):
    """Tools whose fusec-run has only that much address space."""
    limit = f"--as={megabytes << 20}"
    return launching(tools.work_dir, "prlimit", limit, tools.bin_dir / "fusec-run")


def mask(count, height=1080, width=1920):
    pixels = np.zeros(height * width, np.uint8)
    pixels[np.random.default_rng(count).choice(pixels.size, count, replace=False)] = 1
    return pixels.reshape(height, width)


def test_memory_follows_the_true_size(tools, monkeypatch):
    model, small = parse(PAIRS), within(200, tools)
    artifact = tools.compile(model, "--target=cpu,cuda")
    for inputs in ([mask(3)], [mask(0)], [mask(500)]):
        assert_close(small.run(artifact, inputs, threads=2), run_onnxruntime(model, inputs))
    with pytest.raises(AssertionError, match=r"MatMul.*no memory.*it needs 400000000 bytes"):
        small.run(artifact, [mask(10_000)], threads=2)

    monkeypatch.setenv("PTXSIM_MEMORY", str(1 << 20))
    for inputs in ([mask(3, 64, 64)], [mask(0, 64, 64)]):
        assert_close(tools.simulate(artifact, inputs), run_onnxruntime(model, inputs))
    with pytest.raises(AssertionError, match=r"MatMul.*no memory.*it needs 4000000 bytes"):
        tools.simulate(artifact, [mask(1000, 64, 64)])


def test_an_absurd_size_is_an_error(tools):
    artifact = tools.compile(parse(TABLE))
    for count, message in [
        (2**20, r"'table': no memory .* needs \d+ bytes, more than the limit of 1 TiB"),
        (2**31, r"'table': no memory .* more than the limit of 1 TiB"),
        (2**62, r"'count' .* too large"),
    ]:
        with pytest.raises(AssertionError, match=message):
            tools.run(artifact, [np.int64(count)])


def test_a_steady_stream_of_runs_asks_nothing_of_the_system(tools, stress):  # noqa: F811
    artifact = tools.compile(parse(TABLE))
    assert stress("steadiness", [(artifact, [np.int64(n)]) for n in (5, 300, 0, 301, 40)]) == ""


def test_a_range_lets_the_application_own_the_memory(tools, stress):  # noqa: F811
    model, free = tools.save(parse(TABLE)), tools.work_dir / "free"
    (name,) = re.findall(r"size +(\S+):.*no bound", tools.call("fusec", model, "-o", free).stderr)
    assert "--dim NAME=LOW..HIGH" in stress("guards", [(free, [np.int64(5)])], status=1)

    bounded = tools.compile(model, "--dim", f"{name}=0..50")
    cases = [(bounded, [np.int64(n)]) for n in (50, 0, 7)]
    assert stress("guards", cases) == "3 cases stayed inside\n"
    assert stress("silence", cases[:1]) == ""
    with pytest.raises(AssertionError, match=rf"{name}.*50"):
        tools.run(bounded, [np.int64(51)])


def seeded(tools, seed):
    """Tools whose fusec-run starts from `seed`."""
    folder = tools.work_dir / f"seed {seed}"
    folder.mkdir()
    return launching(folder, tools.bin_dir / "fusec-run", f"--seed={seed}")


def test_a_seed_gives_the_same_numbers_on_any_device(tools):
    model, inputs, first = noisy_ramp(tools)
    artifact = tools.compile(model, "--target=cpu,cuda")
    assert_same_bits(tools.run(artifact, inputs, threads=3), first)
    assert_same_bits(tools.simulate(artifact, inputs), first)
    assert_same_bits(seeded(tools, 0).run(artifact, inputs, threads=1), first)
    noises = [first[0] - np.arange(700)]
    for seed in (1, SEED_STEP, 2**64 - 1):
        noises.append(seeded(tools, seed).run(artifact, inputs)[0] - np.arange(700))
    assert np.abs(np.corrcoef(noises) - np.eye(4)).max() < 0.15
    assert (
        "--seed takes a number" in tools.call("fusec-run", artifact, "--seed=-1", status=2).stderr
    )
    assert "Verified" in tools.call("fusec", tools.save(model), "--verify").stderr


@pytest.mark.parametrize(
    ("graph", "shapes"),
    [
        ("g (float[n,n] a) => (y) { y = Neg(a) }", [(2, 3)]),
        ("g (float[n] a, float[n] b) => (y) { y = Concat <axis = 0> (a, b) }", [(2,), (3,)]),
        (
            "g (float[n,t,4] a, float[n,t,4] b) => (y) { y = Concat <axis = 1> (a, b) }",
            [(2, 3, 4), (2, 5, 4)],
        ),
    ],
)
def test_the_flag_for_axes_that_differ_works(tools, graph, shapes):
    model, inputs = parse(graph), [normal(*shape) for shape in shapes]
    with pytest.raises(AssertionError) as refusal:
        tools.run(tools.compile(model), inputs)
    flag = str(refusal.value).partition("if they may differ, compile with ")[2].split()
    assert_close(tools.run(tools.compile(model, *flag), inputs), run_onnxruntime(model, inputs))
