"""InferenceSession, on top of the runtime's models and contexts."""

import hashlib
import io
import math
import os
import warnings
import weakref
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _cache, _runtime, _tensors
from ._compiler import OperatorCall, compile_model
from ._errors import InputError
from ._placement import (
    PROVIDERS,
    Placement,
    Provider,
    card_index,
    choose_target,
    default_device,
    device_for_providers,
)

_ONNX_TYPE_NAMES = {"float32": "float", "float64": "double"}  # The rest are NumPy's.
_Tensor = TypeVar("_Tensor")

# By number of threads. One ends with the last session that uses it.
_shared_pools: weakref.WeakValueDictionary[int, _runtime.Pool] = weakref.WeakValueDictionary()


@dataclass(frozen=True)
class NodeArg:
    """An input or output of a model."""

    name: str
    type: str
    """As ONNX spells it, such as "tensor(float)"."""
    shape: list[int | str]
    """Each axis's extent, or the symbol or formula that gives it."""


class InferenceSession:
    """A compiled model. Any number of threads may call `run` at once. A pickle holds its code."""

    def __init__(
        self,
        model: str | os.PathLike[str] | bytes,
        sess_options: object = None,
        providers: Sequence[Provider] | None = None,
        *,
        threads: int | None = None,
        shapes: Mapping[str, Sequence[int]] | None = None,
        constants: Mapping[str, ArrayLike] | None = None,
        prelu_slope: Literal["channel"] | None = None,
        device: str | None = None,
    ) -> None:
        """Compiles an ONNX file or its bytes, or opens a compiled folder or the library in it.

        `threads` is how many threads each run uses; by default, one for each CPU. `shapes`,
        `constants` and `prelu_slope` are the compiler's --shape, --const and --prelu-slope.
        `device` is "auto", "cpu", "cuda", "cuda:N" or "reference"; by default FUSEC_DEVICE, or else
        "cpu" for ONNX and "auto" for a compiled model. `providers` chooses the device in ONNX
        Runtime's words instead. Of its `sess_options`, only `intra_op_num_threads` is read.
        """
        if threads is None:
            threads = getattr(sess_options, "intra_op_num_threads", 0) or None
        _check_threads(threads)
        if providers is not None:
            if device is not None:
                raise ValueError("give either device or providers, not both")
            device = device_for_providers(providers)
        device = default_device() if device is None else device
        if device is not None:
            card_index(device)  # Checks the spelling.

        source = model if isinstance(model, bytes) else Path(model)
        why_no_gpu = None
        if isinstance(source, Path) and (source.is_dir() or source.suffix == ".so"):
            if shapes or constants or prelu_slope:
                raise ValueError(f"{source} is already compiled, so it takes no compiler options")
            loaded = _runtime.Model(os.fsencode(_find_library(source)))
        else:
            device = device or "cpu"
            flags, why_no_gpu = choose_target(device)
            for name, shape in sorted((shapes or {}).items()):
                flags.append(f"--shape={name}={'x'.join(map(str, shape))}")
            if prelu_slope:
                flags.append(f"--prelu-slope={prelu_slope}")
            files = {name: _npy(value) for name, value in sorted((constants or {}).items())}
            loaded = compile_model(source, flags, files)
        self._open(loaded, threads, threads is None, device or "auto", why_no_gpu)

    @classmethod
    def _of_operator(cls, text: str, threads: int | None, device: str) -> "InferenceSession":
        """These always share threads: a program may hold hundreds, and runs them in turn."""
        _check_threads(threads)
        flags, why_no_gpu = choose_target(device)
        session = cls.__new__(cls)
        model = compile_model(OperatorCall(text), flags, {})
        session._open(model, threads, True, device, why_no_gpu)
        return session

    def _open(
        self,
        model: _runtime.Model,
        threads: int | None,
        shares_threads: bool,
        device: str,
        why_no_gpu: str | None,
    ) -> None:
        self._model, self._settings = model, (threads, shares_threads, device, why_no_gpu)
        self._threads = threads or 0  # 0 leaves the number to the runtime.
        self._pool = _shared_pool(self._threads) if shares_threads else None
        self._input_types = {name: kind for name, kind, _ in model.inputs()}
        self._outputs = [(name, kind) for name, kind, _ in model.outputs()]
        self._output_indices = {name: index for index, (name, _) in enumerate(self._outputs)}
        # A run takes a context from here and returns it, so concurrent runs each have their own.
        self._idle = [self._new_context("cpu" if device == "reference" else device)]
        self._placement = Placement(*self._idle[0].placement())
        if why_no_gpu:
            self._placement = replace(self._placement, reason=why_no_gpu, fell_back=True)
        if self._placement.fell_back:
            message = f"running on the CPU: {self._placement.reason}"
            warnings.warn(message, RuntimeWarning, stacklevel=3)

    def _new_context(self, device: str) -> _runtime.Context:
        return _runtime.Context(self._model, self._threads, device, self._pool)

    def __getstate__(self) -> tuple[Any, ...]:
        return self._model.library(), *self._settings

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        library, *settings = state

        def unpack(folder: Path) -> tuple[Path, list[str]]:
            (folder / "libmodel.so").write_bytes(library)
            return folder / "libmodel.so", []

        # Through the cache, a machine's workers map one copy of the weights.
        self._open(_cache.load(hashlib.sha256(library).hexdigest(), unpack), *settings)

    @property
    def placement(self) -> Placement:
        """The device that runs the model, and why."""
        return self._placement

    def get_providers(self) -> list[str]:
        """That device, in ONNX Runtime's words."""
        return [name for name, kind in PROVIDERS.items() if self._placement.device.startswith(kind)]

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that `run` needs, in the model's order."""
        return [_node_arg(*tensor) for tensor in self._model.inputs()]

    def get_outputs(self) -> list[NodeArg]:
        """The outputs, in the model's order."""
        return [_node_arg(*tensor) for tensor in self._model.outputs()]

    @overload
    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, object],
        run_options: None = None,
        *,
        out: None = None,
        stream: int = 0,
    ) -> list[NDArray[Any]]: ...
    @overload
    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, object],
        run_options: None = None,
        *,
        out: Sequence[_Tensor],
        stream: int = 0,
    ) -> list[_Tensor]: ...
    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, object],
        run_options: None = None,
        *,
        out: Sequence[Any] | None = None,
        stream: int = 0,
    ) -> list[Any]:
        """Returns the named outputs, or all of them. Releases the GIL meanwhile.

        Inputs are arrays or DLPack tensors. The results are new arrays, or else the arrays or
        DLPack tensors in `out`, which the kernels write. Tensors on a GPU are used in the order of
        the CUDA stream `stream`, after the work that their library has queued for them.
        """
        if run_options is not None:
            raise TypeError("fusec has no options for a run: pass None for run_options")
        if input_feed.keys() != self._input_types.keys():
            raise _wrong_inputs(input_feed, self._input_types)
        consumer = _tensors.Consumer(self._placement.device, stream)
        inputs = [
            _tensors.readable(name, input_feed[name], kind, consumer)
            for name, kind in self._input_types.items()
        ]
        wanted = self._find_outputs(output_names) if output_names else range(len(self._outputs))
        places = {} if out is None else dict(zip(wanted, out, strict=False))
        if out is not None and not len(places) == len(out) == len(wanted):
            raise InputError(f"`out` needs a tensor for each of {len(wanted)} different outputs")

        def place_output(index: int, shape: tuple[int, ...]) -> "NDArray[Any] | _runtime.Tensor":
            name, kind = self._outputs[index]
            if index in places:
                return _tensors.writable(name, places[index], kind, shape, consumer)
            return np.empty(shape, _tensors.numpy_type(kind))

        try:
            context = self._idle.pop()
        except IndexError:
            context = self._new_context(consumer.device)
        try:
            outputs, shapes = context.run(inputs, place_output, stream)
        finally:
            self._idle.append(context)
        for index, shape in shapes.items():
            # Its size depends on the data, and its place was for the largest.
            if index in places:
                name = self._outputs[index][0]
                raise InputError(f"`out` can't take '{name}', whose shape depends on the data")
            outputs[index] = outputs[index].ravel()[: math.prod(shape)].reshape(shape).copy()
        return [outputs[index] for index in wanted] if out is None else list(out)

    def _find_outputs(self, names: Sequence[str]) -> list[int]:
        if isinstance(names, str):
            raise TypeError(f"output_names is a list of names: pass [{names!r}]")
        try:
            return [self._output_indices[name] for name in names]
        except KeyError as name:
            known = _quoted(self._output_indices)
            raise InputError(f"the model has no output {name}; it gives {known}") from None


def _check_threads(threads: int | None) -> None:
    if threads is not None and not 1 <= threads <= _runtime.MAX_THREADS:
        raise ValueError(f"threads is {threads}, but must be from 1 to {_runtime.MAX_THREADS}")


def _find_library(path: Path) -> Path:
    """A folder's artifact, for pickling. Without exactly one, the runtime says what is wrong."""

    def has_note(library: Path) -> bool:
        try:
            with library.open("rb") as file:
                return b"\1\0\0\0fusec\0" in file.read(4096)
        except OSError:
            return False

    found = [each for each in path.glob("[!.]*.so") if each.is_file() and has_note(each)]
    return found[0] if len(found) == 1 else path


def _npy(value: ArrayLike) -> bytes:
    file = io.BytesIO()
    np.save(file, np.asarray(value, order="C"), allow_pickle=False)
    return file.getvalue()


def _shared_pool(threads: int) -> _runtime.Pool:
    return _shared_pools.get(threads) or _shared_pools.setdefault(threads, _runtime.Pool(threads))


def _node_arg(name: str, kind: str, shape: list[int | str]) -> NodeArg:
    return NodeArg(name, f"tensor({_ONNX_TYPE_NAMES.get(kind, kind)})", shape)


def _wrong_inputs(given: Mapping[str, object], needed: Mapping[str, object]) -> InputError:
    if unknown := [name for name in given if name not in needed]:
        return InputError(f"the model has no input {unknown[0]!r}; it takes {_quoted(needed)}")
    return InputError(f"missing input: {_quoted(name for name in needed if name not in given)}")


def _quoted(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names)) or "none"
