"""ONNX Runtime's OrtValue and IOBinding, as holders of arrays and DLPack tensors."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _tensors
from ._errors import Error

ElementType = DTypeLike | int
"""NumPy's, or ONNX's number for it."""

_ONNX_NUMBERS = {kind: number for number, kind in _tensors.ONNX_TYPES.items()}


class OrtValue:
    """A tensor. Those that fusec allocates are in host memory, whichever device is named."""

    def __init__(self, tensor: Any) -> None:
        self._tensor = tensor
        self._type, self._shape, self._device = _tensors.describe(tensor)

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: NDArray[Any], device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        """Shares the array's memory for "cpu", and else copies it."""
        convert = np.asarray if _card(device_type, device_id) is None else np.array
        return cls(convert(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: ElementType,
        device_type: str = "cpu",
        device_id: int = 0,
    ) -> "OrtValue":
        _card(device_type, device_id)  # Checks the spelling.
        return cls(np.zeros(shape, _tensors.numpy_type(_type_name(element_type))))

    @classmethod
    def from_dlpack(cls, data: object, /) -> "OrtValue":
        """Shares the memory of an object that has `__dlpack__`, on any device."""
        if not hasattr(data, "__dlpack__"):
            raise TypeError(f"from_dlpack takes the tensor itself, not a {type(data).__name__}")
        return cls(data)

    def shape(self) -> list[int]:
        return list(self._shape)

    def data_type(self) -> str:
        return _tensors.onnx_type(self._type)

    def element_type(self) -> int:
        return _ONNX_NUMBERS[_type_name(self._type)]

    def tensor_size_in_bytes(self) -> int:
        return math.prod(self._shape) * _tensors.numpy_type(self._type).itemsize

    def device_name(self) -> str:
        return self._device.partition(":")[0]

    def data_ptr(self) -> int:
        return _tensors.address_of(self._tensor)

    def has_value(self) -> bool:
        return True

    def is_tensor(self) -> bool:
        return True

    def numpy(self) -> NDArray[Any]:
        """A view of the elements."""
        if self._device != "cpu":
            raise Error(f"the tensor is on {self._device}: copy it with the library that made it")
        return _tensors.to_numpy(self._tensor, writable=True)

    def update_inplace(self, data: "NDArray[Any] | OrtValue") -> None:
        """Takes the elements of a tensor of the same type and size."""
        np.copyto(self.numpy(), np.reshape(np.asarray(data), self._shape), casting="no")

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **options: object) -> object:
        return self._tensor.__dlpack__(**options)

    def __dlpack_device__(self) -> object:
        return self._tensor.__dlpack_device__()


class IOBinding:
    """The inputs of `run_with_iobinding`, and the outputs that it gives."""

    def __init__(self, session: object = None) -> None:
        self._inputs: dict[str, object] = {}
        self._places: dict[str, object] = {}  # None where each run makes a new array.
        self._results: dict[str, object] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue._tensor

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: ElementType,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """The memory at `buffer_ptr` must outlive the binding."""
        card = _card(device_type, device_id)
        self._inputs[name] = _tensors.at_address(buffer_ptr, _type_name(element_type), shape, card)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._places[name] = self._results[name] = ortvalue._tensor

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: ElementType | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without `buffer_ptr`, each run gives a new array in host memory."""
        card, place = _card(device_type, device_id), None
        if buffer_ptr is not None:
            if element_type is None or shape is None:
                raise ValueError("buffer_ptr needs an element_type and a shape")
            place = _tensors.at_address(buffer_ptr, _type_name(element_type), shape, card)
        self._places[name] = self._results[name] = place

    def get_outputs(self) -> list[OrtValue]:
        """In the order in which they were bound."""
        if any(result is None for result in self._results.values()):
            raise Error("there are no outputs yet: call run_with_iobinding first")
        return [OrtValue(result) for result in self._results.values()]

    def copy_outputs_to_cpu(self) -> list[NDArray[Any]]:
        return [value.numpy().copy() for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._places.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """Binding starts no copy, so there is nothing to wait for."""

    def synchronize_outputs(self) -> None:
        """A run returns only once its outputs are written."""


def _card(device_type: str, device_id: int) -> int | None:
    if device_type.lower() not in ("cpu", "cuda"):
        raise ValueError(f"device_type is {device_type!r}, but must be cpu or cuda")
    return device_id if device_type.lower() == "cuda" else None


def _type_name(element_type: ElementType) -> str:
    if isinstance(element_type, int):
        name = _tensors.ONNX_TYPES.get(element_type, "")
    else:
        name = np.dtype(element_type).name
    if name not in _ONNX_NUMBERS:
        raise ValueError(f"fusec has no tensors of the element type {element_type!r}")
    return name
