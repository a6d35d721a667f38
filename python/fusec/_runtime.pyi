from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import NDArray

MAX_THREADS: int
VERSION: str

_Info = tuple[str, str, list[int | str], str | None]

def card_index(device: bytes, /) -> int | None: ...
def cuda_capability(index: int, /) -> int: ...
def host_processor() -> str: ...
def lend(address: int, shape: Sequence[int], code: int, bits: int, card: int | None, /) -> object:
    """A dense DLPack tensor on someone else's memory, with that DLDataType."""

def prefer_huge_pages(address: int, size: int, /) -> None: ...
def terminate(options: object, /) -> None:
    """Stops the runs that are under way with these options."""

class Tensor:
    """A DLPack tensor or capsule, whose memory stays put while this lives."""

    def __init__(self, source: object, writable: bool, /) -> None: ...
    def layout(
        self,
    ) -> tuple[tuple[int, int, int], tuple[int, int], tuple[int, ...], tuple[int, ...], int]:
        """Its DLDataType, DLDevice, shape, strides in elements, and address."""

class Model:
    """A loaded artifact. Its tensors are listed as (name, NumPy's type, shape, pixel format)."""

    def __init__(self, path: bytes, /) -> None: ...
    def inputs(self) -> list[_Info]: ...
    def outputs(self) -> list[_Info]: ...
    def states(self) -> list[_Info]: ...
    def has_known_sizes(self) -> bool:
        """Whether it says that the inputs' shapes decide every size."""
    def library(self) -> bytes:
        """What the file at `path` held when it was loaded."""

class Pool:
    """Threads that contexts share."""

    def __init__(self, threads: int, /) -> None: ...

class Context:
    """The memory for one call at a time. Without a pool it has `threads` of its own."""

    def __init__(
        self, model: Model, threads: int, device: str, pool: Pool | None, seed: int
    ) -> None: ...
    def placement(self) -> tuple[str, str, str, str, bool]:
        """The fields of a FusecPlacement."""
    def infer(self, inputs: list[NDArray[Any] | Tensor], /) -> list[tuple[int, ...]]:
        """The outputs' shapes, as fusec_infer_outputs gives them."""
    def run(
        self,
        inputs: list[NDArray[Any] | Tensor],
        places: list[NDArray[Any] | Tensor | None],
        stream: int,
        options: object | None,
        progress: Callable[[float], object] | None,
        handles_signals: bool,
        waits: bool,
        /,
    ) -> None:
        """Writes each output to its place. The context holds one that has none.

        All tensors are aligned and C-contiguous, but for an image's pitch, and have the model's
        types. `options.terminate` stops the run, as does an exception from `progress` or from a
        signal's handler.
        """
    def shape(self, index: int, /) -> tuple[int, ...]:
        """That of an output of the last call, which is a run that succeeded."""
    def copy(self, index: int, array: NDArray[Any], /) -> None:
        """Fills `array` from such an output that the context holds."""
    def reset_state(self) -> None: ...
    def save_state(self) -> bytes: ...
    def restore_state(self, saved: bytes, /) -> None: ...
