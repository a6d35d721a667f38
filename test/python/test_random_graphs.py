"""Tiny branching graphs, with data movement between the layers, against ONNX Runtime
and the reference interpreter.

A test's number fixes its model. FUSEC_RANDOM_GRAPHS sets how many there are.
"""

import os

import numpy as np
import onnx
import onnxruntime
import pytest

from helpers import GraphBuilder, assert_close, assert_rounded_alike, run_onnxruntime

COUNT = int(os.environ.get("FUSEC_RANDOM_GRAPHS", "120"))
QUICK_COUNT = 15
MAX_ELEMENTS = 12000
END = 2**62
FLAGS = [
    [],
    [],
    [],
    ["--tiles-for=x86-64-v4"],
    ["--tiles-for=armv8-a"],
    ["--no-fuse"],
    ["--reference"],
]


class RandomGraph:
    """Grows a graph by steps, and drops each step that ONNX Runtime refuses at any size."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.builder = GraphBuilder()
        self.op = self.builder.op
        shape = [self.pick(1, 2), self.pick(1, 3, 4, 8, 20), self.pick(1, 4, 6), self.pick(2, 5, 8)]
        declared, other, large = list(shape), list(shape), list(shape)
        for axis, symbol, extent in ((0, "n", 3), (2, "h", 9), (3, "w", 13)):
            if seed % 2 and self.pick(True, False):
                declared[axis], other[axis], large[axis] = symbol, self.pick(1, 2, 7), extent
        shapes = [shape] if large == shape else [shape, other, large]
        self.runs = [[self.rng.standard_normal(size, np.float32)] for size in shapes]
        self.shapes = {self.builder.input(declared): shapes}
        if seed % 5 == 0:
            self.shapes[self.weights(*shape)] = [shape] * len(shapes)
        for _ in range(self.pick(6, 10, 16)):
            self.grow()
        names = list(self.shapes)
        read = {name for node in self.builder.graph.node for name in node.input}
        outputs = [name for name in names[1:] if name not in read or self.rng.random() < 0.1]
        self.model = self.builder.model(*(self.op("Identity", name) for name in outputs or names))

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def weights(self, *shape, fan_in=1):
        return self.builder.constant(self.rng.standard_normal(shape) / np.sqrt(fan_in))

    def ints(self, *values):
        return self.builder.constant(values, np.int64)

    def extents(self, name):
        """For each axis, its extent in every run."""
        return list(zip(*self.shapes[name], strict=True))

    def grow(self):
        graph, names = self.builder.graph, list(self.shapes)
        nodes, constants, inputs = len(graph.node), len(graph.initializer), len(graph.input)
        x = self.pick(names[-1], names[-1], self.pick(*names))
        step = self.pick(
            *[self.conv, self.conv, self.conv, self.matmul, self.pool, self.activation],
            *[self.activation, self.scale, self.binary, self.binary, self.concat, self.slice],
            *[self.transpose, self.reshape, self.pad, self.upsample, self.reduce, self.reduce],
            *[self.normalize, self.normalize, self.order, self.index, self.einsum],
            *[self.stretch, self.stretch, self.sized, self.sized, self.sized],
        )
        try:
            name = step(x, self.shapes[x][0])
            values = [run_onnxruntime(self.builder.model(name), run)[0] for run in self.runs]
            if all(0 < v.size <= MAX_ELEMENTS and np.abs(v).max() < 50 for v in values):
                self.shapes[name] = [list(value.shape) for value in values]
                return
        except Exception:  # The step does not suit this rank or these sizes.
            pass
        del graph.node[nodes:], graph.initializer[constants:], graph.input[inputs:]
        for run in self.runs:
            del run[inputs:]

    def conv(self, x, shape):
        _, channels, _, _ = shape
        size, group = self.pick(1, 3), self.pick(1, 1, channels)
        count = channels if group > 1 else self.pick(channels, 1, 4, 12, 16)
        bias = self.pick([], [self.weights(count)])
        if group == 1 and self.rng.random() < 0.2:
            weights = self.weights(channels, count, 2, 2, fan_in=channels)
            return self.op("ConvTranspose", x, weights, *bias, strides=[self.pick(1, 2)] * 2)
        depth = channels // group
        weights = self.weights(count, depth, size, size, fan_in=depth * size * size)
        pads, strides = [size // 2] * 4, [self.pick(1, 1, 2)] * 2
        return self.op("Conv", x, weights, *bias, group=group, pads=pads, strides=strides)

    def matmul(self, x, shape):
        kind, count = self.pick("right", "right", "left", "self"), self.pick(1, 5, 16)
        if kind == "right":
            return self.op("MatMul", x, self.weights(shape[-1], count, fan_in=shape[-1]))
        if kind == "left":
            return self.op("MatMul", self.weights(count, shape[-2], fan_in=shape[-2]), x)
        order = [*range(len(shape) - 2), len(shape) - 1, len(shape) - 2]
        return self.op("MatMul", x, self.op("Transpose", x, perm=order))

    def pool(self, x, shape):
        _, _, _, _ = shape
        window = {"kernel_shape": [3, 3], "pads": [1] * 4, "strides": [self.pick(1, 2)] * 2}
        return self.op(self.pick("MaxPool", "AveragePool"), x, **window)

    def activation(self, x, shape):
        kind = self.pick("PRelu", "PRelu", "PRelu", "Relu", "Tanh", "Erf", "Atan", "Softplus")
        if kind == "PRelu":
            extents = self.pick([1], [shape[1]] + [1] * len(shape[2:]))
            return self.op(kind, x, self.weights(*extents))
        return self.op(kind, x)

    def scale(self, x, shape):
        if self.pick(True, False):
            variance = self.builder.constant(self.rng.uniform(0.5, 2, shape[1]))
            statistics = [self.weights(shape[1]) for _ in range(3)]
            return self.op("BatchNormalization", x, *statistics, variance)
        extents = [self.pick(1, 1, extent) for extent in shape][self.pick(0, 1, 4) :]
        operands = [x, self.weights(*extents)][:: self.pick(1, -1)]
        return self.op(self.pick("Mul", "Mul", "Add", "Sub"), *operands)

    def binary(self, x, shape):
        alike = [name for name, shapes in self.shapes.items() if shapes == self.shapes[x]]
        other = self.pick(*self.pick(alike, list(self.shapes)))
        return self.op(self.pick("Add", "Add", "Mul", "Sub", "Max"), x, other)

    def concat(self, x, shape):
        axis = self.pick(1, int(self.rng.integers(len(shape))))

        def rest(name):
            return [(len(size), size[:axis], size[axis + 1 :]) for size in self.shapes[name]]

        alike = [name for name in self.shapes if rest(name) == rest(x)]
        others = [self.pick(*alike) for _ in range(self.pick(1, 2))]
        return self.op("Concat", *others, x, axis=axis)

    def slice(self, x, shape):
        axis = self.rng.integers(len(shape))
        start, end, step = self.pick(
            (1, END, 1), (0, -1, 1), (0, END, 2), (-1, -END, -1), (0, 1, 1)
        )
        if self.rng.random() < 0.2:
            return self.op("Gather", x, self.ints(-1, 0, 0), axis=int(axis))
        return self.op("Slice", x, *(self.ints(value) for value in (start, end, axis, step)))

    def transpose(self, x, shape):
        order = self.pick([0, 2, 3, 1], [0, 3, 1, 2], self.rng.permutation(max(len(shape), 1)))
        return self.op("Transpose", x, perm=list(order))

    def reshape(self, x, shape):
        if len(shape) == 4 and self.pick(True, False):  # ShuffleNet's channel shuffle.
            groups = self.op("Reshape", x, self.ints(0, 2, shape[1] // 2, -1))
            shuffled = self.op("Transpose", groups, perm=[0, 2, 1, 3])
            return self.op("Reshape", shuffled, self.op("Shape", x))
        target = self.pick([0, -1], [0, 0, -1], [0, -1, 1, 1], [0, 0, -1, 1], [-1], [1, 1, 0, -1])
        return self.op("Reshape", x, self.ints(*target))

    def pad(self, x, shape):
        pads = self.ints(*(self.pick(0, 0, int(axis > 0)) for axis in [*range(len(shape))] * 2))
        if self.pick(True, False):
            return self.op("Pad", x, pads, mode=self.pick("edge", "reflect"))
        return self.op("Pad", x, pads, self.builder.constant(self.pick(0, 0, 1.5)))

    def upsample(self, x, shape):
        kind = self.pick("Resize", "DepthToSpace", "Expand")
        if kind == "Resize":
            scales = self.builder.constant([1, 1, 2, 2])
            return self.op(kind, x, "", scales, mode=self.pick("nearest", "linear"))
        if kind == "DepthToSpace":
            return self.op(kind, x, blocksize=2, mode=self.pick("DCR", "CRD"))
        ones = [max(extents) == 1 for extents in self.extents(x)]
        return self.op(kind, x, self.ints(*(3 if is_one else 1 for is_one in ones)))

    def stretch(self, x, shape):
        """Meets a new input, each of whose symbols is 1 in some runs."""
        symbols = [self.pick(1, f"s{len(self.shapes)}_{axis}") for axis in range(len(shape))]
        for run, size in zip(self.runs, self.shapes[x], strict=True):
            extents = [self.pick(1, extent if extent > 1 else 3) for extent in size]
            extents = [1 if name == 1 else n for name, n in zip(symbols, extents, strict=True)]
            run.append(self.rng.standard_normal(extents, np.float32))
        other, kind = self.builder.input(symbols), self.pick("Add", "Mul", "Expand", "MatMul")
        if kind == "MatMul":
            rows = self.op("ReduceMean", other, axes=[-2, -1])
            row = self.op("Mul", rows, self.weights(2, shape[-2], fan_in=shape[-2]))
            return self.op(kind, row, x)
        return self.op(kind, x, self.op("Shape", other) if kind == "Expand" else other)

    def drawn(self, low, high):
        """An integer of shape [1] that is computed from a new input, and differs by run."""
        for run in self.runs:
            run.append(self.rng.integers(low, high + 1, 1))
        return self.op("Neg", self.op("Neg", self.builder.input([1], np.int64)))

    def sized(self, x, shape):
        """An operator that takes a size from the data."""
        rank, axis = len(shape), int(self.rng.integers(len(shape)))

        def among(usual, value):
            parts = [value if a == axis else self.ints(usual) for a in range(rank)]
            return self.op("Concat", *parts, axis=0)

        kind = self.pick("Tile", "Pad", "Slice", "Reshape", "Resize", "Range", "Fill", "TopK")
        if kind == "Tile":
            return self.op(kind, x, among(1, self.drawn(1, 3)))
        if kind == "Pad":
            pads = [among(0, self.drawn(-1, 2)) for _ in range(2)]
            return self.op(kind, x, self.op("Concat", *pads, axis=0))
        if kind == "Slice":
            step = self.pick(self.ints(1), self.ints(-1), self.drawn(1, 2))
            ends = self.pick(self.ints(END), self.ints(-END), self.drawn(-3, 5))
            return self.op(kind, x, self.drawn(-3, 1), ends, self.ints(axis), step)
        if kind == "Reshape":
            target = self.op("Concat", self.drawn(0, 1), self.drawn(-1, -1), axis=0)
            return self.op(kind, x, target)
        if kind == "Resize":
            halves = self.op("Cast", among(2, self.drawn(2, 5)), to=onnx.TensorProto.FLOAT)
            return self.op(kind, x, "", self.op("Div", halves, self.builder.constant(2)))
        if kind == "TopK":
            name = self.op(kind, x, self.drawn(1, 2), axis=axis)
            self.builder.graph.node[-1].output.append(f"{name}_positions")
            return name
        if kind == "Range":
            least = min(self.extents(x)[axis])
            start, step = (self.builder.constant(value, np.int64) for value in (0, 1))
            limit = self.op("Squeeze", self.drawn(1, least))
            return self.op("Gather", x, self.op(kind, start, limit, step), axis=axis)
        extents = self.op("Mul", self.op("Shape", x), among(1, self.drawn(0, 2)))
        return self.op("Concat", x, self.op("ConstantOfShape", extents), axis=axis)

    def reduce(self, x, shape):
        axes = self.pick([1], [2, 3], [-1], list(range(max(len(shape), 1))))
        kind = self.pick("Mean", "Mean", "Max", "Min", "L1", "L2", "LogSumExp", "SumSquare")
        y = self.op(f"Reduce{kind}", x, axes=axes, keepdims=self.pick(1, 1, 0))
        return self.op(self.pick("Sub", "Mul"), x, y) if self.rng.random() < 0.3 else y

    def axis(self, shape):
        return self.pick(-1, int(self.rng.integers(len(shape))))

    def normalize(self, x, shape):
        kind = self.pick("Softmax", "Softmax", "LogSoftmax", "Layer", "Layer", "Instance", "LRN")
        axis = self.axis(shape)
        # A small epsilon would magnify the rounding of a row that is nearly constant.
        if kind == "Layer":
            parameters = [self.weights(*shape[axis:]) for _ in range(self.pick(1, 2))]
            return self.op("LayerNormalization", x, *parameters, axis=axis, epsilon=0.1)
        if kind == "Instance":
            parameters = [self.weights(shape[1]) for _ in range(2)]
            return self.op("InstanceNormalization", x, *parameters, epsilon=0.1)
        if kind == "LRN":
            return self.op(kind, x, size=3, alpha=0.3)
        return self.op(kind, x, axis=axis)

    def order(self, x, shape):
        axis = self.axis(shape)
        if self.pick(True, False):
            options = {"exclusive": self.pick(0, 1), "reverse": self.pick(0, 1)}
            return self.op("CumSum", x, self.builder.constant(axis, np.int64), **options)
        # Only the values are used, since rounding may swap the positions of near ties.
        name = self.op("TopK", x, self.ints(self.pick(1, 2)), axis=axis, largest=self.pick(0, 1))
        self.builder.graph.node[-1].output.append(f"{name}_positions")
        return name

    def index(self, x, shape):
        kind = self.pick("GatherElements", "ScatterElements", "ScatterND", "Trilu", "GridSample")
        least = [min(extents) for extents in self.extents(x)]
        if kind == "Trilu":
            diagonal = self.builder.constant(self.pick(-1, 0, 1), np.int64)
            return self.op(kind, x, diagonal, upper=self.pick(0, 1))
        if kind == "GridSample":
            grid, padding = self.weights(shape[0], 3, 4, 2), self.pick("zeros", "reflection")
            return self.op(kind, x, grid, padding_mode=padding)
        if kind == "ScatterND":
            place = [self.rng.integers(-extent, extent) for extent in least[: self.pick(1, 2, 3)]]
            return self.op(kind, x, self.ints(place), self.weights(1, *shape[len(place) :]))
        axis = self.axis(shape)
        indices = self.ints(*self.rng.integers(-least[axis], least[axis], least))
        if kind == "GatherElements":
            return self.op(kind, x, indices, axis=axis)
        updates = self.op("GatherElements", x, indices, axis=axis)
        return self.op(kind, x, indices, updates, axis=axis, reduction=self.pick("none", "add"))

    def einsum(self, x, shape):
        labels = "abcdef"[: len(shape)]
        axis, result = self.axis(shape), "".join(self.rng.permutation([*labels, "z"]))
        equation = f"{labels},{labels[axis]}z->{result.replace(labels[axis], '')}"
        weights = self.weights(shape[axis], self.pick(1, 5), fan_in=shape[axis])
        return self.op("Einsum", x, weights, equation=equation)


def parameters(seed):
    return pytest.param(seed, marks=[pytest.mark.slow] if seed >= QUICK_COUNT else [])


@pytest.mark.parametrize("seed", [parameters(seed) for seed in range(COUNT)])
def test_random_graph(tools, seed):
    onnxruntime.set_default_logger_severity(4)
    case = RandomGraph(seed)
    model = tools.save(case.model)
    flags = FLAGS[seed % len(FLAGS)]
    print("fusec", model, *flags, *(run[0].shape for run in case.runs))  # Shown on failure.
    print(onnx.printer.to_text(onnx.GraphProto(node=case.model.graph.node)))
    artifact = tools.compile(model, "--target=cpu,cuda", "--arch=sm_80", *flags)
    rounded = tools.compile(model, "--target=cuda", "--arch=sm_80", "--precision=f16")
    for inputs in case.runs:
        expected = run_onnxruntime(model, inputs)
        interpreted = tools.interpret(model, inputs)
        assert_close(interpreted, expected)
        assert_close(tools.run(artifact, inputs, threads=2), interpreted)
        assert_close(tools.simulate(artifact, inputs), interpreted)
        outputs = tools.simulate(rounded, inputs)
        assert_close(outputs, expected, 0.05)
        assert_rounded_alike(outputs, tools.interpret(model, inputs, "f16"), "f16")
