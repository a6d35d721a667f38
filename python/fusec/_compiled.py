"""Runs a Call as compiled code. The compiler builds the graph and checks the arguments."""

import functools
import json
from collections.abc import Sequence
from typing import NamedTuple

from . import _runtime
from ._call import Call, Tensor
from ._errors import CompileError, Error, InputError
from ._session import InferenceSession
from ._tensors import describe

MAX_LOADED = 512  # Beyond that, the least recently used are loaded again from the disk cache.
LEAST_HUGE_BYTES = 4 << 20


class _Loaded(NamedTuple):
    session: InferenceSession
    shapes: list[list[int | str]]


def description(call: Call) -> str:
    """What `fusec --op` takes."""
    tensors = [
        {"name": name, "type": kind, "shape": shape}
        for name, (kind, shape, _) in call.map_tensors(describe).items()
    ]
    return json.dumps(
        {
            "operator": call.operator,
            "tensors": tensors,
            "options": call.options,
            "gradients": [step._asdict() for step in call.gradients],
        }
    )


@functools.lru_cache(MAX_LOADED)
def _load(text: str, device: str, threads: int | None) -> _Loaded:
    try:
        session = InferenceSession._of_operator(text, threads, device)
    except CompileError as error:
        if str(error).startswith("internal fault"):
            raise
        raise InputError(str(error)) from None
    return _Loaded(session, [output.shape for output in session.get_outputs()])


def _new_tensor(like: Tensor, shape: Sequence[int | str]) -> Tensor:
    """Faulting in small pages takes longer than a sweep. NumPy's arrays avoid it the same way."""
    tensor = like.new_empty(shape)
    if tensor.is_cpu and tensor.nbytes >= LEAST_HUGE_BYTES:
        _runtime.prefer_huge_pages(tensor.data_ptr(), tensor.nbytes)
    return tensor


def run(
    call: Call,
    device: str,
    threads: int | None,
    out: Sequence[Tensor] | None = None,
    *,
    waits: bool = True,
) -> list[Tensor]:
    """The outputs: `out`, or else new PyTorch tensors if the first input is one, or new arrays.

    Unless it `waits`, all tensors are PyTorch's and on the card, and the work is only queued.
    """
    if threads and threads > _runtime.MAX_THREADS:
        raise InputError(f"threads is {threads}, but must be at most {_runtime.MAX_THREADS}")
    session, shapes = _load(description(call), device, threads)
    first, stream = next(iter(call.tensors.values())), 0
    if hasattr(first, "new_empty"):
        if out is None:
            out = [_new_tensor(first, shape) for shape in shapes]
        if first.is_cuda:
            import torch

            stream = torch.cuda.current_stream(first.device).cuda_stream
    try:
        if out is not None and not waits:
            places = dict(enumerate(out))
            return session._run(call.tensors, list(places), places, None, stream, waits=False)
        return session.run(None, call.tensors, out=out, stream=stream)
    except Error as error:
        if (other := str(error).partition(" overlaps ")[2]) and out is not None:
            raise InputError(f"out overlaps {other}") from None
        raise
