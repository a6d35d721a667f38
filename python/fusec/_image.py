"""Inputs and outputs that are pixels."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal

import numpy as np

from ._tensors import TensorInfo

_CHANNELS = {"gray": 1, "rgb": 3, "bgr": 3, "rgba": 4, "bgra": 4}


@dataclass(frozen=True)
class ImageFormat:
    """How bytes stand for a model's floats: it sees (pixel - mean) / std, in the order `model`."""

    pixels: Literal["gray", "rgb", "bgr", "rgba", "bgra"]
    _: KW_ONLY
    model: Literal["rgb", "bgr"] = "rgb"
    mean: float | Sequence[float] = 0
    """One number, or one each for red, green and blue. So is `std`."""
    std: float | Sequence[float] = 255

    def __str__(self) -> str:
        """As --image spells it."""
        mean, std = (":".join(map(str, np.ravel(each).tolist())) for each in (self.mean, self.std))
        order = "" if self.model == "rgb" else f",model={self.model}"
        return f"{self.pixels}{order},mean={mean},std={std}"


def as_pixels(floats: TensorInfo, spec: str) -> TensorInfo:
    """What --image makes of a model's tensor. It has no shape if the channels' axis is unknown."""
    pixel_format, axis, shape = spec.partition(",")[0], _channel_axis(floats.shape), None
    if floats.shape and axis:
        shape = [*floats.shape[:axis], *floats.shape[axis + 1 :], _CHANNELS[pixel_format]]
    return TensorInfo(floats.name, "uint8", shape, pixel_format)


def shape_of_floats(pixels: Sequence[int | str], floats: TensorInfo) -> list[int | str]:
    """The shape that the model's tensor has for an image of that shape."""
    axis = _channel_axis(floats.shape)
    assert floats.shape and axis
    return [*pixels[:axis], floats.shape[axis], *pixels[axis:3]]


def _channel_axis(shape: Sequence[int | str] | None) -> int | None:
    """A model's image is [N,C,H,W] or [N,H,W,C], with one channel or three."""
    axes = [axis for axis in (1, 3) if shape and len(shape) == 4 and shape[axis] in (1, 3)]
    return axes[0] if len(axes) == 1 else None
