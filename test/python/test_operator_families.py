"""The models of operator_families.py on all three engines, and what they do with odd values."""

import math

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from helpers import GraphBuilder, assert_close, run_onnxruntime
from onnx_cases import ENGINES, In, draw_inputs, floats, ints, node, runner, with_sizes
from operator_families import FAMILIES, box

SIZES = [{"N": 2, "H": 7, "W": 12}, {"N": 1, "H": 10, "W": 5}]
EMPTY = {"N": 0, "H": 6, "W": 6}
QUICK_SHARE = 8

MODELS = {
    f"{family.__name__}{index}-{model.graph.node[0].op_type}": model
    for family in FAMILIES
    for index, model in enumerate(family())
}


def expected_outputs(name, inputs):
    model = MODELS[name]
    if not name.startswith("beyond"):
        return run_onnxruntime(model, inputs)
    feed = {value.name: x for value, x in zip(model.graph.input, inputs, strict=True)}
    return ReferenceEvaluator(model).run(None, feed)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] if index % QUICK_SHARE else [])
        for index, name in enumerate(MODELS)
    ],
)
def test_operator(tools, name):
    model, fixed = MODELS[name], with_sizes(MODELS[name], SIZES[0])
    for variant, sizes in [(fixed, SIZES[0]), *([(model, SIZES[1])] if model != fixed else [])]:
        path, inputs = tools.save(variant), draw_inputs(model, sizes)
        artifact = tools.compile(path, "--target=cpu,cuda", "--arch=sm_80")
        expected = expected_outputs(name, inputs)
        assert_close(tools.interpret(path, inputs), expected)
        assert_close(tools.run(artifact, inputs), expected)
        assert_close(tools.simulate(artifact, inputs), expected)

    inputs = draw_inputs(model, EMPTY)
    if any(x.size == 0 for x in inputs):
        assert_close(tools.run(artifact, inputs), tools.interpret(path, inputs))


FUNCTIONS = {
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Asin": np.arcsin,
    "Asinh": np.arcsinh,
    "Atan": np.arctan,
    "Atanh": np.arctanh,
    "Cos": np.cos,
    "Cosh": np.cosh,
    "Erf": np.vectorize(math.erf),
    "Sin": np.sin,
    "Sinh": np.sinh,
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Tan": np.tan,
    "Tanh": np.tanh,
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_functions_are_accurate_from_tiny_to_huge(tools, dtype):
    near_one = 1 + np.outer([-1, 1], 2.0 ** -np.arange(1, 23)).ravel()
    sizes = np.concatenate([np.geomspace(1e-30, 1e5, 400), np.linspace(0, 7, 200), near_one, [1]])
    x = np.concatenate([sizes, -sizes, [89, np.inf, -np.inf, np.nan]]).astype(dtype)
    g = GraphBuilder()
    source = g.input(x.shape, dtype)
    path = tools.save(g.model(*(g.op(name, source) for name in FUNCTIONS)))
    artifact = tools.compile(path, "--target=cpu,cuda", "--arch=sm_80")
    kind = np.finfo(dtype)
    for run, subject in [
        (tools.interpret, path),
        (tools.run, artifact),
        (tools.simulate, artifact),
    ]:
        for (name, function), got in zip(FUNCTIONS.items(), run(subject, [x]), strict=True):
            with np.errstate(all="ignore"):
                want = function(x.astype(np.float64)).astype(dtype)
            message = f"{name}, by {run.__name__}"
            np.testing.assert_allclose(got, want, 16 * kind.eps, 4 * kind.tiny, err_msg=message)


INDICES = In(1, 2, dtype=np.int64)
PAST_THE_END = {
    # Flattened, each of these would still be inside the tensor.
    "GatherElements": (node("GatherElements", In(3, 4), INDICES, axis=1), [0, 4]),
    "GatherND": (node("GatherND", In(3, 4), INDICES), [1, -5]),
    "ScatterElements": (node("ScatterElements", In(3, 4), INDICES, In(1, 2), axis=1), [4, 0]),
    "ScatterND": (node("ScatterND", In(3, 4), INDICES, In(1)), [0, 4]),
    "Loss": (node("NegativeLogLikelihoodLoss", In(1, 3, 2), INDICES), [0, 3]),
}


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", PAST_THE_END)
def test_an_index_past_any_axis_fails_the_run(tools, name, engine):
    model, indices = PAST_THE_END[name]
    inputs = draw_inputs(model, {})
    inputs[1] = ints(indices)
    with pytest.raises(AssertionError, match=r"(?s)exit status 1,.*out of range"):
        runner(tools, engine, model)(inputs)


@pytest.mark.parametrize("engine", ENGINES)
def test_grid_sample_survives_any_grid(tools, engine):
    run = runner(tools, engine, node("GridSample", In(1, 1, 2, 2), In(1, 1, 4, 2), opset=20))
    grid = floats([[[np.inf, 0], [-1e30, 0], [0.5, 0.5], [np.nan, 0]]])
    (y,) = run([floats([[[np.inf, 2], [3, 4]]]), grid])
    np.testing.assert_array_equal(y.ravel(), [0, 0, 4, np.nan])


@pytest.mark.parametrize("engine", ENGINES)
def test_a_shift_by_the_width_or_more_gives_zero(tools, engine):
    operands = [In(3, dtype=np.uint8)] * 2
    inputs = [np.array(v, np.uint8) for v in ([255] * 3, [7, 8, 200])]
    for direction, first in [("LEFT", 128), ("RIGHT", 1)]:
        run = runner(tools, engine, node("BitShift", *operands, direction=direction))
        assert run(inputs)[0].tolist() == [first, 0, 0]


@pytest.mark.parametrize("engine", ENGINES)
def test_squeeze_keeps_a_symbolic_extent_of_anything_but_one(tools, engine):
    run = runner(tools, engine, node("Squeeze", In("N", 1)))
    for count in (0, 2):
        assert run([np.zeros((count, 1), np.float32)])[0].shape == (count,)
    with pytest.raises(AssertionError, match="N is 1, so a Squeeze without axes would remove it"):
        run([np.zeros((1, 1), np.float32)])


def test_slices_written_as_indices_cost_no_gather_or_scatter(tools):
    for model in [
        node("Gather", In(9, 4), ints(1, 3, 5)),
        node("ScatterND", In(9, 4), box([2, 3], [1, 2]), In(2, 2)),
    ]:
        graph = tools.call("fusec", tools.save(model), "--emit=graph").stdout
        assert "fc.view" in graph
        assert "fc.gather" not in graph and "fc.scatter" not in graph


@pytest.mark.parametrize("engine", ENGINES)
def test_grouped_matmul(tools, engine):
    groups = In("H", 2, dtype=np.int32, between=(0, 3))
    model = node("GroupedMatMul", In("H", 5), In(3, "W", 5), groups, In(3, "W"), transB=1, opset=29)
    inputs = x, w, chosen, bias = draw_inputs(model, SIZES[0])
    expected = np.einsum("mk,msnk->msn", x, w[chosen]) + bias[chosen]
    assert_close(runner(tools, engine, model)(inputs), [expected])


IMAGE, COLUMN = In("N", 4, "H", "W"), In(4)
OPSET_6 = {
    "Add": ([IMAGE, COLUMN], {"broadcast": 1, "axis": 1}, lambda x, c: x + c[:, None, None]),
    "Mul": ([In("H", 4), COLUMN], {"broadcast": 1}, np.multiply),
    "Gemm": ([In("H", 3), In(3, 4), COLUMN], {"broadcast": 1}, lambda a, b, c: a @ b + c),
    "Clip": ([IMAGE], {"min": -1.0}, lambda x: np.maximum(x, -1)),
    "Dropout": ([IMAGE], {"is_test": 1}, lambda x: x),
    "Upsample": (
        [IMAGE],
        {"height_scale": 2.0, "width_scale": 3.0},
        lambda x: x.repeat(2, 2).repeat(3, 3),
    ),
}


@pytest.mark.parametrize("name", OPSET_6)
def test_opset_6(tools, name):
    operands, attributes, exact = OPSET_6[name]
    model = node(name, *operands, opset=6, **attributes)
    inputs = draw_inputs(model, SIZES[0])
    assert_close(runner(tools, "compiled", model)(inputs), [exact(*inputs)])
