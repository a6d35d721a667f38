"""The caller's arrays and DLPack tensors, as the kernels read and write them."""

import functools
import importlib
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._errors import Error, InputError

if TYPE_CHECKING:
    from ._runtime import Tensor

ONNX_TYPES = {
    1: "float32",
    10: "float16",
    11: "float64",
    16: "bfloat16",
    9: "bool",
    3: "int8",
    5: "int16",
    6: "int32",
    7: "int64",
    2: "uint8",
    4: "uint16",
    12: "uint32",
    13: "uint64",
}
"""The element types, by ONNX's numbers."""
_ONNX_TYPE_NAMES = {"float32": "float", "float64": "double"}  # The rest are NumPy's.

# DLPack's DLDataTypeCode and DLDeviceType. Pinned memory is the host's, and managed a card's.
_TYPE_FAMILIES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
_HOST_MEMORY, _CARD_MEMORY = (1, 3), (2, 13)
# DLPack's numbers for CUDA's default streams. It does not allow 0.
_LEGACY_STREAM, _PER_THREAD_STREAM = 1, 2


class TensorInfo(NamedTuple):
    name: str
    type: str
    shape: Sequence[int | str] | None
    """None if even the number of axes is open."""
    pixel_format: str | None = None


class Consumer(NamedTuple):
    """Where a run uses its tensors."""

    device: str
    stream: int
    """On a card, the CUDA stream in whose order it does."""


@functools.cache
def _tensor_class() -> "type[Tensor]":
    """Imported on first use, since the NumPy twins work without the native parts."""
    from ._runtime import Tensor

    return Tensor


class _Loan:
    """A DLPack tensor. NumPy's own import knows neither bfloat16 nor a card's memory."""

    def __init__(self, value: object, *, writable: bool = False) -> None:
        self.tensor, self.writable = _tensor_class()(value, writable), writable
        (code, bits, lanes), (memory, card), self.shape, self.strides, self.address = (
            self.tensor.layout()
        )
        if code not in _TYPE_FAMILIES or lanes != 1:
            raise TypeError(f"its elements are of DLPack's type {code}, with {lanes} lanes")
        if memory not in _HOST_MEMORY + _CARD_MEMORY:
            raise TypeError(f"its memory is on DLPack's device type {memory}")
        self.itemsize = bits // 8
        self.type = "bool" if _TYPE_FAMILIES[code] == "bool" else f"{_TYPE_FAMILIES[code]}{bits}"
        self.device = "cpu" if memory in _HOST_MEMORY else f"cuda:{card}"

    def is_dense(self) -> bool:
        dense_stride = 1
        for extent, stride in zip(self.shape[::-1], self.strides[::-1], strict=True):
            if extent != 1 and stride != dense_stride:
                return 0 in self.shape
            dense_stride *= extent
        return True

    def bits(self) -> NDArray[Any]:
        """A view of a host tensor's elements, without their type."""
        if 0 in self.shape:
            return np.empty(self.shape, f"V{self.itemsize}")
        self.__array_interface__ = {
            "version": 3,
            "typestr": f"|V{self.itemsize}",
            "shape": self.shape,
            "strides": tuple(stride * self.itemsize for stride in self.strides),
            "data": (self.address, not self.writable),
        }
        return np.asarray(self)


def _has_pitch(info: TensorInfo, view: "NDArray[Any] | _Loan") -> bool:
    """Whether it is an image whose rows are dense, and start equally far apart, as a crop's do."""
    if not info.pixel_format or len(view.shape) != 4:
        return False
    _, height, width, channels = view.shape
    pitch = view.strides[1 if height > 1 else 0]
    axes = zip(view.shape, view.strides, (height * pitch, pitch, channels, 1), strict=True)
    is_even = all(extent == 1 or stride == wanted for extent, stride, wanted in axes)
    return is_even and pitch >= width * channels


def _is_dlpack(value: object) -> bool:
    return not isinstance(value, np.ndarray) and hasattr(value, "__dlpack__")


def describe(value: Any) -> tuple[str, tuple[int, ...], str]:
    """An array's or DLPack tensor's element type, shape, and device ("cpu" or "cuda:N")."""
    if _is_dlpack(value) and has_runtime():
        loan = _Loan(value)
        return loan.type, loan.shape, loan.device
    array = to_numpy(value)
    return array.dtype.name, array.shape, "cpu"


def onnx_type(kind: str) -> str:
    """The type of a tensor of such elements, as ONNX spells it."""
    return f"tensor({_ONNX_TYPE_NAMES.get(kind, kind)})"


def address_of(value: Any) -> int:
    """Where an array's or DLPack tensor's elements start."""
    return _Loan(value).address if _is_dlpack(value) else int(value.ctypes.data)


def at_address(address: int, kind: str, shape: Sequence[int], card: int | None) -> object:
    """A DLPack tensor on memory that the caller keeps alive."""
    from ._runtime import lend

    if min(shape, default=0) < 0 or (not address and 0 not in shape):
        raise InputError(f"there is no tensor of shape {tuple(shape)} at address {address}")
    family = kind.rstrip("0123456789")
    code = next(code for code, name in _TYPE_FAMILIES.items() if name == family)
    return lend(address, shape, code, int(kind.removeprefix(family) or 8), card)


def to_numpy(value: Any, *, writable: bool = False) -> NDArray[Any]:
    """A view of an array, or of a DLPack tensor in host memory."""
    if not _is_dlpack(value):
        return np.asarray(value)
    if not has_runtime():
        return np.from_dlpack(value)
    loan = _Loan(value, writable=writable)
    if loan.device != "cpu":
        raise TypeError(f"it is on {loan.device}, where NumPy can't read it")
    return loan.bits().view(numpy_type(loan.type))


@functools.cache
def has_runtime() -> bool:
    try:
        importlib.import_module("._runtime", __package__)
    except ImportError:
        return False
    return True


@functools.cache
def numpy_type(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        try:
            importlib.import_module("ml_dtypes")  # This adds the type to NumPy.
        except ImportError as error:
            raise Error("NumPy arrays of bfloat16 need `pip install ml_dtypes`") from error
    return np.dtype(name)


def readable(info: TensorInfo, value: Any, consumer: Consumer) -> "NDArray[Any] | Tensor":
    """An input of a run. Copies only what is laid out otherwise."""
    name, kind = info.name, info.type
    if _is_dlpack(value):
        loan = _borrow(f"input '{name}'", value, kind, consumer, writable=False)
        if (loan.is_dense() and loan.address % loan.itemsize == 0) or _has_pitch(info, loan):
            return loan.tensor
        if loan.device != "cpu":
            layout = "contiguous" + _or_a_crop(info)
            raise InputError(f"input '{name}' is on {loan.device}, so it must be {layout}")
        return loan.bits().copy()

    dtype = numpy_type(kind)
    # Python's lists and numbers have no element type of their own, and take the model's.
    untyped = type(value) in (list, tuple, bool, int, float)
    try:
        array: NDArray[Any] = np.asarray(value, dtype if untyped else None)
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(f"input '{name}' is not an array of {dtype}: {error}") from None
    flags = array.flags
    if array.dtype == dtype and ((flags.c_contiguous and flags.aligned) or _has_pitch(info, array)):
        return array
    if array.dtype.newbyteorder("=") != dtype:
        raise InputError(
            f"input '{name}' is {array.dtype}, but the model takes {dtype}; "
            f"convert it with .astype('{dtype}')"
        )
    return array.astype(dtype, order="C")


def writable(
    info: TensorInfo, value: Any, shape: tuple[int, ...] | None, consumer: Consumer
) -> "NDArray[Any] | Tensor":
    """The caller's place for an output, which must have `shape` if that is known."""
    what, kind = f"`out` for '{info.name}'", info.type
    place: NDArray[Any] | Tensor
    if _is_dlpack(value):
        loan = _borrow(what, value, kind, consumer, writable=True)
        place, given, is_usable = loan.tensor, loan.shape, loan.is_dense() or _has_pitch(info, loan)
    elif not isinstance(value, np.ndarray):
        raise InputError(f"{what} is a {type(value).__name__}, not an array or a DLPack tensor")
    elif value.dtype != numpy_type(kind):
        raise InputError(f"{what} is {value.dtype}, but must be {kind}")
    else:
        place, given = value, value.shape
        is_usable = value.flags.carray or (value.flags.writeable and _has_pitch(info, value))
    if shape is not None and given != shape:
        raise InputError(f"{what} has shape {given}, but the result's is {shape}")
    if not is_usable:
        raise InputError(f"{what} must be writable, aligned and C-contiguous{_or_a_crop(info)}")
    return place


def _or_a_crop(info: TensorInfo) -> str:
    return ", or a crop of an image that is" if info.pixel_format else ""


def shape_of(tensor: "NDArray[Any] | Tensor") -> tuple[int, ...]:
    """That of a result of `readable` or `writable`."""
    return tensor.shape if isinstance(tensor, np.ndarray) else tensor.layout()[2]


def _borrow(what: str, value: object, kind: str, consumer: Consumer, *, writable: bool) -> _Loan:
    device = consumer.device
    try:
        if device != "cpu" and _is_on_card(value, device):
            value = _export(value, consumer.stream or _LEGACY_STREAM)
        loan = _Loan(value, writable=writable)
    except (TypeError, ValueError, BufferError, RuntimeError) as error:
        raise InputError(f"{what} is unusable: {error}") from None
    if loan.type != kind:
        raise InputError(f"{what} is {loan.type}, but must be {kind}")
    if loan.device not in ("cpu", device):
        raise InputError(f"{what} is on {loan.device}, but the model runs on {device}")
    return loan


def _is_on_card(value: Any, device: str) -> bool:
    if not hasattr(value, "__dlpack_device__"):
        return _Loan(value).device == device
    memory, card = value.__dlpack_device__()
    return memory in _CARD_MEMORY and f"cuda:{card}" == device


def _export(value: Any, stream: int) -> object:
    """A card's tensor as a capsule. Its producer has `stream` wait for its own work on it."""
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        # PyTorch lends only the current card's tensors, only without a gradient, and not to the
        # per-thread stream, which waits for the legacy one anyway.
        with torch.cuda.device(value.device):
            stream = _LEGACY_STREAM if stream == _PER_THREAD_STREAM else stream
            return value.detach().__dlpack__(stream=stream)
    try:
        return value.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:  # It is older than DLPack 1.0.
        return value.__dlpack__(stream=stream)
