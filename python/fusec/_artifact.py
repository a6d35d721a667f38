"""A compiled model on one device, with a context for each run that is under way."""

import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _runtime, _tensors
from ._errors import Error, InputError
from ._placement import Placement
from ._state import State
from ._tensors import TensorInfo

# By number of threads. One ends with the last artifact that uses it.
_shared_pools: weakref.WeakValueDictionary[int, _runtime.Pool] = weakref.WeakValueDictionary()


class Request(NamedTuple):
    """One run. Outputs go by their numbers."""

    inputs: list[NDArray[Any] | _runtime.Tensor]
    wanted: Sequence[int]
    places: Mapping[int, object]
    """The caller's own tensors for some of those."""
    consumer: _tensors.Consumer
    state: State | None
    options: object | None
    progress: Callable[[float], object] | None
    waits: bool = True
    """If not, all its tensors are on the card, where they are used in the stream's order."""


class Artifact:
    def __init__(
        self,
        model: _runtime.Model,
        threads: int | None,
        shares_threads: bool,
        device: str,
        seeds: Iterator[int],
    ) -> None:
        self.model = model
        self.inputs = [TensorInfo(*tensor) for tensor in model.inputs()]
        self.outputs = [TensorInfo(*tensor) for tensor in model.outputs()]
        self.states = [TensorInfo(*tensor) for tensor in model.states()]
        self._late = set() if model.has_known_sizes() else _late_outputs(self.inputs, self.outputs)
        self._threads = threads or 0  # 0 leaves the number to the runtime.
        self._pool = _shared_pool(self._threads) if shares_threads else None
        self._seeds = seeds
        # A run takes a context from here and returns it, so concurrent runs each have their own.
        self._idle = [self._new_context("cpu" if device == "reference" else device)]
        self.placement = Placement(*self._idle[0].placement())

    def new_state(self) -> State | None:
        return State(self._idle[0]) if self.states else None

    def run(self, request: Request) -> list[Any] | InputError:
        """The wanted outputs, or why the artifact does not take the inputs' shapes."""
        try:
            context = self._idle.pop()
        except IndexError:
            context = self._new_context(self.placement.device)
        try:
            try:
                shapes = context.infer(request.inputs)
            except InputError as refusal:
                return refusal
            places = [self._place(index, shape, request) for index, shape in enumerate(shapes)]
            if request.state:
                request.state.move_to(context)
            # Whether such a place fits is known only once the state has moved on.
            may_misfit = request.state and not self._late.isdisjoint(request.places)
            earlier_state = context.save_state() if may_misfit else None
            handles_signals = threading.get_ident() == threading.main_thread().ident
            try:
                context.run(
                    request.inputs,
                    places,
                    request.consumer.stream,
                    request.options,
                    request.progress,
                    handles_signals,
                    request.waits,
                )
            except Error as error:
                if not asks_for_shapes(error):
                    raise
                return InputError(str(error))  # A branch or a loop checks only when it runs.
            try:
                for index in self._late.intersection(request.wanted):
                    places[index] = self._collect(context, index, places[index])
            except InputError:
                if earlier_state is not None:
                    context.restore_state(earlier_state)
                raise
        finally:
            self._idle.append(context)
        return [request.places.get(index, places[index]) for index in request.wanted]

    def _new_context(self, device: str) -> _runtime.Context:
        seed = next(self._seeds) % 2**64
        return _runtime.Context(self.model, self._threads, device, self._pool, seed)

    def _place(
        self, index: int, shape: tuple[int, ...], request: Request
    ) -> NDArray[Any] | _runtime.Tensor | None:
        """Where the kernels write an output. A late one's `shape` is only a bound."""
        info, is_late = self.outputs[index], index in self._late
        if index in request.places:
            known = None if is_late else shape
            return _tensors.writable(info, request.places[index], known, request.consumer)
        return None if is_late else np.empty(shape, _tensors.numpy_type(info.type))

    def _collect(
        self, context: _runtime.Context, index: int, place: NDArray[Any] | _runtime.Tensor | None
    ) -> NDArray[Any] | _runtime.Tensor:
        """A late output, after the run."""
        (name, kind, *_), shape = self.outputs[index], context.shape(index)
        if place is None:
            place = np.empty(shape, _tensors.numpy_type(kind))
            context.copy(index, place)
        elif (given := _tensors.shape_of(place)) != shape:
            raise InputError(f"`out` for '{name}' has shape {given}, but the result's is {shape}")
        return place


def asks_for_shapes(error: Error) -> bool:
    """A run's message names --shape exactly when compiling for other shapes can cure it."""
    return "--shape" in str(error)


def _late_outputs(inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo]) -> set[int]:
    """Those whose shape may depend on the data: an extent is neither fixed nor an input's."""
    known = {axis for tensor in inputs for axis in tensor.shape or ()}
    return {
        index
        for index, tensor in enumerate(outputs)
        if any(isinstance(axis, str) and axis not in known for axis in tensor.shape or ())
    }


def _shared_pool(threads: int) -> _runtime.Pool:
    return _shared_pools.get(threads) or _shared_pools.setdefault(threads, _runtime.Pool(threads))
