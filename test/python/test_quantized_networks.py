"""What a user sees of a quantized network: its kernels, its size, --cpu, --verify and --tune."""

import json
import re

import numpy as np
import onnx
import pytest

from helpers import GraphBuilder, assert_close, run_onnxruntime, stored_bytes
from test_instructions import INSTRUCTIONS, runs_here

VNNI = "--cpu=x86-64-v3+avxvnni", "--triple=x86_64-linux-gnu"


class Network:
    """A graph in the QDQ format."""

    def __init__(self):
        self.g, self.rng = GraphBuilder(opset=21), np.random.default_rng(0)

    def rounded(self, x, scale=None):
        scale = self.g.constant(scale or self.rng.uniform(0.03, 0.04))
        zero = self.g.constant(-3, np.int8)
        return self.g.op(
            "DequantizeLinear", self.g.op("QuantizeLinear", x, scale, zero), scale, zero
        )

    def weights(self, *shape):
        values = self.g.constant(self.rng.integers(-127, 128, shape), np.int8)
        scales = self.rng.uniform(0.015, 0.02, shape[0]) / np.sqrt(np.prod(shape[1:]))
        return self.g.op("DequantizeLinear", values, self.g.constant(scales), axis=0)

    def layer(self, x, inputs, outputs, size=3):
        y = self.g.op("Conv", x, self.weights(outputs, inputs, size, size), pads=[size // 2] * 4)
        return self.g.op("PRelu", self.rounded(y), self.g.constant(np.full((outputs, 1, 1), 0.3)))


def stack(depth, channels=16):
    net = Network()
    x = net.rounded(net.g.input([1, channels, 20, 20]), 0.008)
    for _ in range(depth):
        x = net.rounded(net.layer(x, channels, channels))
    return net.g.model(x)


def kernels(tools, model, *flags):
    report = tools.call("fusec", tools.save(model), "--explain=json", *flags).stdout
    return json.loads(report)["variants"][0]["kernels"]


def test_tensors_stay_bytes_between_kernels(tools):
    net = Network()
    g = net.g
    first = net.rounded(net.layer(net.rounded(g.input([1, 3, 16, 16])), 3, 16), 0.05)
    small = net.rounded(g.op("MaxPool", first, kernel_shape=[2, 2], strides=[2, 2]), 0.05)
    large = net.rounded(g.op("Resize", small, "", g.constant([1, 1, 2, 2])), 0.05)
    both = net.rounded(g.op("Concat", first, large, axis=1), 0.05)
    pads = g.constant([0, 0, 1, 1] * 2, np.int64)
    padded = net.rounded(g.op("Pad", both, pads), 0.05)
    found = kernels(tools, g.model(net.rounded(net.layer(padded, 32, 8))), *VNNI)

    assert all(t.startswith("int8") for kernel in found[:-1] for t in kernel["results"])
    products = [kernel for kernel in found if kernel["kind"] == "conv"]
    assert len(products) == 2
    for kernel in products:
        assert kernel["integer"]
        assert {"Conv", "QuantizeLinear", "PRelu"} <= {node["op"] for node in kernel["nodes"]}


def test_explain_says_why_a_product_is_not_integer(tools):
    net = Network()
    model = net.g.model(net.layer(net.g.input([1, 8, 9, 9]), 8, 8, 1))
    (conv,) = (kernel for kernel in kernels(tools, model) if kernel["kind"] == "conv")
    assert (conv["integer"], conv["not_integer"]) == (False, "its input is not quantized")
    for form in ["text", "dot"]:
        text = tools.call("fusec", tools.save(model), f"--explain={form}").stdout
        assert "not integer: its input is not quantized" in text


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (["--cpu=x86-64-v3", VNNI[1]], "Winograd's algorithm in floats is faster"),
        (["--cpu=x86-64-v3", VNNI[1], "--no-winograd"], ""),
        (["--target=cuda"], "a GPU is faster in floats"),
    ],
)
def test_floats_where_they_are_faster(tools, flags, reason):
    (conv,) = (k for k in kernels(tools, stack(1, 64), *flags) if k["kind"] == "conv")
    assert conv["integer"] == (not reason)
    assert conv.get("not_integer", "").startswith(reason)


def test_only_a_quantized_model_gets_extensions_by_default(tools):
    def processors(model, *flags):
        report = tools.call("fusec", tools.save(model), "--explain=json", *flags).stdout
        return {variant["processor"] for variant in json.loads(report)["variants"]}

    g = GraphBuilder()
    floats, arm = g.model(g.op("Relu", g.input([4]))), "--triple=arm64-apple-macos"
    assert processors(floats, arm) == {"armv8-a"}
    assert processors(stack(1), arm) == {"armv8-a", "armv8-a+dotprod"}
    g = GraphBuilder()
    pixels = g.model(g.op("DequantizeLinear", g.input([4], np.uint8), g.constant(0.5)))
    assert processors(pixels, arm) == processors(stack(1), arm)
    (plain,), (own,) = processors(floats), processors(stack(1))
    extended = [cpu for cpu in INSTRUCTIONS if cpu.startswith(f"{plain}+") and runs_here(cpu)]
    assert "+" not in plain
    assert own == [plain, *extended][-1]


def test_small_stores_bytes_even_for_winograd(tools):
    model = stack(2, 64)
    flags = [] if not runs_here("x86-64-v3") else ["--cpu=x86-64-v3"]
    artifact = tools.compile(model, "--small", *flags)
    assert stored_bytes(artifact) <= 1.1 * model.ByteSize()
    x = np.random.default_rng(0).uniform(-1, 1, (1, 64, 20, 20)).astype(np.float32)
    assert_close(tools.run(artifact, [x]), run_onnxruntime(model, [x]), 0.05)


def test_a_loop_keeps_quantized_weights_small(tools):
    net = Network()
    weights = [
        net.g.op("Reshape", net.weights(256, 64), net.g.constant([1, 256, 64], np.int64))
        for _ in "WR"
    ]
    model = net.g.model(net.g.op("LSTM", net.g.input([4, 2, 64]), *weights, hidden_size=64))
    x = net.rng.standard_normal((4, 2, 64), np.float32)
    for flags in [[], ["--small"]]:
        artifact = tools.compile(model, *flags)
        assert stored_bytes(artifact) <= 1.1 * model.ByteSize()
        assert_close(tools.run(artifact, [x]), run_onnxruntime(model, [x]))


def test_a_mask_s_huge_constant_stays_finite(tools):
    net = Network()
    g = net.g
    mask = g.op("Mul", g.input([32]), g.constant(np.finfo(np.float32).min))
    model = g.model(net.rounded(g.op("Add", net.rounded(g.input([32])), mask)))
    inputs = [np.arange(32, dtype=np.float32) % 2, np.linspace(-3, 3, 32, dtype=np.float32)]
    assert_close(tools.run(tools.compile(model), inputs), run_onnxruntime(model, inputs))


def test_a_window_of_only_padding_has_no_maximum(tools):
    net = Network()
    window = {"kernel_shape": [2, 2], "dilations": [3, 3], "pads": [1] * 4}
    model = net.g.model(net.g.op("MaxPool", net.rounded(net.g.input([1, 4, 2, 2])), **window))
    (y,) = tools.run(tools.compile(model), [np.ones((1, 4, 2, 2), np.float32)])
    assert y.ravel().tolist() == [-np.inf] * 4


def test_weights_that_the_model_rounds_are_rounded(tools):
    net = Network()
    g = net.g
    coarse = g.op("Cast", net.weights(16, 16), to=onnx.TensorProto.BFLOAT16)
    model = g.model(
        g.op("MatMul", g.input([4, 16]), g.op("Cast", coarse, to=onnx.TensorProto.FLOAT))
    )
    x = net.rng.standard_normal((4, 16), np.float32)
    assert_close(tools.run(tools.compile(model), [x]), run_onnxruntime(model, [x]))


@pytest.mark.parametrize("dtype", [np.uint8, np.int16])
@pytest.mark.parametrize("extent", [9, 17, 33])
def test_a_last_narrow_lane_spares_its_neighbours(tools, dtype, extent):
    g = GraphBuilder()
    to = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    y = g.op("Cast", g.input([18, extent], np.int32), to=to)
    x = np.arange(1, 18 * extent + 1, dtype=np.int32).reshape(18, extent)
    outputs = tools.run(tools.compile(g.model(y, g.op("Transpose", y))), [x])
    assert_close(outputs, [x.astype(dtype), x.T.astype(dtype)])


def test_verify_checks_each_kernel_where_ties_move_the_outputs(tools):
    net = Network()
    x = net.rounded(net.rounded(net.g.input([1, 8, 9, 9]), 0.01), 0.02)  # Half are ties.
    model = tools.save(net.g.model(net.rounded(net.layer(x, 8, 8))))
    message = tools.call("fusec", model, "--verify").stderr
    assert "each kernel is right on its own operands" in message
    assert 2e-4 < float(re.search(r"outputs by up to (\S+),", message)[1]) < 0.25
    message = tools.call("fusec", model, "--verify", "--tolerance=1e-3", status=1).stderr
    assert "but the outputs move by more than 1.0e-03" in message


def test_verify_finds_a_fault_that_is_smaller_than_that(tools):
    net = Network()
    x = net.g.op("Tanh", net.rounded(net.layer(net.rounded(net.g.input([1, 8, 9, 9])), 8, 8)))
    x = net.g.op("Add", x, net.g.constant(net.rng.uniform(0, 0.008, (8, 1, 1))))
    net.g.graph.node[-1].name = "shift"
    model = tools.save(net.g.model(net.rounded(net.layer(net.rounded(x), 8, 8))))
    flags = ["fc-plan-memory", "shift", model, "--verify"]
    message = tools.call("fusec-faulty", *flags, status=1).stderr
    assert re.search(r"is the first that differs: .*Add 'shift'", message)


@pytest.mark.slow
def test_tuning_keeps_the_results(tools):
    model = stack(1)
    x = np.random.default_rng(0).uniform(-1, 1, (1, 16, 20, 20)).astype(np.float32)
    tuned = tools.run(tools.compile(model, "--tune"), [x])
    assert_close(tuned, run_onnxruntime(model, [x]), 0.03)
