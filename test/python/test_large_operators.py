"""Attention, sorts and sampling at sizes that reach their fast kernels: odd values, and memory."""

import numpy as np
import pytest

from helpers import GraphBuilder, assert_close
from onnx_cases import ENGINES, In, ints, node, runner
from test_groups import workspace_megabytes


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


@pytest.mark.parametrize("queries", [1, 20, 70])
def test_attention_with_hidden_and_broken_rows(tools, queries):
    heads = In(1, 2, "S", 8), In(1, 2, "L", 8), In(1, 2, "L", 8)
    model = node("Attention", *heads, In("S", "L"), opset=23)
    artifact, kernels = tools.explain(model)
    assert "attention" in [kernel.anchor for kernel in kernels]
    q, k = normal(1, 2, queries, 8), normal(1, 2, 200, 8)
    for row, is_nan in [
        (np.full(200, -np.inf), False),
        (np.full(200, np.finfo(np.float32).min), False),
        (np.where(np.arange(200) < 150, -np.inf, -1e4), False),
        (np.arange(200) * 50, False),
        (np.where(np.arange(200) == 7, np.nan, -np.inf), True),
        (np.where(np.arange(200) == 190, np.inf, 0), True),
    ]:
        mask = normal(queries, 200)
        mask[-1] = row
        inputs = [q, k, -k, mask]
        outputs = tools.run(artifact, inputs)
        assert np.isnan(outputs[0][:, :, -1]).all() == is_nan
        assert_close(outputs, tools.interpret(model, inputs))
    inputs = [q, k[:, :, :0], k[:, :, :0], normal(queries, 0)]
    assert_close(tools.run(artifact, inputs), [np.zeros_like(q)])


@pytest.mark.parametrize("count", [3, 500])
@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.uint8, np.uint64])
def test_sorts_keep_ties_and_put_nan_last(tools, dtype, largest, count):
    is_real = np.dtype(dtype).kind == "f"
    most = np.finfo(dtype).max if is_real else np.iinfo(dtype).max
    values = [0, 1, 2, most, *[-0.0, -1, -most, np.inf, -np.inf, np.nan, -np.nan] * is_real]
    x = np.random.default_rng(0).choice(np.array(values, dtype), 500)
    model = node("TopK", In("N", dtype=dtype), ints(count), outputs=2, largest=largest)
    ranks = np.unique(x, return_inverse=True)[1]
    expected = np.argsort(-ranks if largest else ranks, kind="stable")[:count]
    np.testing.assert_array_equal(runner(tools, "compiled", model)([x])[1], expected)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("ratio", [0, 2])
def test_no_regions_need_no_images(tools, engine, ratio):
    inputs = In("N", 3, 5, 5), In("R", 4), In("R", dtype=np.int64)
    run = runner(tools, engine, node("RoiAlign", *inputs, sampling_ratio=ratio))
    (y,) = run([normal(0, 3, 5, 5), normal(0, 4), ints()])
    assert y.shape == (0, 3, 1, 1)


def exported_attention():
    g = GraphBuilder()
    q, k = g.input([8, "S", 64]), g.input([8, "L", 64])
    scores = g.op("MatMul", q, g.op("Transpose", k, perm=[0, 2, 1]))
    return g.model(g.op("MatMul", g.op("Softmax", scores), k))


FRAME = In(1, 3, "H", "W")
REGIONS = In(1000, 4), In(1000, dtype=np.int64)
BINS = {"output_height": 7, "output_width": 7}
# At 2000 by 2000, a table of their scores, samples or frames would take over 100 MB.
LEAN = {
    "attention": exported_attention(),
    "warp": node("GridSample", FRAME, In(1, "H", "W", 2), mode="bicubic"),
    "regions": node("RoiAlign", In(1, 256, "H", "W"), *REGIONS, sampling_ratio=2, **BINS),
    "stft": node("STFT", In("H", "W", 1), np.int64(16), np.hanning(400).astype(np.float32)),
    "wide_pool": node("AveragePool", FRAME, kernel_shape=[224, 224], strides=[224, 224]),
}


@pytest.mark.parametrize("name", LEAN)
def test_no_table_is_stored(tools, name):
    assert workspace_megabytes(tools.compile(LEAN[name]), (2000, 2000), threads=1) < 4
