"""Seeded random networks whose layers need only nearby lines, for images or signals of any size."""

import random
from typing import NamedTuple

import numpy as np

from helpers import GraphBuilder

WIDTHS = (1, 3, 8, 12, 16, 20, 33)


class Tensor(NamedTuple):
    name: str
    channels: int


class LocalNetwork:
    """Every layer accepts a single pixel, and a block gives back the size that it takes."""

    def __init__(self, seed):
        self.rng, self.values = random.Random(seed), np.random.default_rng(seed)
        self.graph = GraphBuilder(opset=18)
        self.op, self.pick = self.graph.op, lambda *choices: self.rng.choice(choices)
        self.rank = self.pick(1, 2, 2, 2)
        self.outputs = []
        channels, batch = self.pick(*WIDTHS), self.pick(1, 1, 2, "N")
        lines = [1, 2, self.rng.randint(3, 9), self.rng.randint(10, 40), self.rng.randint(41, 130)]
        sizes = [[count, self.rng.randint(1, 14)][: self.rank] for count in lines]
        self.is_fixed = self.rng.random() < 0.2
        sizes = sizes[-1:] if self.is_fixed else sizes
        x = self.graph.input([batch, channels, *(sizes[0] if self.is_fixed else "HW"[: self.rank])])
        self.runs = []
        for size in sizes:
            shape = [self.pick(1, 3) if batch == "N" else batch, channels, *size]
            self.runs.append([self.values.standard_normal(shape, np.float32)])

        y = Tensor(x, channels)
        if self.rng.random() < 0.5:
            y = self.before_any_convolution(y)
        y = self.conv(self.conv(y))
        y = self.blocks(y, depth=2)
        for _ in range(self.pick(0, 1, 1, 2)):
            y = self.pick(self.shrink, self.enlarge, self.enlarge)(y)
        self.model = self.graph.model(*dict.fromkeys([y.name, *self.outputs]))

    def ints(self, *values):
        return self.graph.constant(values, np.int64)

    def weights(self, *shape, terms=1):
        return self.graph.constant(self.values.normal(0, terms**-0.5, shape))

    def each_axis(self, *choices):
        return [self.pick(*choices) for _ in range(self.rank)]

    def window(self, sizes, dilations):
        """Pads that keep the size at a stride of 1. They may all lie on one side."""
        spans = [(size - 1) * apart for size, apart in zip(sizes, dilations, strict=True)]
        before = [self.pick(span // 2, span // 2, 0, span) for span in spans]
        after = [span - pad for span, pad in zip(spans, before, strict=True)]
        return {"kernel_shape": sizes, "pads": before + after, "dilations": dilations}

    def conv(self, x, channels=None, stride=1):
        group = self.pick(1, 1, 1, x.channels) if channels in (None, x.channels) else 1
        channels = x.channels if group > 1 else channels or self.pick(*WIDTHS)
        sizes = self.pick([3] * self.rank, [3] * self.rank, [1] * self.rank, self.each_axis(2, 5))
        window, name = self.window(sizes, self.each_axis(1, 1, 1, 2, 3)), x.name
        if mode := self.pick(*[None] * 7, "edge"):
            pads = window.pop("pads")
            pads = [0, 0, *pads[: self.rank], 0, 0, *pads[self.rank :]]
            name = self.op("Pad", name, self.ints(*pads), mode=mode)
        depth = x.channels // group
        weights = self.weights(channels, depth, *sizes, terms=depth * np.prod(sizes))
        strides = [stride] * self.rank
        y = self.op(
            "Conv", name, weights, self.weights(channels), group=group, strides=strides, **window
        )
        return Tensor(
            self.op("PRelu", y, self.weights(channels, *[1] * self.rank, terms=9)), channels
        )

    def pool(self, x, stride=1):
        sizes = self.each_axis(2, 3, 3)
        window = self.window(sizes, [1] * self.rank) | {"strides": [stride] * self.rank}
        del window["dilations"]
        return Tensor(self.op(self.pick("MaxPool", "AveragePool"), x.name, **window), x.channels)

    def shrink(self, x):
        stride = self.pick(2, 2, 3)
        if self.pick(True, True, False):
            return self.pick(self.conv, self.pool)(x, stride=stride)
        axes = range(2, 2 + self.rank)
        limits = [self.ints(*[value] * self.rank) for value in (0, 2**62)]
        steps = self.ints(*[stride] * self.rank)
        return Tensor(self.op("Slice", x.name, *limits, self.ints(*axes), steps), x.channels)

    def enlarge(self, x, factor=None):
        factor, kind = factor or self.pick(2, 3), self.pick("transposed", "resize", "shuffle")
        if kind == "shuffle" and self.rank == 2:
            channels = self.pick(1, 3, 8)
            y = self.conv(x, channels * factor**2).name
            mode = self.pick("DCR", "CRD")
            return Tensor(self.op("DepthToSpace", y, blocksize=factor, mode=mode), channels)
        if kind == "resize":
            scales = self.graph.constant([1, 1, *[factor] * self.rank])
            return Tensor(self.op("Resize", x.name, "", scales, **self.resizing()), x.channels)
        group, pad = self.pick(1, 1, x.channels), self.pick(0, 1, 2)
        outputs, sizes = 1 if group > 1 else self.pick(*WIDTHS), [factor + 2 * pad] * self.rank
        weights = self.weights(x.channels, outputs, *sizes, terms=2 * x.channels // group)
        window = {"strides": [factor] * self.rank, "pads": [pad] * 2 * self.rank}
        y = self.op("ConvTranspose", x.name, weights, group=group, **window)
        return Tensor(y, outputs * group)

    def resizing(self):
        mode = self.pick("nearest", "linear", "linear", "cubic")
        transform = self.pick("half_pixel", "asymmetric", "align_corners")
        return {"mode": mode, "coordinate_transformation_mode": transform}

    def before_any_convolution(self, x):
        """Its tensors have their channels first."""
        scales = self.graph.constant([1, 1, *[2] * self.rank])
        y = self.op("Resize", self.op("Tanh", x.name), "", scales, **self.resizing())
        return self.pick(lambda y: y, lambda y: self.join(y, y))(Tensor(y, x.channels))

    def blocks(self, x, depth):
        for _ in range(self.pick(1, 2, 3) if depth == 2 else 1):
            simple = [self.conv, self.conv, self.pool, self.across_channels, self.whole_image]
            simple += [self.stack] * 2
            nested = [self.residual, self.dense, self.skip, self.skip] if depth else []
            block = self.pick(*simple, *nested)
            x = block(x, depth - 1) if block in nested else block(x)
            if self.rng.random() < 0.08:
                self.outputs.append(x.name)
        return x

    def stack(self, x):
        """Layers of one shape, whose tensors can share rooms."""
        size, earlier = self.pick(3, 3, 5), [x.name]
        for _ in range(self.rng.randint(3, 6)):
            shape = [x.channels, x.channels, *[size] * self.rank]
            weights = self.weights(*shape, terms=2 * np.prod(shape[1:]))
            y = self.op("Conv", earlier[-1], weights, pads=[size // 2] * 2 * self.rank)
            if self.pick(True, False):
                y = self.op("Add", y, self.pick(*earlier[-3:]))
            earlier.append(self.op("Tanh", y))
        return Tensor(earlier[-1], x.channels)

    def across_channels(self, x):
        kind = self.pick("softmax", "mean", "matmul")
        if kind == "softmax":
            return Tensor(self.op("Softmax", x.name, axis=1), x.channels)
        if kind == "mean":
            return Tensor(
                self.op("Sub", x.name, self.op("ReduceMean", x.name, self.ints(1))), x.channels
            )
        channels, last = self.pick(*WIDTHS), self.rank + 1
        y = self.op("Transpose", x.name, perm=[0, *range(2, last + 1), 1])
        y = self.op("MatMul", y, self.weights(x.channels, channels, terms=x.channels))
        return Tensor(self.op("Transpose", y, perm=[0, last, *range(1, last)]), channels)

    def whole_image(self, x):
        """It ends a group."""
        scaled = self.op("Mul", x.name, self.op("Tanh", self.op("GlobalMaxPool", x.name)))
        return self.conv(Tensor(scaled, x.channels))

    def residual(self, x, depth):
        y = self.conv(self.blocks(x, depth), x.channels)
        return Tensor(self.op("Add", x.name, y.name), x.channels)

    def join(self, a, b):
        return Tensor(self.op("Concat", a.name, b.name, axis=1), a.channels + b.channels)

    def dense(self, x, depth):
        return self.conv(self.join(x, self.conv(self.blocks(x, depth))))

    def skip(self, x, depth):
        """A level of a U-Net. What comes back up is cropped or resized to fit."""
        y = self.blocks(self.pick(self.conv, self.pool)(x, stride=2), depth)
        sides, axes = self.op("Shape", x.name, start=2), list(range(2, 2 + self.rank))
        if self.pick(True, False):
            name = self.op("Resize", y.name, "", "", sides, axes=axes, **self.resizing())
        else:
            y = self.enlarge(y, factor=2)
            name = self.op("Slice", y.name, self.ints(*[0] * self.rank), sides, self.ints(*axes))
        return self.conv(self.join(x, Tensor(name, y.channels)))
