"""Slices, transposes and reshapes: right in any order, and without a copy where that can be."""

import numpy as np
import pytest

from helpers import GraphBuilder, assert_same_bits


def ints(g, values):
    return g.constant(values, np.int64)


def random_shape(rng, size):
    """Factors of `size`, with some axes of extent 1."""
    shape = []
    while size > 1:
        factor = int(rng.choice([f for f in range(1, size + 1) if size % f == 0]))
        shape.append(factor)
        size //= factor
    return [*shape[:3], int(np.prod(shape[3:]))]


def rearrange(g, rng, name, array):
    """One random step, on the graph and on the array."""
    axis = int(rng.integers(array.ndim))
    extent = array.shape[axis]
    match rng.integers(5):
        case 0:
            order = rng.permutation(array.ndim).tolist()
            return g.op("Transpose", name, perm=order), array.transpose(order)
        case 1:
            shape = [3 if n == 1 and a == axis else n for a, n in enumerate(array.shape)]
            return g.op("Expand", name, ints(g, shape)), np.broadcast_to(array, shape)
        case 2:
            shape = random_shape(rng, array.size)
            return g.op("Reshape", name, ints(g, shape)), array.reshape(shape)
    length = int(rng.choice([1, max(extent // 2, 1), max(extent // 3, 1)]))
    start = length * int(rng.integers(extent // length))
    step = int(rng.choice([1, 1, 1, 2, -1]))
    picks = np.arange(extent)[start : start + length : step] if step > 0 else range(start, -1, -1)
    bounds = [start, start + length if step > 0 else -extent - 1, axis, step]
    sliced = g.op("Slice", name, *(ints(g, [bound]) for bound in bounds))
    part = array.take(picks, axis)
    shape = random_shape(rng, part.size) if rng.integers(2) else [*part.squeeze().shape, 1]
    return g.op("Reshape", sliced, ints(g, shape)), part.reshape(shape)


@pytest.mark.parametrize("seed", range(6))
def test_random_rearrangements(tools, seed):
    rng = np.random.default_rng(seed)
    g = GraphBuilder()
    x = np.arange(6 * 4 * 36, dtype=np.float32).reshape(6, 4, 36)
    source, names, expected = g.input(x.shape), [], []
    for _ in range(30):
        name, array = source, x
        for _ in range(rng.integers(1, 4)):
            name, array = rearrange(g, rng, name, array)
        names.append(g.op("Neg", name))
        expected.append(-array)
    assert_same_bits(tools.run(tools.compile(g.model(*names)), [x]), expected)


@pytest.mark.parametrize("heads_first", [False, True])
def test_heads_are_read_in_place(tools, heads_first):
    """The two ways in which exporters cut queries, keys and values out of one projection."""
    g = GraphBuilder(18)
    qkv = g.input(["B", "S", 48])
    parts = []
    for index in range(3):
        if heads_first:
            heads = g.op("Reshape", qkv, ints(g, [0, 0, 3, 2, 8]))
            heads = g.op("Transpose", heads, perm=[2, 0, 3, 1, 4])
            parts.append(g.op("Gather", heads, ints(g, index), axis=0))
        else:
            part = g.op("Slice", qkv, *(ints(g, [n]) for n in [16 * index, 16 * index + 16, 2]))
            heads = g.op("Reshape", part, ints(g, [0, 0, 2, 8]))
            parts.append(g.op("Transpose", heads, perm=[0, 2, 1, 3]))
    artifact, kernels = tools.explain(g.model(g.op("Sum", *parts)))
    assert len(kernels) == 1
    x = np.arange(2 * 5 * 48, dtype=np.float32).reshape(2, 5, 48)
    expected = x.reshape(2, 5, 3, 2, 8).sum(2).transpose(0, 2, 1, 3)
    assert_same_bits(tools.run(artifact, [x]), [np.ascontiguousarray(expected)])
