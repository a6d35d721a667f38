"""The operators that ONNX Runtime's optimizer writes, against ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest

from flow_cases import check, normal, parse, refusal
from helpers import assert_close, run_onnxruntime
from onnx_cases import ENGINES, In, draw_inputs, node, weights


def fused(op_type, *inputs, outputs=(0,), **attributes):
    """A model of one node of com.microsoft, with only those of its outputs."""
    model = node(op_type, *inputs, outputs=max(outputs) + 1, **attributes)
    model.graph.node[0].domain = "com.microsoft"
    model.opset_import.add(domain="com.microsoft", version=1)
    for index in reversed(range(max(outputs))):
        if index not in outputs:
            model.graph.node[0].output[index] = ""
            del model.graph.output[index]
    return model


def ids(*shape, below):
    return In(*shape, dtype=np.int32, between=(0, below))


SIZES = [{"N": 2, "S": 5, "P": 3, "T": 8}, {"N": 3, "S": 1, "P": 4, "T": 5}]
X, GAIN, BIAS = In("N", "S", 8), weights(8), weights(8, low=-2)
CONV = In("N", 3, "T", 6), weights(4, 3, 3, 3), weights(4)
GEMM = In("N", 8), weights(4, 8), weights(4)
QKV = X, weights(8, 24) / 3, weights(24)
CACHE, KEYS = In("N", 2, "P", 4), In("N", "P", 8)
TOKENS = ids("N", "S", below=11)


def attention(*inputs, **attributes):
    return fused("Attention", *inputs, num_heads=2, **attributes)


def multi_head(*inputs, **attributes):
    return fused("MultiHeadAttention", *inputs, num_heads=2, **attributes)


CASES = {
    **{
        f"conv_{name}": fused("FusedConv", *CONV, activation=name, **rest)
        for name, rest in {
            "Relu": {"strides": [2, 1], "pads": [1, 0, 1, 1]},
            "Tanh": {},
            "LeakyRelu": {"activation_params": [0.3]},
            "Clip": {"activation_params": [-1.0, 2.0]},
            "HardSigmoid": {"activation_params": [0.1, 0.4]},
        }.items()
    },
    "conv_sum": fused("FusedConv", *CONV, In("N", 4, "T", 6), pads=[1] * 4, activation="Relu"),
    "gemm": fused("FusedGemm", *GEMM, transB=1, alpha=0.5, activation="Sigmoid"),
    "gemm_with_parameters": fused(
        "FusedGemm",
        *GEMM,
        transB=1,
        beta=2.0,
        activation="HardSigmoid",
        activation_alpha=0.1,
        activation_beta=0.3,
    ),
    "matmul": fused("FusedMatMul", X, weights(5, 8), transB=1, alpha=0.25),
    "matmul_of_vector": fused("FusedMatMul", X, GAIN, transB=1),
    "matmul_batches": fused(
        "FusedMatMul", In(4, "N", 3, "S"), In(4, "N", 3, 6), transA=1, transBatchA=1, transBatchB=1
    ),
    "gelu": fused("Gelu", X),
    "bias_gelu": fused("BiasGelu", X, BIAS),
    "fast_gelu": fused("FastGelu", X, BIAS),
    "quick_gelu": fused("QuickGelu", X),
    "simplified": node("SimplifiedLayerNormalization", X, GAIN, epsilon=0.1),
    "layer_before_opset_17": node("LayerNormalization", X, GAIN, BIAS, opset=12),
    "skip": fused("SkipLayerNormalization", X, X, GAIN, BIAS, GAIN, outputs=(0, 3), epsilon=0.1),
    "skip_broadcast": fused("SkipLayerNormalization", X, In("S", 8), GAIN),
    "skip_simplified": fused("SkipSimplifiedLayerNormalization", X, X, GAIN, BIAS, outputs=(0, 3)),
    "embed": fused(
        "EmbedLayerNormalization",
        *(TOKENS, ids("N", "S", below=2), weights(11, 8), weights(6, 8), weights(2, 8)),
        *(GAIN, BIAS, ids("N", "S", below=2)),
        outputs=(0, 1, 2),
    ),
    "embed_with_positions": fused(
        "EmbedLayerNormalization",
        *(TOKENS, None, weights(11, 8), weights(6, 8), None, GAIN, BIAS, None),
        ids(1, "S", below=6),
        outputs=(0, 1),
    ),
    "attention": attention(*QKV, scale=0.3),
    "attention_sizes": attention(X, weights(8, 20), weights(20), qkv_hidden_sizes=[4, 4, 12]),
    "attention_lengths": attention(*QKV, ids("N", below=6), mask_filter_value=-3.0),
    "attention_padding": attention(*QKV, ids("N", "S", below=2), mask_filter_value=-3.0),
    "attention_one_column": attention(*QKV, ids("N", 1, below=2)),
    "attention_mask_and_bias": attention(
        *QKV, ids("N", "S", "S", below=2), None, In(1, 2, "S", "S"), mask_filter_value=-3.0
    ),
    "attention_past": attention(
        *QKV, ids("N", "T", below=4), In(2, *CACHE.shape), unidirectional=1, outputs=(0, 1)
    ),
    "multi_head_cross": multi_head(X, KEYS, In("N", "P", 6), weights(22), ids("N", "P", below=4)),
    "multi_head_from_cache": multi_head(X, CACHE, CACHE, weights(24)),
    "multi_head_causal": multi_head(X, X, X, unidirectional=1),
    "multi_head_causal_cross": multi_head(X, KEYS, KEYS, unidirectional=1),
    "multi_head_past": multi_head(
        *(X, X, X, weights(24), None, In("N", 1, "S", "T"), CACHE, CACHE),
        unidirectional=1,
        outputs=(0, 1, 2),
    ),
}


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", CASES)
def test_operator(tools, name, engine):
    model = CASES[name]
    check(tools, engine, model, *(draw_inputs(model, sizes) for sizes in SIZES))


def test_causal_attention_to_more_keys_than_queries(tools):
    model = CASES["multi_head_causal_cross"]
    check(tools, "interpreted", model, draw_inputs(model, {"N": 2, "S": 3, "P": 5}))


def test_the_length_of_a_mask_says_what_it_holds(tools):
    model = attention(*QKV, ids("M", below=1))
    runs = [[normal(2, 5, 8), np.int32(mask)] for mask in ([4, 2], [5, 4, 1, 2])]
    check(tools, "interpreted", model, *runs)
    with_offsets = [runs[0][0], np.int32([4, 2, 0, 4, 6, 0, 4, 6])]
    assert_close(tools.interpret(model, with_offsets), run_onnxruntime(model, runs[0]))


def test_a_file_that_the_optimizer_saved(tools, tmp_path):
    model = parse("""g (float[N,2,4,4] x, float[3,2,1,1] w, float[5,48] m, float[5] b) => (y)
        <float two = {2}> {
        c = Conv(x, w)
        r = Relu(c)
        s = Sigmoid(r)
        swish = Mul(r, s)
        f = Flatten(swish)
        g = Gemm<transB = 1>(f, m, b)
        t = Tanh(g)
        across = Transpose(t)
        p = MatMul(t, across)
        y = Div(p, two) }""")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "saved.onnx")
    onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    saved = onnx.load(tmp_path / "saved.onnx")
    assert {n.op_type for n in saved.graph.node} >= {"FusedConv", "FusedGemm", "FusedMatMul"}
    inputs = [normal(3, 2, 4, 4), normal(3, 2, 1, 1), normal(5, 48) / 9, normal(5)]
    artifact = tools.compile(saved, "--require-fused=QuickGelu")
    assert_close(tools.run(artifact, inputs), run_onnxruntime(model, inputs))


BAD_NODES = {
    "unsupported operator: com.microsoft.GroupQueryAttention": fused("GroupQueryAttention", X),
    "activation 'ScaledTanh' is not supported": fused("FusedGemm", *GEMM, activation="ScaledTanh"),
    "has 1 values, but Clip takes 2": fused(
        "FusedConv", *CONV, activation="Clip", activation_params=[1.0]
    ),
    "saves for training": fused("SkipLayerNormalization", X, X, GAIN, outputs=(0, 1)),
    "do_rotary is not supported": attention(*QKV, do_rotary=1),
    "must divide 24 in three": attention(*QKV, qkv_hidden_sizes=[8, 8, 4]),
    "must have at most 3 axes": attention(*QKV, ids("N", 1, 9, 9, below=2)),
    "does not suit a batch of 2": attention(In(2, 5, 8), *QKV[1:], ids(3, below=2)),
    "packed together": multi_head(In("N", "S", 2, 3, 4)),
    "bias [20] is too short": multi_head(X, X, X, weights(20)),
}


@pytest.mark.parametrize("cause", BAD_NODES)
def test_bad_node(tools, cause):
    assert cause in refusal(tools, BAD_NODES[cause])
