"""Seeded models of the operators that gather, select or transform, at sizes that fill vectors."""

import random

import numpy as np
from onnx import helper

from random_models import Network, Tensor

# Around a vector, a tile, a block of keys and a few of those.
LENGTHS = (1, 2, 3, 5, 15, 16, 17, 40, 64, 70, 97, 200)


def start(rng, opset=20):
    net = Network(rng, rng.choice([1, 3]))
    net.graph.opset, net.weights_are_inputs = opset, False
    return net


def sizes(net, choices):
    """One for each run."""
    if net.chance(0.3):
        return [net.rng.choice(choices)] * len(net.runs)
    return net.rng.choices(choices, k=len(net.runs))


def shapes_of(net, *axes):
    """A shape for each run, from axes that are fixed or are lists of sizes."""
    columns = [axis if isinstance(axis, list) else [axis] * len(net.runs) for axis in axes]
    return list(zip(*columns, strict=True))


def feed_as(net, arrays):
    """An input that keeps the arrays' type."""
    name = net.feed(arrays).name
    kind = helper.np_dtype_to_tensor_dtype(arrays[0].dtype)
    net.graph.graph.input[-1].type.tensor_type.elem_type = kind
    for run, array in zip(net.runs, arrays, strict=True):
        run[-1] = array
    return name


def finish(net, *outputs):
    net.side_outputs += outputs[1:]
    return net.finish(Tensor(outputs[0], []))


def results(net, op_type, *inputs, count, **attributes):
    first = net.graph.op(op_type, *inputs, **attributes)
    net.graph.graph.node[-1].output.extend(f"{first}_{i}" for i in range(1, count))
    return list(net.graph.graph.node[-1].output)


def image(net, *axes):
    """[N, C, spatial...], which lies in memory with its channels first or last."""
    shapes = shapes_of(net, *axes)
    if net.chance(0.5):
        return net.input(shapes).name
    return net.to_channels_first(net.input([(s[0], *s[2:], s[1]) for s in shapes])).name


def maybe_activated(net, y):
    return net.graph.op("LeakyRelu", y) if net.chance(0.5) else y


def heads(net, batch, count, length, depth):
    shapes = shapes_of(net, batch, count, length, depth)
    order = net.rng.choice([[0, 1, 2, 3], [0, 2, 1, 3], [0, 1, 3, 2]])
    return net.transpose(net.input([[s[a] for a in order] for s in shapes], 0.6), order).name


def attention_sizes(net):
    depths = net.rng.choices([1, 4, 16, 24, 64, 70], k=2)
    # Only a length that is fixed at a handful keeps attention from being one kernel.
    queries, keys = ([net.rng.choice(LENGTHS[4:]), *sizes(net, LENGTHS)[1:]] for _ in range(2))
    return sizes(net, (1, 2)), queries, keys, *depths


def exported_attention(rng):
    net = start(rng)
    g, count = net.graph, rng.randint(1, 3)
    batch, queries, keys, depth, channels = attention_sizes(net)
    shared = rng.choice([count, 1])
    q, k = heads(net, batch, count, queries, depth), heads(net, batch, shared, keys, depth)
    v = heads(net, batch, shared, keys, channels)
    scores = g.op("MatMul", q, g.op("Transpose", k, perm=[0, 1, 3, 2]))
    if net.chance(0.6):
        scores = g.op("Div", scores, g.constant(depth**0.5))
    masks = shapes_of(net, *rng.choice([(batch, 1, 1, keys), (queries, keys)]))
    form = rng.choice(["none", "add", "where"])
    if form == "add":
        scores = g.op("Add", scores, net.input(masks, 3).name)
    elif form == "where":
        is_seen = feed_as(net, [net.values.random(shape) < 0.6 for shape in masks])
        scores = g.op("Where", is_seen, scores, g.constant(-np.inf))
    weights = g.op("Softmax", scores)
    if form == "where":
        weights = g.op("Where", g.op("IsNaN", weights), g.constant(0), weights)
    if net.chance(0.25):
        y = g.op("MatMul", *(g.op("Transpose", x, perm=[0, 1, 3, 2]) for x in (v, weights)))
    else:
        y = g.op("Transpose", g.op("MatMul", weights, v), perm=[0, 2, 1, 3])
    return finish(net, maybe_activated(net, y))


def attention_operator(rng):
    net = start(rng, opset=23)
    batch, queries, keys, depth, channels = attention_sizes(net)
    groups, members = rng.randint(1, 2), rng.randint(1, 3)
    inputs = [
        heads(net, batch, groups * members, queries, depth),
        heads(net, batch, groups, keys, depth),
        heads(net, batch, groups, keys, channels),
    ]
    if net.chance(0.5):
        count = rng.choice([1, groups * members])
        inputs.append(net.input(shapes_of(net, batch, count, queries, keys)).name)
    return finish(net, net.graph.op("Attention", *inputs, is_causal=rng.randint(0, 1)))


def warp(rng):
    net = start(rng)
    batch, rank = sizes(net, (1, 2)), rng.choice([2, 2, 2, 3])
    extents = [sizes(net, (2, 3, 9, 20)) for _ in range(rank)]
    x = image(net, batch, rng.choice([1, 3, 16, 40]), *extents)
    outputs = [*(sizes(net, (1, 2, 5)) for _ in range(rank - 1)), sizes(net, LENGTHS[:8])]
    grid = net.input(shapes_of(net, batch, *outputs, rank), 0.5).name
    mode = rng.choice(["linear", "nearest", "cubic"][: 5 - rank])
    padding = rng.choice(["zeros", "reflection", "border"][: 2 if mode == "cubic" else 3])
    settings = {"mode": mode, "padding_mode": padding, "align_corners": rng.randint(0, 1)}
    return finish(net, maybe_activated(net, net.graph.op("GridSample", x, grid, **settings)))


def deformation(rng):
    net = start(rng)
    groups, sets, size = rng.choice([1, 1, 2]), rng.choice([1, 2]), rng.choice([1, 3])
    channels, batch = rng.choice([2, 8, 40]), sizes(net, (1, 2))
    extents = sizes(net, (3, 7)), sizes(net, (4, 19))
    inputs = [
        image(net, batch, channels, *extents),
        net.weight([6, channels // groups, size, size], channels * size**2),
        net.input(shapes_of(net, batch, 2 * sets * size**2, *extents)).name,
        net.weight([6]),
    ]
    if net.chance(0.5):
        inputs.append(net.input(shapes_of(net, batch, sets * size**2, *extents)).name)
    settings = {"pads": [size // 2] * 4, "group": groups, "offset_group": sets}
    return finish(net, maybe_activated(net, net.graph.op("DeformConv", *inputs, **settings)))


def regions(rng):
    net = start(rng)
    x = image(net, 2, rng.choice([1, 5, 33]), sizes(net, (1, 9, 30)), sizes(net, (2, 25)))
    counts, bins = sizes(net, (1, 2, 9)), rng.choices([1, 2, 7], k=2)
    corners = [net.values.uniform(-6, 34, (count, 2)) for count in counts]
    boxes = [np.hstack([low, low + net.values.uniform(0.1, 30, low.shape)]) for low in corners]
    images = [net.values.integers(0, 2, count) for count in counts]
    if net.chance(0.3):
        rois = net.feed([np.column_stack(pair) for pair in zip(images, boxes, strict=True)])
        y = net.graph.op("MaxRoiPool", x, rois.name, pooled_shape=bins)
    else:
        ratio = rng.choice([0, 0, 1, 2, 3])
        mode = rng.choice(["avg", "max"]) if ratio else "avg"
        settings = {"output_height": bins[0], "output_width": bins[1], "sampling_ratio": ratio}
        inputs = x, net.feed(boxes).name, feed_as(net, images)
        y = net.graph.op("RoiAlign", *inputs, mode=mode, spatial_scale=0.75, **settings)
    return finish(net, maybe_activated(net, y))


def lookups(rng):
    net = start(rng)
    g, axis = net.graph, rng.randrange(3)
    extents = [sizes(net, (1, 3)), sizes(net, (2, 18)), sizes(net, LENGTHS)]
    x = image(net, *extents)
    if net.chance(0.3):
        x = g.op("Cast", g.op("Greater", x, g.constant(0)), to=rng.choice([1, 2, 7, 9]))
    count, is_plain = sizes(net, LENGTHS), net.chance(0.5)
    picked = [2, count] if is_plain else [*extents[:axis], count, *extents[axis + 1 :]]
    shapes = zip(extents[axis], shapes_of(net, *picked), strict=True)
    indices = feed_as(net, [net.values.integers(-n, n, s, np.int32) for n, s in shapes])
    y = g.op("Gather" if is_plain else "GatherElements", x, indices, axis=axis)
    if net.chance(0.5):
        axes = g.constant([rng.randrange(3)], np.int64)
        y = g.op("ReduceSum", g.op("Cast", y, to=1), axes, keepdims=rng.randint(0, 1))
    return finish(net, y)


def numbers(net, shapes, dtype):
    """With many ties, or with keys that differ in all their digits."""
    scale = net.rng.choice([3, 1e3, 1e8]) if np.dtype(dtype).itemsize > 2 else 30
    values = [np.round(net.values.normal(0, scale, shape)) for shape in shapes]
    return feed_as(net, [x.astype(np.int64).astype(dtype) for x in values])


def top(rng):
    net = start(rng)
    lengths, rows = sizes(net, (40, 64, 129, 1500, 4000)), sizes(net, (1, 3))
    axis, dtype = rng.choice([1, 1, 0]), rng.choice([np.float32, np.float64, np.int32, np.int64])
    x = numbers(net, shapes_of(net, *[(lengths, rows), (rows, lengths)][axis]), dtype)
    count = net.graph.constant([rng.choice([1, 5, 33, min(lengths)])], np.int64)
    return finish(
        net, *results(net, "TopK", x, count, count=2, axis=axis, largest=rng.randint(0, 1))
    )


def compaction(rng):
    net = start(rng)
    shapes = shapes_of(net, sizes(net, (1, 7)), sizes(net, (*LENGTHS, 1000)))
    if net.chance(0.5):
        x = numbers(net, shapes, rng.choice([np.float32, np.int64, np.int8]))
        return finish(net, *results(net, "Unique", x, count=4, sorted=rng.randint(0, 1)))
    share = rng.choice([0.01, 0.5, 0.99])
    mask = feed_as(net, [net.values.random(shape) < share for shape in shapes])
    return finish(net, net.graph.op("NonZero", mask))


def suppression(rng):
    """Crowded boxes make it go through several rounds."""
    net = start(rng)
    batch, count, room = sizes(net, (1, 2)), sizes(net, (5, 90, 700)), rng.choice([2, 30])
    corners = [net.values.uniform(0, room, shape) for shape in shapes_of(net, batch, count, 2)]
    boxes = net.feed([np.dstack([c, c + net.values.uniform(1, 3, c.shape)]) for c in corners])
    scores = net.input(shapes_of(net, batch, rng.randint(1, 3), count))
    limits = [net.graph.constant([rng.choice([1, 12, 60, 2**40])], np.int64)]
    limits += [net.graph.constant([value]) for value in (0.3, rng.uniform(-2, 2))]
    inputs = boxes.name, scores.name, *limits[: rng.choice([2, 3])]
    return finish(net, net.graph.op("NonMaxSuppression", *inputs))


def spectrum(rng):
    net = start(rng)
    g, lengths = net.graph, (1, 2, 4, 7, 12, 32, 61, 128)
    if net.chance(0.4):
        size, x = (
            rng.choice(lengths[1:]),
            shapes_of(net, sizes(net, (1, 2)), sizes(net, (128, 171, 300)), 1),
        )
        signal = net.input(x).name
        inputs = signal, g.constant(rng.choice([3, 16]), np.int64), net.weight([size])
        return finish(net, g.op("STFT", *inputs, onesided=rng.randint(0, 1)))
    parts, axis = rng.randint(1, 2), rng.choice([1, 2])
    axes = [sizes(net, (1, 2)), sizes(net, (1, 2, 3, 17, 32))]
    axes.insert(axis, sizes(net, lengths))
    length = g.constant(rng.choice(lengths), np.int64) if net.chance(0.3) else ""
    inputs = net.input(shapes_of(net, *axes, parts)).name, length, g.constant(axis, np.int64)
    form = rng.choice([{}, {"inverse": 1}, {"onesided": 2 - parts}])
    return finish(net, maybe_activated(net, g.op("DFT", *inputs, **form)))


def few_channels(rng):
    net = start(rng)
    rank, channels = rng.choice([1, 2, 2, 3]), rng.randint(1, 4)
    kernel = [*rng.choices([1, 2, 3], k=rank - 1), rng.choice([1, 3, 5, 8, 21])]
    extents = [
        *(sizes(net, (5, 7, 40)[: 5 - rank]) for _ in kernel[1:]),
        sizes(net, (43, 150, 700)),
    ]
    x = image(net, sizes(net, (1, 2)), channels, *extents)
    window = {
        "strides": rng.choices([1, 1, 2, 3, 5], k=rank),
        "pads": [rng.randrange(size) for size in kernel * 2],
    }
    kind = rng.choice(["Conv", "Conv", "ConvTranspose", "MaxPool", "AveragePool"])
    if kind.endswith("Pool"):
        return finish(net, net.graph.op(kind, x, kernel_shape=kernel, **window))
    outputs, groups = rng.randint(1, 3), rng.choice([1, channels]) if kind == "Conv" else 1
    sides = [outputs * groups, channels // groups][:: 1 if kind == "Conv" else -1]
    weights = (
        net.weight([*sides, *kernel], np.prod(kernel) * channels),
        net.weight(outputs * groups),
    )
    window["dilations"] = rng.choices([1, 1, 1, 2], k=rank)
    return finish(
        net, maybe_activated(net, net.graph.op(kind, x, *weights, group=groups, **window))
    )


FAMILIES = {
    draw.__name__: draw
    for draw in [
        *(exported_attention, attention_operator, warp, deformation, regions, lookups),
        *(top, compaction, suppression, spectrum, few_channels),
    ]
}


def draw_case(family, seed):
    return FAMILIES[family](random.Random(f"{family} {seed}"))
