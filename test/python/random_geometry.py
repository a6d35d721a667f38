"""Draws the geometry of sliding-window layers, and works out their sizes."""

import math
from dataclasses import dataclass
from typing import NamedTuple

# Around the multiples of 4, 8 and 16 lanes, and far from them.
NARROW = (1, 2, 3)
CHANNELS = (*NARROW, 4, 5, 7, 8, 9, 10, 12, 15, 16, 17, 24, 28, 31, 32, 33, 48, 56, 64, 65, 96, 130)
WIDE = tuple(channels for channels in CHANNELS if channels >= 8)


class Axis(NamedTuple):
    """A window along one spatial axis."""

    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    begin: int = 0
    end: int = 0
    output_padding: int = 0

    @property
    def span(self):
        return (self.kernel - 1) * self.dilation + 1


@dataclass
class Layer:
    op_type: str
    axes: list[Axis]
    cin: int
    cout: int
    group: int = 1
    auto_pad: str = "NOTSET"
    ceil_mode: int = 0

    @property
    def is_pool(self):
        return self.op_type.endswith("Pool")

    @property
    def kernel(self):
        return [axis.kernel for axis in self.axes]

    def keeps_size(self):
        """Whether the output is as large as the input, whatever that is."""
        return all(self.output_size(i, n) == n for i in range(len(self.axes)) for n in (60, 61))

    def output_size(self, index, size):
        """Below 1 if the input is too small."""
        axis, same = self.axes[index], self.auto_pad.startswith("SAME")
        if size < 1:
            return 0
        if self.op_type == "ConvTranspose":
            full = (size - 1) * axis.stride + axis.span + axis.output_padding
            return size * axis.stride if same else full - axis.begin - axis.end
        if same:
            return math.ceil(size / axis.stride)
        room = size + axis.begin + axis.end - axis.span
        rounding = math.ceil if self.ceil_mode else math.floor
        return rounding(room / axis.stride) + 1 if room >= 0 else 0

    def output_sizes(self, sizes):
        return [self.output_size(index, size) for index, size in enumerate(sizes)]

    def work(self, sizes):
        """Multiply-adds for one image, with an allowance for storing each result."""
        outputs = math.prod(self.output_sizes(sizes))
        pixels = math.prod(sizes) if self.op_type == "ConvTranspose" else outputs
        depth = math.prod(self.kernel) * self.cin // self.group
        return self.cout * (pixels * depth + 30 * outputs)

    def attributes(self):
        attributes = {"kernel_shape": self.kernel, "strides": [a.stride for a in self.axes]}
        if self.auto_pad == "NOTSET":
            attributes["pads"] = [a.begin for a in self.axes] + [a.end for a in self.axes]
        else:
            attributes["auto_pad"] = self.auto_pad
        if any(a.dilation > 1 for a in self.axes):
            attributes["dilations"] = [a.dilation for a in self.axes]
        if self.op_type == "ConvTranspose":
            attributes["output_padding"] = [a.output_padding for a in self.axes]
        return attributes | (
            {"ceil_mode": self.ceil_mode} if self.is_pool else {"group": self.group}
        )


def draw_grouping(rng, cin):
    """The number of output channels and of groups."""
    kind = rng.choices(["dense", "narrow", "depthwise", "multiplier", "grouped"], [9, 2, 4, 1, 4])[
        0
    ]
    divisors = [n for n in range(2, cin) if cin % n == 0]
    if kind == "depthwise":
        return cin, cin
    if kind == "multiplier":
        return cin * rng.choice([2, 3]), cin
    if kind == "grouped" and divisors:
        group = rng.choice(divisors[:4])
        return group * rng.choice([1, 2, 3, 4, 8, 11, 16, 20]), group
    return rng.choice(NARROW if kind == "narrow" else CHANNELS), 1


def draw_auto_pad(rng, rank):
    """Axes and an auto_pad mode. ONNX Runtime takes no dilation with SAME."""
    kernels = [rng.randint(1, 5 if rank < 3 else 3) for _ in range(rank)]
    axes = [Axis(kernel, rng.randint(1, min(kernel, 3))) for kernel in kernels]
    return axes, rng.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])


def draw_conv(rng, rank, cin):
    cout, group = draw_grouping(rng, cin)
    kind = rng.choices(["pointwise", "usual", "auto_pad", "odd"], [3, 7, 2, 6])[0]
    auto_pad = "NOTSET"
    if kind == "pointwise":
        axes = [Axis(stride=rng.choice([1, 1, 1, 2]))] * rank
    elif kind == "usual":
        kernel = rng.choice([3, 3, 3, 5, 7]) if rank < 3 else 3
        pad = rng.choice([kernel // 2, kernel // 2, kernel // 2, 0])
        axes = [Axis(kernel, rng.choice([1, 1, 1, 2]), 1, pad, pad)] * rank
    elif kind == "auto_pad":
        axes, auto_pad = draw_auto_pad(rng, rank)
    else:
        axes = []
        for _ in range(rank):
            kernel = rng.randint(1, 5 if rank < 3 else 3)
            stride, dilation = rng.choice([1, 1, 2, 3, 4]), rng.choice([1, 1, 2, 3])
            # The largest of these pads leave some windows with no input at all.
            begin, end = (rng.choice([0, 0, 1, 2, 3, kernel * dilation + 1]) for _ in range(2))
            axes.append(Axis(kernel, stride, dilation, begin, end))
    return Layer("Conv", axes, cin, cout, group, auto_pad)


def draw_conv_transpose(rng, rank, cin):
    cout, group = draw_grouping(rng, cin)
    kind = rng.choices(["usual", "auto_pad", "odd"], [3, 1, 5])[0]
    auto_pad = "NOTSET"
    if kind == "usual":
        usual = [Axis(2, 2), Axis(3, 2, 1, 1, 1, 1), Axis(4, 2, 1, 1, 1), Axis(9, 3, 1, 4, 4, 2)]
        axes = [rng.choice(usual if rank < 3 else usual[:2])] * rank
    elif kind == "auto_pad":
        axes, auto_pad = draw_auto_pad(rng, rank)
    else:
        axes = []
        for _ in range(rank):
            # A kernel smaller than the stride leaves outputs that only the bias reaches.
            kernel, stride = rng.randint(1, 5 if rank < 3 else 3), rng.randint(1, 4)
            begin, end = (rng.choice([0, 0, 1, 2, kernel + 1]) for _ in range(2))
            dilation = rng.choice([1, 1, 1, 2, 3])
            axes.append(Axis(kernel, stride, dilation, begin, end, rng.randrange(stride)))
    return Layer("ConvTranspose", axes, cin, cout, group, auto_pad)


def draw_pool(rng, rank, cin):
    op_type = rng.choice(["MaxPool", "AveragePool"])
    if rng.random() < 0.2:
        axes, auto_pad = draw_auto_pad(rng, rank)
        return Layer(op_type, axes, cin, cin, cin, auto_pad)
    ceil_mode, axes = int(rng.random() < 0.3), []
    dilated = op_type == "MaxPool" and not ceil_mode and rng.random() < 0.2
    for _ in range(rank):
        kernel = rng.choice([1, 2, 2, 3, 3, 4])
        # Every window must hold some input: engines disagree about those that don't.
        stride = rng.randint(1, kernel if ceil_mode else 3)
        begin = rng.randrange(kernel)
        end = rng.randint(0, kernel - stride if ceil_mode else kernel - 1)
        axes.append(Axis(kernel, stride, 2) if dilated else Axis(kernel, stride, 1, begin, end))
    return Layer(op_type, axes, cin, cin, cin, ceil_mode=ceil_mode)


def smallest_input(layers, index):
    """The least size along one axis that leaves every layer some output."""

    def fits(size):
        for layer in layers:
            size = layer.output_size(index, size)
        return size >= 1

    return next(size for size in range(1, 10_000) if fits(size))


def total_work(layers, sizes):
    work = layers[0].cin * math.prod(sizes)
    for layer in layers:
        work += layer.work(sizes)
        sizes = layer.output_sizes(sizes)
    return work


def draw_3x3(rng, rank, cin):
    """What Winograd takes, with any padding and dilation."""
    pads = rng.choice([[1] * 4, [1] * 4, [0] * 4, [rng.randint(0, 3) for _ in range(4)]])
    dilations = rng.choice([[1, 1], [1, 1], [2, 2], [rng.randint(1, 4) for _ in range(2)]])
    axes = [Axis(3, 1, dilations[a], *pads[2 * a : 2 * a + 2]) for a in range(rank)]
    return Layer("Conv", axes, cin, rng.choice(WIDE))


def draw_pointwise(rng, rank, cin):
    return Layer("Conv", [Axis()] * rank, cin, rng.choice(CHANNELS))


def draw_depthwise(rng, rank, cin):
    kernel = rng.choice([3, 3, 5])
    begin, end = rng.choice([(kernel // 2, kernel // 2), (0, 1), (0, 0)])
    return Layer("Conv", [Axis(kernel, rng.choice([1, 1, 2]), 1, begin, end)] * rank, cin, cin, cin)
