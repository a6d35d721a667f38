"""The operators that draw random numbers."""

import math

import numpy as np
import pytest
from onnx import TensorProto

from flow_cases import parse, refusal
from helpers import assert_close, assert_same_bits
from onnx_cases import ENGINES, In, node, runner

COUNT = 1 << 16
# The distance that a true sample's distribution exceeds once in a million times.
LIMIT = math.sqrt(math.log(2e6) / 2 / COUNT)
TYPES = {
    "float16": TensorProto.FLOAT16,
    "float32": TensorProto.FLOAT,
    "float64": TensorProto.DOUBLE,
}


def assert_uniform(values):
    """Kolmogorov and Smirnov's test, on [0, 1]."""
    assert values.size == COUNT
    assert np.abs(np.sort(values, axis=None) - np.linspace(0, 1, COUNT)).max() < LIMIT


def assert_unrelated(rows):
    rows = np.reshape(rows, (len(rows), -1))
    assert np.abs(np.corrcoef(rows) - np.eye(len(rows))).max() < 5 / math.sqrt(rows.shape[1])


def threefry(key, counter):
    """Threefry-2x32-20, on pairs of words."""
    keys = np.uint32([*key, key[0] ^ key[1] ^ 0x1BD11BDA])
    a, b = np.array(counter, np.uint32, ndmin=2).T + keys[:2, None]
    for group in range(1, 6):
        for turn in (13, 15, 26, 6) if group % 2 else (17, 29, 16, 24):
            a = a + b
            b = (b << turn | b >> (32 - turn)) ^ a
        a, b = a + keys[group % 3], b + keys[(group + 1) % 3] + group
    return np.stack([a, b], axis=1)


def test_the_generator_is_threefry(tools):
    # The answer that its authors publish for the digits of pi.
    known = threefry([0x13198A2E, 0x03707344], [0x243F6A88, 0x85A308D3])
    assert known.tolist() == [[0xC4923A9C, 0x483DF7A0]]
    key = [0, 0]  # Of the model's first tensor, with no seed attribute.
    for _ in range(3):  # The parts of the run's seed.
        (key,) = threefry(key, [0, 0])
    words = threefry(key, [[position, 0] for position in range(35)])[:, 1]
    expected = np.float32((words >> 8) / 2**24).reshape(5, 7)
    assert_same_bits(tools.interpret(node("RandomUniform", shape=[5, 7]), []), [expected])


@pytest.mark.parametrize("dtype", TYPES)
def test_uniform(tools, dtype):
    model = node("RandomUniform", shape=[256, 256], low=-2.0, high=2.0, dtype=TYPES[dtype])
    (y,) = tools.run(tools.compile(model), [])
    assert (y.dtype, y.shape) == (dtype, (256, 256))
    assert -2 <= y.min() < y.max() < 2
    assert_uniform(y.astype(float) / 4 + 0.5)
    assert_unrelated([y[1:, 1:], y[1:, :-1], y[:-1, 1:]])


@pytest.mark.parametrize("dtype", TYPES)
def test_normal(tools, dtype):
    model = node("RandomNormalLike", In("N", dtype=dtype), mean=1.0, scale=3.0)
    (y,) = tools.run(tools.compile(model), [np.zeros(COUNT, dtype)])
    assert y.dtype == dtype
    assert_uniform(np.array([math.erfc((1 - v) / 3 / math.sqrt(2)) / 2 for v in y.tolist()]))
    assert_unrelated([y[1:], y[:-1]])


def test_bernoulli(tools):
    chances = np.float32([0, 0.1, 0.5, 1])
    model = node("Bernoulli", In("N", 4), dtype=TensorProto.BOOL)
    (y,) = tools.interpret(model, [np.tile(chances, (COUNT, 1))])
    assert y.dtype == bool
    assert y[:, 3].all() and not y[:, 0].any()
    np.testing.assert_allclose(y.mean(0), chances, atol=LIMIT)


def test_multinomial(tools):
    chances = np.float32([[0, 0.2, 0, 0.8, 0], [0.1, 0.2, 0.3, 0.15, 0.25]])
    with np.errstate(divide="ignore"):
        logits = np.log(chances) + 1000
    (y,) = tools.interpret(node("Multinomial", In("N", "C"), sample_size=COUNT), [logits])
    assert (y.dtype, y.shape) == (np.int32, (2, COUNT))
    shares = np.array([np.bincount(row, minlength=5) / COUNT for row in y])
    np.testing.assert_array_equal(shares == 0, chances == 0)
    np.testing.assert_allclose(shares, chances, atol=LIMIT)


@pytest.mark.parametrize("trains", [False, True])
def test_dropout(tools, trains):
    model = node("Dropout", In("N"), In(), In(dtype=bool), outputs=2)
    x, share = np.arange(COUNT, dtype=np.float32), 0.25 if trains else 1
    y, kept = tools.interpret(model, [x, np.float32(0.75), trains])
    assert abs(kept.mean() - share) < LIMIT
    assert_same_bits([y], [x * kept / np.float32(share)])


@pytest.mark.parametrize("engine", ENGINES)
def test_each_node_and_iteration_draws_its_own(tools, engine):
    model = parse("""g (float[N] x) => (a, b, c, d, nested) <int64 two = {2}> {
        a = RandomUniformLike(x)
        b = RandomUniformLike(x)
        c = RandomUniformLike<seed = 1.0>(x)
        d = RandomUniformLike<seed = 1.0>(x)
        nested = Loop(two, "") <body = outer (int64 i, bool go) => (go, pair) {
            pair = Loop(two, "") <body = inner (int64 j, bool on) => (on, noise) {
                noise = RandomUniform<shape = [4096]>() }> }> }""")
    *plain, nested = runner(tools, engine, model)([np.zeros(4096, np.float32)])
    assert_unrelated([*plain, *nested.reshape(4, -1)])


def test_the_seed_attribute_changes_the_numbers(tools):
    models = [node("RandomNormal", shape=[4096], seed=seed) for seed in (0.0, 0.5, 1.0)]
    assert_unrelated([tools.interpret(model, [])[0] for model in models])


def test_each_bit_of_a_runs_seed_counts(tools, tmp_path):
    artifact = tools.compile(node("RandomNormal", shape=[4096]))

    def draw(seed):
        tools.call("fusec-run", artifact, "--seed", seed, "--save", tmp_path)
        return np.load(tmp_path / "output_0.npy")

    assert_unrelated([draw(seed) for seed in [0, *(1 << bit for bit in (0, 21, 22, 43, 44, 62))]])


MIXED = parse("""g (float[N,3,W] x, float[N,W] logits) => (u, coins, picks, z) {
    drawn = RandomUniformLike(x)
    u = Transpose(drawn)
    coins = Bernoulli(x)
    picks = Multinomial<sample_size = 3, dtype = 7>(logits)
    z = RandomNormalLike(x) }""")


def mixed_inputs(width):
    return [np.full((5, 3, width), 0.5, np.float32), np.zeros((5, width), np.float32)]


def test_the_same_numbers_everywhere(tools):
    inputs = mixed_inputs(1031)
    artifact = tools.compile(MIXED, "--target=cpu,cuda", "--arch=sm_80")
    expected = tools.run(artifact, inputs, threads=1)
    assert_same_bits(tools.run(artifact, inputs, threads=3), expected)
    others = [["--reference"], ["--dim=N=5", "--dim=W=1031"]]
    for *exact, z in [
        tools.interpret(MIXED, inputs),
        tools.simulate(artifact, inputs),
        *(tools.run(tools.compile(MIXED, *flags), inputs) for flags in others),
    ]:
        assert_same_bits(exact, expected[:3])
        assert_close([z], expected[3:], 1e-6)


BAD_NODES = {
    "its result is int32, but must be of float type": node("RandomUniformLike", In(2, dtype="i4")),
    "negative": node("RandomNormal", shape=[2, -1]),
    "must be int32 or int64": node("Multinomial", In(2, 3), dtype=TensorProto.FLOAT),
    "has no classes": node("Multinomial", In(2, 0)),
    "ratio must be from 0 to below 1": node("Dropout", In(2), np.float32(1), np.array(True)),
}


@pytest.mark.parametrize("cause", BAD_NODES)
def test_bad_node(tools, cause):
    assert cause in refusal(tools, BAD_NODES[cause])
