from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

MAX_THREADS: int
VERSION: str

def card_index(device: bytes, /) -> int | None: ...
def cuda_capability(index: int, /) -> int: ...
def host_processor() -> str: ...
def prefer_huge_pages(address: int, size: int, /) -> None: ...

class Tensor:
    """A DLPack tensor or capsule, whose memory stays put while this lives."""

    def __init__(self, source: object, writable: bool, /) -> None: ...
    def layout(
        self,
    ) -> tuple[tuple[int, int, int], tuple[int, int], tuple[int, ...], tuple[int, ...], int]:
        """Its DLDataType, DLDevice, shape, strides in elements, and address."""

class Model:
    """A loaded artifact. Its tensors are listed as (name, NumPy's type name, shape)."""

    def __init__(self, path: bytes, /) -> None: ...
    def inputs(self) -> list[tuple[str, str, list[int | str]]]: ...
    def outputs(self) -> list[tuple[str, str, list[int | str]]]: ...
    def library(self) -> bytes:
        """What the file at `path` held when it was loaded."""

class Pool:
    """Threads that contexts share."""

    def __init__(self, threads: int, /) -> None: ...

class Context:
    """The memory for one call at a time. Without a pool it has `threads` of its own."""

    def __init__(self, model: Model, threads: int, device: str, pool: Pool | None) -> None: ...
    def placement(self) -> tuple[str, str, str, str, bool]:
        """The fields of a FusecPlacement."""
    def run(
        self,
        inputs: list[NDArray[Any] | Tensor],
        place_output: Callable[[int, tuple[int, ...]], NDArray[Any] | Tensor],
        stream: int,
        /,
    ) -> tuple[list[Any], dict[int, tuple[int, ...]]]:
        """Writes each output to `place_output(index, shape)`. Returns those places, and the shapes
        of the outputs that turned out smaller.

        All tensors are aligned and C-contiguous, and have the model's types.
        """
