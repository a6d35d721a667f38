"""An ONNX file with the compiler's options, which a session keeps so that it can compile again."""

import functools
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _runtime
from ._compiler import compile_model, describe_model, stored_description
from ._errors import Error
from ._image import ImageFormat, as_pixels, shape_of_floats
from ._tensors import ONNX_TYPES, TensorInfo

Shapes = Mapping[str, Sequence[int | str]]


class Source:
    def __init__(
        self,
        model: Path | bytes,
        flags: Sequence[str],
        *,
        shapes: Shapes,
        dims: Mapping[str, int],
        constants: Mapping[str, ArrayLike],
        images: Mapping[str, ImageFormat | str],
        states: Mapping[str, str],
    ) -> None:
        self._model, self.states = model, dict(states)
        self._images = {name: str(spec) for name, spec in sorted(images.items())}
        self._flags = [
            *flags,
            *(f"--image={name}={spec}" for name, spec in self._images.items()),
            *(f"--state={old}={new}" for old, new in states.items()),
        ]
        self._shapes, self._dims = dict(shapes), dict(dims)
        self._constants = {name: _npy(value) for name, value in sorted(constants.items())}
        self._path = model.absolute() if isinstance(model, Path) else None
        self._stamp = self._path and _stamp(self._path)
        self._compiled: _runtime.Model | None = None

    def compile(self, target: Sequence[str], shapes: Shapes | None = None) -> _runtime.Model:
        """`shapes` are those of all inputs and states, in place of the file's and the options'."""
        flags = [*target, *self._flags]
        if shapes is None and self._dims:
            inputs = self.description["inputs"]
            declared = {tensor["name"]: tensor.get("shape", ()) for tensor in inputs} | self._shapes
            symbols = {axis for shape in declared.values() for axis in shape}
            flags += [f"--dim={name}={n}" for name, n in self._dims.items() if name in symbols]
        if shapes is not None and self._images:
            images = (each for each in self._in_the_model("inputs") if each.name in self._images)
            shapes = {**shapes, **{t.name: shape_of_floats(shapes[t.name], t) for t in images}}
        for name, shape in sorted((self._shapes if shapes is None else shapes).items()):
            separator = "," if any(isinstance(axis, str) for axis in shape) else "x"
            flags.append(f"--shape={name}={separator.join(map(str, shape))}")
        compiled = compile_model(self._find(), flags, self._constants)
        if shapes is None:
            self._compiled = compiled
        return compiled

    @functools.cached_property
    def description(self) -> dict[str, Any]:
        return (
            stored_description(self._compiled) if self._compiled else describe_model(self._find())
        )

    def declared(self, kind: str) -> list[TensorInfo]:
        """The "inputs" or "outputs", as far as the file and the options say."""
        return [
            as_pixels(each, self._images[each.name]) if each.name in self._images else each
            for each in self._in_the_model(kind)
        ]

    def _in_the_model(self, kind: str) -> list[TensorInfo]:
        tensors = []
        for tensor in self.description[kind]:
            name = tensor["name"]
            shape = self._shapes.get(name, tensor.get("shape"))
            if shape is not None:
                shape = [self._axis(axis, f"{name}_{k}") for k, axis in enumerate(shape)]
            if kind == "outputs" or name not in self._constants:
                tensors.append(TensorInfo(name, ONNX_TYPES.get(tensor["type"], "undefined"), shape))
        return tensors

    def _axis(self, axis: int | str, default_name: str) -> int | str:
        return axis if isinstance(axis, int) else self._dims.get(axis, axis or default_name)

    def _find(self) -> Path | bytes:
        """The model that the session opened, wherever the working folder now is."""
        if self._path is None:
            return self._model
        if _stamp(self._path) != self._stamp:
            raise Error(f"{self._path} has changed or gone since the session opened it")
        is_as_given = isinstance(self._model, Path) and _stamp(self._model) == self._stamp
        return self._model if is_as_given else self._path


def _stamp(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def _npy(value: ArrayLike) -> bytes:
    file = io.BytesIO()
    np.save(file, np.asarray(value, order="C"), allow_pickle=False)
    return file.getvalue()
