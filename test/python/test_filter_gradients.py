"""The tuned kernels of a convolution's gradients, on seeded random layers."""

import random

import numpy as np
import pytest

import random_geometry as geometry
from helpers import GraphBuilder, assert_same_bits
from random_models import Network, draw_image_shapes

TILINGS = ["x86-64-v3", "x86-64-v2", "x86-64-v4", "armv8-a"]
DRAWS = [
    *[geometry.draw_conv, geometry.draw_3x3, geometry.draw_conv],
    *[geometry.draw_depthwise, geometry.draw_conv_transpose],
]


def draw_layer(seed):
    """A model of one layer, and for each run its input, its weights and its output's gradient."""
    rng = random.Random(f"gradient {seed}")
    draw = DRAWS[seed % len(DRAWS)]
    rank = 2 if draw is geometry.draw_3x3 else rng.choice([1, 2, 2, 2, 3])
    layer = draw(rng, rank, rng.choice(geometry.CHANNELS))
    shapes = draw_image_shapes(rng, [layer])
    net = Network(rng, len(shapes))
    is_planar = net.chance(0.5)

    def stored(shape):
        return shape if is_planar else (shape[0], *shape[2:], shape[1])

    x = net.input([stored(shape) for shape in shapes])
    outer, inner = (layer.cout, layer.cin) if layer.op_type == "Conv" else (layer.cin, layer.cout)
    weights = net.input([(outer, inner // layer.group, *layer.kernel)] * len(shapes))
    source = x if is_planar else net.to_channels_first(x)
    y = net.map(layer.op_type, source, weights.name, **layer.attributes())
    case = net.finish(y if is_planar else net.to_channels_last(y))
    for run, shape in zip(case.runs, shapes, strict=True):
        result = stored((shape[0], layer.cout, *layer.output_sizes(shape[2:])))
        run.append(net.values.standard_normal(result, np.float32))
    return case


@pytest.mark.parametrize(
    "seed", [*range(5), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(5, 20))]
)
def test_random_layer(tools, seed):
    case = draw_layer(seed)
    model, flags = tools.save(case.model), ["--grad", f"--tiles-for={TILINGS[seed % 4]}"]
    artifact, kernels = tools.explain(model, *flags)
    [line] = [kernel.line for kernel in kernels if kernel.anchor == "correlate"]
    assert " correlation " in line or " channelwise " in line
    for inputs in case.runs:
        arguments = []
        for index, value in enumerate(inputs):
            np.save(tools.work_dir / f"{index}.npy", value)
            arguments += ["-i", tools.work_dir / f"{index}.npy"]
        # Fails unless the outputs are the interpreter's.
        tools.call("fusec", model, *flags, "--verify", *arguments)
        outputs = tools.run(artifact, inputs, threads=1)
        for threads in (2, 5):
            assert_same_bits(tools.run(artifact, inputs, threads), outputs)


@pytest.mark.parametrize("group", [1, 8])
def test_an_empty_batch_has_a_gradient_of_zero(tools, group):
    x, w = np.ones((0, 8, 5, 5), np.float32), np.ones((8, 8 // group, 3, 3), np.float32)
    graph = GraphBuilder()
    operands = graph.input(["N", 8, 5, 5]), graph.input(w.shape)
    model = graph.model(graph.op("Conv", *operands, pads=[1] * 4, group=group))
    *_, gradient = tools.run(tools.compile(model, "--grad"), [x, w, x])
    np.testing.assert_array_equal(gradient, np.zeros_like(w), strict=True)
