"""Runs inputs that fit what a model declares, but not what was compiled from that declaration.

A file may give one name to axes that differ, or have a rank or a filter that depends on a size.
"""

import copy
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ._artifact import Artifact, Request, TensorInfo
from ._errors import CompileError, Error, InputError
from ._source import Shapes
from ._tensors import shape_of

_KEPT = 16  # Artifacts and failures. The least recently used goes first.

_Shape = tuple[int | str, ...]


class Recompiler:
    def __init__(self, inputs: Sequence[TensorInfo], build: Callable[[Shapes], Artifact]) -> None:
        @functools.lru_cache(_KEPT)
        def attempt(shapes: tuple[_Shape, ...]) -> Artifact | CompileError:
            try:
                return build({each.name: shape for each, shape in zip(inputs, shapes, strict=True)})
            except CompileError as error:
                return copy.copy(error)  # Its traceback would keep the run's tensors alive.

        self._inputs, self._attempt = inputs, attempt

    def run(self, request: Request, refusal: InputError | None) -> list[Any]:
        """`refusal` is the first artifact's, if there is one. It stands if no other does better."""
        given = tuple(map(shape_of, request.inputs))
        for tensor, shape in zip(self._inputs, given, strict=True):
            if not _fits(shape, tensor.shape):
                raise refusal or InputError(
                    f"input '{tensor.name}' has shape {list(shape)}, "
                    f"but the model takes {tensor.shape}"
                )
        outcome: list[Any] | Error
        for shapes in self._candidates(given):
            try:
                artifact = self._attempt(shapes)
            except Error as error:
                if not refusal:
                    raise
                refusal.add_note(f"fusec could not compile for these shapes: {error}")
                raise refusal from None
            outcome = artifact if isinstance(artifact, Error) else artifact.run(request)
            if isinstance(outcome, list):
                return outcome
        assert isinstance(outcome, Error)
        raise refusal or copy.copy(outcome)

    def _candidates(self, given: tuple[tuple[int, ...], ...]) -> Iterator[tuple[_Shape, ...]]:
        """First, a name of its own for each axis whose symbol has several sizes, since one compile
        then serves them all. Last, the very shapes."""
        declared = [each.shape or shape for each, shape in zip(self._inputs, given, strict=True)]
        sizes: dict[str, set[int]] = {}
        for axes, shape in zip(declared, given, strict=True):
            for axis, size in zip(axes, shape, strict=True):
                if isinstance(axis, str):
                    sizes.setdefault(axis, set()).add(size)

        def rename(axis: int | str, place: str) -> int | str:
            if isinstance(axis, int):
                return axis
            return f"size{list(sizes).index(axis)}{place if len(sizes[axis]) > 1 else ''}"

        if any(len(each) > 1 for each in sizes.values()):
            yield tuple(
                tuple(rename(axis, f"_{index}_{k}") for k, axis in enumerate(axes))
                for index, axes in enumerate(declared)
            )
        yield given


def is_open(tensor: TensorInfo) -> bool:
    """Whether a run's shape would tell the compiler more."""
    return tensor.shape is None or any(isinstance(axis, str) for axis in tensor.shape)


def _fits(shape: Sequence[int], declared: Sequence[int | str] | None) -> bool:
    return declared is None or (
        len(shape) == len(declared)
        and all(isinstance(axis, str) or axis == n for axis, n in zip(declared, shape, strict=True))
    )
