"""fusec/runtime.h and a little of the CUDA driver, through ctypes."""

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from ctypes import POINTER, Structure, byref, c_char_p, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from .cases import Array

TYPES = dict(enumerate("f4 u1 i1 u2 i2 i4 i8".split(), 1)) | dict(
    enumerate("? f2 f8 u4 u8".split(), 9)
)
BFLOAT16 = np.dtype("V2")  # NumPy has no such type.
TYPE_CODES = {np.dtype(name): code for code, name in TYPES.items()} | {BFLOAT16: 16}


class NativeError(Exception):
    """A call of the runtime or the driver failed."""


class Tensor(Structure):
    _fields_ = (
        ("type", c_int64),
        ("rank", c_int64),
        ("dims", POINTER(c_int64)),
        ("data", c_void_p),
    )


class Output(Structure):
    _fields_ = (
        ("buffer", c_void_p),
        ("buffer_size", c_size_t),
        ("tensor", Tensor),
        ("size", c_size_t),
    )


class Options(Structure):
    _fields_ = (("struct_size", c_int64), ("threads", c_int64), ("device", c_char_p))


class StepInfo(Structure):
    _fields_ = (("struct_size", c_int64), ("kind", c_char_p), ("algorithm", c_char_p))


class Step(Structure):
    _fields_ = (
        ("index", c_int64),
        ("info", POINTER(StepInfo)),
        ("start_ns", c_int64),
        ("end_ns", c_int64),
    )


class Card:
    """A GPU, whose primary context becomes current."""

    def __init__(self, index: int) -> None:
        try:
            self.driver = ctypes.CDLL("libcuda.so.1")
        except OSError as error:
            raise NativeError(f"no NVIDIA driver: {error}") from None
        self.index = index
        self.simulated = hasattr(self.driver, "ptxsimReset")
        device, version, context = ctypes.c_int(), ctypes.c_int(), c_void_p()
        name, self.stream = ctypes.create_string_buffer(128), c_void_p()
        self.call("cuInit", 0)
        self.call("cuDriverGetVersion", byref(version))
        self.call("cuDeviceGet", byref(device), index)
        self.call("cuDeviceGetName", name, len(name), device)
        self.call("cuDevicePrimaryCtxRetain", byref(context), device)
        self.call("cuCtxSetCurrent", context)
        self.call("cuStreamCreate", byref(self.stream), 1)
        self.name = name.value.decode()
        self.cuda_version = f"{version.value // 1000}.{version.value % 1000 // 10}"

    def call(self, function: str, *arguments: Any) -> None:
        if code := getattr(self.driver, function)(*arguments):
            raise NativeError(f"{function} failed with error {code}")

    def allocate(self, arrays: Sequence[Array]) -> list[int]:
        """Device memory of the arrays' sizes."""
        addresses = [c_void_p() for _ in arrays]
        for address, array in zip(addresses, arrays, strict=True):
            self.call("cuMemAlloc_v2", byref(address), c_size_t(max(array.nbytes, 1)))
        return [address.value or 0 for address in addresses]

    @contextmanager
    def mirror(self, arrays: Sequence[Array]) -> Iterator[list[int]]:
        """The same, for a while."""
        addresses = self.allocate(arrays)
        yield addresses
        for address in addresses:
            self.call("cuMemFree_v2", c_void_p(address))

    def copy(self, direction: str, arrays: Sequence[Array], addresses: Sequence[int]) -> None:
        """Copies "HtoD" or "DtoH" in the order of `stream`, and waits."""
        for array, address in zip(arrays, addresses, strict=True):
            ends = [c_void_p(address), c_void_p(array.ctypes.data)]
            to, source = ends if direction == "HtoD" else reversed(ends)
            if size := c_size_t(array.nbytes):
                self.call(f"cuMemcpy{direction}Async_v2", to, source, size, self.stream)
        self.call("cuStreamSynchronize", self.stream)


class Session:
    """An artifact and one context for it."""

    def __init__(self, runtime: Path, artifact: Path, card: Card) -> None:
        self.library = ctypes.CDLL(str(runtime))
        self.error = ctypes.create_string_buffer(1024)
        self.model, self.context = c_void_p(), c_void_p()
        options = Options(ctypes.sizeof(Options), 0, f"cuda:{card.index}".encode())
        self.call("fusec_model_load", bytes(artifact), byref(self.model))
        self.call("fusec_context_create", self.model, byref(options), byref(self.context))

    def call(self, function: str, *arguments: Any) -> None:
        if getattr(self.library, function)(*arguments, self.error):
            raise NativeError(self.error.value.decode(errors="replace"))

    def close(self) -> None:
        self.library.fusec_context_free(self.context)
        self.library.fusec_model_free(self.model)

    def bind(
        self, inputs: Sequence[Array], outputs: Sequence[Array], addresses: Sequence[int] = ()
    ) -> tuple[Any, ...]:
        """The arguments of a run on these arrays, or on their mirrors at `addresses`."""
        addresses = addresses or [array.ctypes.data for array in (*inputs, *outputs)]
        tensors = _tensors(inputs, addresses[: len(inputs)])
        pairs = zip(addresses[len(inputs) :], outputs, strict=True)
        buffers = (Output * len(outputs))(*(Output(at, array.nbytes) for at, array in pairs))
        return self.context, tensors, c_size_t(len(inputs)), buffers, c_size_t(len(outputs))

    def start(self, arguments: tuple[Any, ...], stream: c_void_p | None = None) -> None:
        self.call("fusec_start", *arguments, stream)

    def reseed(self) -> None:
        """Has the next run draw the same random numbers as the first."""
        self.call("fusec_context_set_seed", self.context, c_int64(0))

    def profile(self, arguments: tuple[Any, ...], stream: c_void_p) -> list[tuple[str, int]]:
        """The algorithm and the nanoseconds of each step of one run."""
        steps: list[tuple[str, int]] = []

        def observe(_: object, step: Any) -> None:
            info, start, end = step[0].info[0], step[0].start_ns, step[0].end_ns
            steps.append((f"{info.kind.decode()} {info.algorithm.decode()}", end - start))

        callback = ctypes.CFUNCTYPE(None, c_void_p, POINTER(Step))(observe)
        self.call("fusec_context_observe", self.context, callback, None)
        self.start(arguments, stream)
        self.wait()
        self.call("fusec_context_observe", self.context, None, None)
        return steps

    def wait(self) -> None:
        self.call("fusec_wait", self.context)


def reported_shapes(arguments: tuple[Any, ...]) -> list[tuple[int, ...]]:
    """Of the outputs, after a run with these arguments."""
    return [tuple(output.tensor.dims[: output.tensor.rank]) for output in arguments[3]]


def _tensors(arrays: Sequence[Array], addresses: Sequence[int]) -> Any:
    tensors = (Tensor * len(arrays))()
    for tensor, array, address in zip(tensors, arrays, addresses, strict=True):
        tensor.type, tensor.rank, tensor.data = TYPE_CODES[array.dtype], array.ndim, address
        tensor.dims = (c_int64 * array.ndim)(*array.shape)
    return tensors
