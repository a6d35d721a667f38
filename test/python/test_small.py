"""--small, and weights that several kernels share."""

import numpy as np
import pytest

import make_cases
from helpers import GraphBuilder, assert_close, read_tensors, run_onnxruntime, stored_bytes
from random_models import FAMILIES, draw_case
from test_processors import LEVELS, ON_ARM

EVERY_LEVEL = "--cpu=" + ("armv8-a,armv8-a+dotprod" if ON_ARM else ",".join(LEVELS))


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32) / 16


def plain(g, weights):
    return g.constant(weights)


def halves(g, weights):
    return g.op("Cast", g.constant(weights, np.float16), to=1)


def quantized(g, weights):
    return g.op("DequantizeLinear", g.constant(weights * 256, np.int8), g.constant(1 / 256))


def network(store):
    """Winograd, a folded BatchNormalization, a depthwise layer and a padded matmul."""
    g = GraphBuilder()
    y = g.op("Conv", g.input(["N", 32, 20, 20]), store(g, normal(48, 32, 3, 3)), pads=[1] * 4)
    y = g.op("BatchNormalization", y, *(g.constant(normal(48) + k + 1) for k in range(4)))
    y = g.op("Conv", g.op("Relu", y), store(g, normal(48, 1, 3, 3)), group=48, strides=[4, 4])
    y = g.op("Gemm", g.op("Flatten", y), store(g, normal(37, 48 * 25)), transB=1)
    return g.model(y), [normal(2, 32, 20, 20)]


@pytest.mark.parametrize("store", [plain, halves, quantized])
def test_weights_are_stored_once_as_in_the_model(tools, store):
    model, inputs = network(store)
    artifact, kernels = tools.explain(model, "--small", EVERY_LEVEL)
    assert "winograd" in kernels[0].line
    assert kernels == tools.explain(model, EVERY_LEVEL)[1]
    assert stored_bytes(artifact) <= 1.05 * model.ByteSize()
    assert_close(tools.run(artifact, inputs, threads=2), run_onnxruntime(model, inputs))


@pytest.mark.parametrize("precision", ["f32", "f16"])
def test_a_gpu_shares_them_too(tools, precision):
    model, inputs = network(plain)
    flags = ["--target=cpu,cuda", "--arch=sm_80", f"--precision={precision}"]
    artifact = tools.compile(model, "--small", *flags)
    assert stored_bytes(artifact) <= 1.05 * model.ByteSize()
    default = tools.compile(model, *flags)
    assert_close(tools.simulate(artifact, inputs), tools.simulate(default, inputs), tolerance=0)


def test_only_small_needs_format_2(tools):
    model, _ = network(plain)
    for flags, version in [([], 1), (["--small"], 2), (["--small", "--no-small"], 1)]:
        library = (tools.compile(model, *flags) / "libmodel.so").read_bytes()
        assert b"fusec\0\0\0%c\0\0\0fusec_artifact_model" % version in library


@pytest.mark.parametrize("recipe", make_cases.RECIPES, ids=lambda recipe: recipe.__name__)
def test_case(tools, tmp_path, recipe):
    make_cases.write_case(recipe, tmp_path)
    case = tmp_path / recipe.__name__
    outputs = tools.run(tools.compile(case / "model.onnx", "--small"), read_tensors(case, "input"))
    assert_close(outputs, read_tensors(case, "output"))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("seed", range(3))
def test_random(tools, family, seed):
    case = draw_case(family, seed)
    artifact = tools.compile(case.model, "--small")
    for inputs in case.runs:
        assert_close(tools.run(artifact, inputs), tools.interpret(case.model, inputs))


def tied_embeddings(words):
    g = GraphBuilder()
    table = g.constant(normal(words, 70))
    hidden = g.op("Tanh", g.op("Gather", table, g.input(["N", "T"], np.int64)))
    return g.model(g.op("MatMul", hidden, g.op("Transpose", table)))


@pytest.mark.parametrize("flags", [[], ["--small"], ["--target=cuda", "--arch=sm_80"]], ids=str)
def test_a_table_that_is_also_multiplied_is_stored_once(tools, flags):
    words = 4099
    model = tied_embeddings(words)
    artifact = tools.compile(model, *flags)
    assert stored_bytes(artifact) <= 1.2 * model.ByteSize()
    run = tools.simulate if "--target=cuda" in flags else tools.run
    inputs = [np.int64([[0, 1, 63, 64], [-1, -words, 2000, words - 1]])]
    assert_close(run(artifact, inputs), run_onnxruntime(model, inputs))
    with pytest.raises(AssertionError, match=f"out of range for an axis of {words}"):
        run(artifact, [np.int64([[words]])])


def test_two_layers_with_the_same_weights_store_them_once(tools):
    g = GraphBuilder()
    weights = g.constant(normal(96, 64, 1, 1))
    images = [[1, 64, 30, 30], [1, 64, 41, 37]]
    model = g.model(*(g.op("Conv", g.input(shape), weights) for shape in images))
    artifact = tools.compile(model)
    assert stored_bytes(artifact) <= 1.05 * model.ByteSize()
    inputs = [normal(*shape) for shape in images]
    assert_close(tools.run(artifact, inputs), run_onnxruntime(model, inputs))


def test_tables_that_the_model_computes_are_the_same(tools):
    g = GraphBuilder()
    frequencies = g.op("Exp", g.constant(np.linspace(0, -9, 32)))
    angles = g.op("Mul", g.constant(np.arange(60_000, 60_400)[:, None]), frequencies)
    whole = g.op("Floor", g.op("Exp", g.op("Log", g.constant(np.arange(1, 33)))))
    x = g.input([1])
    model = g.model(g.op("Mul", x, g.op("Sin", angles)), g.op("Mul", x, whole))
    default, small = (tools.compile(model, *flags) for flags in ([], ["--small"]))
    assert stored_bytes(small) < 4000
    assert_close(tools.run(small, [np.ones(1, "f")]), tools.run(default, [np.ones(1, "f")]), 2e-7)


def test_a_filter_under_several_normalizations_is_stored_once(tools):
    g = GraphBuilder()
    y, weights = g.input([1, 64, 8, 8]), g.constant(normal(64, 64, 3, 3))
    for level in range(3):
        statistics = (g.constant(normal(64) + level + k + 1) for k in range(4))
        y = g.op("BatchNormalization", g.op("Conv", y, weights, pads=[1] * 4), *statistics)
    model, inputs = g.model(y), [normal(1, 64, 8, 8)]
    artifact = tools.compile(model, "--small")
    assert stored_bytes(artifact) <= 1.05 * model.ByteSize()
    assert_close(tools.run(artifact, inputs), run_onnxruntime(model, inputs))


@pytest.mark.parametrize(("store", "share"), [(plain, 0.55), (halves, 1.05), (quantized, 1.05)])
def test_half_precision_stores_the_smaller_form(tools, store, share):
    model, inputs = network(store)
    flags = ["--precision=f16", "--no-winograd"]
    artifact = tools.compile(model, "--small", *flags)
    assert stored_bytes(artifact) <= share * model.ByteSize()
    assert_close(tools.run(artifact, inputs), tools.run(tools.compile(model, *flags), inputs), 0)
