"""How a GPU's threads share large operators: right results, and no thread left with much to do."""

import numpy as np
import pytest

from bench.operators.draws import boxes, distinct, padding_mask
from bench.operators.graphs import Builder, mask, op, real, weights, whole
from helpers import GraphBuilder, assert_close, assert_same_bits, run_onnxruntime

MULTIPROCESSORS = 108
# A few instructions may come with each doubling, as a step of a binary search does.
MOST_GROWTH = 1.6


def attention(queries, keys, depth):
    q, k, v = (real(f"1 2 {n} {depth}") for n in (queries, keys, keys))
    scores = op("MatMul", q, op("Transpose", k, perm=[0, 1, 3, 2]))
    return op("MatMul", op("Softmax", op("Add", scores, padding_mask(f"1 1 1 {keys}"))), v)


# Each takes a scale, and is also run at four times that.
CASES = {
    "mean": lambda n: op("ReduceMean", real(f"1 T={40_000 * n}"), [1]),
    "mean_of_columns": lambda n: op("ReduceMean", real(f"T={3000 * n} 12"), [0]),
    "argmax": lambda n: op("ArgMax", real(f"2 T={20_000 * n}"), axis=1),
    "instance_norm": lambda n: op(
        "InstanceNormalization", real(f"1 4 H={128 * n} W=130"), weights("4"), weights("4")
    ),
    "softmax": lambda n: op("Softmax", real(f"2 T={20_000 * n}")),
    "cumsum": lambda n: op("CumSum", real(f"T={20_000 * n}"), 0),
    "cumsum_of_columns": lambda n: op("CumSum", real(f"T={3000 * n} 5"), 0),
    "topk": lambda n: op("TopK", real(f"2 T={10_000 * n}"), [300], outputs=2),
    "topk_of_columns": lambda n: op("TopK", whole(f"T={900 * n} 3", 50), [70], axis=0, outputs=2),
    "unique": lambda n: op("Unique", whole(f"T={5000 * n}", 200)),
    "nonzero": lambda n: op("NonZero", mask(f"T={20_000 * n}", 0.1)),
    "nms": lambda n: op(
        "NonMaxSuppression",
        *(boxes(f"1 B={4500 * n} 4", 640, 20, 200), real(f"1 2 B={4500 * n}", 0, 1)),
        *([5], [0.5], [0.05]),
    ),
    "scatter_nd": lambda n: op(
        "ScatterND",
        real(f"R={9000 * n} 4"),
        distinct(f"K={900 * n} 1", 9000),
        real(f"K={900 * n} 4"),
    ),
    "scatter_with_repeats": lambda n: op(
        "ScatterElements", real(f"R={500 * n}"), whole(f"K={2000 * n}", 500), real(f"K={2000 * n}")
    ),
    "scatter_add_of_a_few": lambda n: op(
        "ScatterElements", real(f"R={9000 * n}"), whole("20", 9), real("20"), reduction="add"
    ),
    "dft": lambda n: op("DFT", real(f"1 T={8192 * n} 1")),
    "chirped_dft": lambda n: op("DFT", real(f"1 T={4100 * n} 1")),
    "long_product": lambda n: op("MatMul", real(f"4 K={8192 * n}"), real(f"K={8192 * n} 4")),
    "blur": lambda n: op(
        "Conv", real("1 3 H=40 W=12"), weights(f"3 1 {8 * n + 1} 9"), group=3, pads=[4 * n, 4] * 2
    ),
    "wide_pool": lambda n: op(
        "MaxPool", real(f"N=1 8 {30 * n} 31"), kernel_shape=[25 * n, 25], strides=[n, 3]
    ),
    "attention": lambda n: attention("Q=40", f"K={500 * n}", 24),
}


def longest_while_idle(launches):
    """The most instructions of one warp in a launch that leaves multiprocessors idle."""
    return max((x["longestWarp"] for x in launches if x["grid"][0] < MULTIPROCESSORS), default=0)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["fixed", "symbolic"])
@pytest.mark.parametrize("name", CASES)
def test_no_thread_has_more_to_do_while_the_card_has_room(tools, name, form):
    longest = []
    for scale in (1, 4):
        builder = Builder(CASES[name](scale), symbolic=form == "symbolic")
        model, inputs = builder.model(), list(builder.inputs.values())
        outputs = tools.simulate(tools.compile(model, "--target=cuda", "--arch=sm_80"), inputs)
        longest.append(longest_while_idle(tools.launches))
        # ONNX Runtime's own transform of such a length is less exact.
        if name.endswith("dft"):
            spectrum = np.fft.fft(inputs[0].astype(float), axis=1)
            assert_close(outputs, [np.concatenate([spectrum.real, spectrum.imag], -1).astype("f4")])
        else:
            assert_close(outputs, run_onnxruntime(model, inputs))
    assert longest[1] <= MOST_GROWTH * longest[0]


@pytest.mark.parametrize(
    ("arch", "precision", "tolerance"),
    [
        ("sm_75", "f32", 2e-4),
        ("sm_90", "tf32", 2e-3),
        ("sm_80", "f16", 4e-3),
        ("sm_75", "f16", 4e-3),
    ],
)
@pytest.mark.parametrize(("queries", "keys", "depth"), [(70, 300, 32), (33, 65, 80), (9, 9, 3)])
def test_attention_is_one_launch(tools, queries, keys, depth, arch, precision, tolerance):
    """Its operands come from products, so that `--precision` rounds them."""
    q, k, v = (
        op("MatMul", real(f"1 2 {n} 16", -4, 4), weights(f"16 {depth}"))
        for n in (f"Q={queries}", f"K={keys}", f"K={keys}")
    )
    scores = op("MatMul", q, op("Transpose", k, perm=[0, 1, 3, 2]))
    builder = Builder(op("MatMul", op("Softmax", scores), v), symbolic=depth == 32)
    model, inputs = builder.model(), list(builder.inputs.values())
    flags = ["--target=cuda", f"--arch={arch}", f"--precision={precision}"]
    artifact, kernels = tools.explain(model, *flags)
    assert_close(tools.simulate(artifact, inputs), run_onnxruntime(model, inputs), tolerance)
    assert ("shared" if precision == "f32" else "mma") in kernels[-1].line
    (launch,) = (x for x in tools.launches if x["kernel"].startswith(("attend", "reduce")))
    assert launch["bankConflicts"] == 0


def test_a_depthwise_filters_gradient_fills_the_card(tools):
    g = GraphBuilder()
    operands = g.input(["N", 8, 24, 24]), g.input([8, 1, 3, 3])
    model = g.model(g.op("Conv", *operands, pads=[1] * 4, group=8))
    artifact = tools.compile(model, "--grad", "--target=cpu,cuda", "--arch=sm_80")
    rng, longest = np.random.default_rng(0), []
    for batch in (0, 4, 16):
        shapes = (batch, 8, 24, 24), (8, 1, 3, 3), (batch, 8, 24, 24)
        inputs = [rng.standard_normal(shape, np.float32) for shape in shapes]
        assert_close(tools.simulate(artifact, inputs), tools.run(artifact, inputs))
        longest.append(longest_while_idle(tools.launches))
    assert longest[2] <= MOST_GROWTH * longest[1]


@pytest.mark.parametrize("batch", [1, 5, 40])
def test_a_symbolic_batch_chooses_its_tile_at_launch(tools, batch):
    case = op("Conv", real(f"N={batch} 16 H=28 W=28"), weights("64 16 3 3"), pads=[1] * 4)
    builder = Builder(case, symbolic=True)
    model, inputs = builder.model(), list(builder.inputs.values())
    for axis in model.graph.input[0].type.tensor_type.shape.dim[2:]:
        axis.dim_value = 28
    artifact = tools.compile(model, "--target=cuda", "--arch=sm_80", "--precision=f16")
    names = []
    for x in (inputs[0][:1], inputs[0]):
        assert_close(tools.simulate(artifact, [x]), run_onnxruntime(model, [x]), 2e-3)
        names += [x["kernel"] for x in tools.launches if x["kernel"].startswith("conv")]
    assert len(names) == 2
    assert batch == 5 or (names[0] == names[1]) == (batch == 1)


def test_a_split_adds_its_parts_in_a_fixed_order(tools, monkeypatch):
    builder = Builder(op("Add", CASES["long_product"](1), CASES["mean"](1)), symbolic=False)
    artifact = tools.compile(builder.model(), "--target=cuda", "--arch=sm_80")
    forwards = tools.simulate(artifact, list(builder.inputs.values()))
    assert sum(launch["grid"][0] > 16 for launch in tools.launches) >= 2
    monkeypatch.setenv("PTXSIM_BLOCK_ORDER", "backwards")
    assert_same_bits(tools.simulate(artifact, list(builder.inputs.values())), forwards)


@pytest.mark.parametrize("precision", ["f32", "f16"])
@pytest.mark.parametrize(("stride", "outputs"), [(1, 24), (2, 40)])
def test_a_depthwise_layer_shares_a_launch_with_its_1x1(tools, stride, outputs, precision):
    x = op("Conv", real("N=2 8 H=13 W=11"), weights("24 8 1 1"))
    window = {"pads": [1] * 4, "strides": [stride] * 2, "group": 24}
    y = op("PRelu", op("Conv", x, weights("24 1 3 3"), weights("24"), **window), weights("24 1 1"))
    y = op("Conv", y, weights(f"{outputs} 24 1 1"), weights(f"{outputs}"))
    builder = Builder(op("Relu", y), symbolic=True)
    model, inputs = builder.model(), list(builder.inputs.values())
    artifact = tools.compile(model, "--target=cuda", "--arch=sm_90", f"--precision={precision}")
    tolerance = 2e-4 if precision == "f32" else 2e-3
    assert_close(tools.simulate(artifact, inputs), run_onnxruntime(model, inputs), tolerance)
    assert sum(launch["kernel"].startswith("conv") for launch in tools.launches) == 2
