"""The NumPy twins of `fusec.ops`: each operator and its gradients, written to be read.

They share nothing with the compiler and check no arguments. Their signatures are no stable
interface: call them through `fusec.ops`, with `device="reference"`.

`f_backward(*inputs, dy)` gives a loss's gradient by each input of `f`, from its gradient `dy` by
the result. `f_second` does the same for `f_backward`, from gradients `dd*` by the results of that.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

__all__: list[str] = []

Array = NDArray[Any]


def sum_to(terms: Array, like: Array) -> Array:
    """Undoes the broadcast of `like` to the shape of `terms`."""
    shape = (1,) * (terms.ndim - like.ndim) + like.shape
    axes = tuple(axis for axis, extent in enumerate(shape) if extent == 1)
    return np.reshape(terms.sum(axes), like.shape)


# --- PReLU. For its gradients, 0 is on the negative side, as in PyTorch.


def prelu(x: Array, weights: Array) -> Array:
    return np.where(x < 0, weights * x, x)


def prelu_backward(x: Array, weights: Array, dy: Array) -> tuple[Array, Array]:
    dx = np.where(x > 0, dy, weights * dy)
    dweights = sum_to(np.where(x > 0, 0, x * dy), weights)
    return dx, dweights


def prelu_second(
    x: Array, weights: Array, dy: Array, ddx: Array, ddweights: Array
) -> tuple[Array, Array, Array]:
    by_x = np.where(x > 0, 0, dy * ddweights)
    by_weights = sum_to(np.where(x > 0, 0, dy * ddx), weights)
    by_dy = np.where(x > 0, ddx, weights * ddx + x * ddweights)
    return by_x, by_weights, by_dy


# --- Products


def matmul(a: Array, b: Array) -> Array:
    return np.asarray(a @ b)


def matmul_backward(a: Array, b: Array, dy: Array) -> tuple[Array, Array]:
    return sum_to(dy @ b.swapaxes(-1, -2), a), sum_to(a.swapaxes(-1, -2) @ dy, b)


class Window(NamedTuple):
    """How a filter moves along the height and the width."""

    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    pads: tuple[tuple[int, int], ...]

    def pad(self, x: Array) -> Array:
        return np.pad(x, [(0, 0), *self.pads, (0, 0)])

    def taps(self, padded: Array, filter: Array) -> Iterator[tuple[tuple[int, ...], Array]]:
        """Each position in the filter, with a view of the pixels that it passes over."""
        for tap in np.ndindex(filter.shape[:2]):
            rows, columns = (
                slice(k * dilation, extent - (size - 1 - k) * dilation, stride)
                for k, size, extent, stride, dilation in zip(
                    tap, filter.shape, padded.shape[1:], self.strides, self.dilations, strict=False
                )
            )
            yield tap, padded[:, rows, columns]


def _by_group(channels_last: Array, groups: int) -> Array:
    *others, channels = channels_last.shape
    return channels_last.reshape(*others, groups, channels // groups)


def _ungroup(grouped: Array) -> Array:
    *others, groups, channels = grouped.shape
    return grouped.reshape(*others, groups * channels)


def conv2d(x: Array, filter: Array, window: Window) -> Array:
    """`x` is NHWC and `filter` HWIO. If `x` has several times I channels, they form groups."""
    groups = x.shape[3] // filter.shape[2]
    terms = (
        np.einsum("nhwgi,igo->nhwgo", _by_group(pixels, groups), _by_group(filter[tap], groups))
        for tap, pixels in window.taps(window.pad(x), filter)
    )
    return _ungroup(np.asarray(sum(terms)))


def conv2d_backward(x: Array, filter: Array, dy: Array, window: Window) -> tuple[Array, Array]:
    groups, padded = x.shape[3] // filter.shape[2], window.pad(x)
    dpadded, dfilter, dy = np.zeros_like(padded), np.zeros_like(filter), _by_group(dy, groups)
    for tap, pixels in window.taps(padded, filter):
        dfilter[tap] = _ungroup(np.einsum("nhwgi,nhwgo->igo", _by_group(pixels, groups), dy))
    for tap, dpixels in window.taps(dpadded, filter):
        dpixels += _ungroup(np.einsum("nhwgo,igo->nhwgi", dy, _by_group(filter[tap], groups)))
    (top, _), (left, _) = window.pads
    return dpadded[:, top : top + x.shape[1], left : left + x.shape[2]], dfilter


def depthwise_conv2d(x: Array, filter: Array, window: Window) -> Array:
    """`filter` is [height, width, channels, multiplier], and each channel is a group."""
    return conv2d(x, _ungroup(filter)[:, :, None], window)


def depthwise_conv2d_backward(
    x: Array, filter: Array, dy: Array, window: Window
) -> tuple[Array, Array]:
    dx, dfilter = conv2d_backward(x, _ungroup(filter)[:, :, None], dy, window)
    return dx, dfilter.reshape(filter.shape)


# --- Activations


class Activation(NamedTuple):
    """Functions with the signatures of `prelu`, `prelu_backward` and `prelu_second`."""

    forward: Callable[..., Array]
    backward: Callable[..., tuple[Array, Array]]
    second: Callable[..., tuple[Array, Array, Array]]


def _fixed(
    f: Callable[[Array], Array], slope: Callable[[Array], Any], curvature: Callable[[Array], Any]
) -> Activation:
    """An activation without weights, from its first and second derivatives."""
    return Activation(
        lambda z, weights: f(z),
        lambda z, weights, dy: (np.where(slope(z) == 0, 0, dy) * slope(z), 0 * weights),
        lambda z, weights, dy, ddz, _: (ddz * dy * curvature(z), 0 * weights, ddz * slope(z)),
    )


def _sigmoid(z: Array) -> Array:
    return np.asarray(np.exp(-np.logaddexp(0, -z)))


ACTIVATIONS = {
    "linear": _fixed(lambda z: z, lambda z: 1, lambda z: 0),
    "relu": _fixed(lambda z: np.maximum(z, 0), lambda z: ~(z <= 0), lambda z: 0),
    "relu6": _fixed(lambda z: np.clip(z, 0, 6), lambda z: ~((z <= 0) | (z >= 6)), lambda z: 0),
    "elu": _fixed(
        lambda z: np.where(z < 0, np.expm1(np.minimum(z, 0)), z),
        lambda z: np.exp(np.fmin(z, 0)),
        lambda z: np.exp(np.fmin(z, 0)) * (z < 0),
    ),
    "leakyrelu": Activation(prelu, prelu_backward, prelu_second),
    "sigmoid": _fixed(
        _sigmoid,
        lambda z: _sigmoid(z) * _sigmoid(-z),
        lambda z: _sigmoid(z) * _sigmoid(-z) * (1 - 2 * _sigmoid(z)),
    ),
    "prelu": Activation(prelu, prelu_backward, prelu_second),
}


@dataclass(frozen=True)
class Layer:
    """activation(product(x, w) + bias, slopes), where the product is linear in `x` and in `w`."""

    product: Callable[[Array, Array], Array]
    product_backward: Callable[[Array, Array, Array], tuple[Array, Array]]
    activation: Activation

    def forward(self, x: Array, w: Array, bias: Array, slopes: Array) -> Array:
        return self.activation.forward(self.product(x, w) + bias, slopes)

    def backward(
        self, x: Array, w: Array, bias: Array, slopes: Array, dy: Array
    ) -> tuple[Array, ...]:
        dz, dslopes = self.activation.backward(self.product(x, w) + bias, slopes, dy)
        dx, dw = self.product_backward(x, w, dz)
        return dx, dw, sum_to(dz, bias), dslopes

    def second(
        self, x: Array, w: Array, bias: Array, slopes: Array, dy: Array, *seeds: Array
    ) -> tuple[Array, ...]:
        ddx, ddw, ddbias, ddslopes = seeds
        z = self.product(x, w) + bias
        dz, _ = self.activation.backward(z, slopes, dy)
        ddz = self.product(ddx, w) + self.product(x, ddw) + ddbias
        by_z, by_slopes, by_dy = self.activation.second(z, slopes, dy, ddz, ddslopes)
        # `x` and `w` act through z, and each is also a factor of the other's gradient.
        through_z, direct = self.product_backward(x, w, by_z), self.product_backward(ddx, ddw, dz)
        by_x, by_w = through_z[0] + direct[0], through_z[1] + direct[1]
        return by_x, by_w, sum_to(by_z, bias), by_slopes, by_dy
