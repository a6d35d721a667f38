"""Seeded models on values as applications have them, along axes that are long and symbolic."""

import itertools

import numpy as np
import pytest

from helpers import GraphBuilder, assert_close, assert_rounded_alike, assert_same_bits
from random_models import FAMILIES, draw_case
from test_reductions import reduce

BOTH = ["--target=cpu,cuda", "--arch=sm_80"]
DATA = {
    "pixels": lambda rng, shape: rng.integers(0, 256, shape),
    "audio": lambda rng, shape: np.round(rng.normal(0, 8000, shape)).clip(-32768, 32767),
    "large mean": lambda rng, shape: rng.normal(200, 1, shape),
}


def draw(data, rng, shape):
    return DATA[data](rng, shape).astype(np.float32)


def standardized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


@pytest.mark.parametrize("channels_last", [False, True])
def test_instance_norm_of_a_4k_frame(tools, channels_last):
    g, x = GraphBuilder(), draw("large mean", np.random.default_rng(0), (1, 2, 2160, 3840))
    source = g.input([1, "H", "W", 2] if channels_last else [1, 2, "H", "W"])
    if channels_last:
        source = g.op("Transpose", source, perm=[0, 3, 1, 2])
    y = g.op("InstanceNormalization", source, g.constant([1, 1]), g.constant([0, 0]))
    (y,) = tools.run(tools.compile(g.model(y)), [x.transpose(0, 2, 3, 1) if channels_last else x])
    assert np.abs(y - standardized(x.astype(float), (2, 3))).max() < 1e-4


def log_softmax(g, x, axes):
    return g.op("Sub", x, reduce(g, "LogSumExp", x, axes))


def log_softmax_of(x, axes):
    x = x - x.max(axes, keepdims=True)
    return x - np.log(np.exp(x).sum(axes, keepdims=True))


# Each with its value in float64, and the error that it may have.
STATISTICS = {
    "standardize": (
        lambda g, x, axes: g.op("MeanVarianceNormalization", x, axes=axes),
        standardized,
        5e-5,
    ),
    "mean of squares": (
        lambda g, x, axes: reduce(g, "Mean", g.op("Mul", x, x), axes),
        lambda x, axes: (x * x).mean(axes, keepdims=True),
        2e-6,
    ),
    "L1": (
        lambda g, x, axes: reduce(g, "L1", x, axes),
        lambda x, axes: np.abs(x).sum(axes, keepdims=True),
        2e-6,
    ),
    "log softmax": (log_softmax, log_softmax_of, 1e-5),
}
# Strings are long symbolic axes, which share about a million terms.
LAYOUTS = [
    (["T"], [0]),
    ([2, "T"], [1]),
    (["T", 3], [0]),
    ([1, 2, "H", "W"], [2, 3]),
    (["H", "W", 3], [0, 1]),
    (["N", 2, "T"], [0, 2]),
    (["T", 2, 3], [0, 2]),
]
FLAGS = [[], ["--tiles-for=armv8-a"], ["--no-fuse"], [], ["--reference"]]
COMBINATIONS = list(itertools.product(LAYOUTS, STATISTICS))


@pytest.mark.parametrize(
    "seed",
    [pytest.param(n, marks=[pytest.mark.slow] if n % 5 else []) for n in range(len(COMBINATIONS))],
)
def test_statistics_along_long_symbolic_axes(tools, seed):
    (declared, axes), name = COMBINATIONS[seed]
    (build, exact, tolerance), rng = STATISTICS[name], np.random.default_rng(seed)
    side = 1e6 ** (1 / sum(isinstance(extent, str) for extent in declared))
    shape = [int(side * rng.uniform(0.5, 1)) if isinstance(n, str) else n for n in declared]
    x = draw(list(DATA)[seed % len(DATA)], rng, shape)
    g = GraphBuilder(18)
    model = g.model(build(g, g.input(declared), axes))
    artifact = tools.compile(model, *BOTH, *FLAGS[seed % len(FLAGS)])
    expected = [exact(x.astype(float), tuple(axes)).astype(np.float32)]
    outputs = tools.run(artifact, [x], threads=1)
    assert_close(outputs, expected, tolerance)
    assert_same_bits(tools.run(artifact, [x], threads=3), outputs)
    assert_close(tools.simulate(artifact, [x]), expected, tolerance)


@pytest.mark.slow
def test_a_product_along_a_long_symbolic_axis(tools):
    g = GraphBuilder()
    rows = g.input([4, "T"])
    artifact = tools.compile(g.model(g.op("MatMul", rows, g.op("Transpose", rows))), *BOTH)
    for length in (100, 500_000):
        x = draw("pixels", np.random.default_rng(0), (4, length))
        expected = [(x.astype(float) @ x.T).astype(np.float32)]
        assert_close(tools.run(artifact, [x]), expected, 2e-5)
        assert_close(tools.simulate(artifact, [x]), expected, 2e-5)
        (product,) = (
            launch for launch in tools.launches if launch["kernel"].startswith("contract")
        )
        assert (product["grid"][0] == 1) == (length == 100)


def test_a_product_of_a_symbolic_number_of_factors(tools):
    g, x = GraphBuilder(18), np.full((4_000_000, 2), 1 + 2**-23, np.float32)
    artifact = tools.compile(g.model(reduce(g, "Prod", g.input(["T", 2]), [0])))
    assert_close(tools.run(artifact, [x]), [x.prod(0, float, keepdims=True).astype(np.float32)])


def unbounded_network(family, data):
    """One whose outputs grow with its input: after a Sigmoid or a Clip, any error would be huge."""
    cases = (draw_case(family, f"{data} {attempt}") for attempt in itertools.count())
    return next(
        case
        for case in cases
        if not any(step.op_type in ("Sigmoid", "Clip") for step in case.model.graph.node)
    )


@pytest.mark.slow
@pytest.mark.parametrize("data", DATA)
@pytest.mark.parametrize("family", FAMILIES)
def test_random_network(tools, family, data):
    case, rng = unbounded_network(family, data), np.random.default_rng(0)
    model = tools.save(case.model)
    artifact = tools.compile(model, *BOTH)
    rounded = tools.compile(model, "--precision=bf16")
    for first, *others in case.runs:
        inputs = [draw(data, rng, first.shape), *others]
        expected = tools.interpret(model, inputs)
        assert_close(tools.run(artifact, inputs), expected)
        assert_close(tools.simulate(artifact, inputs), expected)
        alike = tools.interpret(model, inputs, "bf16")
        assert_rounded_alike(tools.run(rounded, inputs), alike, "bf16")
