"""Runs inputs that fit what a model declares, but not what was compiled from that declaration.

A file may give one name to axes that differ, or have a rank or a filter that depends on a size.
"""

import copy
import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

from ._artifact import Artifact, Request, asks_for_shapes
from ._errors import CompileError, Error, InputError
from ._source import Shapes
from ._tensors import TensorInfo, shape_of

_KEPT = 16  # Artifacts and failures. The least recently used goes first.

_Shape = tuple[int | str, ...]


class Recompiler:
    def __init__(
        self,
        inputs: Sequence[TensorInfo],
        states: Sequence[TensorInfo],
        build: Callable[[Shapes], Artifact],
    ) -> None:
        @functools.lru_cache(_KEPT)
        def attempt(shapes: tuple[_Shape, ...]) -> Artifact | CompileError:
            try:
                return build(_by_name(inputs, shapes, states))
            except CompileError as error:
                return copy.copy(error)  # Its traceback would keep the run's tensors alive.

        self._inputs, self._attempt = inputs, attempt

    def run(self, request: Request, refusal: InputError | None) -> list[Any]:
        """`refusal` is the first artifact's, if there is one."""
        given = tuple(map(shape_of, request.inputs))
        for tensor, shape in zip(self._inputs, given, strict=True):
            if not _fits(shape, tensor.shape):
                raise refusal or InputError(
                    f"input '{tensor.name}' has shape {list(shape)}, "
                    f"but the model takes {tensor.shape}"
                )
        outcome: list[Any] | Error | None = refusal
        for shapes in self._candidates(given):
            if isinstance(outcome, InputError) and not asks_for_shapes(outcome):
                break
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
        # If the model compiled as it is declared, then these shapes are at fault.
        raise InputError(str(outcome)) if refusal else copy.copy(outcome)

    def _candidates(self, given: tuple[tuple[int, ...], ...]) -> list[tuple[_Shape, ...]]:
        """Those that serve most runs come first: a name of its own for each axis whose symbol has
        several sizes; then also fixed ones, which squeeze and broadcast; last, the very shapes."""
        declared = [each.shape or shape for each, shape in zip(self._inputs, given, strict=True)]
        uses: dict[int | str, list[tuple[int, int]]] = {}
        for index, axes in enumerate(declared):
            for k, axis in enumerate(axes):
                uses.setdefault(axis, []).append((index, k))
        misused = {axis for axis, at in uses.items() if len({given[i][k] for i, k in at}) > 1}

        def rename(index: int, k: int, fixes_ones: bool) -> int | str:
            axis, size = declared[index][k], given[index][k]
            if isinstance(axis, int) or (fixes_ones and size == 1):
                return size
            index, k = (index, k) if axis in misused else uses[axis][0]
            return re.sub(r"\W|^\d", "_", axis) + f"_{index}_{k}"  # --shape can't spell all names.

        def renamed(fixes_ones: bool) -> tuple[_Shape, ...]:
            return tuple(
                tuple(rename(index, k, fixes_ones) for k in range(len(shape)))
                for index, shape in enumerate(given)
            )

        candidates = dict.fromkeys([renamed(False), renamed(True), given])
        # Without a misused name, the first is the declaration, which has been tried.
        return [*candidates][0 if misused else 1 :] or [given]


def is_open(tensor: TensorInfo) -> bool:
    """Whether a run's shape would tell the compiler more."""
    return tensor.shape is None or any(isinstance(axis, str) for axis in tensor.shape)


def _by_name(
    inputs: Sequence[TensorInfo], shapes: Sequence[_Shape], states: Sequence[TensorInfo]
) -> Shapes:
    """The inputs' new shapes, and the states', whose symbols follow their first use in an input."""
    named = {tensor.name: shape for tensor, shape in zip(inputs, shapes, strict=True)}
    became: dict[int | str, int | str] = {}
    for tensor in inputs:
        for old, new in zip(tensor.shape or (), named[tensor.name], strict=False):
            became.setdefault(old, new)
    return named | {s.name: tuple(became.get(axis, axis) for axis in s.shape or ()) for s in states}


def _fits(shape: Sequence[int], declared: Sequence[int | str] | None) -> bool:
    return declared is None or (
        len(shape) == len(declared)
        and all(isinstance(axis, str) or axis == n for axis, n in zip(declared, shape, strict=True))
    )
