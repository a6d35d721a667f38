"""Seeded random quantized layers. Each has inputs of its own, so no rounding error adds up."""

import math
import random

import numpy as np
import onnx
from ml_dtypes import int4, uint4

import random_geometry as geometry
from helpers import GraphBuilder, run_onnxruntime
from random_models import draw_image_shapes, draw_matrix_shapes

U8, I8 = np.uint8, np.int8
MOST_ELEMENTS = 50_000
WINDOWS = [
    geometry.draw_conv,
    geometry.draw_conv,
    geometry.draw_3x3,
    geometry.draw_pointwise,
    geometry.draw_depthwise,
]


class Layers:
    """A model under construction, with two sets of inputs."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.values = np.random.default_rng(self.rng.getrandbits(64))
        self.graph = GraphBuilder(opset=21)
        self.runs = [[], []]
        self.symbols = {}

    def chance(self, probability):
        return self.rng.random() < probability

    def byte_type(self):
        return self.rng.choice([U8, I8])

    def extremes(self, shape, dtype):
        """Mostly the ends of the type, where a narrow sum would saturate."""
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        ends = self.values.choice([low, high, self.rng.choice([low, high])], shape)
        anything = self.values.integers(low, high + 1, shape)
        return np.where(self.values.random(shape) < 0.8, ends, anything).astype(dtype)

    def input(self, shapes, dtype):
        """Axes that differ between the first and the last of `shapes` become symbols."""
        dims = [
            a if a == b else self.symbols.setdefault((a, b), f"n{len(self.symbols)}")
            for a, b in zip(shapes[0], shapes[-1], strict=True)
        ]
        for run, shape in zip(self.runs, [shapes[0], shapes[-1]], strict=True):
            run.append(self.extremes(shape, dtype))
        return self.graph.input(dims, dtype)

    def image(self, shapes, dtype):
        """Mostly channels-last in memory, as inside a network."""
        if self.chance(0.3):
            return self.input(shapes, dtype)
        rank = len(shapes[0])
        x = self.input([(s[0], *s[2:], s[1]) for s in shapes], dtype)
        return self.graph.op("Transpose", x, perm=[0, rank - 1, *range(1, rank - 1)])

    def bytes(self, shape, dtype):
        return self.graph.constant(self.extremes(shape, dtype), dtype)

    def zero_point(self, dtype, shape=()):
        if self.chance(0.4):
            return self.graph.constant(np.zeros(shape), dtype)
        return self.bytes(shape, dtype)

    def dequantized(self, x, dtype, scale, **axis):
        zero = self.zero_point(dtype, np.shape(scale))
        return self.graph.op("DequantizeLinear", x, self.graph.constant(scale), zero, **axis)

    def range_of(self, y):
        (values,) = run_onnxruntime(self.graph.model(y), self.runs[0])
        return min(values.min(), 0), max(values.max(), 1e-3)

    def parameters(self, low, high):
        """A scale and a zero point for about that range. Related scales would make many ties."""
        scale, dtype = (high - low) / 255 * self.rng.uniform(1, 1.05), self.byte_type()
        zero = np.iinfo(dtype).min + round(-low / scale)
        return self.graph.constant(scale), self.graph.constant(zero, dtype)

    def window(self, draw):
        """A layer, and the shapes of its input."""
        rank = 2 if draw is geometry.draw_3x3 else self.rng.choices([1, 2, 3], [2, 10, 1])[0]
        channels = geometry.NARROW if self.chance(0.2) else geometry.CHANNELS
        layer = draw(self.rng, rank, self.rng.choice(channels))
        for _ in range(20):
            shapes = draw_image_shapes(self.rng, [layer])
            if math.prod(shapes[0]) <= MOST_ELEMENTS:
                break
        return layer, shapes

    def filter(self, layer, dtype):
        is_transposed = layer.op_type == "ConvTranspose"
        outer, inner = (layer.cin, layer.cout) if is_transposed else (layer.cout, layer.cin)
        return self.bytes([outer, inner // layer.group, *layer.kernel], dtype)

    def matrix_shapes(self):
        """Those of a left operand of fixed depth, and the number of columns."""
        depth, columns = self.rng.choices([*geometry.CHANNELS, 200, 515, 1100], k=2)
        shapes = draw_matrix_shapes(self.rng, [depth, columns])
        return [(*(shape[:-1] or [1]), depth) for shape in shapes], columns


# Sums, which must be exact.


def conv_integer(net, draw):
    (layer, shapes), left, right = net.window(draw), net.byte_type(), net.byte_type()
    zeros = [net.zero_point(left), net.zero_point(right, net.rng.choice([(), (layer.cout,)]))]
    x, w = net.image(shapes, left), net.filter(layer, right)
    return net.graph.op("ConvInteger", x, w, *zeros, **layer.attributes())


def transposed_sums(net):
    """ONNX has no integer operator for this, but scales of 1 leave the sums as they are."""
    layer, shapes = net.window(geometry.draw_conv_transpose)
    left, right = net.byte_type(), net.byte_type()
    x = net.dequantized(net.image(shapes, left), left, 1)
    w = net.dequantized(net.filter(layer, right), right, 1)
    return net.graph.op("ConvTranspose", x, w, **layer.attributes())


def matmul_integer(net, has_weights):
    (shapes, columns), left, right = net.matrix_shapes(), net.byte_type(), net.byte_type()
    a, depth = net.input(shapes, left), shapes[0][-1]
    if has_weights:
        b = net.bytes([depth, columns], right)
    else:
        b = net.input([(*shape[:-2], depth, columns) for shape in shapes], right)
    zeros = [net.zero_point(left), net.zero_point(right, net.rng.choice([(), (columns,)]))]
    return net.graph.op("MatMulInteger", a, b, *zeros)


def draw_sums(seed):
    net = Layers(seed)
    outputs = [conv_integer(net, draw) for draw in WINDOWS]
    outputs += [transposed_sums(net), matmul_integer(net, True), matmul_integer(net, False)]
    return net.graph.model(*outputs), net.runs


# Results that are quantized again, and must be within one step.


def requantize(net, y, channel_shape, shapes):
    """A random epilogue. No step magnifies the one rounding before it."""
    g = net.graph
    low, high = net.range_of(y)
    kind = net.rng.choice(["none", "none", "Relu", "PRelu", "Add", "SiLU"])
    if kind == "Relu":
        y, low = g.op("Relu", y), 0
    elif kind != "none":
        parameters = net.parameters(low, high)
        y = g.op("DequantizeLinear", g.op("QuantizeLinear", y, *parameters), *parameters)
        if kind == "PRelu":
            y = g.op("PRelu", y, g.constant(net.values.uniform(-1, 1, channel_shape)))
        elif kind == "Add":
            dtype = net.byte_type()
            other = net.dequantized(net.input(shapes, dtype), dtype, (high - low) / 999)
            y = g.op("Add", y, other)
        else:
            y = g.op("Mul", y, g.op("Sigmoid", y))
        low, high = 1.2 * low, 1.2 * high
    else:
        low, high = 0.8 * low, 0.8 * high  # The ends saturate.
    return g.op("QuantizeLinear", y, *net.parameters(low, high))


def scaled_operands(net, x, left, w, right, columns, axis):
    """`x`, `w` and a bias, dequantized. With an `axis`, `w` may have a scale for each column."""
    step = net.rng.uniform(0.005, 0.02)
    per_channel = axis is not None and net.chance(0.6)
    steps = net.values.uniform(1e-3, 3e-3, columns if per_channel else ())
    bias = net.graph.constant(net.values.integers(-50_000, 50_000, columns), np.int32)
    return (
        net.dequantized(x, left, step),
        net.dequantized(w, right, steps, axis=axis or 0),
        net.graph.op("DequantizeLinear", bias, net.graph.constant(step * steps), axis=0),
    )


def output_shapes(layer, shapes):
    return [(shape[0], layer.cout, *layer.output_sizes(shape[2:])) for shape in shapes]


def quantized_conv(net, draw):
    (layer, shapes), left, right = net.window(draw), net.byte_type(), net.byte_type()
    axis = 0 if layer.op_type == "Conv" else 1 if layer.group == 1 else None
    x, w = net.image(shapes, left), net.filter(layer, right)
    operands = scaled_operands(net, x, left, w, right, layer.cout, axis)
    y = net.graph.op(layer.op_type, *operands, **layer.attributes())
    return requantize(net, y, [layer.cout, *[1] * len(layer.axes)], output_shapes(layer, shapes))


def quantized_matmul(net):
    (shapes, columns), left, right = net.matrix_shapes(), net.byte_type(), net.byte_type()
    x, depth = net.input(shapes, left), shapes[0][-1]
    if len(shapes[0]) == 2 and net.chance(0.5):
        w = net.bytes([columns, depth], right)
        y = net.graph.op("Gemm", *scaled_operands(net, x, left, w, right, columns, 0), transB=1)
    else:
        w = net.bytes([depth, columns], right)
        x, w, bias = scaled_operands(net, x, left, w, right, columns, 1)
        y = net.graph.op("Add", net.graph.op("MatMul", x, w), bias)
    return requantize(net, y, [columns], [(*shape[:-1], columns) for shape in shapes])


def quantized_pool(net):
    (layer, shapes), dtype = net.window(geometry.draw_pool), net.byte_type()
    x = net.dequantized(net.image(shapes, dtype), dtype, net.rng.uniform(0.005, 0.02))
    y = net.graph.op(layer.op_type, x, **layer.attributes())
    return requantize(net, y, [layer.cout, *[1] * len(layer.axes)], output_shapes(layer, shapes))


def draw_requantized(seed):
    net = Layers(seed)
    outputs = [quantized_conv(net, draw) for draw in [*WINDOWS, geometry.draw_conv_transpose]]
    outputs += [quantized_matmul(net), quantized_pool(net)]
    return net.graph.model(*outputs), net.runs


# Floats times quantized weights.


def weights_only_matmul(net):
    (shapes, columns), g = net.matrix_shapes(), net.graph
    depth = shapes[0][-1]
    dtype, low, high = net.rng.choice(
        [(U8, 0, 256), (I8, -128, 128), (int4, -8, 8), (uint4, 0, 16)]
    )
    block = net.rng.choice([16, 32, 7])
    shape, layout = net.rng.choice(
        [
            ((), {}),
            ((columns,), {"axis": 1}),
            ((depth,), {"axis": 0}),
            *[((math.ceil(depth / block), columns), {"axis": 0, "block_size": block})] * 3,
        ]
    )
    values, zeros = (net.values.integers(low, high, s) for s in [(depth, columns), shape])
    operands = [g.constant(values, dtype), g.constant(net.values.uniform(0.005, 0.02, shape))]
    if net.chance(0.6):
        operands.append(g.constant(zeros, dtype))
    x = g.op("Cast", net.input(shapes, I8), to=onnx.TensorProto.FLOAT)
    return g.op("MatMul", x, g.op("DequantizeLinear", *operands, **layout))


def draw_weights_only(seed):
    net = Layers(seed)
    return net.graph.model(*[weights_only_matmul(net) for _ in range(6)]), net.runs
