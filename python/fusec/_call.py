"""One call of an operator, as the compiler and the NumPy twin both take it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

from ._errors import InputError

Tensor = Any
"""A NumPy array, or anything with `__dlpack__`."""
_Result = TypeVar("_Result")


class Differentiation(NamedTuple):
    seeds: tuple[tuple[str, str], ...]
    """Outputs, each with the name of the tensor that holds its gradient."""
    inputs: tuple[str, ...]
    """The tensors whose gradients become the outputs."""


@dataclass(frozen=True)
class Call:
    """include/fusec/Ops/Call.h documents the fields."""

    operator: str
    tensors: Mapping[str, Tensor]
    options: Mapping[str, Any]
    gradients: tuple[Differentiation, ...] = ()

    def map_tensors(self, function: Callable[[Tensor], _Result]) -> dict[str, _Result]:
        """By name. The error for a tensor that can't be read names it."""
        results = {}
        for name, tensor in self.tensors.items():
            try:
                results[name] = function(tensor)
            except (TypeError, BufferError, RuntimeError) as error:
                raise InputError(f"{name} is unusable: {error}") from None
        return results

    def differentiated(
        self, seeds: Mapping[str, tuple[str, Tensor]], inputs: Sequence[str]
    ) -> "Call":
        """`seeds` gives, for outputs of this call, their gradients' names and values."""
        pairs = tuple((output, name) for output, (name, _) in seeds.items())
        return replace(
            self,
            tensors={**self.tensors, **dict(seeds.values())},
            gradients=(*self.gradients, Differentiation(pairs, tuple(inputs))),
        )
