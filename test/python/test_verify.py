"""--verify, on a sound compiler and on `fusec-faulty`, which plants a fault in one node."""

import re

import numpy as np
import pytest

from helpers import GraphBuilder

GPU = ["--target=cuda", "--arch=sm_80"]


def network(shape=("N", 8, "H", "W")):
    """Has packed weights, a group, and kernels that write into a concat. `add*` can be broken."""
    rng, g = np.random.default_rng(0), GraphBuilder()

    def layer(x, name, channels, size, group=1):
        weights = g.constant(rng.normal(size=(8, channels // group, size, size)) / 4)
        y = g.op("Conv", x, weights, pads=[size // 2] * 4, group=group)
        y = g.op("Add", y, g.constant(rng.normal(size=(8, 1, 1))))
        g.graph.node[-1].name = name
        return g.op("PRelu", y, g.constant(rng.normal(size=(8, 1, 1))))

    stem = layer(g.input(shape), "stem", 8, 3)
    joined = g.op("Concat", layer(stem, "left", 8, 1), layer(stem, "right", 8, 3), axis=1)
    y = layer(layer(layer(joined, "squeeze", 16, 1), "depthwise", 8, 3, 8), "head", 8, 1)
    return g.model(y)


@pytest.fixture
def model(tools):
    return tools.save(network())


@pytest.fixture
def simulator(bin_dir):
    return {"LD_LIBRARY_PATH": str(bin_dir.parent / "lib/ptxsim"), "PTXSIM_DEVICES": "80"}


def array(tools, value):
    np.save(tools.work_dir / "x.npy", value)
    return tools.work_dir / "x.npy"


def test_a_sound_compile_passes_and_leaves_nothing(tools, model, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    result = tools.call("fusec", model, "--verify", variables={"TMPDIR": str(scratch)})
    assert "on 'x0' float32[2,8,45,45] (seed 0)" in result.stderr
    assert 0 < float(re.search(r"largest error is (\S+),", result.stderr)[1]) < 1e-5
    assert list(model.parent.iterdir()) == [model]
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("node", ["stem", "left", "right", "head"])
def test_a_fault_is_traced_to_its_kernel(tools, model, node):
    out = tools.work_dir / "out"
    flags = [model, "--verify", "-o", out]
    message = tools.call("fusec-faulty", "fc-plan-memory", node, *flags, status=1).stderr
    lines = [kernel.line for kernel in tools.explain(model)[1]]
    (line,) = (line for line in lines if f"Add '{node}'" in line)
    found = re.search(r"kernel (\d+) \(conv, .*\) is the first that differs: (.*)", message)
    assert found[1] == line.split()[0]
    assert line.endswith(found[2])
    assert re.search(r"Conv '\w+', Add '\w+', PRelu", found[2])
    assert "output 'prelu18' is wrong: at [0,0,0,0] of [2,8,45,45]" in message
    assert not out.exists()


def test_the_index_and_both_values(tools):
    g = GraphBuilder()
    bias = np.float32([[0, 0, 0], [0, 0, 0.25]])
    y = g.op("Add", g.op("MatMul", g.input([2, 3]), g.constant(np.eye(3))), g.constant(bias))
    model = tools.save(g.model(g.op("MatMul", y, g.constant(np.ones((3, 1))))))
    flags = [model, "--verify", "-i", array(tools, np.float32([[1, 2, 3], [4, 5, 6]]))]
    message = tools.call("fusec-faulty", "fc-plan-memory", "add1", *flags, status=1).stderr
    assert "at [1,2] of [2,3] it is 5.75, but the reference has 6.25; 1 of 6 values" in message
    assert "at [1,0] of [2,1] it is 14.75, but the reference has 15.25" in message
    tools.call("fusec-faulty", "fc-plan-memory", "add1", *flags, "--tolerance=0.04")


def test_a_fault_is_traced_to_its_pass(tools, model):
    flags = [model, "--verify", "--verify-dim=H=5"]
    message = tools.call("fusec-faulty", "fc-fold-pads", "left", *flags, status=1).stderr
    assert "the pass fc-fold-pads changes what the graph computes" in message


def test_the_search_does_no_work_for_each_short_row(tools):
    """DeformConv's rows are four taps long. glibc counts allocations, which stand in for time."""
    rng, g = np.random.default_rng(0), GraphBuilder(20)
    x, pads = g.input([1, 1, 3, 640]), [1] * 4
    offsets = g.op("Conv", x, g.constant(rng.normal(size=(18, 1, 3, 3))), pads=pads)
    y = g.op("DeformConv", x, g.constant(rng.normal(size=(1, 1, 3, 3))), offsets, pads=pads)
    flags = [tools.save(g.model(y)), "--verify", "--precision=f16", "--tolerance=1e-6"]
    result = tools.call("fusec", *flags, status=1, variables={"LD_PRELOAD": "libmemusage.so"})
    assert "the pass fc-lower-precision changes what the graph computes" in result.stderr
    assert int(re.search(r" malloc\|\S* +(\d+)", result.stderr)[1]) < 5_000_000


@pytest.mark.parametrize("precision", ["f32", "f16"])
def test_on_the_simulated_gpu(tools, simulator, precision):
    flags = [tools.save(network((1, 8, 6, 6))), "--verify", *GPU, f"--precision={precision}"]
    assert "sm_80: the largest" in tools.call("fusec", *flags, variables=simulator).stderr
    flags = ["fc-plan-memory", "right", *flags]
    message = tools.call("fusec-faulty", *flags, status=1, variables=simulator).stderr
    assert re.search("first that differs: Conv 'conv6', Add 'right'", message)


def test_what_cannot_run_here_is_not_called_verified(tools, simulator):
    flags = [tools.save(network((1, 8, 6, 6))), "--verify", "--arch=sm_90"]
    message = tools.call("fusec", *flags, "--target=cuda", status=1, variables=simulator).stderr
    assert "can't run sm_90" in message
    message = tools.call("fusec", *flags, "--target=cpu,cuda", variables=simulator).stderr
    assert "warning: not verified, since this machine can't run it: sm_90" in message
    assert message.count("the largest error") == 1


def test_sizes_come_from_arrays_options_and_guards(tools):
    g = GraphBuilder()
    x, y = g.input(["N", "A"]), g.input(["N", "B"], np.uint8)
    model = tools.save(g.model(g.op("Reshape", x, g.constant([0, -1, 32], np.int64)), y))
    given = f"x1={array(tools, np.ones((3, 7), np.uint8))}"
    message = tools.call("fusec", model, "--verify", "-i", given, "--seed=5").stderr
    assert "'x0' float32[3,64] (seed 5), 'x1' uint8[3,7] (given)" in message
    message = tools.call("fusec", model, "--verify", "--verify-dim=A=33", status=1).stderr
    assert "has no inputs that the model accepts: node 'reshape0'" in message


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("", np.zeros((1, 8, 3, 3)), "the array is float64[1,8,3,3]\n  help: convert"),
        ("", np.zeros((1, 7, 3, 3), np.float32), "is float32[N,8,H,W], but the array is"),
        ("y=", np.float32(0), "the model has no input 'y'"),
    ],
)
def test_an_input_that_does_not_fit(tools, model, name, value, cause):
    flags = ["--verify", "-i", f"{name}{array(tools, value)}"]
    assert cause in tools.call("fusec", model, *flags, status=1).stderr


def test_random_integers_narrow_until_they_fit(tools):
    g = GraphBuilder()
    model = g.model(g.op("Gather", g.constant([1, 2]), g.input([50], np.int64)))
    assert "Verified" in tools.call("fusec", tools.save(model), "--verify").stderr
    flags = [tools.save(model), "--verify", "-i", array(tools, np.full(50, 2))]
    assert "index 2 is out of range" in tools.call("fusec", *flags, status=1).stderr


def test_sizes_that_depend_on_the_data(tools):
    g = GraphBuilder()
    places = g.op("Cast", g.op("NonZero", g.op("Relu", g.input([9]))), to=1)
    y = g.op("Add", places, g.constant(0.5))
    flags = [tools.save(g.model(g.op("CumSum", y, g.constant(1, np.int64)))), "--verify"]
    tools.call("fusec", *flags)
    message = tools.call("fusec-faulty", "fc-plan-memory", y, *flags, status=1).stderr
    assert re.search(f"first that differs: .*Add '{y}'", message)


def test_a_fault_in_a_loop_is_traced_to_that_node(tools):
    rng, g = np.random.default_rng(0), GraphBuilder()
    weights = [g.constant(rng.normal(size=shape)) for shape in [(1, 4, 3), (1, 4, 4)]]
    y = g.op("RNN", g.input(["T", 1, 3]), *weights, hidden_size=4)
    flags = [tools.save(g.model(g.op("Neg", y))), "--verify", "--verify-dim=T=3"]
    tools.call("fusec", *flags)
    message = tools.call("fusec-faulty", "fc-plan-memory", y, *flags, status=1).stderr
    assert f"it reads the result of RNN '{y}'" in message


def test_an_output_with_nothing_to_compare_gets_a_warning(tools):
    g = GraphBuilder()
    logs = g.op("Log", g.input([40]))
    model = tools.save(g.model(logs, g.op("ReduceSum", logs), g.op("Neg", g.input([0]))))
    message = tools.call("fusec", model, "--verify").stderr
    assert re.findall(r"says little of output '(\w+)'", message) == ["reducesum1", "neg2"]


def test_nan_and_infinity_must_match_too(tools):
    g = GraphBuilder()
    model = tools.save(g.model(g.op("Add", g.input([3]), g.constant([0, 0, np.inf]))))
    flags = [model, "--verify", "-i", array(tools, np.float32([np.nan, 1, 1]))]
    tools.call("fusec", *flags)
    message = tools.call("fusec-faulty", "fc-plan-memory", "add0", *flags, status=1).stderr
    assert "at [2] of [3] it is -inf, but the reference has inf; 1 of 3" in message
