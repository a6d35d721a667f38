"""Operators whose results' sizes depend on the data, against ONNX Runtime."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

from flow_cases import check, normal, parse, refusal
from helpers import TIMEOUT_SECONDS, assert_close, run_onnxruntime
from onnx_cases import ENGINES, In, floats, ints, node, runner


def digits(*shape, dtype=np.float32):
    return np.random.default_rng(shape).integers(0, 3, shape).astype(dtype)


def detections(batch, classes, count):
    """Boxes that often overlap, with corners in any order, and their scores."""
    rng = np.random.default_rng(count)
    shapes = [(batch, count, 4), (batch, classes, count)]
    return [rng.random(shape, np.float32) for shape in shapes]


BOXES = In("B", "N", 4), In("B", "C", "N")
DETECTIONS = [detections(2, 3, 40), detections(1, 1, 1), detections(1, 2, 7)]

DETECTOR = parse("""g (float[1,N,4] boxes, float[1,C,N] scores) => (best, top, count)
    <int64[1] most = {10}, float[1] iou = {0.3}, float[1] least = {0.8}, int64 column = {2},
     int64[1] three = {3}, int64[1] zero = {0}, int64[1] two = {2}> {
    selected = NonMaxSuppression(boxes, scores, most, iou, least)
    numbers = Gather<axis = 1>(selected, column)
    kept = Gather<axis = 1>(boxes, numbers)
    count = Shape(numbers)
    few = Min(count, three)
    best = Slice(kept, zero, few, one)
    one = Sub(three, two)
    top = Concat<axis = 1>(early, kept)
    early = Relu(boxes) }""")

CASES = {
    "nonzero": (
        node("NonZero", In("A", "B", 3)),
        [[digits(2, 4, 3)], [digits(2, 2, 3) * 0], [digits(1, 1, 3) + 1], [digits(0, 2, 3)]],
    ),
    "compress": (
        node("Compress", In(2, "N", 3), In("M", dtype=np.bool_), axis=-2),
        [[normal(2, 4, 3), mask] for mask in ([True, False, True], [False] * 4, [True] * 4)],
    ),
    "compress_flat": (
        node("Compress", In(2, 3), In(6, dtype=np.bool_)),
        [[normal(2, 3), digits(6, dtype=np.bool_)]],
    ),
    "unique": (
        node("Unique", In("N", 2), outputs=4),
        [[digits(9, 2)], [normal(3, 2)], [digits(1, 2) * 0]],
    ),
    "unique_slices_unsorted": (
        node("Unique", In(2, "N", 1, dtype=np.int64), outputs=4, axis=1, sorted=0),
        [[digits(2, 20, 1, dtype=np.int64)], [digits(2, 1, 1, dtype=np.int64)]],
    ),
    "nms": (node("NonMaxSuppression", *BOXES, ints(4), floats(0.2), floats(0.3)), DETECTIONS),
    "nms_centred": (
        node("NonMaxSuppression", *BOXES, ints(2**63 - 1), floats(0.1), center_point_box=1),
        DETECTIONS,
    ),
    "nms_with_limits_as_inputs": (
        node("NonMaxSuppression", *BOXES, In(1, dtype=np.int64), In(1), In(1)),
        [
            [*DETECTIONS[0], ints(most), floats(iou), floats(least)]
            for most, iou, least in [(3, 0.5, 0.1), (0, 0.5, 0.1), (50, 1, 0.5), (5, 0, 2)]
        ],
    ),
    "detector": (DETECTOR, [detections(1, 2, 30), detections(1, 1, 9), detections(1, 1, 1)]),
    "top_k_of_a_count": (
        parse("""g (float[N] x) => (best, places) <float zero = {0}> {
            mask = Greater(x, zero)
            ones = Cast<to = 7>(mask)
            count = ReduceSum(ones)
            best, places = TopK(x, count) }"""),
        [[normal(9)], [abs(normal(3))], [-abs(normal(2))]],
    ),
    "least_and_greatest_of_extents": (
        parse("""g (float[N] x) => (best, places, padded) <int64[1] most = {4}> {
            size = Shape(x)
            both = Concat<axis = 0>(most, size)
            fewer = ReduceMin(both)
            best, places = TopK(x, fewer)
            more = ReduceMax(both)
            padded = ConstantOfShape(more) }"""),
        [[normal(9)], [normal(2)]],
    ),
    "two_counts_that_agree": (
        parse("""g (float[N] x, float[N] y) => (mean, sums) <float zero = {0}> {
            mask = Greater(x, zero)
            a = Compress(x, mask)
            b = Compress(y, mask)
            sums = Add(a, b)
            mean = ReduceMean(sums) }"""),
        [[normal(20), -normal(20) * 3]],
    ),
}


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", CASES)
def test_case(tools, engine, name):
    model, runs = CASES[name]
    check(tools, engine, model, *runs)


@pytest.mark.parametrize("engine", ENGINES)
def test_suppression_of_nothing(tools, engine):
    run = runner(tools, engine, CASES["nms"][0])
    for sizes in (0, 2, 5), (2, 0, 5), (2, 2, 0):
        assert_close(run(detections(*sizes)), [np.zeros((0, 3), np.int64)])


@pytest.mark.parametrize("engine", ENGINES)
def test_a_count_that_does_not_fit_fails_the_run(tools, engine):
    model = parse("""g (float[N] x, bool[N] mask) => (y) <int64[2] pairs = {-1, 2}> {
        kept = Compress(x, mask)
        y = Reshape(kept, pairs) }""")
    run = runner(tools, engine, model)
    x = normal(3)
    assert_close(run([x, np.array([True, False, True])]), [x[None, ::2]])
    with pytest.raises(AssertionError, match=r"status 1(.|\n)*'y' \(Reshape\)"):
        run([x, np.array([True, True, True])])


def test_arange_of_old_exporters_has_a_size_known_before_the_run(tools):
    model = parse("""g (float[N] x) => (y) {
        size = Shape(x)
        ones = ConstantOfShape<value = float[1] {1}>(size)
        y = NonZero(ones) }""")
    assert "fc.bind" not in tools.call("fusec", tools.save(model), "--emit=graph").stdout
    check(tools, "interpreted", model, [normal(4)])


SESSION = """
import pickle, sys, fusec
session = fusec.InferenceSession(sys.argv[1], device=sys.argv[2])
pickle.dump([session.run(None, feed) for feed in pickle.load(sys.stdin.buffer)], sys.stdout.buffer)
"""


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_session_gives_each_run_its_own_sizes(tools, bin_dir, device):
    """The inputs' shapes repeat, which otherwise has a GPU replay its launches."""
    boxes, scores = detections(1, 2, 30)
    feeds = [{"boxes": boxes, "scores": scores * np.float32(k)} for k in (1, 0.9, 0, 0.85)]
    flags = ["--target=cuda", "--arch=sm_80"] if device == "cuda" else []
    printed = subprocess.check_output(
        [sys.executable, "-c", SESSION, tools.compile(DETECTOR, *flags), device],
        input=pickle.dumps(feeds),
        env=os.environ | {"LD_LIBRARY_PATH": str(bin_dir.parent / "lib/ptxsim")},
        timeout=TIMEOUT_SECONDS,
    )
    for feed, outputs in zip(feeds, pickle.loads(printed), strict=True):
        assert_close(outputs, run_onnxruntime(DETECTOR, [*feed.values()]))


def test_refusal(tools):
    model = node("NonMaxSuppression", In(1, 5, 4), In(1, 2, 6))
    assert "input 'boxes' is [1,5,4], which is not [1,6,4]" in refusal(tools, model)
