"""`fusec --grad`: every rule against finite differences, then in f32 on the CPU and the GPU."""

import numpy as np
import pytest
from onnx import ValueInfoProto, helper, numpy_helper

import fusec
from helpers import GraphBuilder, assert_close
from operator_cases import draw_slopes

SIZES = {"n": 2, "h": 7, "w": 6}


class Graph(GraphBuilder):
    """Of one floating-point type, with the same seeded weights in any."""

    def __init__(self, dtype):
        super().__init__(opset=20)
        self.dtype, self.rng = dtype, np.random.default_rng(0)

    def x(self, *shape):
        return self.input(shape, self.dtype)

    def weights(self, *shape):
        return self.constant(self.rng.normal(0, 0.5, shape), self.dtype)

    def slopes(self, *shape):
        return self.constant(draw_slopes(self.rng, shape), self.dtype)

    def ints(self, *values):
        return self.constant(values, np.int64)


def strided_convolutions(g):
    x = g.x("n", 4, "h", "w")
    x = g.op(
        "Conv", x, g.weights(6, 2, 3, 2), g.weights(6), strides=[2, 1], pads=[1, 0, 3, 2], group=2
    )
    x = g.op("PRelu", x, g.slopes(6, 1, 1))
    return [g.op("Conv", x, g.weights(6, 1, 2, 2), strides=[1, 3], dilations=[2, 1], group=6)]


def transposed_convolution(g):
    options = {"strides": [3, 2], "pads": [2, 0, 1, 1], "output_padding": [1, 0], "group": 2}
    x = g.op("ConvTranspose", g.x(1, 4, "h", 3), g.weights(4, 3, 4, 3), g.weights(6), **options)
    return [g.op("Tanh", x)]


def other_ranks(g):
    line = g.op("Conv", g.x(2, 3, 9), g.weights(2, 3, 3), strides=[2], auto_pad="SAME_LOWER")
    return [line, g.op("Conv", g.x(1, 2, 3, 4, 3), g.weights(3, 2, 2, 2, 1), strides=[1, 2, 2])]


def pools(g):
    x = g.op("Sin", g.x(2, 3, "h", 6))
    return [
        g.op("MaxPool", x, kernel_shape=[3, 2], strides=[2, 1], pads=[1, 0, 1, 1], ceil_mode=1),
        g.op("AveragePool", x, kernel_shape=[2, 3], strides=[3, 2], pads=[1, 1, 0, 1]),
        g.op("GlobalAveragePool", x),
        g.op("GlobalMaxPool", x),
    ]


def matrices(g):
    x = g.op("PRelu", g.op("MatMul", g.x("n", 3, 4), g.weights(4, 5)), g.slopes(5))
    batched = g.op("MatMul", x, g.x(3, 1, 5, 2))
    return [batched, g.op("Gemm", g.op("Flatten", x), g.weights(6, 15), g.weights(6), transB=1)]


def views(g):
    x = g.op("Cos", g.x(1, 4, "h", 5))
    sliced = g.op("Slice", x, g.ints(1, -1), g.ints(6, -6), g.ints(2, 3), g.ints(2, -3))
    padded = g.op("Pad", g.op("Transpose", x, perm=[3, 0, 2, 1]), g.ints(1, 0, -1, 2, 0, 1, 2, -1))
    joined = g.op("Concat", x, g.op("Expand", g.weights(1, 1, 1, 5), g.ints(1, 4, 2, 5)), x, axis=2)
    return [sliced, padded, joined, g.op("DepthToSpace", x, blocksize=2)]


def gathers(g):
    x = g.op("Exp", g.x(1, 2, 3, 4))
    picked = g.op("Gather", x, g.constant([[0, -1], [3, 3]], np.int64), axis=3)
    return [picked, g.op("Resize", x, "", "", g.ints(1, 2, 5, 8), mode="linear")]


def samples(g):
    x = g.op("Exp", g.x(2, 2, 3, 4))
    picks = g.constant([[[[0, -1, 3]], [[1, 1, 2]]]], np.int64)
    warped = g.op("GridSample", x, g.op("Tanh", g.x(2, 2, 3, 2)))
    return [g.op("GatherElements", x, picks, axis=3), warped]


def spectra(g):
    half = g.op("DFT", g.x(2, 6, 1), onesided=1)
    return [g.op("Mul", half, half), g.op("DFT", g.x(3, 8, 2), inverse=1)]


def normalizations(g):
    x, variances = g.x("n", 3, 4), g.constant([0.5, 1, 2], g.dtype)
    x = g.op("BatchNormalization", x, g.weights(3), g.weights(3), g.weights(3), variances)
    normalized = g.op("LayerNormalization", x, g.weights(4), g.weights(4))
    return [g.op("Softmax", normalized, axis=1), g.op("ReduceLogSumExp", x, g.ints(0, 2))]


def scalars(g):
    x, y = g.x(3, 5), g.weights(3, 1)
    unary = "Abs Elu Erf Gelu HardSwish LeakyRelu Mish Neg Relu Selu Sigmoid Softsign Floor"
    unary += " Asinh Atan Cosh Sinh"
    positive = g.op("Softplus", x)
    return [
        g.op("Sum", *(g.op(name, x) for name in unary.split())),
        g.op("Sum", g.op("Log", positive), g.op("Sqrt", positive), g.op("Pow", positive, y)),
        g.op("Sum", g.op("Max", x, y), g.op("Div", y, positive), g.op("Mod", x, y, fmod=1)),
        g.op("Where", g.op("Less", x, y), g.op("Min", x, g.weights(5)), g.op("Sub", y, x)),
        g.op("ArgMax", x),
    ]


NETWORKS = [
    strided_convolutions,
    transposed_convolution,
    other_ranks,
    pools,
    matrices,
    views,
    gathers,
    samples,
    spectra,
    normalizations,
    scalars,
]


def build(network, dtype):
    graph = Graph(dtype)
    return graph.model(*network(graph))


class Differentiated:
    """A model compiled with `--grad`, and random values for its inputs and seeds."""

    def __init__(self, tools, model, *flags):
        self.artifact = tools.compile(model, *flags)
        self.session = fusec.InferenceSession(self.artifact, threads=1, device="cpu")
        self.outputs = [output.name for output in self.session.get_outputs()]
        self.feed = {x.name: numpy_helper.to_array(x) for x in model.graph.initializer}

    def run(self, feed):
        names = [value.name for value in self.session.get_inputs()]
        results = self.session.run(None, {name: feed[name] for name in names})
        return dict(zip(self.outputs, results, strict=True))

    def draw_feed(self):
        rng, feed = np.random.default_rng(1), dict(self.feed)
        shapes = {value.name: value.shape for value in self.session.get_outputs()}
        for value in self.session.get_inputs():
            # A seed has the shape of its output, whose extents are formulas.
            is_seed = value.name.startswith("grad")
            formulas = shapes[value.name.partition("_")[2]] if is_seed else value.shape
            shape = [eval(str(f).replace("/", "//"), dict(SIZES)) for f in formulas]
            feed.setdefault(value.name, rng.normal(size=shape))
        return feed


def check_finite_differences(model, feed, prefix):
    rng, step = np.random.default_rng(2), 1e-6
    seeds = {k.removeprefix(prefix): v for k, v in feed.items() if k.startswith(prefix)}
    gradients = {k: v for k, v in model.run(feed).items() if k.startswith(prefix)}
    assert seeds and gradients
    for output, gradient in gradients.items():
        name, direction = output.removeprefix(prefix), rng.normal(size=gradient.shape)
        ahead, behind = (
            model.run(feed | {name: feed[name] + sign * step * direction}) for sign in (1, -1)
        )
        slope = sum(((ahead[k] - behind[k]) * seeds[k]).sum() for k in seeds) / (2 * step)
        assert (gradient * direction).sum() == pytest.approx(slope, rel=1e-5, abs=1e-6), output


@pytest.mark.parametrize("network", NETWORKS)
def test_rules(network, tools):
    exact = Differentiated(tools, build(network, np.float64), "--grad=2", "--reference")
    feed = exact.draw_feed()
    for prefix in ("grad_", "grad2_"):
        check_finite_differences(exact, feed, prefix)

    def narrow(x):
        return x.astype(np.float32) if x.dtype == np.float64 else x

    fast = Differentiated(
        tools, build(network, np.float32), "--grad", "--target=cpu,cuda", "--arch=sm_80"
    )
    inputs = [narrow(feed[value.name]) for value in fast.session.get_inputs()]
    expected = [narrow(exact.run(feed)[name]) for name in fast.outputs]
    assert_close(tools.run(fast.artifact, inputs), expected)
    assert_close(tools.simulate(fast.artifact, inputs), expected)


def test_ties_and_kinks_are_pytorchs(tools):
    g = Graph(np.float32)
    x = g.x(1, 1, 4)
    outputs = [
        g.op("MaxPool", x, kernel_shape=[2], strides=[2]),
        g.op("ReduceMax", x),
        *(g.op(name, x) for name in ("Relu", "Abs", "Softplus", "Sign", "ReduceL2")),
        *(g.op(name, x) for name in ("Asinh", "Atanh", "Sinh", "Asin", "Tan")),
        g.op("Clip", x, g.constant(0), g.constant(6)),
        g.op("Clip", x, g.constant(-1), g.constant(0)),
    ]
    model = Differentiated(tools, g.model(*outputs), "--grad")
    zeros = {k: v.astype(np.float32) * 0 for k, v in model.draw_feed().items()}
    expected = [[1, 0, 1, 0], [0.25] * 4, [0] * 4, [0] * 4, [0.5] * 4, [0] * 4, [0] * 4]
    expected += [[1] * 4] * 5 + [[0] * 4] * 2
    for name, gradient in zip(outputs, expected, strict=True):
        result = model.run(zeros | {f"grad_{name}": zeros[f"grad_{name}"] + 1})
        np.testing.assert_allclose(result["grad_x0"].ravel(), gradient, 1e-6, err_msg=name)


def test_weights_become_inputs_unless_the_compiler_reads_them(tools):
    g = Graph(np.float32)
    x = g.op("Pow", g.op("Mul", g.x(1, 1, "h", 2), g.weights(2)), g.constant(2))
    y = g.op("Resize", x, "", g.constant([1, 1, 2, 2]))
    model = Differentiated(tools, g.model(y), "--grad")
    assert [value.name for value in model.session.get_inputs()] == ["x0", "c0", f"grad_{y}"]
    assert model.outputs == [y, "grad_x0", "grad_c0"]
    feed = {k: v.astype(np.float32) for k, v in model.draw_feed().items()}
    with pytest.raises(fusec.InputError, match=f"'grad_{y}' must have the shape of its output"):
        model.run(feed | {f"grad_{y}": feed[f"grad_{y}"][:, :, 1:]})


def test_a_layer_has_one_forward_kernel_and_one_for_its_epilogues_gradients(tools):
    g = Graph(np.float32)
    x = g.x(2, 8, 12, 12)
    for _ in range(2):
        x = g.op("Conv", x, g.weights(8, 8, 3, 3), g.weights(8), pads=[1] * 4)
        x = g.op("PRelu", x, g.slopes(8, 1, 1))
    graph = tools.call("fusec", tools.save(g.model(x)), "--grad", "--emit=fused").stdout
    kernels = graph.split("fc.fused")[1:]
    forward = [kernel for kernel in kernels if "fc.prelu" in kernel]
    assert [("fc.conv" in kernel, "arith.select" in kernel) for kernel in forward] == [(1, 0)] * 2
    assert [k.count("fc.reduce") for k in kernels if "arith.select" in k] == [2, 2]
    for kernel in kernels:
        if "fc.conv" in kernel or "fc.correlate" in kernel:
            assert "#fc.loops" not in kernel


def test_an_operator_without_a_rule_is_named(tools):
    g = Graph(np.float32)
    path = tools.save(g.model(g.op("Relu", g.op("ReduceProd", g.x(2, 3)))))
    result = tools.call("fusec", path, "--grad", "--emit=graph", status=1)
    assert "there is no gradient rule for ReduceProd 'reduceprod0'" in result.stderr


def test_a_branch_is_named_even_if_only_a_weight_goes_in(tools):
    g = Graph(np.float32)
    weight = g.weights(2)
    branches = {
        f"{side}_branch": helper.make_graph(
            [helper.make_node(kind, [weight], [side])], side, [], [ValueInfoProto(name=side)]
        )
        for side, kind in (("then", "Neg"), ("else", "Exp"))
    }
    chosen = g.op("If", g.input([], bool), **branches)
    path = tools.save(g.model(g.op("Mul", g.op("Mul", g.x(2), weight), chosen)))
    result = tools.call("fusec", path, "--grad", "--emit=graph", status=1)
    assert "there is no gradient rule for If 'if0'" in result.stderr


def test_a_model_without_a_float_output_is_refused(tools):
    g = Graph(np.float32)
    path = tools.save(g.model(g.op("ArgMax", g.x(2, 3))))
    result = tools.call("fusec", path, "--grad", "--emit=graph", status=1)
    assert "no floating-point output" in result.stderr
