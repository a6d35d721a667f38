"""PReLU and its fusions as PyTorch functions and modules, with compiled gradients. Beta.

They run where their tensors are, on `torch.get_num_threads()` threads, and can be differentiated
any number of times. The modules have the state of the ones that they replace.
"""

import warnings
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from . import _compiled
from ._call import Call
from ._errors import InputError

__all__ = ["Conv2dPReLU", "LinearPReLU", "PReLU", "conv2d_prelu", "linear_prelu", "prelu"]

_KEPT = "pre_activation"


class _Operator(torch.autograd.Function):
    """Any Call. Its backward is another, and so has a backward too."""

    @staticmethod
    def forward(context: Any, call: Call, *tensors: Tensor) -> tuple[Tensor, ...]:
        detached = dict(zip(call.tensors, map(Tensor.detach, tensors), strict=True))
        device = "cpu" if tensors[0].is_cpu else str(tensors[0].device)
        # PyTorch's allocator reuses a tensor's memory only in the order of its stream.
        outputs = _compiled.run(
            replace(call, tensors=detached), device, torch.get_num_threads(), waits=device == "cpu"
        )
        context.call = replace(call, tensors=dict.fromkeys(call.tensors))
        context.set_materialize_grads(False)
        context.save_for_backward(*tensors, *([] if call.gradients else outputs[1:]))
        return tuple(outputs)

    @staticmethod
    def backward(context: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        call: Call = context.call
        names, order = list(call.tensors), len(call.gradients) + 1
        outputs = call.gradients[-1].inputs if call.gradients else ("y", _KEPT)
        seeds = {
            output: (f"gradient {order} of {output}", gradient)
            for output, gradient in zip(outputs, gradients, strict=False)
            if gradient is not None
        }
        wanted = [name for n, name in enumerate(names) if context.needs_input_grad[n + 1]]
        saved = dict(zip([*names, _KEPT], context.saved_tensors, strict=False))
        results = (
            _apply(replace(call, tensors=saved).differentiated(seeds, wanted)) if seeds else ()
        )
        return None, *map(dict(zip(wanted, results, strict=False)).get, names)


def _apply(call: Call) -> Any:
    return _Operator.apply(call, *(tensor.contiguous() for tensor in call.tensors.values()))


def _forward(operator: str, given: Mapping[str, Tensor | None], **options: Any) -> Tensor:
    tensors = {name: tensor for name, tensor in given.items() if tensor is not None}
    first, device = next((name, tensor.device) for name, tensor in tensors.items())
    for name, tensor in tensors.items():
        if tensor.device != device:
            raise InputError(f"{name} is on {tensor.device}, but {first} is on {device}")
        if torch.is_autocast_enabled(device.type) and tensor.dtype != torch.float64:
            tensors[name] = tensor.to(torch.get_autocast_dtype(device.type))
    trains = torch.is_grad_enabled() and any(x.requires_grad for x in tensors.values())
    return _apply(Call(operator, tensors, options | {"keep_pre_activation": trains}))[0]


def _is_channels_last(x: Tensor) -> bool:
    return not x.is_contiguous() and bool(x.is_contiguous(memory_format=torch.channels_last))


def _along_channels(name: str, slopes: Tensor, rank: int) -> Tensor:
    """nn.PReLU's slopes, shaped to run along axis 1 of `rank` axes."""
    if slopes.ndim > 1 or (rank < 2 and slopes.numel() != 1):
        raise InputError(f"{name} is {list(slopes.shape)}, but must be [1] or [channels]")
    return slopes.reshape([-1, *[1] * (rank - 2)] if rank >= 2 else [])


def prelu(x: Tensor, weights: Tensor) -> Tensor:
    """torch.nn.functional.prelu: `weights` has one slope, or one for each index of axis 1."""
    slopes = _along_channels("weights", weights, x.ndim)
    if not _is_channels_last(x):
        return _forward("prelu", {"x": x, "weights": slopes})
    y = _forward("prelu", {"x": x.permute(0, 2, 3, 1), "weights": slopes.flatten()})
    return y.permute(0, 3, 1, 2)


def conv2d_prelu(
    x: Tensor,
    filter: Tensor,
    bias: Tensor | None,
    prelu_weights: Tensor,
    strides: int | Sequence[int] = 1,
    padding: str | int | Sequence[int] = 0,
    dilations: int | Sequence[int] = 1,
) -> Tensor:
    """prelu(conv2d(x, filter, bias, ...), prelu_weights), with PyTorch's layouts.

    The groups follow from the shapes. The result has the memory format of `x`.
    """
    slopes = _along_channels("prelu_weights", prelu_weights, 4)
    pads: Any = padding.upper() if isinstance(padding, str) else padding
    if isinstance(padding, list | tuple):
        pads = padding[0] if len(padding) == 1 else [[pad, pad] for pad in padding]
    last, filter_last = _is_channels_last(x), _is_channels_last(filter)
    y = _forward(
        "conv2d",
        {
            "x": x.permute(0, 2, 3, 1) if last else x,
            "filter": filter.permute(0, 2, 3, 1) if filter_last else filter,
            "bias": bias,
            "prelu_weights": slopes.flatten() if last else slopes,
        },
        data_format="NHWC" if last else "NCHW",
        filter_format="OHWI" if filter_last else "OIHW",
        strides=strides,
        padding=pads,
        dilations=dilations,
        activation="prelu",
    )
    return y.permute(0, 3, 1, 2) if last else y


def linear_prelu(a: Tensor, b: Tensor, bias: Tensor | None, prelu_weights: Tensor) -> Tensor:
    """prelu(linear(a, b, bias), prelu_weights), where `b` is [outputs, inputs]."""
    slopes = _along_channels("prelu_weights", prelu_weights, a.ndim)
    tensors = {"a": a[None] if a.ndim == 1 else a, "b": b, "bias": bias, "prelu_weights": slopes}
    y = _forward("matmul", tensors, transpose_b=True, activation="prelu")
    return y[0] if a.ndim == 1 else y


class PReLU(nn.PReLU):
    """nn.PReLU, whose backward is one sweep."""

    def forward(self, input: Tensor) -> Tensor:
        return prelu(input, self.weight)


class _Pair(nn.Sequential):
    """A layer and a PReLU. Its kernel reads their parameters, and calls neither."""

    def __init__(self, name: str, layer: nn.Module, kind: type[nn.Module], prelu: nn.PReLU) -> None:
        for argument, module, wanted in ((name, layer, kind), ("prelu", prelu, nn.PReLU)):
            if not isinstance(module, wanted):
                raise InputError(f"{argument} is a {type(module).__name__}, not {wanted.__name__}")
        super().__init__(layer, prelu)

    def __getitem__(self, index: int | slice) -> Any:
        return nn.Sequential(OrderedDict(self._modules))[index]

    def forward(self, input: Tensor) -> Tensor:
        if len(self) == 2 and all(map(_is_plain, self)):
            return self._fused(input, *self)
        message = f"{type(self).__name__} runs unfused: it holds more than two plain layers do"
        warnings.warn(
            f"{message}, such as a hook or a subclass's code", RuntimeWarning, stacklevel=1
        )
        return super().forward(input)


def _is_plain(module: nn.Module) -> bool:
    """Whether calling it would do nothing but what its parameters say."""
    hooks = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")
    methods = [
        getattr(module, name) for name in ("forward", "_conv_forward") if hasattr(module, name)
    ]
    return not any(getattr(module, name) for name in hooks) and all(
        getattr(method, "__func__", None) in _PLAIN_METHODS for method in methods
    )


_PLAIN_METHODS = {kind.forward for kind in (nn.Conv2d, nn.Linear, nn.PReLU, PReLU)}
_PLAIN_METHODS.add(nn.Conv2d._conv_forward)


class Conv2dPReLU(_Pair):
    """nn.Sequential(conv, prelu) as one kernel. It shares their parameters."""

    def __init__(self, conv: nn.Conv2d, prelu: nn.PReLU) -> None:
        super().__init__("conv", conv, nn.Conv2d, prelu)
        if conv.padding_mode != "zeros":
            raise InputError(f"padding_mode is {conv.padding_mode!r}, but must be 'zeros'")

    @staticmethod
    def _fused(x: Tensor, conv: nn.Conv2d, activation: nn.PReLU) -> Tensor:
        if x.ndim != 4 or x.shape[1] != conv.in_channels:
            raise InputError(f"input is {list(x.shape)}, but must be [N, {conv.in_channels}, H, W]")
        return conv2d_prelu(
            x, conv.weight, conv.bias, activation.weight, conv.stride, conv.padding, conv.dilation
        )


class LinearPReLU(_Pair):
    """nn.Sequential(linear, prelu) as one kernel. It shares their parameters."""

    def __init__(self, linear: nn.Linear, prelu: nn.PReLU) -> None:
        super().__init__("linear", linear, nn.Linear, prelu)

    @staticmethod
    def _fused(x: Tensor, linear: nn.Linear, activation: nn.PReLU) -> Tensor:
        return linear_prelu(x, linear.weight, linear.bias, activation.weight)
