"""Kernels that advance together, against the same ones that compute each tensor whole.

A random test's number fixes its network. FUSEC_RANDOM_GROUPS sets how many there are.
"""

import ctypes
import json
import os
import re

import numpy as np
import pytest

from bench import networks
from bench.engines.wasm import NodeModel
from bench.results import WASM
from flow_cases import normal, parse
from helpers import GraphBuilder, assert_close, assert_same_bits, run_onnxruntime
from random_local import LocalNetwork
from test_quantized_networks import Network
from test_robustness import stress  # noqa: F401 (a fixture)
from test_wasm import compile_wasm

COUNT = int(os.environ.get("FUSEC_RANDOM_GROUPS", "40"))
QUICK_COUNT = 8
# The lengths of these share no factor.
TURN_BYTES = [1, 300, 4000, 30000, 1000]
FLAGS = [[], ["--no-winograd"], ["--tiles-for=x86-64-v3"], ["--precision=f16", "--no-winograd"]]
# As abi.h has them.
VARIANTS_FIELD = 10
PREPARE = ctypes.CFUNCTYPE(ctypes.c_char_p, ctypes.c_void_p, ctypes.c_int64, *[ctypes.c_void_p] * 2)


def explain(tools, model, *flags):
    text = tools.call("fusec", tools.save(model), "--explain=json", *flags).stdout
    return json.loads(text)["variants"][0]


def is_one_group(tools, model, *flags):
    report = explain(tools, model, *flags)
    convs = [n for n, kernel in enumerate(report["kernels"]) if kernel["kind"] == "conv"]
    return [g["first"] <= convs[0] and convs[-1] <= g["last"] for g in report["groups"]] == [True]


def conv(g, x, before=8, after=8, size=3, rank=2):
    shape = (after, before, *[size] * rank)
    weights = np.random.default_rng(len(g.graph.node)).normal(0, np.prod(shape[1:]) ** -0.5, shape)
    return g.op("Conv", x, g.constant(weights), pads=[size // 2] * 2 * rank)


def check(tools, model, runs, *flags):
    artifact = tools.compile(model, "--turn-bytes=2000", *flags)
    for inputs in runs:
        assert_close(tools.run(artifact, inputs, 3), run_onnxruntime(model, inputs))


@pytest.mark.parametrize(
    "seed",
    [pytest.param(n, marks=[pytest.mark.slow] * (n >= QUICK_COUNT)) for n in range(COUNT)],
)
def test_random_network(tools, stress, seed):  # noqa: F811
    network = LocalNetwork(seed)
    model, flags = tools.save(network.model), FLAGS[seed % len(FLAGS)]
    turns = f"--turn-bytes={TURN_BYTES[seed % len(TURN_BYTES)]}"
    print("fusec", model, turns, *flags)  # Shown on failure.
    grouped, whole = (
        tools.compile(model, turns, *flags),
        tools.compile(model, "--no-groups", *flags),
    )
    assert explain(tools, model, turns, *flags)["groups"] or network.is_fixed
    for inputs in network.runs:
        print("input:", inputs[0].shape)
        outputs, expected = tools.run(grouped, inputs, 1), tools.run(whole, inputs, 1)
        # Winograd's patches start at a turn's first line, and so round differently.
        (assert_same_bits if "--no-winograd" in flags else assert_close)(outputs, expected)
        for threads in (2, 5):
            assert_same_bits(tools.run(grouped, inputs, threads), outputs)
    cases = [(grouped, inputs) for inputs in network.runs]
    assert stress("guards", cases) == f"{len(cases)} cases stayed inside\n"


def between(kind):
    """A layer of that kind between two convolutions."""
    g = GraphBuilder(opset=18)
    x = conv(g, g.input(["N", 8, "H", "W"]))
    twice = g.constant([1, 1, 2, 2])
    layers = {
        "residual": lambda: g.op("Add", x, conv(g, conv(g, x))),
        "concat": lambda: conv(g, g.op("Concat", x, conv(g, x), axis=1), before=16),
        "pool": lambda: g.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4),
        "same": lambda: g.op(
            "AveragePool", x, kernel_shape=[3, 3], strides=[2, 2], auto_pad="SAME_UPPER"
        ),
        "nearest": lambda: g.op("Resize", x, "", twice),
        "linear": lambda: g.op("Resize", x, "", twice, mode="linear"),
        "cubic by 1.5": lambda: g.op("Resize", x, "", g.constant([1, 1, 1.5, 1.5]), mode="cubic"),
        "halved": lambda: g.op("Resize", x, "", g.constant([1, 1, 0.5, 0.5]), mode="linear"),
        "shuffle": lambda: g.op("DepthToSpace", conv(g, x, after=32), blocksize=2),
        "transposed": lambda: g.op(
            "ConvTranspose", x, g.constant(normal(8, 8, 4, 4) / 6), strides=[2, 2]
        ),
        "reflect": lambda: g.op(
            "Pad", x, g.constant([0, 0, 3, 1, 0, 0, 2, 1], np.int64), mode="reflect"
        ),
        "softmax": lambda: g.op("Softmax", x, axis=1),
        "instance norm": lambda: g.op("InstanceNormalization", x, *[g.constant(normal(8))] * 2),
        "flip": lambda: g.op(
            "Slice", x, *(g.constant([n], np.int64) for n in (-1, -(2**62), 2, -1))
        ),
    }
    return g.model(conv(g, conv(g, layers[kind]())))


@pytest.mark.parametrize(
    "kind",
    [
        *["residual", "concat", "pool", "same", "nearest", "linear", "cubic by 1.5", "halved"],
        *["shuffle", "transposed", "reflect", "softmax"],
    ],
)
def test_a_local_layer_stays_in_the_group(tools, kind):
    model = between(kind)
    assert is_one_group(tools, model)
    check(tools, model, [[normal(2, 8, 58, 10)], [normal(3, 8, 4, 2)]])


@pytest.mark.parametrize("kind", ["instance norm", "flip"])
def test_another_layer_ends_it(tools, kind):
    model = between(kind)
    assert [group["first"] > 0 for group in explain(tools, model)["groups"]] == [True]
    check(tools, model, [[normal(2, 8, 58, 10)]])


def test_explain_names_what_ends_a_group(tools):
    g = GraphBuilder()
    x = conv(g, conv(g, g.input([1, 8, "H", "W"])))
    model = g.model(g.op("InstanceNormalization", x, *[g.constant(normal(8))] * 2))
    assert explain(tools, model)["groups"] == [{"first": 0, "last": 2, "ended_by": [3]}]
    text = " ".join(tools.call("fusec", tools.save(model), "--explain").stdout.split())
    assert "Group: kernels 0 to 2 advance together ended by kernel 3 (InstanceNormalization" in text
    assert "it needs all the lines of an image" in text
    assert not explain(tools, model, "--no-groups")["groups"]
    assert not explain(tools, model, "--dim=H=1..64", "--dim=W=1..64")["groups"]


def workspace_megabytes(artifact, shape, threads):
    """What FusecVariant::prepare asks for. The shape's last two extents are the symbols."""

    class Variant(ctypes.Structure):
        _fields_ = [("head", ctypes.c_int64 * 2), ("prepare", PREPARE)]

    query = ctypes.CDLL(artifact / "libmodel.so").fusec_artifact_model
    query.restype = ctypes.POINTER(ctypes.POINTER(ctypes.POINTER(Variant)))
    size, numbers = (ctypes.c_int64 * 1)(), ctypes.c_int64 * 4
    assert query()[VARIANTS_FIELD][0][0].prepare(numbers(*shape), threads, numbers(), size) is None
    return size[0] / 1e6


@pytest.mark.slow
def test_an_upscalers_memory_does_not_grow_with_the_height(tools):
    out = tools.work_dir / "out"
    summary = tools.call("fusec", tools.save(networks.srvgg_compact()), "-o", out).stderr
    assert workspace_megabytes(out, (1080, 1920), 2) < 64
    assert (
        workspace_megabytes(out, (2160, 3840), 2) == workspace_megabytes(out, (9999, 3840), 2) < 128
    )
    fixed, slope = re.search(
        r"workspace: up to about (\S+) MB \+ (\S+) kB\*width,", summary
    ).groups()
    formula = float(fixed) + float(slope) * 3840 / 1000
    assert 0.7 * formula < workspace_megabytes(out, (2160, 3840), 1) < formula


@pytest.mark.slow
def test_a_unet_is_one_group(tools):
    model = networks.unet((8, 16, 24, 32))
    assert is_one_group(tools, model)
    check(tools, model, [[normal(1, 3, 400, 16)], [normal(1, 3, 8, 8)]])
    grouped, whole = (tools.compile(model, *flags) for flags in ([], ["--no-groups"]))
    assert (
        workspace_megabytes(grouped, (1080, 1920), 2)
        < workspace_megabytes(whole, (1080, 1920), 2) / 4
    )


def test_tensors_with_their_channels_first_roll(tools):
    g = GraphBuilder()
    x = g.input(["N", 3, "H", "W"])
    detail = g.op("DepthToSpace", conv(g, conv(g, x, before=3), after=12), blocksize=2)
    smooth = g.op("Resize", g.op("Neg", x), "", g.constant([1, 1, 2, 2]), mode="cubic")
    model = g.model(g.op("Add", g.op("Tanh", detail), smooth))
    check(tools, model, [[normal(2, 3, 47, 9)], [normal(5, 3, 2, 2)]])
    artifact = tools.compile(model)
    tall, taller = (workspace_megabytes(artifact, (1, height, 1000), 1) for height in (4000, 8000))
    assert taller - tall < 1  # The indices of the Resize grow.


def test_an_empty_kernel_beside_a_group(tools):
    g = GraphBuilder()
    x = conv(g, conv(g, g.input([1, 8, "H", "W"])))
    y = conv(g, x)
    nothing = g.op("Slice", x, *(g.constant([n], np.int64) for n in (0, 0, 1)))
    check(tools, g.model(y, g.op("Relu", nothing)), [[normal(1, 8, 70, 9)]])


@pytest.mark.parametrize(
    ("kind", "shape", "size", "attributes"),
    [
        ("Conv", (1, 8, 4, 2, 1024), 2, {"auto_pad": "SAME_UPPER"}),
        ("Conv", (1, 8, 4, 3, 600), 3, {"pads": [1, 0, 1, 1, 2, 1]}),
        ("Conv", (2, 8, 5, 2051), 3, {"pads": [1] * 4}),
        ("Conv", (2, 8, 9, 5001), 3, {"strides": [2, 2], "dilations": [1, 3]}),
        ("Conv", (1, 8, 1, 9000), 5, {"pads": [2] * 4}),
        ("ConvTranspose", (2, 8, 3, 2500), 5, {"strides": [2, 3], "pads": [1] * 4}),
    ],
)
@pytest.mark.parametrize("is_fixed", [True, False], ids=["fixed", "symbolic"])
def test_long_lines_go_in_strips(tools, stress, kind, shape, size, attributes, is_fixed):  # noqa: F811
    g, rank = GraphBuilder(), len(shape) - 2
    x = g.input(shape if is_fixed else ["N", 8, *"DHW"[-rank:]])
    y = g.op(kind, x, g.constant(normal(8, 8, *[size] * rank) / 9), **attributes)
    model, inputs = g.model(conv(g, y, size=2, rank=rank)), [normal(*shape)]
    artifact = tools.compile(model, "--no-winograd", "--turn-bytes=9999")
    outputs = tools.run(artifact, inputs, 1)
    assert_close(outputs, run_onnxruntime(model, inputs))
    assert_same_bits(tools.run(artifact, inputs, 7), outputs)
    assert stress("guards", [(artifact, inputs)]) == "1 cases stayed inside\n"


def test_no_images(tools):
    artifact = tools.compile(between("residual"), "--turn-bytes=2000")
    assert tools.run(artifact, [normal(0, 8, 50, 9)])[0].shape == (0, 8, 50, 9)


def test_a_group_of_many_kernels(tools):
    g = GraphBuilder()
    x = first = conv(g, g.input([1, 8, "T"]), rank=1)
    for _ in range(70):
        x = g.op("Add", g.op("Tanh", conv(g, x, rank=1)), first)
    model = g.model(x)
    assert is_one_group(tools, model)
    artifacts = [tools.compile(model, flag) for flag in ("--turn-bytes=2000", "--no-groups")]
    assert_same_bits(*(tools.run(artifact, [normal(1, 8, 999)]) for artifact in artifacts))


@pytest.mark.parametrize("flags", [[], ["--small"]])
def test_a_length_that_the_run_reveals_and_a_loop(tools, flags):
    model = parse("""
        g (float[1,2,T] x, int64[1] length, int64 count) => (float[1,2,?] y)
            <float[2,2,3] w = {0.5,-0.3,0.2,0.1,0.4,-0.6,0.3,0.2,-0.1,0.7,-0.2,0.1},
             int64[1] zero = {0}, int64[1] two = {2}>
        {
            part = Slice(x, zero, length, two)
            a = Conv<pads = [1, 1]>(part, w)
            b = Conv<pads = [2, 0]>(a, w)
            y = Loop(count, "", b) <body = step (int64 i, bool go, float[1,2,?] v)
                    => (bool on, float[1,2,?] u) {
                on = Identity(go)
                c = Conv<pads = [1, 1]>(v, w)
                d = Conv<pads = [0, 2]>(c, w)
                u = Add(d, v)
            }>
        }""")
    assert len(explain(tools, model)["groups"]) == 2
    runs = [[normal(1, 2, 3000), np.int64([n]), np.array(3, np.int64)] for n in (2500, 1)]
    check(tools, model, runs, *flags)


def test_integers(tools):
    net = Network()
    x = net.rounded(net.g.input([1, 16, "H", "W"]), 0.008)
    for group, size in [(1, 3), (16, 3), (1, 1), (16, 5)]:
        weights = net.weights(16, 16 // group, size, size)
        x = net.rounded(net.g.op("Conv", x, weights, pads=[size] * 4, group=group))
    model = net.g.model(x)
    assert is_one_group(tools, model)
    artifacts = [
        tools.compile(model, flag, "--no-winograd") for flag in ("--turn-bytes=999", "--no-groups")
    ]
    assert_same_bits(*(tools.run(artifact, [normal(1, 16, 61, 7)], 3) for artifact in artifacts))


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_webassembly(tools, seed):
    network = LocalNetwork(seed)
    module, whole = (
        compile_wasm(tools, network.model, "--turn-bytes=999"),
        tools.compile(network.model),
    )
    inputs = network.runs[-1]
    assert_close(NodeModel(module, next(iter(WASM)), inputs)(), tools.run(whole, inputs))


def test_verify_runs_the_turns(tools):
    tools.call(
        "fusec",
        tools.save(between("residual")),
        "--turn-bytes=500",
        "--verify",
        "--verify-dim=H=40",
    )
