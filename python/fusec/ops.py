"""Single fused operators and their gradients, compiled on first use and cached.

Tensors are NumPy arrays or DLPack tensors of one type: float16, bfloat16, float32 or float64.
Contiguous ones are read in place. Results are PyTorch tensors if the first argument is one, and
otherwise NumPy arrays. A wrong argument raises an InputError that names it. Every operator takes:

- `device`: "cpu", "cuda", "cuda:N", "auto", or "reference" for the NumPy twins. By default,
  FUSEC_DEVICE, or else where the tensors are.
- `threads`: how many to use on the CPU. By default, one for each core.
- `out`: the tensor to write the result into. It must not overlap another.
"""

import inspect
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from . import _twin
from ._call import Call, Tensor
from ._errors import Error, InputError
from ._placement import card_index, default_device
from ._tensors import describe, has_runtime, numpy_type, to_numpy

__all__ = [
    "conv2d",
    "depthwise_conv2d",
    "gradients",
    "matmul",
    "prelu",
    "prelu_backward",
    "second_gradients",
]

Steps = int | Sequence[int]
Padding = str | int | Sequence[Sequence[int]]

_OPTIONAL_TENSORS = ("bias", "prelu_weights")
_TENSORS = ("x", "filter", "a", "b", "weights", *_OPTIONAL_TENSORS)
_PLACEMENT = ("device", "threads", "out")


def conv2d(
    x: Tensor,
    filter: Tensor,
    strides: Steps = 1,
    padding: Padding = "VALID",
    *,
    dilations: Steps = 1,
    data_format: str = "NHWC",
    bias: Tensor | None = None,
    activation: str = "linear",
    prelu_weights: Tensor | None = None,
    leakyrelu_alpha: float = 0.2,
    device: str | None = None,
    threads: int | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """activation(conv(x, filter) + bias) in one kernel, with tf.nn.conv2d's conventions.

    `x` and the result are in `data_format`, "NHWC" or "NCHW". `filter` is [height, width, inputs,
    outputs]; if `x` has several times that many channels, they form groups. `strides` and
    `dilations` are one number, [height, width], or one for each axis of `x`. `padding` is "SAME",
    "VALID", a number of pixels, [[top, bottom], [left, right]], or a pair for each axis of `x`.

    `activation` is "linear", "relu", "relu6", "elu", "leakyrelu", "sigmoid" or "prelu". `bias` and
    `prelu_weights` broadcast to the result, but a 1-D `bias` always runs along the channels.
    """
    return _forward("conv2d", locals())


def depthwise_conv2d(
    x: Tensor,
    filter: Tensor,
    strides: Steps = 1,
    padding: Padding = "VALID",
    *,
    dilations: Steps = 1,
    data_format: str = "NHWC",
    bias: Tensor | None = None,
    activation: str = "linear",
    prelu_weights: Tensor | None = None,
    leakyrelu_alpha: float = 0.2,
    device: str | None = None,
    threads: int | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """As `conv2d`, with a `filter` of [height, width, channels, multiplier].

    Output channel `c * multiplier + m` reads only input channel `c`.
    """
    return _forward("depthwise_conv2d", locals())


def matmul(
    a: Tensor,
    b: Tensor,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    bias: Tensor | None = None,
    activation: str = "linear",
    prelu_weights: Tensor | None = None,
    leakyrelu_alpha: float = 0.2,
    device: str | None = None,
    threads: int | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """activation(a @ b + bias) in one kernel. Axes before the last two are a batch, and broadcast.

    `bias`, `activation` and `prelu_weights` are as in `conv2d`.
    """
    return _forward("matmul", locals())


def prelu(
    x: Tensor,
    weights: Tensor,
    *,
    device: str | None = None,
    threads: int | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """`x`, times `weights` where it is negative. `weights` broadcasts to `x`."""
    return _forward("prelu", locals())


def prelu_backward(
    x: Tensor,
    weights: Tensor,
    dy: Tensor,
    *,
    device: str | None = None,
    threads: int | None = None,
    out: tuple[Tensor, Tensor] | None = None,
) -> tuple[Tensor, Tensor]:
    """The gradients (dx, dweights) of `prelu`, in one sweep. Where `x` is 0, dx is weights * dy."""
    call = _differentiate(_call("prelu", {"x": x, "weights": weights}), {"y": ("dy", dy)})
    if out is not None and (not isinstance(out, tuple | list) or len(out) != 2):
        raise InputError("out must be a pair, (dx, dweights)")
    dx, dweights = _run(call, device, threads, out)
    return dx, dweights


def gradients(
    operator: Callable[..., Tensor], dy: Tensor, /, *args: Any, **kwargs: Any
) -> dict[str, Tensor]:
    """The gradient of sum(operator(*args, **kwargs) * dy) by each tensor argument, by its name."""
    return _run_gradients(operator, args, kwargs, [{"y": ("dy", dy)}])


def second_gradients(
    operator: Callable[..., Tensor],
    seeds: Mapping[str, Tensor],
    dy: Tensor,
    /,
    *args: Any,
    **kwargs: Any,
) -> dict[str, Tensor]:
    """Differentiates `gradients` again, by each tensor argument and by "dy".

    The loss is the sum, over the names in `seeds`, of sum(gradients(...)[name] * seeds[name]).
    """
    if not isinstance(seeds, Mapping) or not seeds:
        raise InputError("seeds must be a dict from the names of tensor arguments to tensors")
    second = {name: (f"seeds[{name!r}]", seed) for name, seed in seeds.items()}
    return _run_gradients(operator, args, kwargs, [{"y": ("dy", dy)}, second])


def _forward(operator: str, arguments: Mapping[str, Any]) -> Tensor:
    device, threads, out = (arguments[name] for name in _PLACEMENT)
    return _run(_call(operator, arguments), device, threads, None if out is None else [out])[0]


def _run_gradients(
    operator: Callable[..., Tensor],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    orders: Sequence[Mapping[str, tuple[str, Tensor]]],
) -> dict[str, Tensor]:
    if operator not in (conv2d, depthwise_conv2d, matmul, prelu):
        raise InputError(f"operator is {operator!r}, not conv2d, depthwise_conv2d, matmul or prelu")
    bound = inspect.signature(operator).bind(*args, **kwargs)
    bound.apply_defaults()
    device, threads, out = (bound.arguments[name] for name in _PLACEMENT)
    if out is not None:
        raise InputError("out is not an argument of a gradient")
    call = _call(operator.__name__, bound.arguments)
    for seeds in orders:
        call = _differentiate(call, seeds)
    return dict(zip(call.gradients[-1].inputs, _run(call, device, threads, None), strict=True))


def _call(operator: str, arguments: Mapping[str, Any]) -> Call:
    tensors: dict[str, Tensor] = {}
    for name in _TENSORS:
        if name in arguments and (arguments[name] is not None or name not in _OPTIONAL_TENSORS):
            tensors[name] = _tensor(name, arguments[name], tensors)
    names = [name for name in arguments if name not in _TENSORS + _PLACEMENT]
    return Call(operator, tensors, {name: _plain(arguments[name]) for name in names})


def _differentiate(call: Call, seeds: Mapping[str, tuple[str, Tensor]]) -> Call:
    outputs = call.gradients[-1].inputs if call.gradients else ("y",)
    checked = {}
    for output, (name, seed) in seeds.items():
        if output not in outputs:
            raise InputError(f"{name} is for no tensor; the call has {', '.join(outputs)}")
        checked[output] = name, _tensor(name, seed, call.tensors)
    return call.differentiated(checked, list(call.tensors))


def _tensor(name: str, value: Any, earlier: Mapping[str, Tensor]) -> Tensor:
    """Python's lists and numbers take the type of the first tensor."""
    try:
        if type(value) in (list, tuple, int, float):
            kind = describe(next(iter(earlier.values())))[0] if earlier else "float32"
            return np.asarray(value, numpy_type(kind))
        if not isinstance(value, np.generic) and not hasattr(value, "__dlpack__"):
            raise TypeError(f"it is of type {type(value).__name__}")
        if getattr(value, "requires_grad", False):
            raise TypeError("it requires a gradient; detach it, or use fusec.torch")
    except (TypeError, ValueError, BufferError) as error:
        raise InputError(f"{name} is not a usable array or DLPack tensor: {error}") from None
    return value


def _plain(option: Any) -> Any:
    """An option as JSON can hold it. What it can't becomes a text, which is then refused."""
    if isinstance(option, np.ndarray | np.generic):
        option = option.tolist()
    if isinstance(option, list | tuple):
        return [_plain(entry) for entry in option]
    if isinstance(option, float) and option.is_integer() and abs(option) < 2**53:
        return int(option)
    is_number = isinstance(option, int) or (isinstance(option, float) and math.isfinite(option))
    return option if is_number or isinstance(option, str) else repr(option)


def _choose_device(call: Call, device: str | None) -> str:
    try:
        device = default_device() if device is None else device
        if device is not None:
            card_index(str(device))  # Checks the spelling.
    except ValueError as error:
        raise InputError(str(error)) from None
    if device in (None, "auto"):
        if not has_runtime():
            message = "fusec's native parts can't be loaded, so the NumPy twins run instead"
            warnings.warn(message, RuntimeWarning, stacklevel=5)
            return "reference"
        # The names of the cards sort after "cpu".
        home = max(place for _, _, place in call.map_tensors(describe).values())
        return home if device is None or home != "cpu" else "auto"
    return str(device)


def _run(
    call: Call, device: str | None, threads: int | None, out: Sequence[Tensor] | None
) -> list[Tensor]:
    threads = None if threads is None else _plain(threads)
    if threads is not None and (not isinstance(threads, int) or threads < 1):
        raise InputError(f"threads is {threads!r}, but must be a positive integer")
    device = _choose_device(call, device)
    if device == "reference":
        return _deliver(_twin.run(call), next(iter(call.tensors.values())), out)
    if not has_runtime():
        raise Error(f"device is {device!r}, but fusec's native parts can't be loaded")
    from . import _compiled

    return _compiled.run(call, device, threads, out)


def _deliver(results: list[Any], first: Tensor, out: Sequence[Tensor] | None) -> list[Tensor]:
    """The twins' results, where and as compiled code would give them."""
    if out is None and not hasattr(first, "new_empty"):
        return results
    places = [first.new_empty(result.shape) for result in results] if out is None else list(out)
    for place, result in zip(places, results, strict=True):
        if describe(place) != describe(result):
            raise InputError(f"out must be {result.dtype} of shape {list(result.shape)}")
        try:
            to_numpy(place, writable=True)[...] = result
        except (TypeError, ValueError) as error:
            raise InputError(f"out can't be written: {error}") from None
    return places
