"""Variants of operators that ONNX's own tests lack, against ONNX Runtime.

Each model runs with its symbols, at several sizes, and again with fixed sizes.
"""

from itertools import product

import numpy as np
import pytest
from onnx import TensorProto, helper

from helpers import GraphBuilder, assert_close, run_onnxruntime
from onnx_cases import ENGINES, In, draw_inputs, floats, ints, node, runner, weights, with_sizes

SIZES = [{"N": 2, "H": 7, "W": 12}, {"N": 1, "H": 10, "W": 9}, {"N": 3, "H": 8, "W": 5}]
X = In("N", 4, "H", "W")
SAME = ["SAME_UPPER", "SAME_LOWER"]
END = 2**63 - 1


def convolutions():
    for pad, (kernel, stride) in product(SAME, [(1, 2), (2, 1), (2, 2), (2, 3), (3, 2), (5, 3)]):
        window = {"auto_pad": pad, "strides": [stride, 2]}
        yield node("Conv", X, weights(3, 4, kernel, 3), **window)
        if kernel >= stride:
            yield node("ConvTranspose", X, weights(4, 3, kernel, 3), **window)
            yield node("MaxPool", X, kernel_shape=[kernel, 3], **window)
            yield node("AveragePool", X, kernel_shape=[kernel, 3], **window)
            yield node("AveragePool", X, kernel_shape=[kernel, 3], count_include_pad=1, **window)
    yield node("Conv", X, In(6, 2, 3, 2), In(6), group=2, dilations=[2, 1], pads=[3, 0, 1, 4])
    yield node("Conv", X, weights(2, 4, 3, 3), auto_pad="VALID", strides=[2, 2])
    yield node("Conv", In("N", 2, "H", 4, "W"), weights(3, 2, 2, 3, 2), pads=[1, 0, 1, 0, 1, 1])
    yield node("ConvTranspose", In("N", 4, "W"), In(4, 3, 4), In(6), group=2, strides=[3])
    yield node("ConvTranspose", In(1, 2, 3, "H", 2), weights(2, 3, 2, 3, 1), strides=[2, 1, 3])
    yield node("ConvTranspose", X, weights(4, 1, 2, 3), group=4, pads=[3, 0, 2, 1], strides=[2, 2])
    spaced = {"strides": [3, 2], "dilations": [2, 2], "output_padding": [2, 1]}
    yield node("ConvTranspose", X, weights(4, 2, 3, 2), **spaced)
    for pad in ["NOTSET", *SAME]:
        cropped = {"strides": [2, 2], "output_shape": [8, 8], "auto_pad": pad}
        yield node("ConvTranspose", In("N", 2, 4, 4), weights(2, 3, 3, 5), **cropped)


def pools():
    for kernel, stride, pad in [(3, 2, 0), (3, 2, 1), (2, 2, 1), (2, 3, 0), (3, 3, 2), (1, 2, 0)]:
        window = {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "pads": [pad] * 4}
        yield node("MaxPool", X, ceil_mode=1, **window)
        for counts in (0, 1):
            yield node("AveragePool", X, ceil_mode=1, count_include_pad=counts, **window)
    yield node("MaxPool", X, kernel_shape=[3, 2], strides=[2, 2], auto_pad="VALID", ceil_mode=1)
    yield node("MaxPool", In("N", 3, "W", dtype=np.int8), kernel_shape=[2], pads=[1, 1])
    yield node("AveragePool", X, kernel_shape=[2, 2], dilations=[2, 3], pads=[1, 0, 0, 1])
    yield node("GlobalAveragePool", X)
    yield node("GlobalMaxPool", In("N", 3, "W"))


def matrices():
    for a, b in [
        (("W",), ("W",)),
        (("W",), ("N", "W", 3)),
        (("N", "H", 5), (5,)),
        (("N", 2, "H", 5), (5, 3)),
        (("N", 1, "H", "W"), (3, "W", "H")),
    ]:
        yield node("MatMul", In(*a), In(*b))
    yield node("MatMul", In("N", 3, dtype=np.int32), In(3, 2, dtype=np.int32))
    yield node("MatMul", In(2, "N", 5, dtype=np.float64), In(2, 5, 37, dtype=np.float64))
    yield node("Gemm", In(5, "N"), In("H", 5), In("N", 1), transA=1, transB=1, alpha=2.0, beta=0.5)


def normalizations():
    statistics = [weights(4), floats(1, 2, 3, 4), floats(-1, 0, 2, 1), weights(4, low=0.1)]
    yield node("BatchNormalization", X, *statistics)
    yield node("BatchNormalization", In("N", 4), *statistics, opset=9)
    per_position = [weights(2, 3, low=0.1)] * 4
    yield node("BatchNormalization", In("N", 2, 3), *per_position, spatial=0, opset=7)
    yield node("InstanceNormalization", X, In(4), In(4))
    yield node("LayerNormalization", X, In("H", "W"), axis=2)
    for op_type, opset in product(["Softmax", "LogSoftmax"], [11, 13]):
        yield node(op_type, X, opset=opset)
        yield node(op_type, X, axis=2, opset=opset)
    for p in (1, 2):
        yield node("LpNormalization", X, axis=1, p=p)


def reductions():
    for kind in "L1 L2 LogSumExp Max Mean Min Sum SumSquare".split():
        yield node(f"Reduce{kind}", X, axes=[-1, 1], keepdims=0, opset=11)
    for kind in "L1 Max Mean Min Sum".split():
        yield node(f"Reduce{kind}", In("H", "W", dtype=np.int32), ints(1))
    yield node("ReduceMax", In("H", "W", dtype=np.uint8), ints(0))
    yield node("ArgMax", X, axis=2, keepdims=0)


def elementwise():
    for op_type, dtype in product(
        "Add Div Less Max Mod Mul".split(), [np.int32, np.int64, np.uint32, np.uint64]
    ):
        yield node(op_type, In("H", 1, dtype=dtype), In("W", dtype=dtype))
    kinds = [np.bool_, np.int8, np.uint8, np.int64, np.uint32, np.float16, np.float64]
    for source, target in product(kinds, kinds):
        if np.dtype(source).kind != "f" or np.dtype(target).kind != "u":
            to = helper.np_dtype_to_tensor_dtype(np.dtype(target))
            yield node("Cast", In(9, dtype=source), to=to)
    yield node("Clip", X, min=-1.0, max=0.5, opset=10)
    yield node("Sum", In("H", 1), In("W"), In("N", 1, 1))
    for exponent in (2, 3, -1):
        yield node("Pow", X, floats(exponent))


def movements():
    for mode in ["constant", "edge", "reflect", "wrap"]:
        yield node("Pad", X, ints(0, 1, 2, 0, 0, 0, 3, 4), mode=mode)
        yield node("Pad", X, ints(-1, 2, 3, -1), None, ints(2, -1), mode=mode)
    yield node("Pad", X, pads=[0, 0, 1, -1, 1, 0, 0, 2], value=1.5, opset=10)
    yield node("Pad", In("H", dtype=np.uint8), ints(1, 2), np.array(200, np.uint8))
    for bounds in [
        (1, END, 2),
        (-3, -1, 1),
        (2, 8, 3),
        (9, 20, 1),
        (-9, 4, 1),
        (-1, -END - 1, -1),
        (8, 0, -2),
        (END, -7, -3),
        (3, 1, 1),
        (1, END, END),
    ]:
        start, end, step = map(ints, bounds)
        yield node("Slice", X, start, end, ints(2), step)
    yield node("Slice", X, starts=[1, -4], ends=[3, 1000], axes=[1, 3], opset=9)
    yield node("Split", X, axis=1, split=[1, 0, 3], outputs=3, opset=11)
    yield node("Split", X, axis=2, num_outputs=2, outputs=2)
    yield node("Concat", X, In("N", 4, 0, "W"), In("N", 4, "W", "W"), axis=2)
    yield node("Gather", X, np.array(-2, np.int32), axis=2)
    yield node("Gather", X, ints([0, -1], [3, 3]), axis=3)
    yield node("Tile", X, ints(2, 1, 1, 3))
    yield node("Expand", In("H", 1), ints(2, 1, 3))
    yield node("Reshape", X, ints(0, 2, -1))
    yield node("Flatten", X, axis=4)
    yield node("Squeeze", In(1, "H", 1))
    yield node("Unsqueeze", X, axes=[4, 0], opset=11)
    yield node("Shape", X, start=-3)
    yield node("Size", X)
    yield node("SpaceToDepth", In("N", 3, 4, 6), blocksize=2)
    for mode in ["DCR", "CRD"]:
        yield node("DepthToSpace", In("N", 8, "H", "W"), blocksize=2, mode=mode)


def resizes():
    transforms = "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners asymmetric"
    filters = [{"mode": "linear"}, {"mode": "cubic"}]
    filters += [{"nearest_mode": m} for m in "round_prefer_floor round_prefer_ceil floor".split()]
    for transform, options in product(transforms.split(), filters):
        options = options | {"coordinate_transformation_mode": transform}
        yield node("Resize", X, None, floats(1, 1, 3, 0.75), **options)
        yield node("Resize", X, None, None, ints(1, 15), axes=[2, 3], **options)
    yield node("Resize", In("N", "H", "W", 3, dtype=np.uint8), None, floats(1, 2, 1.7, 1))
    yield node("Resize", X, floats(), floats(1, 1, 2, 2), mode="linear", opset=11)
    for mode in ["nearest", "linear"]:
        yield node("Resize", X, floats(1, 1, 0.6, 2.5), mode=mode, opset=10)
        yield node("Upsample", X, floats(1, 1, 2, 1.5), mode=mode, opset=9)
        yield node("Upsample", X, scales=[1.0, 1.0, 3.0, 2.0], mode=mode, opset=7)


class Shapes(GraphBuilder):
    """An image input, and the shape arithmetic that exporters write around it."""

    def __init__(self, opset=17):
        super().__init__(opset)
        self.x = self.input(X.shape)
        self.shape = self.op("Shape", self.x)

    def ints(self, *values):
        return self.constant(values, np.int64)

    def extents(self, *axes):
        return self.op("Gather", self.shape, self.ints(*axes))

    def join(self, *parts):
        return self.op("Concat", *parts, axis=0)

    def floats(self, value):
        return self.op("Cast", value, to=TensorProto.FLOAT)


def channel_shuffle(g):
    half = g.op("Div", g.extents(1), g.ints(2))
    groups = g.op("Reshape", g.x, g.join(g.extents(0), g.ints(2), half, g.extents(2, 3)))
    return g.op("Reshape", g.op("Transpose", groups, perm=[0, 2, 1, 3, 4]), g.shape)


def interpolate_by_factor(g):
    scaled = g.op("Floor", g.op("Mul", g.floats(g.extents(2, 3)), g.constant(1.5)))
    sizes = g.join(g.extents(0, 1), g.op("Cast", scaled, to=TensorProto.INT64))
    return g.op("Resize", g.x, "", "", sizes, mode="linear")


def scales_from_sizes(g):
    ratios = g.op("Div", g.floats(g.op("Mul", g.shape, g.ints(1, 1, 2, 4))), g.floats(g.shape))
    return g.op("Resize", g.x, "", ratios)


def resize_like_another(g):
    small = g.op("MaxPool", g.x, kernel_shape=[2, 2], strides=[2, 2])
    return g.op("Add", g.x, g.op("Resize", small, "", "", g.shape, mode="linear"))


def pad_to_multiple(g):
    unit = g.ints(4)
    missing = g.op("Mod", g.op("Sub", unit, g.op("Mod", g.extents(2, 3), unit)), unit)
    padded = g.op("Pad", g.x, g.join(g.ints(0, 0, 0, 0, 0, 0), missing), mode="reflect")
    return g.op("SpaceToDepth", padded, blocksize=4)


def pad_by_negative_remainder(g):
    missing = g.op("Mod", g.op("Neg", g.extents(2, 3)), g.ints(4))
    return g.op("Pad", g.x, g.join(g.ints(0, 0, 0, 0, 0, 0), missing))


def pad_as_tensorflow(g):
    """timm's "same" padding for a 3x3 kernel of stride 2."""
    size = g.floats(g.extents(2, 3))
    steps = g.op("Ceil", g.op("Div", size, g.constant(2)))
    needed = g.op("Add", g.op("Mul", steps, g.constant(2)), g.constant(1))
    missing = g.op("Clip", g.op("Sub", needed, size), g.constant(0))
    after = g.op("Cast", missing, to=TensorProto.INT64)
    return g.op("Pad", g.x, g.join(g.ints(0, 0, 0, 0, 0, 0), after))


def halve_within_limits(g):
    half = g.op("Round", g.op("Mul", g.floats(g.extents(2, 3)), g.constant(0.5)))
    half = g.op("Clip", half, g.constant(1), g.constant(5))
    half = g.op("Where", g.op("Equal", half, g.constant(3)), g.constant(7), half)
    sizes = g.join(g.extents(0, 1), g.op("Cast", half, to=TensorProto.INT64))
    return g.op("Expand", g.op("GlobalMaxPool", g.x), sizes)


def longer_side(g):
    height, width = g.extents(2), g.extents(3)
    side = g.op("Where", g.op("Greater", height, width), height, width)
    return g.op("Expand", g.op("GlobalMaxPool", g.x), side)


def centre_crop(g):
    margin = g.op("Div", g.op("Sub", g.extents(2, 3), g.ints(3)), g.ints(2))
    return g.op("Slice", g.x, margin, g.op("Add", margin, g.ints(3)), g.ints(2, 3))


def expand_as(g):
    wanted = g.join(g.extents(0), g.ints(-1, -1), g.extents(3))
    one = helper.make_tensor("one", TensorProto.INT64, [1], [1])
    ones = g.op("ConstantOfShape", g.op("Shape", wanted), value=one)
    shape = g.op("Where", g.op("Equal", wanted, g.op("Neg", ones)), ones, wanted)
    return g.op("Expand", g.op("GlobalMaxPool", g.x), shape)


def extents_as_data(g):
    area = g.op("ReduceProd", g.extents(2, 3))
    rows = g.op("Reshape", g.x, g.join(g.ints(-1), area))
    return g.op("Div", rows, g.op("Sqrt", g.floats(area)))


def divided_by_an_extent(g):
    rest = g.op("Div", g.op("ReduceProd", g.shape), g.extents(2))
    return g.op("Reshape", g.x, g.join(rest, g.extents(2)))


def positions(g):
    width = g.op("Squeeze", g.extents(3))
    backwards = g.op("Range", width, g.constant(0, np.int64), g.constant(-1, np.int64))
    return g.op("Add", g.x, g.floats(backwards))


def pad_of_a_broadcast_row(g):
    tall = g.op("Expand", g.op("GlobalMaxPool", g.x), g.ints(1, 1, 3, 1))
    turned = g.op("Transpose", tall, perm=[2, 1, 0, 3])
    row = g.op("Slice", turned, g.ints(1), g.ints(2))
    return g.op("Pad", row, g.ints(1, 0, 0, 0, 1, 0, 0, 0))


def shape_arithmetic():
    for recipe in [
        channel_shuffle,
        interpolate_by_factor,
        scales_from_sizes,
        resize_like_another,
        pad_to_multiple,
        pad_by_negative_remainder,
        pad_as_tensorflow,
        halve_within_limits,
        longer_side,
        centre_crop,
        expand_as,
        extents_as_data,
        divided_by_an_extent,
        positions,
        pad_of_a_broadcast_row,
    ]:
        g = Shapes()
        yield g.model(recipe(g))


FAMILIES = [convolutions, pools, matrices, normalizations, reductions, elementwise, movements]
MODELS = {
    f"{family.__name__}{index}-{model.graph.node[-1].op_type}": model
    for family in [*FAMILIES, resizes, shape_arithmetic]
    for index, model in enumerate(family())
}


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", MODELS)
def test_operator(tools, name, engine):
    model = MODELS[name]
    fixed = with_sizes(model, SIZES[0])
    for variant, all_sizes in [(fixed, SIZES[:1]), *([(model, SIZES)] if model != fixed else [])]:
        run = runner(tools, engine, variant)
        for sizes in all_sizes:
            inputs = draw_inputs(model, sizes)
            assert_close(run(inputs), run_onnxruntime(model, inputs))


@pytest.mark.parametrize("engine", ENGINES)
def test_integer_division_never_traps(tools, engine):
    least = -(2**31)
    inputs = [np.array(v, np.int32) for v in ([7, least, least, -7], [0, -1, 0, 2])]
    for op_type, expected in [("Div", [7, least, least, -3]), ("Mod", [0, 0, 0, 1])]:
        model = node(op_type, In(4, dtype=np.int32), In(4, dtype=np.int32))
        assert runner(tools, engine, model)(inputs)[0].tolist() == expected


@pytest.mark.parametrize("engine", ENGINES)
def test_integer_prelu(tools, engine):
    run = runner(tools, engine, node("PRelu", In(3, dtype=np.int64), ints(2, -3, 4)))
    assert run([ints(-1, -2, 5)])[0].tolist() == [-2, 6, 5]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("op_type", ["Relu", "LeakyRelu", "Clip", "HardSigmoid", "Softplus", "Max"])
def test_nan_propagates(tools, op_type, engine):
    others = {"Clip": [floats(0), floats(6)], "Max": [floats(0)]}.get(op_type, [])
    run = runner(tools, engine, node(op_type, In(2), *others))
    assert np.isnan(run([floats(np.nan, 1)])[0]).tolist() == [True, False]
