"""Networks for frames of any size, with seeded random weights."""

from itertools import pairwise

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSET, IR_VERSION = 17, 8


class Builder:
    def __init__(self, channels: int) -> None:
        shape: list[int | str] = [1, channels, "height", "width"]
        image = helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, shape)
        self.graph = onnx.GraphProto(name="network", input=[image])
        self.rng = np.random.default_rng(0)

    def constant(self, values: np.typing.ArrayLike) -> str:
        name = f"constant{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(values, np.float32), name))
        return name

    def op(self, kind: str, *inputs: str, **attributes: int | str | list[int]) -> str:
        name = f"{kind.lower()}{len(self.graph.node)}"
        node = helper.make_node(kind, inputs, [name], name)
        node.attribute.extend(helper.make_attribute(*item) for item in attributes.items())
        self.graph.node.append(node)
        return name

    def weights(self, *shape: int, terms: int) -> str:
        return self.constant(self.rng.normal(0, (2 / terms) ** 0.5, shape))

    def conv(self, x: str, before: int, after: int, size: int = 3) -> str:
        weights = self.weights(after, before, size, size, terms=before * size * size)
        return self.op("Conv", x, weights, self.weights(after, terms=200), pads=[size // 2] * 4)

    def model(self, output: str) -> onnx.ModelProto:
        self.graph.output.append(onnx.ValueInfoProto(name=output))
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model(self.graph, opset_imports=opsets, ir_version=IR_VERSION)


def srvgg_compact(features: int = 64, convs: int = 16, scale: int = 4) -> onnx.ModelProto:
    """The zoo's upscaler, whose export has a fixed size."""
    b, x = Builder(3), "image"
    for before in [3] + [features] * convs:
        x = b.op("PRelu", b.conv(x, before, features), b.constant(np.full((features, 1, 1), 0.25)))
    x = b.op("DepthToSpace", b.conv(x, features, 3 * scale**2), blocksize=scale, mode="CRD")
    scales = b.constant([1, 1, scale, scale])
    return b.model(b.op("Add", x, b.op("Resize", "image", "", scales, mode="nearest")))


def unet(widths: tuple[int, ...] = (32, 64, 128, 256)) -> onnx.ModelProto:
    """Two 3x3 layers at each level. The image's sides are multiples of 8."""
    b = Builder(3)

    def block(x: str, before: int, after: int) -> str:
        return b.op("Relu", b.conv(b.op("Relu", b.conv(x, before, after)), after, after))

    skips = [block("image", 3, widths[0])]
    for before, after in pairwise(widths):
        pooled = b.op("MaxPool", skips[-1], kernel_shape=[2, 2], strides=[2, 2])
        skips.append(block(pooled, before, after))
    x = skips.pop()
    for before, after in pairwise(reversed(widths)):
        x = b.op("ConvTranspose", x, b.weights(before, after, 2, 2, terms=before), strides=[2, 2])
        x = block(b.op("Concat", skips.pop(), x, axis=1), 2 * after, after)
    return b.model(b.conv(x, widths[0], 3, size=1))
