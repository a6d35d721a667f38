"""Kernels of reductions and the maps around them, against the reference interpreter."""

import numpy as np
import pytest
from onnx import TensorProto

from helpers import GraphBuilder, assert_close, assert_same_bits

GPU = ["--target=cuda", "--arch=sm_80"]


def reduce(g, kind, x, axes):
    return g.op(f"Reduce{kind}", x, g.constant(axes, np.int64))


def softmax(g, x, axes):
    powers = g.op("Exp", g.op("Sub", x, reduce(g, "Max", x, axes)))
    return [g.op("Div", powers, reduce(g, "Sum", powers, axes))]


def normalize(g, x, axes):
    """With the input's epilogue and the statistics as further results."""
    shifted = g.op("Add", x, g.constant(1))
    mean = reduce(g, "Mean", shifted, axes)
    centred = g.op("Sub", shifted, mean)
    variance = reduce(g, "Mean", g.op("Mul", centred, centred), axes)
    deviation = g.op("Sqrt", g.op("Add", variance, g.constant(0.1)))
    return [g.op("Div", centred, deviation), shifted, mean, deviation]


def statistics(g, x, axes):
    rectified = g.op("Relu", x)
    return [rectified, *(reduce(g, kind, rectified, axes) for kind in ["Sum", "Max"])]


def extremes(g, x, axes):
    return [reduce(g, "Min", x, axes), reduce(g, "Max", x, axes)]


def integers(g, x, axes):
    whole = g.op("Cast", g.op("Mul", x, g.constant(100)), to=TensorProto.INT64)
    narrow = g.op("Cast", g.op("Mul", x, g.constant(9)), to=TensorProto.INT8)
    return [g.op("Sub", whole, reduce(g, "Sum", whole, axes)), reduce(g, "Min", narrow, axes)]


def positions(g, x, axes):
    return [g.op("ArgMax", x, axis=axes[-1])]


FORMS = [softmax, normalize, statistics, extremes, integers, positions]
# One for each way to lay lanes and threads over rows, and to cut long rows.
LAYOUTS = [
    ((5, 197), [1]),
    ((3, 2, 64), [2]),
    ((3, 49), [1]),
    ((2, 14, 14), [1, 2]),
    ((37, 2), [1]),
    ((3, 7), [1]),
    ((2, 3, 5, 9), [2, 3]),
    ((3, 4, 21), [0, 2]),
    ((2, 41, 3), [1]),
    ((2, 35, 29), [1]),
    ((33, 601), [0]),
    ((4, 50, 1), [1]),
    ((6, 19, 1), [0]),
    ((4, 1, 5), [1]),
    ((70001,), [0]),
    ((3, 700, 36), [0, 1]),
    ((30, 45, 7, 7), [0, 2, 3]),
    ((2, 1400, 7, 7), [1, 2, 3]),
    ((700, 3, 5), [0, 1]),
]


def build(form, shape, axes, transposed=False):
    g = GraphBuilder(18)
    x = g.input(shape[::-1] if transposed else shape)
    return g.model(*form(g, g.op("Transpose", x) if transposed else x, axes))


def draw(shape):
    return [np.random.default_rng(0).uniform(-3, 3, shape).astype(np.float32)]


@pytest.mark.parametrize("number", range(3 * len(LAYOUTS)))
def test_every_layout_of_rows(tools, number):
    turn, layout = divmod(number, len(LAYOUTS))
    shape, axes = LAYOUTS[layout]
    form = FORMS[(layout + 2 * turn) % len(FORMS)]
    symbolic, transposed = turn == 1, turn == 2
    declared = tuple(f"d{axis}" if symbolic else n for axis, n in enumerate(shape))
    model = build(form, declared, axes, transposed)
    inputs = draw(shape[::-1] if transposed else shape)
    expected = tools.interpret(model, inputs)

    tiling = ["x86-64-v3", "x86-64-v4", "armv8-a"][(layout + turn) % 3]
    artifact = tools.compile(model, "--target=cpu,cuda", "--arch=sm_80", f"--tiles-for={tiling}")
    outputs = tools.run(artifact, inputs, threads=1)
    assert_close(outputs, expected)
    assert_same_bits(tools.run(artifact, inputs, threads=3), outputs)
    assert_close(tools.simulate(artifact, inputs), expected)


@pytest.mark.parametrize(
    ("length", "rows", "flags"),
    # A GPU takes a few long rows one pass at a time, so that all its blocks can share them.
    [(384, 7, []), (30522, 7, []), ("S", 7, []), (384, 7, GPU), (30522, 512, GPU), ("S", "S", GPU)],
    ids=str,
)
@pytest.mark.parametrize("operator", ["Softmax", "LogSoftmax", "LayerNormalization"])
def test_a_normalization_is_one_kernel(tools, operator, length, rows, flags):
    g = GraphBuilder(18)
    x = g.op("Add", g.input(["N", rows, length]), g.input(["N", rows, length]))
    scales = [g.input([length]), g.input([length])] if operator == "LayerNormalization" else []
    _, kernels = tools.explain(g.model(g.op("Tanh", g.op(operator, x, *scales))), *flags)
    assert [kernel.anchor for kernel in kernels] == ["reduce"]


def test_rows_may_be_empty_or_hold_nan(tools):
    model = build(extremes, ("N", "C"), [1])
    artifact = tools.compile(model, "--target=cpu,cuda", "--arch=sm_80")
    (poisoned,) = draw((40, 40))
    np.fill_diagonal(poisoned[1:], np.nan)
    for x in [poisoned, np.zeros((3, 0), np.float32)]:
        expected = [x.min(1, initial=np.inf)[:, None], x.max(1, initial=-np.inf)[:, None]]
        assert_close(tools.run(artifact, [x]), expected)
        assert_close(tools.simulate(artifact, [x]), expected)


@pytest.mark.parametrize(("shape", "axes"), [((1 << 24,), [0]), ((1 << 22, 4), [0])])
def test_long_sums_stay_accurate(tools, shape, axes):
    g = GraphBuilder(18)
    model = g.model(reduce(g, "Sum", g.input(shape), axes))
    (total,) = tools.run(tools.compile(model), [np.full(shape, 0.1, np.float32)])
    np.testing.assert_allclose(total, 0.1 * shape[0], rtol=1e-5)
