"""Runs a Call on the NumPy twins, in float64.

This must work where the compiler does not, so it checks the arguments itself.
"""

import math
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from . import reference
from ._call import Call
from ._errors import InputError
from ._tensors import to_numpy
from .reference import ACTIVATIONS, Array, Layer, Window

_TYPES = ("float16", "bfloat16", "float32", "float64")


def _refuse(name: str, value: object, expected: str) -> NoReturn:
    shown = list(value.shape) if isinstance(value, np.ndarray) else repr(value)
    raise InputError(f"{name} is {shown}, but must {expected}")


def _choice(call: Call, name: str, choices: Sequence[Any]) -> Any:
    value = call.options.get(name, choices[0])
    if not isinstance(value, type(choices[0])) or value not in choices:
        _refuse(name, value, f"be one of {', '.join(map(str, choices))}")
    return value


def _check_broadcast(name: str, value: Array, shape: Sequence[int]) -> None:
    pairs = zip(reversed(value.shape), reversed(shape), strict=False)
    if value.ndim > len(shape) or any(own not in (1, extent) for own, extent in pairs):
        _refuse(name, value, f"broadcast to {list(shape)}")


def _spatial(call: Call, name: str, layout: str, entry: tuple[int, ...], least: int) -> list[Any]:
    """An option's entries, each of the shape `entry`, for the height and the width."""
    given = np.asarray(call.options[name], dtype=object)
    if all(type(n) is int and n >= least for n in given.flat):
        if given.shape in ((), (2, *entry)) or (given.shape == (1,) and not entry):
            return list(np.broadcast_to(given, (2, *entry)).tolist())
        if given.shape == (4, *entry) and (given[[0, layout.index("C")]] == least).all():
            return list(given[[layout.index("H"), layout.index("W")]].tolist())
    one = "SAME, VALID, a number of pixels" if entry else "a positive integer"
    _refuse(name, call.options[name], f"be {one}, or have an entry for each spatial axis")


def _window(call: Call, layout: str, x: Array, filter: Array) -> Window:
    strides, dilations = (_spatial(call, name, layout, (), 1) for name in ("strides", "dilations"))
    extents, padding = x.shape[1:3], call.options["padding"]
    spans = [(size - 1) * step + 1 for size, step in zip(filter.shape, dilations, strict=False)]
    pads = [(0, 0), (0, 0)]
    if padding == "SAME":
        axes = zip(extents, strides, spans, strict=True)
        totals = [max((math.ceil(n / step) - 1) * step + span - n, 0) for n, step, span in axes]
        pads = [(total // 2, total - total // 2) for total in totals]
    elif padding != "VALID":
        pads = _spatial(call, "padding", layout, (2,), 0)
    if any(n + sum(pad) < span for n, pad, span in zip(extents, pads, spans, strict=True)):
        _refuse("x", x, f"cover the {spans[0]}x{spans[1]} pixels that filter spans")
    return Window(tuple(strides), tuple(dilations), tuple(pads))


def _convolution(call: Call, x: Array, filter: Array) -> tuple[Any, Any]:
    """The product and its backward, in the caller's layout."""
    layout = _choice(call, "data_format", ("NHWC", "NCHW"))
    inward, outward = [layout.index(a) for a in "NHWC"], ["NHWC".index(a) for a in layout]
    for name, value in (("x", x), ("filter", filter)):
        if value.ndim != 4:
            _refuse(name, value, "have 4 axes")
    if not filter.size:
        _refuse("filter", filter, "not be empty")
    channels, (depth, outputs) = x.shape[inward[3]], filter.shape[2:]
    forward, backward = reference.conv2d, reference.conv2d_backward
    fits = channels >= depth and channels % depth == 0 and outputs % (channels // depth) == 0
    if call.operator == "depthwise_conv2d":
        forward, backward = reference.depthwise_conv2d, reference.depthwise_conv2d_backward
        fits = channels == depth
    if not fits:
        _refuse("filter", filter, f"fit the {channels} channels of x")
    window = _window(call, layout, x.transpose(inward), filter)

    def product_backward(x: Array, w: Array, dy: Array) -> tuple[Array, Array]:
        dx, dw = backward(x.transpose(inward), w, dy.transpose(inward), window)
        return dx.transpose(outward), dw

    return lambda x, w: forward(x.transpose(inward), w, window).transpose(outward), product_backward


def _matmul(call: Call, a: Array, b: Array) -> tuple[Any, Any]:
    for name, value in (("a", a), ("b", b)):
        if value.ndim < 2:
            _refuse(name, value, "have at least 2 axes")
    flips = [_choice(call, name, (False, True)) for name in ("transpose_a", "transpose_b")]

    def flip(a: Array, b: Array) -> tuple[Array, Array]:
        return a.swapaxes(-1, -2) if flips[0] else a, b.swapaxes(-1, -2) if flips[1] else b

    left, right = flip(a, b)
    batches = zip(reversed(a.shape[:-2]), reversed(b.shape[:-2]), strict=False)
    if left.shape[-1] != right.shape[-2] or any(m != n and 1 not in (m, n) for m, n in batches):
        _refuse("b", b, f"fit a, {list(a.shape)}")
    return (
        lambda a, b: reference.matmul(*flip(a, b)),
        lambda a, b, dy: flip(*reference.matmul_backward(*flip(a, b), dy)),
    )


def _layer(call: Call, tensors: dict[str, Array]) -> tuple[Any, dict[str, Array]]:
    """A convolution or a matmul as a Layer, and the Layer's four inputs."""
    names = ("a", "b") if call.operator == "matmul" else ("x", "filter")
    x, w = (tensors[name] for name in names)
    product, backward = (_matmul if call.operator == "matmul" else _convolution)(call, x, w)
    activation = _choice(call, "activation", list(ACTIVATIONS))
    alpha = call.options["leakyrelu_alpha"]
    if type(alpha) not in (int, float) or not math.isfinite(alpha):
        _refuse("leakyrelu_alpha", alpha, "be a finite number")
    if ("prelu_weights" in tensors) != (activation == "prelu"):
        state = "given" if "prelu_weights" in tensors else "missing"
        raise InputError(f"prelu_weights is {state}, but the activation is {activation}")
    bias = tensors.get("bias", np.zeros(()))
    is_nchw = call.options.get("data_format") == "NCHW"
    if bias.ndim == 1 and is_nchw:
        bias = bias[:, None, None]
    epilogue = {"bias": bias, "prelu_weights": tensors.get("prelu_weights", np.asarray(alpha))}
    shape = product(x, w).shape
    for name, value in epilogue.items():
        _check_broadcast(name, value, shape)
        if is_nchw and value.shape == shape[1:2] != (1,):
            _refuse(name, value, "be [C, 1, 1] for the channels of NCHW, or [1, W] for the width")
    return Layer(product, backward, ACTIVATIONS[activation]), {names[0]: x, names[1]: w, **epilogue}


def run(call: Call) -> list[Array]:
    """The outputs of a call that differentiates by every tensor, at most twice."""
    given = call.map_tensors(to_numpy)
    first, dtype = next((name, value.dtype) for name, value in given.items())
    for name, value in given.items():
        if value.dtype.name not in _TYPES or value.dtype.name != dtype.name:
            expected = f"{dtype}, as {first} is" if dtype.name in _TYPES else ", ".join(_TYPES)
            raise InputError(f"{name} is {value.dtype}, but must be {expected}")
    tensors = {name: value.astype(np.float64) for name, value in given.items()}

    if call.operator == "prelu":
        _check_broadcast("weights", tensors["weights"], tensors["x"].shape)
        twin, inputs = ACTIVATIONS["prelu"], {name: tensors[name] for name in ("x", "weights")}
    else:
        twin, inputs = _layer(call, tensors)
    outputs = {"y": twin.forward(*inputs.values())}
    for order, step in enumerate(call.gradients):
        seeds = {output: np.zeros(value.shape) for output, value in outputs.items()}
        for output, name in step.seeds:
            shape = tensors.get(output, outputs[output]).shape
            if tensors[name].shape != shape:
                _refuse(name, tensors[name], f"be {list(shape)}")
            seeds[output] = tensors[name].reshape(outputs[output].shape)
        results = (twin.backward, twin.second)[order](*inputs.values(), *seeds.values())
        outputs = dict(zip(inputs, results, strict=True))
        inputs |= {name: tensors[name] for _, name in step.seeds}
    with np.errstate(over="ignore"):
        names = call.gradients[-1].inputs if call.gradients else ["y"]
        shaped = (np.reshape(outputs[n], tensors.get(n, outputs[n]).shape) for n in names)
        return [np.array(value, dtype, order="C") for value in shaped]
