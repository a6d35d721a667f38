"""ONNX's backend interface, on compiled code. Needs the `onnx` package."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import helper
from onnx.backend import base

from ._errors import CompileError, InputError, NoDeviceError
from ._placement import choose_target
from ._session import InferenceSession

__all__ = ["PreparedModel", "prepare", "run_model", "run_node", "supports_device"]

Inputs = Sequence[ArrayLike] | Mapping[str, ArrayLike] | NDArray[Any]
Outputs = tuple[NDArray[Any], ...]

_KEPT_VARIANTS = 16

# Each input's name and shape; and each bound one's name, type and bytes.
_Shapes = tuple[tuple[str, tuple[int, ...]], ...]
_Values = tuple[tuple[str, np.dtype[Any], bytes], ...]


class PreparedModel(base.BackendRep):
    """A model that is compiled at once, if that can be done without its inputs.

    Otherwise `run` compiles it for their shapes and for the values that must be constants, such as
    axes, and again whenever those are new.
    """

    def __init__(self, model: onnx.ModelProto, device: str, **options: Any) -> None:
        graph = model.graph
        stored = {tensor.name for tensor in graph.initializer}
        stored |= {tensor.values.name for tensor in graph.sparse_initializer}
        inputs = [value for value in graph.input if value.name not in stored]
        self._names = [value.name for value in inputs]
        self._outputs = base.namedtupledict("Outputs", [value.name for value in graph.output])
        self._bound: frozenset[str] = frozenset()

        compile_model = functools.partial(
            InferenceSession, model.SerializeToString(), device=_device(device), **options
        )
        self._variant = functools.lru_cache(_KEPT_VARIANTS)(
            functools.partial(_specialize, compile_model)
        )
        self._general: InferenceSession | None = None
        try:
            self._general = compile_model()
        except CompileError as error:
            if error.needs_constant is not None:
                self._bound = frozenset([error.needs_constant])
            elif not _has_open_shapes(inputs):
                raise

    def run(self, inputs: Inputs, **kwargs: Any) -> Outputs:
        """Takes the inputs in the graph's order or by name. The result is indexed either way."""
        feed = _by_name(inputs, self._names)
        if self._general:
            try:
                return self._outputs(*self._general.run(None, feed))
            except CompileError as error:  # It was waiting for shapes, and needs values too.
                if error.needs_constant is None:
                    raise
                self._general = None
        session = self._session_for(feed)
        taken = {value.name: feed[value.name] for value in session.get_inputs()}
        return self._outputs(*session.run(None, taken))

    def _session_for(self, feed: Mapping[str, ArrayLike]) -> InferenceSession:
        arrays = {name: np.asarray(value) for name, value in feed.items()}
        shapes = tuple((name, arrays[name].shape) for name in self._names)
        bound = self._bound
        while True:
            values = tuple(
                (name, arrays[name].dtype, arrays[name].tobytes()) for name in sorted(bound)
            )
            try:
                return self._variant(shapes, values)
            except CompileError as error:
                if error.needs_constant is None or error.needs_constant in bound:
                    raise
                self._bound = bound = bound | {error.needs_constant}


def supports_device(device: str) -> bool:
    """Whether this machine can run on "CPU", "CUDA" or "CUDA:N"."""
    try:
        choose_target(_device(device))
    except (ValueError, NoDeviceError):
        return False
    return True


def prepare(model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> PreparedModel:
    """Takes `threads` and `prelu_slope` as InferenceSession does, and ignores other keywords."""
    # ONNX's test runner passes its own settings along.
    options = {key: kwargs[key] for key in ("threads", "prelu_slope") if key in kwargs}
    return PreparedModel(model, device, **options)


def run_model(
    model: onnx.ModelProto, inputs: Inputs, device: str = "CPU", **kwargs: Any
) -> Outputs:
    """Prepares the model and runs it once."""
    return prepare(model, device, **kwargs).run(inputs)


def run_node(
    node: onnx.NodeProto,
    inputs: Inputs,
    device: str = "CPU",
    outputs_info: object = None,
    **kwargs: Any,
) -> Outputs:
    """Runs one node, of the opset `opset_version` or else the newest. Ignores `outputs_info`."""
    given = _by_name(inputs, [name for name in node.input if name])
    feed = {name: np.asarray(value) for name, value in given.items()}
    graph = helper.make_graph(
        [node],
        node.op_type,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feed.items()
        ],
        [onnx.ValueInfoProto(name=name) for name in node.output if name],
    )
    opset = helper.make_opsetid("", kwargs.get("opset_version", onnx.defs.onnx_opset_version()))
    return run_model(helper.make_model(graph, opset_imports=[opset]), feed, device, **kwargs)


def _device(device: str) -> str:
    if device != "CPU" and device.partition(":")[0] != "CUDA":
        raise ValueError(f"device is {device!r}, but must be CPU, CUDA or CUDA:N")
    return device.lower()


def _has_open_shapes(inputs: Sequence[onnx.ValueInfoProto]) -> bool:
    """Whether the inputs are tensors, and fixing their shapes would tell the compiler more."""
    tensors = [value.type.tensor_type for value in inputs if value.type.HasField("tensor_type")]
    return len(tensors) == len(inputs) and any(
        not tensor.HasField("shape")
        or any(not dim.HasField("dim_value") or dim.dim_value < 0 for dim in tensor.shape.dim)
        for tensor in tensors
    )


def _by_name(inputs: Inputs, names: Sequence[str]) -> Mapping[str, ArrayLike]:
    if isinstance(inputs, Mapping):
        if inputs.keys() != set(names):
            raise InputError(f"the inputs are {list(inputs)}, but the model takes {names}")
        return inputs
    values = [inputs] if isinstance(inputs, np.ndarray) else inputs
    if len(values) != len(names):
        raise InputError(f"there are {len(values)} inputs, but the model takes {names}")
    return dict(zip(names, values, strict=True))


def _specialize(
    compile_model: functools.partial[InferenceSession], shapes: _Shapes, values: _Values
) -> InferenceSession:
    free = dict(shapes)
    constants = {
        name: np.frombuffer(data, dtype).reshape(free.pop(name)) for name, dtype, data in values
    }
    return compile_model(shapes=free, constants=constants)
