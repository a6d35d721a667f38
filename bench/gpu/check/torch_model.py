"""Builds the PyTorch side from a packed ONNX graph, with one PyTorch call for each node."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.nn import functional

from .cases import Array, Json

Tensor = Any
Operation = Callable[..., Tensor]
HALF_TYPES = {"f16": torch.float16, "bf16": torch.bfloat16}


def _padding(node: Json, shape: Sequence[int], kernel: Sequence[int]) -> list[int]:
    """Top, left, bottom, right."""
    if node.get("auto_pad") != "SAME_UPPER":
        return list(node.get("pads", [0] * 4))
    axes = zip(shape[2:], kernel, node["strides"], strict=True)
    totals = [max(0, (math.ceil(n / step) - 1) * step + k - n) for n, k, step in axes]
    return [total // 2 for total in totals] + [total - total // 2 for total in totals]


def _conv(node: Json, x: Tensor, w: Tensor, *_: Tensor) -> Operation:
    top, left, bottom, right = _padding(node, x.shape, w.shape[2:])
    stride, dilation, group = node.get("strides", 1), node.get("dilations", 1), node.get("group", 1)
    if (top, left) == (bottom, right):
        return lambda x, w, b=None: torch.conv2d(x, w, b, stride, (top, left), dilation, group)
    return lambda x, w, b=None: torch.conv2d(
        functional.pad(x, (left, right, top, bottom)), w, b, stride, 0, dilation, group
    )


def _max_pool(node: Json, x: Tensor) -> Operation:
    kernel, stride = node["kernel_shape"], node["strides"]
    top, left, bottom, right = _padding(node, x.shape, kernel)
    ceil = (top, left) != (bottom, right)  # One more pixel at the end needs no padded copy.
    return lambda x: torch.max_pool2d(x, kernel, stride, (top, left), 1, ceil)


def _pad(node: Json, x: Tensor) -> Operation:
    pads = [node["pads"][axis + end] for axis in reversed(range(x.ndim)) for end in (0, x.ndim)]
    return lambda x: functional.pad(x, pads)


def _reshape(node: Json, x: Tensor, shape: Tensor) -> Operation:
    extents = [extent or x.shape[axis] for axis, extent in enumerate(shape.tolist())]
    return lambda x, _: x.reshape(extents)


def _resize(node: Json, *operands: Tensor) -> Operation:
    scales = operands[-1].tolist()[2:]
    return lambda x, *_: functional.interpolate(x, scale_factor=scales)


# Each takes a node and example operands. They cover the suite's uses, and no more: what PyTorch
# computes is checked against the expected outputs too.
BUILDERS: dict[str, Callable[..., Operation]] = {
    "Add": lambda *_: torch.add,
    "BatchNormalization": lambda node, *_: (
        lambda x, scale, bias, mean, variance: functional.batch_norm(
            x, mean, variance, scale, bias, eps=node.get("epsilon", 1e-5)
        )
    ),
    "Conv": _conv,
    "ConvTranspose": lambda node, *_: (
        lambda x, w, b=None: torch.conv_transpose2d(
            x, w, b, node["strides"], node["pads"][:2], node.get("output_padding", 0)
        )
    ),
    "DepthToSpace": lambda node, *_: lambda x: torch.pixel_shuffle(x, node["blocksize"]),
    "Flatten": lambda *_: lambda x: x.flatten(1),
    "Gemm": lambda node, *_: (
        functional.linear if node.get("transB") else lambda x, w, b: torch.addmm(b, x, w)
    ),
    "MatMul": lambda *_: torch.matmul,
    "MaxPool": _max_pool,
    "PRelu": lambda *_: torch.prelu,
    "Pad": _pad,
    "Reshape": _reshape,
    "Resize": _resize,
    "Softmax": lambda node, *_: lambda x: torch.softmax(x, node["axis"]),
    "Transpose": lambda node, *_: lambda x: x.permute(node["perm"]),
}


class TorchModel:
    """Its inputs and weights are on the device beforehand, in the type and layout asked for."""

    def __init__(
        self, graph: Json, values: dict[str, Array], device: str, precision: str, layout: Any
    ) -> None:
        dtype = HALF_TYPES.get(precision, torch.float32)

        def place(x: Tensor) -> Tensor:
            x = x.to(device, dtype) if x.is_floating_point() else x
            return x.clone(memory_format=layout) if x.ndim == 4 else x

        self.outputs = graph["outputs"]
        self.given = {name: place(torch.from_numpy(value)) for name, value in values.items()}
        self.steps = []
        examples = dict(self.given)
        for node in graph["nodes"]:
            names, result = node["inputs"], node["output"]
            if node["op"] == "PRelu":
                examples[names[1]] = self.given[names[1]] = self.given[names[1]].flatten()
            operands = [examples[name] for name in names]
            operation = BUILDERS[node["op"]](node, *operands)
            examples[result] = operation(*operands)
            if node["op"] == "Transpose" and names[0] in self.given:
                examples[result] = self.given[result] = place(examples[result])
            else:
                self.steps.append((operation, names, result))

    def __call__(self) -> list[Tensor]:
        values = dict(self.given)
        for operation, names, result in self.steps:
            values[result] = operation(*[values[name] for name in names])
        return [values[name] for name in self.outputs]


def capture(model: Callable[[], list[Tensor]]) -> tuple[Any, list[Tensor]]:
    """A CUDA graph of the model, and the tensors that it writes."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        model()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outputs = model()
    return graph, outputs
