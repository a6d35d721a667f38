"""The notation of cases.py, and the models and inputs that it stands for.

    op("Conv", real("N=1 3 H=224 W=224"), weights("64 3 7 7"), strides=[2, 2])

is a model of one node. Its input is [1,3,224,224] in the fixed form, and [N,3,H,W] in the symbolic.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnx
from numpy.typing import DTypeLike, NDArray
from onnx import helper, numpy_helper

# ONNX Runtime is slow to register kernels for new opsets, so only new operators get the second.
OPSET, NEWER_OPSET, IR_VERSION = 21, 23, 10

Array: TypeAlias = NDArray[Any]
Draw: TypeAlias = Callable[[np.random.Generator, tuple[int, ...]], Array]
# A number or a list is a constant of int64 or float32, and None an input that is left out.
Operand: TypeAlias = "Op | Tensor | np.generic | float | Sequence[float] | None"


@dataclass(frozen=True, eq=False)
class Tensor:
    dims: str  # Such as "N=8 64": an axis with a name is symbolic in the symbolic form.
    draw: Draw
    dtype: DTypeLike = np.float32
    constant: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(int(dim.rpartition("=")[2]) for dim in self.dims.split())

    @property
    def symbolic_shape(self) -> list[int | str]:
        return [dim.partition("=")[0] if "=" in dim else int(dim) for dim in self.dims.split()]


@dataclass(frozen=True, eq=False)
class Op:
    kind: str  # After its domain, if it has one: "com.microsoft.MatMulNBits".
    operands: Sequence[Operand]
    attributes: Mapping[str, Any]
    outputs: int
    # Of each output's largest magnitude. By default, integers are exact and floats nearly so.
    tolerance: float | None = None
    random: bool = False  # Then only the outputs' means and deviations can agree.

    def within(self, tolerance: float) -> "Op":
        return replace(self, tolerance=tolerance)

    def noisy(self) -> "Op":
        return replace(self, random=True)


def op(kind: str, *operands: Operand, outputs: int = 1, **attributes: Any) -> Op:
    return Op(kind, operands, attributes, outputs)


def real(dims: str, low: float = -1, high: float = 1, dtype: DTypeLike = np.float32) -> Tensor:
    return Tensor(dims, lambda rng, shape: rng.uniform(low, high, shape), dtype)


def whole(dims: str, end: int, start: int = 0, dtype: DTypeLike = np.int64) -> Tensor:
    return Tensor(dims, lambda rng, shape: rng.integers(start, end, shape), dtype)


def mask(dims: str, density: float = 0.5) -> Tensor:
    return Tensor(dims, lambda rng, shape: rng.random(shape) < density, np.bool_)


def constant(tensor: Tensor) -> Tensor:
    return replace(tensor, constant=True)


def weights(dims: str) -> Tensor:
    """Small enough that a recurrent layer doesn't amplify its rounding errors."""
    return constant(real(dims, -0.1, 0.1))


class Builder:
    """Builds one form of a case. Both forms draw the same values."""

    def __init__(self, case: Op, symbolic: bool) -> None:
        self.symbolic = symbolic
        self.rng = np.random.default_rng(0)
        self.inputs: dict[str, Array] = {}
        self.opsets = {"": OPSET}
        self.graph = onnx.GraphProto(name=case.kind)
        self.graph.output.extend(onnx.ValueInfoProto(name=name) for name in self.add_node(case))

    def model(self) -> onnx.ModelProto:
        opsets = [helper.make_opsetid(*item) for item in self.opsets.items()]
        model = helper.make_model(self.graph, opset_imports=opsets, ir_version=IR_VERSION)
        return onnx.shape_inference.infer_shapes(model)  # For the outputs' types.

    def save(self, folder: Path) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        onnx.save(self.model(), folder / "model.onnx")
        return folder / "model.onnx"

    def add_node(self, node: Op) -> list[str]:
        domain, _, kind = node.kind.rpartition(".")
        if domain:
            self.opsets[domain] = 1
        elif not onnx.defs.has(kind, OPSET):
            self.opsets[""] = NEWER_OPSET
        inputs = list(map(self.add_operand, node.operands))
        name = f"{kind.lower()}{len(self.graph.node)}"
        outputs = [f"{name}_{number}" for number in range(node.outputs)]
        proto = helper.make_node(kind, inputs, outputs, name, domain=domain, **node.attributes)
        self.graph.node.append(proto)
        return outputs

    def add_operand(self, operand: Operand) -> str:
        if operand is None:
            return ""
        if isinstance(operand, Op):
            return self.add_node(operand)[0]
        if isinstance(operand, np.generic):
            return self.add_constant(np.asarray(operand))
        if not isinstance(operand, Tensor):
            values = np.asarray(operand)
            return self.add_constant(values.astype("f4") if values.dtype.kind == "f" else values)
        values = np.ascontiguousarray(operand.draw(self.rng, operand.shape), operand.dtype)
        if operand.constant:
            return self.add_constant(values)
        name = f"x{len(self.inputs)}"
        self.inputs[name] = values
        element = helper.np_dtype_to_tensor_dtype(values.dtype)
        shape = operand.symbolic_shape if self.symbolic else operand.shape
        self.graph.input.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def add_constant(self, values: Array) -> str:
        name = f"constant{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(values, name))
        return name
