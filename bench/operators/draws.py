"""Inputs that need more structure than uniform noise, to be valid or to cost what real ones do."""

import math

import numpy as np

from bench.operators.graphs import Array, Tensor


def boxes(dims: str, side: float, smallest: float, largest: float, batch: bool = False) -> Tensor:
    """Two corners each, within a square image. With `batch`, a 0 comes before them."""

    def draw(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        sizes = rng.uniform(smallest, largest, (*shape[:-1], 2))
        corners = rng.uniform(0, side - sizes)
        return np.concatenate([np.zeros((*shape[:-1], int(batch))), corners, corners + sizes], -1)

    return Tensor(dims, draw)


def warp(dims: str) -> Tensor:
    """A grid near the identity, as optical flow gives."""

    def draw(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        axes = np.meshgrid(*(np.linspace(-1, 1, size) for size in shape[1:-1]), indexing="ij")
        grid = np.stack(axes[::-1], -1) + rng.normal(0, 0.02, shape)
        # Positions are then exact in float32, so the engines agree on the nearest pixel.
        return np.round(grid * 4096) / 4096

    return Tensor(dims, draw)


def distinct(dims: str, end: int) -> Tensor:
    """Indices below `end` that don't repeat, since a scatter's order is then undefined."""
    return Tensor(dims, lambda rng, shape: rng.choice(end, shape, replace=False), np.int64)


def shuffles(dims: str) -> Tensor:
    """A permutation in each row."""
    return Tensor(dims, lambda rng, shape: rng.random(shape).argsort(), np.int64)


def pool_indices(dims: str) -> Tensor:
    """What a 2x2 MaxPool gives beside a result of this shape."""

    def draw(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        rows, columns = np.divmod(np.arange(math.prod(shape)).reshape(shape), shape[-1])
        down, right = rng.integers(0, 2, (2, *shape))
        return np.asarray((2 * rows + down) * 2 * shape[-1] + 2 * columns + right)

    return Tensor(dims, draw, np.int64)


def padding_mask(dims: str) -> Tensor:
    """Added to attention's scores, it hides the last quarter of the keys."""

    def draw(_: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return np.broadcast_to(np.arange(shape[-1]) >= 0.75 * shape[-1], shape) * -1e4

    return Tensor(dims, draw)
