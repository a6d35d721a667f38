"""The options that change how a model is read: --shape, --const and --prelu-slope."""

import json
import re

import numpy as np
import pytest
from onnx import helper

from flow_cases import parse
from helpers import GraphBuilder, assert_close, run_onnxruntime

X = np.linspace(-2, 1, 24, dtype=np.float32)


def messages(tools, model, *flags, status):
    flags = ["-o", tools.work_dir / "out", "--messages=json", *flags]
    stderr = tools.call("fusec", tools.save(model), *flags, status=status).stderr
    return [json.loads(line) for line in stderr.splitlines()]


def reshape(shape=(2,)):
    g = GraphBuilder()
    target = g.input(shape, np.int64)
    return g.model(g.op("Reshape", g.input([24]), g.op("Abs", target)))


@pytest.mark.parametrize("declared", [[2], ["K"], None])
def test_a_bound_input_is_no_longer_an_input(tools, declared):
    artifact = tools.compile(reshape(declared), tools.bind("x0", np.int64([-4, 6])))
    assert_close(tools.run(artifact, [X]), [X.reshape(4, 6)])


def test_the_error_gives_the_exact_name_to_bind(tools):
    g = GraphBuilder()
    axes = g.op("Abs", g.input([1], np.int64))
    model = g.model(g.op("Unsqueeze", g.input([24]), axes))
    name = 'a=b\n"权' + "x" * 200
    model.graph.input[0].name = model.graph.node[0].input[0] = name
    (message,) = messages(tools, model, status=1)
    assert (message["severity"], message["needs_const"]) == ("error", name)
    artifact = tools.compile(model, tools.bind(name, np.int64([-1])))
    assert tools.run(artifact, [X])[0].shape == (24, 1)


@pytest.mark.parametrize(
    "use",
    [
        "y = Unsqueeze(x, k)",
        "y = Conv(x, w)",
        """one = Constant<value_int = 1>()  c = Equal(k, one)
        y = If(c) <then_branch = t () => (u) { u = Flatten(x) },
                   else_branch = e () => (u) { u = Neg(x) }>""",
    ],
)
def test_an_input_that_already_gave_a_size_can_still_be_bound(tools, use):
    model = parse(f"""g (int64[1] k, float[1,1,4] x) => (w, y) <int64[2] ones = {{1, 1}}> {{
        shape = Concat<axis = 0>(ones, k)  w = ConstantOfShape(shape)  {use} }}""")
    (message,) = messages(tools, model, status=1)
    assert message["needs_const"] == "k"
    artifact = tools.compile(model, tools.bind("k", np.int64([2])))
    x = np.ones((1, 1, 4), np.float32)
    assert_close(tools.run(artifact, [x]), run_onnxruntime(model, [np.int64([2]), x]))


def test_a_bound_input_fixes_its_symbols(tools):
    g = GraphBuilder()
    model = g.model(g.op("Add", g.input(["N"]), g.input(["N"])))
    flag = tools.bind("x1", X.astype(">f4"))
    assert (
        "%arg0: tensor<24xf32>"
        in tools.call("fusec", tools.save(model), "--emit=graph", flag).stdout
    )
    assert_close(tools.run(tools.compile(model, flag), [X]), [2 * X])
    (message,) = messages(tools, model, flag, "--dim=N=3", status=1)
    assert "--const makes 'N' 24, but it is already fixed at 3" in message["message"]


def test_a_default_value_can_be_replaced(tools):
    g = GraphBuilder()
    scale = g.constant(2)
    model = g.model(g.op("Mul", g.input([24]), scale))
    model.graph.input.append(helper.make_tensor_value_info(scale, 1, []))
    artifact = tools.compile(model, tools.bind(scale, np.float32(5)))
    assert_close(tools.run(artifact, [X]), [5 * X])
    (message,) = messages(tools, model, tools.bind(scale, 5.0), status=1)
    assert "gives it float64, but the model declares float32" in message["message"]


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("y", np.int64([4, 6]), "names 'y', which is not an input\n  note: the model has 'x0'"),
        (
            "x0",
            np.int32([4, 6]),
            "input 'x0': --const gives it int32, but the model declares int64",
        ),
        ("x0", np.int64([2, 2, 6]), "--const gives it [3], but the model declares [2]"),
        ("x0", np.int64(24), "--const gives it [], but"),
        ("x0", np.array(["a", "b"]), "element type '<U1' is not supported"),
    ],
)
def test_a_value_that_does_not_fit(tools, name, value, cause):
    (message,) = messages(tools, reshape(), tools.bind(name, value), status=1)
    assert cause in message["message"]
    assert "needs_const" not in message


def joined(*shapes):
    g = GraphBuilder()
    return g.model(g.op("Concat", *map(g.input, shapes), axis=0))


@pytest.mark.parametrize(
    ("flags", "shapes"),
    [
        ("--shape=x0=3x4", "3x4 3x4 3x4"),
        ("--shape=x0=3x4 --shape=x1=3x4", "3x4 3x4 3x4"),
        ("--shape=x0=3x4 --shape=x1=5x4", "3x4 5x4 time"),
        ("--shape=x0=3,4", "3x4 time time"),
        ("--shape=x0=past,4 --shape=x2=?,4", "past time x2_0"),
        ("--shape=x0=past,4 --shape=x1=past,4, --dim=past=0 --dim=time=2", "0x4 0x4 2x4"),
        ("--shape=x0=past,4 --shape=x1=5x4", "past 5x4 5x4"),
    ],
)
def test_a_symbol_that_the_file_reuses(tools, flags, shapes):
    model = tools.save(joined(*[["time", 4]] * 3))
    graph = tools.call("fusec", model, "--emit=graph", *flags.split()).stdout
    found = re.findall(r"%arg\d: tensor<(?:(\dx4)xf32|\?x4xf32, #fc.dims<(\w+)>)>", graph)
    assert [fixed or symbol for fixed, symbol in found[:3]] == shapes.split()


def test_renamed_axes_may_differ(tools):
    artifact = tools.compile(joined(["n"], ["n"], None), "--shape=x0=a,", "--shape=x2=b")
    assert_close(tools.run(artifact, np.split(X, [3, 10])), [X])
    for flag in ("--shape=x0=h,w", "--shape=x0=4x6"):
        artifact = tools.compile(joined(["size", "size"]), flag)
        assert_close(tools.run(artifact, [X.reshape(4, 6)]), [X.reshape(4, 6)])


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        ("--shape=x0=a,5", 1, "--shape gives it [a,5], but the model declares [n,4]"),
        ("--shape=x0=a,b", 1, "--shape gives it [a,b], but"),
        ("--shape=x0=a,", 1, "--shape gives it [a], but"),
        ("--shape=y=a,4", 1, "names 'y', which is not an input"),
        ("--shape=x0=a,4 --dim=n=2", 1, "\n  note: the model has 'a'\n"),
        *[(f"--shape={bad}", 2, "needs INPUT=") for bad in ("x0=,4", "x0=1x2,4", "x0=-1,4", "=a,")],
    ],
)
def test_a_shape_that_does_not_fit(tools, flags, status, cause):
    model = tools.save(joined(["n", 4]))
    assert cause in tools.call("fusec", model, "--emit=graph", *flags.split(), status=status).stderr


SLOPE = np.float32([0.5, -3])


def prelu(shape):
    g = GraphBuilder()
    return g.model(g.op("PRelu", g.input(shape), g.constant(SLOPE)))


@pytest.mark.parametrize(
    ("shape", "flags", "axis"),
    [
        ((1, 2, 3, 4), ["--prelu-slope=channel"], 1),
        ((1, 2, 6, 2), ["--prelu-slope=channel"], 1),
        ((1, 2, 6, 2), [], 3),
        ((1, 3, 4, 2), ["--prelu-slope=channel"], 3),
        ((12, 2), ["--prelu-slope=channel"], 1),
    ],
)
def test_the_axis_of_a_slope(tools, shape, flags, axis):
    x, slope = X.reshape(shape), SLOPE.reshape(-1, *[1] * (len(shape) - 1 - axis))
    artifact = tools.compile(prelu(shape), *flags)
    assert_close(tools.run(artifact, [x]), [np.where(x < 0, slope * x, x)])


@pytest.mark.parametrize("width", [2, "W"])
def test_a_slope_that_fits_by_chance_gets_one_warning(tools, width):
    model = prelu((1, 2, 6, width))
    (message,) = messages(tools, model, "--target=cpu,cuda", status=0)
    assert message["severity"] == "warning"
    assert message["message"].startswith("node 'prelu0' (PRelu): slope [2] runs along the last")
    assert "--prelu-slope=channel" in message["message"]
    assert not messages(tools, model, "--prelu-slope=channel", status=0)
    assert not messages(tools, prelu((1, 3, width, 2)), status=0)
