"""Quantized operators, and the files that ONNX Runtime's quantizers write, against ONNX Runtime."""

from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from ml_dtypes import int4, uint4
from onnxruntime.quantization import QuantFormat, QuantType, quantize_static
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

from flow_cases import normal, parse, refusal
from helpers import (
    ROUNDING,
    TOLERANCE,
    assert_close,
    assert_within_a_step,
    run_onnxruntime,
    stored_bytes,
)
from onnx_cases import ENGINES, In, draw_inputs, ints, node, runner, weights
from test_microsoft import fused, ids

u8, s8, f16, f32 = np.uint8, np.int8, np.float16, np.float32
SIZES = [{"N": 2, "S": 5, "P": 3}, {"N": 3, "S": 1, "P": 4}]


def middle(dtype):
    return 128 if dtype is u8 else 0


def drawn(dtype, low, high, *shape):
    return np.asarray(np.random.default_rng(shape).integers(low, high, shape)).astype(dtype)


def data(dtype, *shape):
    """An input with all values of its type."""
    return In(*shape, dtype=dtype, between=(middle(dtype) - 128, middle(dtype) + 128))


def narrow(dtype, *shape):
    """Weights of 7 bits, with which ONNX Runtime's sums saturate on no processor."""
    return drawn(dtype, middle(dtype) - 64, middle(dtype) + 64, *shape)


def packed(*shape):
    return drawn(u8, 0, 256, *shape)


def scales(*shape, dtype=f32):
    return np.asarray(np.random.default_rng(shape).uniform(0.005, 0.02, shape), dtype)


def steps(dtype, scale, offset=None):
    """A scale, and a zero point that is `offset` from the middle of the type."""
    return f32(scale), None if offset is None else dtype(middle(dtype) + offset)


def tensor(dtype, *shape, scale=0.0317, offset=-9):
    return data(dtype, *shape), *steps(dtype, scale, offset)


def softmax(opset, *inputs):
    model = fused("QLinearSoftmax", *inputs, axis=1)
    model.graph.node[0].attribute.append(onnx.helper.make_attribute("opset", opset))
    return model


def between_quantizers(t):
    """The operators that compute in floats, on activations of type `t`."""
    x, y, odds = tensor(t, "N", "S", 6), steps(t, 0.0473, 7), steps(t, 1 / 256, -128)
    row, plain = tensor(t, 6, scale=0.02, offset=30), tensor(t, "N", "S", 6, offset=None)
    image = tensor(t, "N", 5, "P", 7)
    window = {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 0, 1, 1]}
    return {
        "add": fused("QLinearAdd", *x, *row, *y),
        "mul": fused("QLinearMul", narrow(t, 1), *y, *x, *y),
        "sigmoid": fused("QLinearSigmoid", *x, *odds),
        "leaky_relu": fused("QLinearLeakyRelu", *plain, *steps(t, 0.0473), alpha=0.2),
        "softmax": softmax(13, *x, *odds),
        "softmax_of_rest": softmax(11, *x, *odds),
        "where": fused("QLinearWhere", In("S", 1, dtype=bool), *x, *row, *y),
        "concat": fused("QLinearConcat", *y, *x, data(t, "N", "P", 6), *y, axis=-2),
        "pool": fused("QLinearAveragePool", *image, *y, **window, count_include_pad=1),
        "pool_channels_last": fused("QLinearAveragePool", *image, *y, **window, channels_last=1),
        "global_pool": fused("QLinearGlobalAveragePool", *image, *y),
        "global_pool_last": fused("QLinearGlobalAveragePool", *image, *y, channels_last=1),
    }


def lstm(w, directions, per_column, *optional, **attributes):
    shape = (directions, 16) if per_column else (directions,)
    parameters = scales(*shape), np.full(shape, middle(w), w)
    return fused(
        "DynamicQuantizeLSTM",
        *(In("S", "N", 6), narrow(w, directions, 6, 16), narrow(w, directions, 4, 16)),
        *(optional + (None,) * 5)[:5],
        *parameters * 2,
        hidden_size=4,
        outputs=(0, 1, 2),
        **attributes,
    )


def products(t, w):
    """The integer products, of activations of type `t` and weights of type `w`."""
    a, rows, y = tensor(t, "N", 19), tensor(t, "N", "S", 19), steps(t, 0.1, 7)
    b = narrow(w, 19, 6), *steps(w, 0.01, 3)
    columns = b[0], scales(6), narrow(w, 6)
    image, bias = tensor(t, "N", 4, "P", 7), drawn(np.int32, -9999, 9999, 6)
    filters = narrow(w, 6, 2, 3, 3), scales(6), np.full(6, middle(w), w)
    window = {"group": 2, "pads": [1, 0, 1, 2], "strides": [1, 2]}
    return {
        "conv": node("QLinearConv", *image, *filters, *y, bias, **window),
        "matmul": node("QLinearMatMul", *rows, *columns, *y),
        "gemm": fused("QGemm", *a, b[0].T, *columns[1:], bias, *y, transB=1, alpha=0.5),
        "gemm_to_float": fused("QGemm", *tensor(t, 19, "N"), *b, transA=1),
        "to_float": fused(
            "MatMulIntegerToFloat", rows[0], b[0], a[1], columns[1], a[2], columns[2], weights(6)
        ),
        "to_float_without_zeros": fused("MatMulIntegerToFloat", rows[0], b[0], a[1], b[1]),
    }


def dynamic(w):
    """The operators that take floats or unsigned bytes, with weights of type `w`."""
    x, scale, zero = tensor(u8, "N", "S", 8, scale=0.01)
    qkv = x, narrow(w, 8, 24), weights(24), scale
    state = In(2, "N", 4, between=(-1, 1))
    return {
        "dynamic": fused("DynamicQuantizeMatMul", In("N", "S", 19), narrow(w, 19, 6), scales()),
        "dynamic_columns": fused(
            "DynamicQuantizeMatMul", In(19), narrow(w, 19, 6), scales(6), narrow(w, 6), weights(6)
        ),
        "attention": fused(
            "QAttention",
            *(*qkv, scales(24), ids("N", "S", below=2), zero, narrow(w, 24)),
            num_heads=2,
            mask_filter_value=-3.0,
        ),
        "attention_past": fused(
            "QAttention",
            *(*qkv, scales(), None, zero, w(middle(w)), In(2, "N", 2, "P", 4)),
            num_heads=2,
            unidirectional=1,
            outputs=(0, 1),
        ),
        "lstm": lstm(w, 1, False),
        "lstm_both_ways": lstm(
            w,
            2,
            True,
            weights(2, 32),
            None,
            state,
            state,
            weights(2, 12),
            direction="bidirectional",
        ),
    }


def n_bits(bits, depth, zeros=None, *rest, flat=False, dtype=f32, columns=6, **attributes):
    """MatMulNBits in blocks of 16. `zeros` is their type."""
    blocks = -(-depth // 16)
    parameters = [scales(columns, blocks, dtype=dtype), None]
    if zeros is u8:
        parameters[1] = packed(columns, -(-blocks * bits // 8))
    elif zeros:
        parameters[1] = (weights(columns, blocks, low=0) * (2**bits - 1)).astype(zeros)
    if flat:
        parameters = [p if p is None else p.ravel() for p in parameters]
    a, b = In("N", "S", depth, dtype=dtype), packed(columns, blocks, 2 * bits)
    attributes = {"K": depth, "N": columns, "bits": bits, "block_size": 16} | attributes
    return fused("MatMulNBits", a, b, *parameters, *rest, **attributes)


def nibbles(dtype, *shape):
    return drawn(dtype, *((-8, 8) if dtype is int4 else (0, 16)), *shape)


def gather(table, *parameters, **attributes):
    indices = In("N", "S", dtype=np.int64, between=(-5, 5))
    return fused("GatherBlockQuantized", table, indices, *parameters, block_size=16, **attributes)


def dequantize(*inputs, **attributes):
    return node("DequantizeLinear", *inputs, opset=21, **attributes)


X, BYTES = In("N", 3, "S"), data(u8, "N", 6, 19)
A, B, Y = tensor(u8, 2, 19), (narrow(s8, 19, 6), *steps(s8, 0.01, 0)), steps(u8, 0.1, 7)
CASES = {
    **{f"{k}_{t.__name__}": v for t in (u8, s8) for k, v in between_quantizers(t).items()},
    **{
        f"{k}_{t.__name__}_{w.__name__}": v
        for t, w in [(u8, s8), (u8, u8), (s8, s8)]
        for k, v in products(t, w).items()
    },
    **{f"{k}_{w.__name__}": v for w in (u8, s8) for k, v in dynamic(w).items()},
    "matmul_of_vector": node(
        "QLinearMatMul", *tensor(u8, 19), narrow(s8, 19, 6), scales(6), narrow(s8, 6), *Y
    ),
    "to_float_scales_swapped": fused("MatMulIntegerToFloat", BYTES, B[0], scales(6), scales()),
    "to_float_by_rows": fused("MatMulIntegerToFloat", BYTES, B[0], scales(6, 1), scales(6)),
    "dynamic_batches": fused(
        "DynamicQuantizeMatMul", In(2, "S", 19), narrow(s8, 2, 19, 6), scales(2, 1, 6)
    ),
    "quantize": fused("QuantizeLinear", X, *steps(s8, 0.02, 5)),
    "quantize_16_bits": fused(
        "QuantizeLinear", X, scales(3) / 99, drawn(np.uint16, 0, 2**16, 3), axis=1
    ),
    "quantize_halves": node("QuantizeLinear", In("N", 9, dtype=f16), f16(0.02), s8(5), opset=21),
    "dequantize": fused("DequantizeLinear", data(u8, "N", 3), scales(3), packed(3), axis=-1),
    "dequantize_bias": fused("DequantizeLinear", In("N", dtype=np.int32), scales()),
    "dequantize_halves": dequantize(data(s8, "N", 3), scales(3, dtype=f16), narrow(s8, 3)),
    "int4": dequantize(nibbles(int4, 5, 3), scales(3), nibbles(int4, 3)),
    "int4_microsoft": fused("DequantizeLinear", nibbles(int4, 5, 3), scales()),
    "uint4_blocks": dequantize(
        nibbles(uint4, 37, 3), scales(3, 3), nibbles(uint4, 3, 3), axis=0, block_size=16
    ),
    **{f"{bits}_bits": n_bits(bits, 64) for bits in (2, 4, 8)},
    **{f"{bits}_bits_part_of_a_block": n_bits(bits, 41, u8) for bits in (2, 4, 8)},
    "4_bits_flat": n_bits(4, 48, u8, None, weights(6), flat=True),
    "4_bits_halves": n_bits(4, 48, u8, None, weights(6).astype(f16), dtype=f16),
    "4_bits_float_zeros": n_bits(4, 41, f32, flat=True),
    "4_bits_half_zeros": n_bits(4, 48, f16, dtype=f16),
    "4_bits_reordered": n_bits(4, 48, None, drawn(np.int32, 0, 3, 48)),
    "gather_int4": gather(nibbles(int4, 5, 41), scales(5, 3), nibbles(int4, 5, 3)),
    "gather_uint4": gather(nibbles(uint4, 5, 32), scales(5, 2, dtype=f16)),
    "gather_columns": gather(nibbles(int4, 20, 5), scales(2, 5), gather_axis=1, quantize_axis=0),
    "gather_2_bits": gather(packed(5, 12), scales(5, 3), packed(5, 1), bits=2),
    "gather_4_bits": gather(packed(5, 24), scales(5, 3), packed(5, 2)),
    "gather_8_bits": gather(packed(5, 41), scales(5, 3), bits=8),
    "embed": fused(
        "QEmbedLayerNormalization",
        *(ids("N", "S", below=11), ids("N", "S", below=2)),
        *(packed(11, 8), packed(6, 8), packed(2, 8), packed(8), narrow(u8, 8)),
        ids("N", "S", below=2),
        *scales(5),
        *packed(5),
        outputs=(0, 1),
    ),
    "embed_without_segments": fused(
        "QEmbedLayerNormalization",
        *(ids("N", "S", below=11), None, narrow(s8, 11, 8), narrow(s8, 6, 8), None),
        *(narrow(s8, 8), narrow(s8, 8), None),
        *(f32(0.1), f32(0.2), None, f32(0.02), f32(0.01), s8(1), s8(-2), None, s8(3), s8(0)),
        epsilon=0.1,
        outputs=(0, 1),
    ),
}


def check(model, *runners):
    for sizes in SIZES:
        inputs = draw_inputs(model, sizes)
        expected = run_onnxruntime(model, inputs)
        dtype = expected[0].dtype
        for run in runners:
            if dtype.kind == "f":
                assert_close(
                    run(inputs), expected, 6 * ROUNDING["f16"] if dtype == f16 else TOLERANCE
                )
            else:
                assert_within_a_step(run(inputs), expected)


@pytest.mark.parametrize("name", CASES)
def test_operator(tools, name):
    model = CASES[name]
    check(model, runner(tools, "interpreted", model), runner(tools, "compiled", model))


@pytest.mark.parametrize(
    "name",
    [
        "add_int8",
        "pool_uint8",
        "conv_uint8_int8",
        "gemm_int8_int8",
        "dynamic_columns_uint8",
        "lstm_int8",
        "4_bits_part_of_a_block",
        "gather_int4",
    ],
)
def test_on_a_gpu(tools, name):
    check(CASES[name], runner(tools, "simulated", CASES[name]))


@pytest.mark.parametrize("engine", ENGINES)
def test_what_is_out_of_range_saturates(tools, engine):
    run = runner(tools, engine, node("QuantizeLinear", In(5), f32(1), s8(3)))
    assert_close(run([f32([np.nan, -np.inf, np.inf, 3e9, 2.5])]), [s8([-128, -128, 127, 127, 5])])


def test_zero_points_follow_g_idx(tools):
    """ONNX Runtime ignores packed zero points if there is a g_idx."""
    plain, indexed = n_bits(4, 48, u8), n_bits(4, 48, u8, np.arange(48, dtype=np.int32) // 16)
    check(plain, runner(tools, "compiled", indexed))


def test_int4_in_a_typed_field_and_in_a_branch(tools):
    model = parse(
        """g (bool c) => (y) <float s = {0.5}, float[3] x = {1, 2, 3}> {
        y = If<then_branch = a () => (t) { t = DequantizeLinear(q, s) },
               else_branch = b () => (e) { e = Neg(x) }>(c) }""",
        opset=21,
    )
    values = onnx.helper.make_tensor("q", onnx.TensorProto.INT4, [3], [7, -8, -1])
    model.graph.node[0].attribute[0].g.initializer.append(values)
    assert_close(tools.run(tools.compile(model), [True]), [f32([3.5, -4, -0.5])])


LARGE = {
    "matmul": n_bits(4, 512, u8, columns=256),
    "float_zeros": n_bits(4, 512, f32, columns=256),
    "gather": gather(nibbles(int4, 256, 512), scales(256, 32)),
    "integers": fused("DynamicQuantizeMatMul", In("N", 512), narrow(s8, 512, 256), scales(256)),
}


@pytest.mark.parametrize("name", LARGE)
def test_small_stores_the_weights_as_the_model_does(tools, name):
    model = LARGE[name]
    artifact = tools.compile(model, "--small")
    assert stored_bytes(artifact) <= 1.05 * model.ByteSize()
    check(model, lambda inputs: tools.run(artifact, inputs))


def with_weights(graph, **shapes):
    model = parse(graph, opset=21)
    model.ir_version = 10
    for name, shape in shapes.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(normal(*shape) / 4, name))
    return model


@pytest.mark.parametrize("form", QuantFormat)
def test_a_file_of_the_static_quantizer(tools, tmp_path, form):
    model = with_weights(
        """g (float[N,3,6,6] x) => (float[N,5] y) {
        c = Conv<pads = [1, 1, 1, 1]>(x, w, b)
        r = Relu(c)
        s = Sigmoid(r)
        gated = Mul(r, s)
        both = Concat<axis = 1>(gated, x)
        p = AveragePool<kernel_shape = [3, 3], strides = [3, 3]>(both)
        f = Flatten(p)
        y = Gemm<transB = 1>(f, m, d) }""",
        w=(8, 3, 3, 3),
        b=(8,),
        m=(5, 44),
        d=(5,),
    )
    x, path = normal(4, 3, 6, 6), tmp_path / "quantized.onnx"
    samples = SimpleNamespace(get_next=iter([{"x": x}, None]).__next__)
    options = {"activation_type": QuantType.QUInt8, "per_channel": True, "reduce_range": True}
    quantize_static(model, path, samples, form, **options)
    # One step of the result is 1/255 of its range, which is at most twice its magnitude.
    assert_close(tools.run(tools.compile(path), [x]), run_onnxruntime(path, [x]), 2.01 / 255)


@pytest.mark.parametrize("form", QuantFormat)
def test_a_file_of_the_4_bit_quantizer(tools, form):
    model = with_weights(
        "g (int64[N] ids) => (float[N,5] y) { e = Gather(table, ids) y = MatMul(e, w) }",
        table=(7, 72),
        w=(72, 5),
    )
    types = ("MatMul", "Gather") if form == QuantFormat.QOperator else ("MatMul",)
    quantizer = MatMulNBitsQuantizer(model, 4, 32, quant_format=form, op_types_to_quantize=types)
    quantizer.process()
    model, inputs = quantizer.model.model, [ints(6, 0, 3)]
    assert_close(tools.run(tools.compile(model), inputs), run_onnxruntime(model, inputs))


BAD_NODES = {
    "but must have one element": fused("QLinearSigmoid", A[0], scales(19), None, *Y),
    "a zero point is int8, but its values are uint8": fused("QLinearSigmoid", *A[:2], s8(0), *Y),
    "each input needs a scale and a zero point": fused("QLinearConcat", *Y, *A, A[0], axis=0),
    "both y_scale and y_zero_point, or neither": fused("QGemm", *A, *B, None, Y[0]),
    "input 'b_scale' is [5]": fused("QGemm", *A, B[0], scales(5), B[2]),
    "bits is 3, but must be 2, 4 or 8": n_bits(3, 48),
    "input 'B' is [6,3,8], but must be": n_bits(4, 48, N=7),
    "input 'data' is int8, but must be uint8": gather(narrow(s8, 5, 24), scales(5, 3)),
    "g_idx [47] is too short": n_bits(4, 48, None, np.zeros(47, np.int32)),
    "weight_prepacked is not supported": n_bits(4, 48, weight_prepacked=1),
    "does not suit axis 1": gather(packed(5, 24), scales(5, 2)),
    "only for weights that are dequantized": node("Gather", nibbles(int4, 4), ints(0), opset=21),
    "type int4": dequantize(In(4, dtype=int4), scales()),
    "unsupported operator: com.microsoft.MatMulBnb4": fused("MatMulBnb4", X),
}


@pytest.mark.parametrize("cause", BAD_NODES)
def test_bad_node(tools, cause):
    assert cause in refusal(tools, BAD_NODES[cause])
