"""f16 and bf16 on the CPU: tensors of those types, and `--precision`."""

import numpy as np
import pytest

from helpers import (
    ROUNDING,
    GraphBuilder,
    assert_close,
    assert_rounded_alike,
    assert_same_bits,
    stored_bytes,
)
from random_models import FAMILIES, MOST_ROUNDINGS, draw_case, in_half_precision

TILINGS = ["x86-64-v3", "x86-64-v4", "armv8-a"]


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2))]
)
@pytest.mark.parametrize("precision", ["f16", "bf16"])
@pytest.mark.parametrize("family", FAMILIES)
def test_random_network(tools, family, precision, seed):
    case = draw_case(family, f"{precision} {seed}")
    tiling = f"--tiles-for={TILINGS[seed]}"
    halved = in_half_precision(case.model, precision)
    for model, lowered in [(halved, None), (case.model, precision)]:
        artifact, kernels = tools.explain(model, tiling, f"--precision={lowered or 'f32'}")
        products = [kernel.line for kernel in kernels if kernel.anchor == "matmul"]
        assert not any(" loops " in line for line in products)
        for inputs in case.runs:
            outputs = tools.run(artifact, inputs, threads=1)
            assert_rounded_alike(outputs, tools.interpret(model, inputs, lowered), precision)
            if lowered:
                exact = tools.interpret(model, inputs)
                assert_close(outputs, exact, MOST_ROUNDINGS * ROUNDING[precision])
            assert_same_bits(tools.run(artifact, inputs, threads=3), outputs)


def test_the_rounding_oracle_shows_one_dropped_term(tools):
    rng, weights = np.random.default_rng(0), np.random.default_rng(1).normal(size=(4608, 32))
    inputs = [rng.normal(size=(8, 4608)).astype(np.float32)]

    def product(matrix):
        graph = GraphBuilder()
        return graph.model(graph.op("MatMul", graph.input([8, 4608]), graph.constant(matrix)))

    expected = tools.interpret(product(weights), inputs, "bf16")
    weights[-1] = 0
    faulty = tools.run(tools.compile(product(weights), "--precision=bf16"), inputs)
    assert_close(faulty, expected, MOST_ROUNDINGS * ROUNDING["bf16"])
    with pytest.raises(AssertionError):
        assert_rounded_alike(faulty, expected, "bf16")


@pytest.mark.parametrize("weights_are_an_input", [False, True])
@pytest.mark.parametrize("op_type", ["MatMul", "Conv"])
def test_sums_are_kept_in_single_precision(tools, op_type, weights_are_an_input):
    """In f16, a sum of ones would stop at 2048."""
    shapes = {"MatMul": [(9, 4608), (4608, 24)], "Conv": [(1, 512, 6, 6), (24, 512, 3, 3)]}
    x, w = (np.ones(shape, np.float16) for shape in shapes[op_type])
    graph = GraphBuilder()
    source = graph.input(x.shape, np.float16)
    weights = graph.input(w.shape, w.dtype) if weights_are_an_input else graph.constant(w, w.dtype)
    artifact, kernels = tools.explain(graph.model(graph.op(op_type, source, weights)))
    assert " loops " not in kernels[-1].line
    [y] = tools.run(artifact, [x, w] if weights_are_an_input else [x])
    assert y.dtype == np.float16
    assert np.all(y == 4608)


def test_precision_halves_the_weights(tools):
    graph = GraphBuilder()
    weights = graph.constant(np.random.default_rng(0).standard_normal((1024, 1024)))
    model = graph.model(graph.op("MatMul", graph.input([1, 1024]), weights))
    full, half = (
        stored_bytes(tools.compile(model, f"--precision={precision}"))
        for precision in ("f32", "f16")
    )
    assert full - half == 2 * 1024 * 1024


@pytest.mark.parametrize("precision", ["f16", "bf16"])
def test_scatters_and_scans_keep_their_totals_in_single_precision(tools, precision):
    """The total passes both the last whole number that either type counts to, and f16's range."""
    graph = GraphBuilder()
    terms = graph.op("MatMul", graph.input([6000, 1]), graph.constant([[16]]))
    places = graph.constant(np.zeros((6000, 1)), np.int64)
    totals = [
        graph.op("ScatterElements", graph.constant([[0]]), places, terms, reduction="add"),
        graph.op("CumSum", terms, graph.constant(0, np.int64)),
    ]
    model = graph.model(*(graph.op("Sqrt", total) for total in totals))
    artifact = tools.compile(model, f"--precision={precision}")
    roots = np.sqrt(16 * np.arange(1, 6001, dtype=np.float32)).reshape(-1, 1)
    assert_close(tools.run(artifact, [np.ones((6000, 1), np.float32)]), [roots[-1:], roots])
