"""Shapes of network that the random tests rarely draw."""

import numpy as np
import pytest

from helpers import GraphBuilder, assert_close, run_onnxruntime


class Net(GraphBuilder):
    def __init__(self):
        super().__init__()
        self.rng = np.random.default_rng(0)

    def draw(self, *shape):
        return self.rng.normal(size=shape).astype(np.float32)

    def ints(self, *values):
        return self.constant(values, np.int64)

    def conv(self, x, cin, cout, **attributes):
        return self.op("Conv", x, self.constant(self.draw(cout, cin, 3, 3) / cin), **attributes)

    def prelu(self, x, channels):
        return self.op("PRelu", x, self.constant(self.draw(channels, 1, 1)))


def pixel_shuffle(g, x):
    return g.prelu(g.op("DepthToSpace", g.conv(x, 8, 32), blocksize=2, mode="CRD"), 8)


def cropped(g, x):
    y = g.op("ConvTranspose", x, g.constant(g.draw(8, 8, 4, 4)), strides=[2, 2])
    return g.prelu(g.op("Slice", y, g.ints(1, 0), g.ints(-1, -2), g.ints(2, 3)), 8)


def dense_to_image(g, x):
    row = g.op("Flatten", g.op("GlobalAveragePool", x))
    y = g.op("Gemm", row, g.constant(g.draw(8, 8 * 30 * 30)))
    return g.prelu(g.op("Reshape", y, g.ints(-1, 8, 30, 30)), 8)


@pytest.mark.parametrize("block", [pixel_shuffle, cropped, dense_to_image])
def test_prelu_fuses_across_a_rearrangement(tools, block):
    g = Net()
    model = g.model(g.conv(block(g, g.input(["N", 8, "H", "W"])), 8, 3))
    artifact, kernels = tools.explain(model)
    # The copy that interleaves a transposed convolution's phases bears its name too.
    expected = [True, False] if block is cropped else [True]
    assert [k.anchor in ("conv", "matmul") for k in kernels if "PRelu" in k.line] == expected
    inputs = [g.draw(2, 8, 9, 14)]
    assert_close(tools.run(artifact, inputs), run_onnxruntime(model, inputs))


@pytest.mark.parametrize("pad", [0, 1])
def test_unet_with_centre_crops_at_any_size(tools, pad):
    g, skips, padding = Net(), [], {"pads": [pad] * 4}

    def size(x):
        return g.op("Slice", g.op("Shape", x), g.ints(2), g.ints(4))

    x = g.input([1, 4, "H", "W"])
    for _ in range(4):
        skips.append(g.conv(x, 4, 4, **padding))
        x = g.op("MaxPool", skips[-1], kernel_shape=[2, 2], strides=[2, 2])
    for skip in reversed(skips):
        x = g.op("Resize", x, "", g.constant([1, 1, 2, 2]))
        start = g.op("Div", g.op("Sub", size(skip), size(x)), g.ints(2))
        middle = g.op("Slice", skip, start, g.op("Add", start, size(x)), g.ints(2, 3))
        x = g.conv(g.op("Concat", middle, x, axis=1), 8, 4, **padding)
    model = g.model(x)
    artifact = tools.compile(model)
    for inputs in [g.draw(1, 4, 111, 130)], [g.draw(1, 4, 96, 101)]:
        assert_close(tools.run(artifact, inputs), run_onnxruntime(model, inputs))


@pytest.mark.slow
def test_a_concat_wider_than_a_gpu_kernels_arguments(tools):
    g = Net()
    x = g.input([2, 4])
    model = g.model(g.op("Concat", *(g.op("Mul", x, g.constant(i)) for i in range(600)), axis=1))
    inputs = [g.draw(2, 4)]
    artifact = tools.compile(model, "--target=cpu,cuda")
    for run in (tools.run, tools.simulate):
        assert_close(run(artifact, inputs), run_onnxruntime(model, inputs))


def test_scaling_a_product_with_no_columns(tools):
    g = Net()
    y = g.op("MatMul", g.input([2, 3]), g.constant(np.zeros((3, 0))))
    (result,) = tools.run(tools.compile(g.model(g.op("Mul", y, g.constant(2)))), [g.draw(2, 3)])
    assert result.shape == (2, 0)


def test_half_precision_leaves_indices_alone(tools):
    g = Net()
    real = g.op("Cast", g.input([3], np.int64), to=1)
    model = g.model(g.op("Cast", g.op("Concat", real, real, axis=0), to=7))
    ids = np.int64([2049, 5001, 70000])
    artifact = tools.compile(model, "--target=cuda", "--precision=f16")
    assert_close(tools.simulate(artifact, [ids]), [np.tile(ids, 2)])


@pytest.mark.parametrize("growth", [8, 13])
def test_a_dense_block_writes_into_its_concats(tools, growth):
    g, same = Net(), {"pads": [1] * 4}
    features = [g.conv(g.input(["N", 3, "H", "W"]), 3, 16, **same)]
    for layer in range(6):
        x = g.op("Concat", *features, axis=1)
        features.append(g.prelu(g.conv(x, 16 + layer * growth, growth, **same), growth))
    model = g.model(g.op("Concat", *features[-2:], axis=1))
    artifact, kernels = tools.explain(model, "--target=cpu,cuda")
    assert sum(kernel.anchor == "concat" for kernel in kernels) < 2 * 3
    inputs = [g.draw(2, 3, 21, 18)]
    for run in (tools.run, tools.simulate):
        assert_close(run(artifact, inputs), run_onnxruntime(model, inputs))


def test_a_product_of_activations_over_nothing_is_its_bias(tools):
    g = Net()
    y = g.op("MatMul", g.input([7, "K"]), g.input(["K", 20]))
    artifact = tools.compile(g.model(g.op("Add", y, g.constant(3))))
    (result,) = tools.run(artifact, [g.draw(7, 0), g.draw(0, 20)])
    np.testing.assert_array_equal(result, np.full((7, 20), 3))
