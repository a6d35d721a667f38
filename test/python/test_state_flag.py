"""--state, against feeding the state by hand."""

import json
import re

import numpy as np
import pytest

import fusec
from bench.models import load_models
from flow_cases import normal, parse
from helpers import assert_close, assert_same_bits, run_onnxruntime

FRAMES = 1000
# The states come first, and in another order among the outputs.
CELL = """g (float[N,4] h, int32[2] count, float[N,4] x) => (more, next, y) {
    one = Constant <value = int32 {1}> ()  more = Add(count, one)
    sum = Add(x, h)  next = Tanh(sum)  y = Mul(next, h) }"""
CELL_STATES = {"h": "next", "count": "more"}


def flags_of(states):
    return [f"--state={old}={new}" for old, new in states.items()]


def compare_streams(tools, model, states, zeros, feeds, *flags):
    """`zeros` is how the states start."""
    by_hand = fusec.InferenceSession(tools.compile(model, *flags))
    stream = fusec.InferenceSession(tools.compile(model, *flags_of(states), *flags))
    names = [output.name for output in by_hand.get_outputs()]
    held = dict(zip(states, zeros, strict=True))
    for feed in feeds:
        results = dict(zip(names, by_hand.run(None, feed | held), strict=True))
        held = {old: results[new] for old, new in states.items()}
        expected = [results[name] for name in names if name not in states.values()]
        assert_same_bits(stream.run(None, feed), expected)


def frames(*shape, name="x", count=5):
    return [{name: frame} for frame in normal(count, *shape)]


def zeros(*shape):
    return np.zeros(shape, np.float32)


def public_model(name):
    model = next(model for model in load_models() if model.name == name)
    if reason := model.why_unavailable():
        pytest.skip(reason)
    return model.path


@pytest.mark.slow
def test_gtcrn(tools):
    states = {name: f"{name}_out" for name in ["conv_cache", "tra_cache", "inter_cache"]}
    start = [zeros(2, 1, 16, 16, 33), zeros(2, 3, 1, 1, 16), zeros(2, 1, 33, 16)]
    feeds = frames(1, 257, 1, 2, name="mix", count=FRAMES)
    compare_streams(tools, public_model("gtcrn"), states, start, feeds)


@pytest.mark.slow
def test_silero_vad(tools):
    """The file gives its state's batch no name."""
    feeds = [f | {"sr": np.array(16000)} for f in frames(2, 576, name="input", count=FRAMES)]
    model = public_model("silero_vad")
    compare_streams(tools, model, {"state": "stateN"}, [zeros(2, 2, 128)], feeds)


def test_two_states(tools):
    compare_streams(tools, parse(CELL), CELL_STATES, [zeros(3, 4), np.int32([0, 0])], frames(3, 4))


@pytest.mark.parametrize(
    "body",
    [
        "a2 = Identity(a)  b2 = Constant <value = float[3] {1, 2, 3}> ()",
        "a2 = Identity(x)  b2 = Identity(a)",
        "a2 = Add(b, x)  b2 = Identity(a2)",
        # The run sizes its blocks, and one of the states.
        """c = Greater(x, a)  k = Compress(x, c)  t = ReduceSum(k)  a2 = Add(a, t)
        d = Not(c)  r = Compress(x, d)  b2 = Concat <axis = 0> (k, r)""",
    ],
    ids=["kept and constant", "delay", "shared", "from the data"],
)
def test_unusual_states(tools, body):
    model = parse(f"""g (float[3] x, float[3] a, float[3] b) => (a2, y, b2, a2) {{
        {body}  y = Concat <axis = 0> (x, a, b) }}""")
    compare_streams(tools, model, {"a": "a2", "b": "b2"}, [zeros(3)] * 2, frames(3))


def test_a_shape_that_may_change_is_checked(tools):
    model = parse("""g (float[N] x, float[4] h, float[M] z) => (y, next) {
        y = Neg(h)  zero = Constant <value = float {0}> ()  c = Greater(z, zero)
        k = Compress(z, c)  next = Concat <axis = 0> (x, k) }""")
    stream = fusec.InferenceSession(tools.compile(model, "--state=h=next"))
    stream.run(None, {"x": np.float32([1, 2]), "z": np.float32([3, -1, 4])})
    [y] = stream.run(None, {"x": zeros(4), "z": zeros(1)})
    assert y.tolist() == [-1, -2, -3, -4]
    with pytest.raises(fusec.Error, match="state 'h' changes its shape"):
        stream.run(None, {"x": zeros(2), "z": np.ones(9000, np.float32)})


def test_simulated_gpu(tools):
    model, x = parse(CELL.replace("Mul(", "Sub(")), normal(3, 4)
    artifact = tools.compile(model, *flags_of(CELL_STATES), "--target=cuda")
    expected = run_onnxruntime(model, [zeros(3, 4), np.int32([0, 0]), x])[2:]
    assert_close(tools.simulate(artifact, [x]), expected)


def test_with_an_image(tools):
    model = parse("""g (float[1,3,H,W] old, float[1,3,H,W] x) => (y, new) {
        y = Sub(x, old)  new = Identity(x) }""")
    flags = ["--image=x=bgr,std=1", "--image=y=bgr,std=1,mean=128", "--state=old=new"]
    stream = fusec.InferenceSession(tools.compile(model, *flags, "--verify"))
    first, second = np.random.default_rng(0).integers(0, 128, (2, 1, 5, 7, 3), np.uint8)
    stream.run(None, {"x": first})
    assert_same_bits(stream.run(None, {"x": second}), [second + 128 - first])


def test_header_and_reports(tools):
    model, flags = tools.save(parse(CELL)), flags_of(CELL_STATES)
    artifact = tools.compile(model, *flags)
    header = (artifact / "model.h").read_text()
    for line in ["INPUT_COUNT 1", "OUTPUT_COUNT 1", "STATE_COUNT 2", 'STATE_1_NAME "count"']:
        assert line in header
    assert b"fusec\0\0\0\2\0\0\0fusec_artifact_" in (artifact / "libmodel.so").read_bytes()
    report = json.loads(tools.call("fusec", model, *flags, "--explain=json").stdout)
    assert [tensor["name"] for tensor in report["inputs"] + report["outputs"]] == ["x", "y"]


@pytest.mark.parametrize(
    "states, message",
    [
        (["g=same"], "'g' is not an input\n.*'x', 'h'"),
        (["h=new"], "'new' is not an output\n.*'same', "),
        (["h=same", "h=same"], "'h' is already a state"),
        (["h=whole"], r"the input is float32\[P\], but the output is int32\[P\]"),
        (["h=longer"], r"the input is float32\[P\], but the output is float32\[P \+ 2\]"),
        (["h=same"], "no other input gives the size 'P'.*\n  help: fix it with --dim P=N"),
    ],
)
def test_not_a_state(tools, states, message):
    model = parse("""g (float[2] x, float[P] h) => (same, whole, longer) {
        same = Neg(h)  whole = Cast <to = 6> (h)  longer = Concat <axis = 0> (h, x) }""")
    flags = [f"--state={each}" for each in states]
    result = tools.call("fusec", tools.save(model), "--explain", *flags, status=1)
    assert re.search(message, result.stderr)


@pytest.mark.parametrize(
    "flags, message",
    [
        (["--state=h"], "--state needs INPUT=OUTPUT"),
        (["--state=h=g", "--grad"], "--grad does not go with"),
        (["--image=x=rgb", "--grad"], "--grad does not go with"),
    ],
)
def test_bad_usage(tools, flags, message):
    assert message in tools.call("fusec", "m.onnx", "--explain", *flags, status=2).stderr
