"""WebAssembly's results in Node, with each kind of SIMD."""

import os

import numpy as np
import pytest

import make_cases
import random_operators
import test_control_flow
import test_operator_families
from bench.engines.wasm import NodeModel
from bench.models import load_suite
from bench.results import WASM
from flow_cases import normal, parse
from helpers import GraphBuilder, assert_close, read_tensors, run_onnxruntime
from onnx_cases import draw_inputs
from random_models import draw_case
from test_contexts import PAIRS, SEED_STEP, mask, noisy_ramp, seeded
from test_random import FAMILIES
from test_random_graphs import RandomGraph
from test_random_numbers import MIXED, mixed_inputs

RANDOM_CASES = int(os.environ.get("FUSEC_RANDOM_CASES", "200")) // 15
OPERATOR_SHARE = 24
PUBLIC_MODELS = [model for model in load_suite("prelu") if not model.zoo]


def compile_wasm(tools, model, *flags):
    return tools.compile(model, "--triple=wasm32", "--name=model", *flags) / "model.mjs"


def check(tools, model, runs, oracle=run_onnxruntime, **tolerance):
    """Compiles once, and runs each list of inputs with each kind of SIMD."""
    module = compile_wasm(tools, model)
    for values in runs:
        inputs = [np.asarray(value) for value in values]
        expected = oracle(model, inputs)
        for cpu in WASM:
            assert_close(NodeModel(module, cpu, inputs)(), expected, **tolerance)


@pytest.mark.parametrize("recipe", make_cases.RECIPES, ids=lambda recipe: recipe.__name__)
def test_fault_case(tools, tmp_path, recipe):
    make_cases.write_case(recipe, tmp_path)
    case = tmp_path / recipe.__name__
    module, expected = compile_wasm(tools, case / "model.onnx"), read_tensors(case, "output")
    for cpu in WASM:
        actual = NodeModel(module, cpu, read_tensors(case, "input"))()
        assert_close(actual, expected)
        for got, want in zip(actual, expected, strict=True):
            np.testing.assert_allclose(got, want, rtol=make_cases.RTOL, atol=make_cases.ATOL)


def test_random_numbers(tools):
    check(tools, MIXED, [mixed_inputs(37)], oracle=tools.interpret)


@pytest.mark.slow
@pytest.mark.parametrize("model", PUBLIC_MODELS, ids=lambda model: model.name)
def test_prelu_model(tools, model):
    if reason := model.why_unavailable():
        pytest.skip(reason)
    runs = [model.draw_inputs(shapes).values() for shapes in model.shapes]
    check(tools, model.path, runs, tolerance=model.tolerance)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(RANDOM_CASES))
def test_random_network(tools, seed):
    case = draw_case(FAMILIES[seed % len(FAMILIES)], seed)
    check(tools, case.model, case.runs)


@pytest.mark.slow
@pytest.mark.parametrize("family", random_operators.FAMILIES)
def test_random_operator(tools, family):
    case = random_operators.draw_case(family, "wasm")
    check(tools, case.model, case.runs)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(RANDOM_CASES // 2))
def test_random_graph(tools, seed):
    case = RandomGraph(seed)
    check(tools, case.model, case.runs)


@pytest.mark.slow
@pytest.mark.parametrize("name", list(test_operator_families.MODELS)[::OPERATOR_SHARE])
def test_operator(tools, name):
    model = test_operator_families.MODELS[name]
    inputs = draw_inputs(model, test_operator_families.SIZES[1])
    check(tools, model, [inputs], lambda _, x: test_operator_families.expected_outputs(name, x))


@pytest.mark.slow
@pytest.mark.parametrize("name", list(test_control_flow.CASES)[::4])
def test_branches_and_loops(tools, name):
    graph, runs, *opset = test_control_flow.CASES[name]
    check(tools, parse(graph, *opset), runs[-2:])


def test_memory_follows_the_true_size(tools):
    check(tools, parse(PAIRS), [[mask(3)], [mask(0)]])


def test_random_numbers_are_the_native_runtime_s(tools):
    model, inputs, first = noisy_ramp(tools)
    second = seeded(tools, SEED_STEP).run(tools.compile(model), inputs)
    module = compile_wasm(tools, model)
    for cpu in WASM:
        run = NodeModel(module, cpu, inputs)
        assert_close(run() + run(), first + second)


def test_nan_passes_through(tools):
    """Relaxed SIMD's minimum and maximum may drop it."""
    model = parse("g (float[N] x) => (a, b, c) { a = Exp(x)  b = Erf(x)  c = Relu(x) }")
    check(tools, model, [[np.tile(np.float32([np.nan, -1, 2]), 7)]])


PAIR = "g (float[N,3] x, float[N,1] y) => (z) { z = Add(x, y) }"
REFUSED = {
    "rank": (PAIR, [normal(3), normal(1, 1)]),
    "extent": (PAIR, [normal(2, 4), normal(2, 1)]),
    "symbol": (PAIR, [normal(2, 3), normal(5, 1)]),
    "axes": ("g (float[N,N] x) => (y) { y = Neg(x) }", [normal(2, 3)]),
    "vectors": ("g (float[N] x, float[N] y) => (z) { z = Add(x, y) }", [normal(2), normal(3)]),
    "guard": (
        "g (float[1,1,H,W] x, float[1,1,3,3] w) => (y) { y = Conv(x, w) }",
        [normal(1, 1, 1, 9), normal(1, 1, 3, 3)],
    ),
    "failure": ("g (float[N] x, int64[1] i) => (y) { y = Gather(x, i) }", [normal(3), [7]]),
}


@pytest.mark.parametrize("name", REFUSED)
def test_messages_are_the_native_runtime_s(tools, name):
    model, inputs = parse(REFUSED[name][0]), list(map(np.asarray, REFUSED[name][1]))
    with pytest.raises(AssertionError) as native:
        tools.run(tools.compile(model), inputs)
    with pytest.raises(RuntimeError) as web:
        NodeModel(compile_wasm(tools, model, "--cpu=simd128"), "simd128", inputs)()
    assert str(native.value).rstrip().endswith(": " + str(web.value).partition("Error: ")[2])


@pytest.mark.parametrize("flags", [[], ["--no-small"]], ids=str)
def test_subnormal_weights_count_as_zero_and_subnormal_data_is_kept(tools, flags):
    g, weights = GraphBuilder(), np.full((6, 9), 1e-40, np.float32)
    weights[0, 0] = 1e-30
    product = g.op("MatMul", g.input([2, 6]), g.constant(weights))
    module = compile_wasm(tools, g.model(product, g.op("Log", g.input([4]))), *flags)
    inputs = [np.full((2, 6), 1e30, np.float32), np.float32([1e-39, 1e-45, 2e-38, 3])]
    for cpu in WASM:
        sums, logarithms = NodeModel(module, cpu, inputs)()
        np.testing.assert_allclose(sums, [[1] + [0] * 8] * 2, rtol=1e-6)
        np.testing.assert_allclose(logarithms, np.log(inputs[1].astype(np.float64)), rtol=1e-6)
