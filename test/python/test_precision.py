"""Half precision rounds the tensors that a model names, and no step within an operator."""

import copy

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import test_operator_families
import test_operators
from helpers import ROUNDING, GraphBuilder, assert_close, run_onnxruntime
from onnx_cases import ENGINES, In, draw_inputs, floats, ints, node, runner

SIZES = {"N": 2, "H": 7, "W": 12}
QUICK_SHARE = 10
# Their products take a factor that they compute: the softmax's weights, and the input's samples.
ROUNDS_A_FACTOR = {"Attention", "DeformConv"}

OPERATORS = {
    name: model
    for name, model in (test_operator_families.MODELS | test_operators.MODELS).items()
    if len(model.graph.node) == 1
    and any(value.type.tensor_type.elem_type == TensorProto.FLOAT for value in model.graph.input)
}


def short(x):
    """With so few bits that neither f16 nor bf16 has anything to round."""
    if x.dtype != np.float32:
        return x
    return np.asarray(np.round(x * 1024) / 1024).astype(ml_dtypes.bfloat16).astype(np.float32)


def behind_products(model):
    """A copy whose inputs are multiplied by [[1]] first: `--precision` starts at a product."""
    model = copy.deepcopy(model)
    graph = model.graph
    keeps_zeros = {"allowzero": 1} if model.opset_import[0].version >= 14 else {}
    for weight in graph.initializer:
        weight.CopyFrom(numpy_helper.from_array(short(numpy_helper.to_array(weight)), weight.name))
    graph.initializer.append(numpy_helper.from_array(floats([1]), "one"))
    graph.initializer.append(numpy_helper.from_array(ints(-1, 1), "column"))
    for value in graph.input:
        if value.type.tensor_type.elem_type == TensorProto.FLOAT:
            x = value.name
            value.name = f"{x}.given"
            graph.node.extend(
                [
                    helper.make_node("Shape", [value.name], [f"{x}.shape"]),
                    helper.make_node("Reshape", [value.name, "column"], [f"{x}.column"]),
                    helper.make_node("MatMul", [f"{x}.column", "one"], [f"{x}.product"]),
                    helper.make_node("Reshape", [f"{x}.product", f"{x}.shape"], [x], **keeps_zeros),
                ]
            )
    return model


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] if index % QUICK_SHARE else [])
        for index, name in enumerate(OPERATORS)
    ],
)
def test_an_operator_on_exact_inputs_loses_nothing(tools, name):
    model = tools.save(behind_products(OPERATORS[name]))
    inputs = [short(x) for x in draw_inputs(OPERATORS[name], SIZES)]
    tolerance = 2 * ROUNDING["bf16"] if name.split("-")[1] in ROUNDS_A_FACTOR else 1e-6
    expected = tools.interpret(model, inputs)
    assert_close(tools.interpret(model, inputs, "bf16"), expected, tolerance)
    # Only what reaches memory is rounded, and fusion keeps most steps out of it.
    assert_close(tools.interpret(model, inputs, "bf16", "--no-fuse"), expected, tolerance)


def deformed_row(g, rng):
    x = g.input([1, 1, 1, 1920])
    offsets = g.op("Conv", x, g.constant(rng.normal(0, 0.4, (2, 1, 1, 1))))
    return g.op("DeformConv", x, g.constant([[[[1.3]]]]), offsets), (-3, 3)


def warped_row(g, rng):
    """The grid is named, but f16 would move its points by up to a quarter of a pixel."""
    x = g.input([1, 1, 1, 1920])
    flow = g.op("Conv", x, g.constant([[[[1 / 4096]]]]))
    across = g.op("Add", flow, g.constant(np.linspace(-1, 1, 1920)))
    grid = g.op("Concat", across, g.op("Sub", across, across), axis=1)
    return g.op("GridSample", x, g.op("Transpose", grid, perm=[0, 2, 3, 1])), (-3, 3)


def far_regions(g, rng):
    """They too are named, and f16 counts in twos there."""
    corners = g.op("MatMul", g.constant([[3000, 0, 3004, 1]]), g.input([4, 4]))
    corners = g.op(
        "Add", g.op("Mul", corners, g.constant(1e-4)), g.constant([3000.7, 0, 3004.7, 1])
    )
    image = g.constant(np.round(rng.normal(0, 8, (1, 1, 2, 3010))))
    return g.op("RoiAlign", image, corners, g.constant([0], np.int64), output_width=4), (-1, 1)


def features(g, rng):
    return g.op("Conv", g.input([1, 3, 8, 8]), g.constant(rng.normal(0, 0.4, (16, 3, 3, 3))))


def local_response(g, rng):
    return g.op("LRN", features(g, rng), size=5), (0, 255)


def pooled_norm(g, rng):
    return g.op("LpPool", features(g, rng), kernel_shape=[3, 3]), (0, 255)


def scaled_audio(g, rng):
    y = g.op("Conv", g.input([1, 1, 600]), g.constant(rng.normal(0, 0.02, (8, 1, 400))))
    return g.op("Mul", y, g.constant(1 / 32768)), (-32768, 32767)


def amplified_whisper(g, rng):
    y = g.op("MatMul", g.input([4, 64]), g.constant(rng.normal(size=(64, 8))))
    return g.op("Mul", y, g.constant([1] * 7 + [1e5])), (-1e-2, 1e-2)


def tiny_weights(g, rng):
    """As an exporter leaves them that has folded the scale itself."""
    weights = g.constant(rng.normal(0, 0.02, (8, 1, 400)) / 32768)
    return g.op("Conv", g.input([1, 1, 600]), weights), (-32768, 32767)


def huge_weights(g, rng):
    hidden = g.op("MatMul", g.input([4, 64]), g.constant(rng.normal(size=(64, 64))))
    return g.op("MatMul", hidden, g.constant(rng.normal(0, 1e5, (64, 8)))), (-1, 1)


def faint_weights(rng):
    """Only the first of these 8 channels is ordinary, and the last is dead."""
    return rng.normal(0, 0.02, (8, 400)) * np.array([[1]] + [[1e-6]] * 6 + [[1e-30]])


def faint_channels(g, rng):
    y = g.op("Conv", g.input([1, 1, 600]), g.constant(faint_weights(rng)[:, None]))
    return g.op("Mul", y, g.constant([[1]] + [[1e6]] * 6 + [[1]])), (-32768, 32767)


def faint_rows(g, rng):
    y = g.op("MatMul", g.constant(faint_weights(rng)), g.input([400, 5]))
    return g.op("Mul", y, g.constant([[1]] + [[1e6]] * 7)), (-32768, 32767)


def large_scores(g, rng):
    """Attention could return them, but this node does not."""
    g.opset = 23
    keys = g.op("Mul", g.input([1, 1, 2, 4]), g.constant(200))
    return g.op("Attention", keys, keys, g.constant(np.ones((1, 1, 2, 1))), is_causal=1), (1, 2)


def three_factors(g, rng):
    x, last = g.input([16, 300]), g.constant(rng.normal(0, 1e-3, (16, 4)))
    return g.op("Einsum", x, x, last, equation="ij,kj,kl->il"), (0, 255)


RANGES = [deformed_row, warped_row, far_regions, local_response, pooled_norm, scaled_audio]
RANGES += [amplified_whisper, tiny_weights, huge_weights, faint_channels, faint_rows]
RANGES += [large_scores, three_factors]


@pytest.mark.parametrize("flags", [[], ["--no-fuse"]], ids=["fused", "unfused"])
@pytest.mark.parametrize("recipe", RANGES)
def test_f16_on_values_that_strain_it(tools, recipe, flags):
    rng, g = np.random.default_rng(0), GraphBuilder(20)
    y, between = recipe(g, rng)
    model = tools.save(g.model(y))
    shape = [dim.dim_value for dim in g.graph.input[0].type.tensor_type.shape.dim]
    inputs = [rng.uniform(*between, shape).astype(np.float32)]
    artifact = tools.compile(model, "--target=cpu,cuda", "--arch=sm_80", "--precision=f16", *flags)
    expected = run_onnxruntime(model, inputs)
    assert_close(tools.run(artifact, inputs), expected, 5e-3)
    assert_close(tools.simulate(artifact, inputs), expected, 5e-3)


def halves(*shape, between):
    return In(*shape, dtype=np.float16, between=between)


def f16(*values):
    return np.array(values, np.float16)


LARGE = halves(8, between=(3e4, 6e4))
# The inputs and the result fit f16, and some step between them does not.
HALF_MODELS = {
    "AveragePool": node(
        "AveragePool", halves(1, 2, 20, 20, between=(200, 255)), kernel_shape=[19, 19]
    ),
    "BatchNormalization": node(
        "BatchNormalization", halves(9, 1, between=(995, 1005)), f16(1), f16(0), f16(1000), f16(7)
    ),
    "Einsum with a sum": node(
        "Einsum", halves(1, 1920, between=(0, 255)), f16([0.01]), equation="ij,ik->k"
    ),
    "Einsum of three": node(
        "Einsum", *[halves(1, 9, between=(100, 255))] * 2, f16([0.01]), equation="ij,kj,kl->il"
    ),
    "Gemm": node("Gemm", *[halves(9, 9, between=(100, 255))] * 2, alpha=1 / 255),
    "Mean": node("Mean", LARGE, LARGE, LARGE),
    "Conv": node("Conv", halves(1, 2, 3, 3, between=(3.8e4, 4e4)), f16([[[1]], [[1]]]), f16(-6e4)),
    "Gemm-unscaled": node("Gemm", halves(3, 2, between=(3.8e4, 4e4)), f16([1], [1]), f16(-6e4)),
    "Sum": node("Sum", LARGE, LARGE, f16(-6e4)),
}


def in_single_precision(model):
    model = copy.deepcopy(model)
    for value in model.graph.input:
        value.type.tensor_type.elem_type = TensorProto.FLOAT
    for weight in model.graph.initializer:
        values = numpy_helper.to_array(weight).astype(np.float32)
        weight.CopyFrom(numpy_helper.from_array(values, weight.name))
    return model


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", HALF_MODELS)
def test_an_operator_on_f16_tensors_rounds_only_its_result(tools, name, engine):
    model = HALF_MODELS[name]
    inputs = draw_inputs(model, {})
    (y,) = run_onnxruntime(in_single_precision(model), [x.astype(np.float32) for x in inputs])
    assert_close(runner(tools, engine, model)(inputs), [y.astype(np.float16)], 2**-10)
