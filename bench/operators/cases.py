"""What the survey times: each family of operators, at sizes from real models.

graphs.py explains the notation. A size should take ONNX Runtime between 0.2 and 30 ms.
"""

import numpy as np
from onnx import TensorProto

from bench.operators.draws import boxes, distinct, padding_mask, pool_indices, shuffles, warp
from bench.operators.graphs import Op, Operand, Tensor, constant, mask, op, real, weights, whole

MAPS = "N=1 64 H=128 W=128"
LARGE_MAPS = "N=1 64 H=256 W=256"
DEEP_MAPS = "N=1 256 H=64 W=64"
PHOTO = "N=1 3 H=720 W=1280"
SQUARE_PHOTO = "N=1 3 H=512 W=512"
TOKENS = "N=4 T=512 768"
HEADS = "N=1 12 T=512 64"
MATRIX = "R=1024 C=1024"
LARGE_MATRIX = "R=2048 C=2048"

HALF_TOLERANCE = 4e-3
ONE_STEP = 1.5 / 255  # Engines may round a quantized result to neighbouring bytes.


def conv(x: str, filters: str, kind: str = "Conv", **attributes: object) -> Op:
    """Padded so that a stride of 1 keeps the size, unless `pads` are given."""
    kernel = weights(filters).shape[2:]
    padding = {"pads": [(size - 1) // 2 for size in kernel] * 2}
    return Op(kind, [real(x), weights(filters)], padding | attributes, outputs=1)


def deconv(x: str, filters: str, **attributes: object) -> Op:
    return conv(x, filters, "ConvTranspose", **attributes)


def pool(kind: str, x: str, size: int, stride: int, outputs: int = 1) -> Op:
    window = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [(size - 1) // 2] * 4}
    return op(kind, real(x), outputs=outputs, **window)


def resize(x: str, scale: float, mode: str, antialias: int = 0) -> Op:
    return op("Resize", real(x), None, [1.0, 1, scale, scale], mode=mode, antialias=antialias)


def roi_align(mode: str, sampling_ratio: int) -> Op:
    regions = boxes("R=100 4", 64, 4, 32), whole("R=100", 1)
    bins = {"output_height": 7, "output_width": 7, "sampling_ratio": sampling_ratio}
    return op("RoiAlign", real(DEEP_MAPS), *regions, mode=mode, **bins)


def nms(count: int, classes: int, passing: float) -> Op:
    """`passing` is the fraction of the scores that reach the threshold."""
    candidates = boxes(f"1 B={count} 4", 640, 20, 200), real(f"1 {classes} B={count}", 0, 1)
    return op("NonMaxSuppression", *candidates, [300], [0.5], [1.0 - passing])


def exported_attention(bias: Tensor) -> Op:
    scores = op("MatMul", real(HEADS), op("Transpose", real(HEADS), perm=[0, 1, 3, 2]))
    return op("MatMul", op("Softmax", op("Add", op("Mul", scores, 0.125), bias)), real(HEADS))


def recurrent(kind: str, x: str, hidden: int, both_ways: bool = False) -> Op:
    rows, ways = {"RNN": 1, "GRU": 3, "LSTM": 4}[kind] * hidden, 1 + both_ways
    shapes = f"{ways} {rows} {real(x).shape[-1]}", f"{ways} {rows} {hidden}", f"{ways} {2 * rows}"
    direction = "bidirectional" if both_ways else "forward"
    return op(kind, real(x), *map(weights, shapes), hidden_size=hidden, direction=direction)


def pixels(dims: str) -> Tensor:
    return whole(dims, 256, dtype=np.uint8)


def byte_weights(dims: str) -> Tensor:
    """Of 7 bits, since ONNX Runtime's sums saturate on processors without VNNI."""
    return constant(whole(dims, 64, -64, np.int8))


def quantized(kind: str, x: str, w: str, pads: list[int] | None = None) -> Op:
    scale: list[Operand] = [0.02, np.uint8(128)]
    operands = pixels(x), *scale, byte_weights(w), 0.0005, np.int8(0), *scale
    return op(kind, *operands, pads=pads).within(ONE_STEP)


ELEMENTWISE = {
    "relu": op("Relu", real(LARGE_MAPS)),
    "sigmoid": op("Sigmoid", real(MAPS, -8, 8)),
    "tanh": op("Tanh", real(MAPS, -4, 4)),
    "gelu": op("Gelu", real(TOKENS, -4, 4)),
    "mish": op("Mish", real(MAPS, -4, 4)),
    "exp": op("Exp", real(LARGE_MAPS, -8, 2)),
    "log": op("Log", real(MAPS, 0.01, 100)),
    "sin": op("Sin", real(MAPS, -100, 100)),
    "atan": op("Atan", real(TOKENS, -8, 8)),
    "pow": op("Pow", real(MAPS, 0.1, 4), real(MAPS, -2, 2)),
    "mod_float": op("Mod", real(TOKENS, -100, 100), 6.25, fmod=1),
    "mod_int64": op("Mod", whole(MATRIX, 10**6), whole(MATRIX, 1000, 1)),
    "div_int32": op("Div", whole(MATRIX, 10**6, 0, np.int32), whole(MATRIX, 1000, 1, np.int32)),
    "tanh_f16": op("Tanh", real(MAPS, -4, 4, np.float16)).within(HALF_TOLERANCE),
    "exp_f64": op("Exp", real(MAPS, -8, 2, np.float64)),
    "sin_f64": op("Sin", real(TOKENS, -100, 100, np.float64)),
    "cast_to_f16": op("Cast", real(PHOTO), to=TensorProto.FLOAT16),
    "cast_to_bytes": op("Cast", real(PHOTO, 0, 255), to=TensorProto.UINT8),
    "where": op("Where", mask(MAPS), real(MAPS), real(MAPS)),
    "add_channels": op("Add", real(LARGE_MAPS), real("N=1 64 1 1")),
    "mul_inner_3": op("Mul", real("N=1 H=720 W=1280 3"), weights("3")),
    "sub_outer": op("Sub", real("R=2048 1"), real("1 C=2048")),
}

REDUCTIONS = {
    "reduce_sum_inner": op("ReduceSum", real("R=4096 C=1024"), [1]),
    "reduce_sum_outer": op("ReduceSum", real("R=4096 C=1024"), [0]),
    "reduce_sum_all": op("ReduceSum", real(PHOTO, 0, 1)),
    "reduce_mean_middle": op("ReduceMean", real(DEEP_MAPS), [1]),
    "reduce_max_inner_4": op("ReduceMax", real("R=250000 4"), [1]),
    "reduce_logsumexp": op("ReduceLogSumExp", real(MATRIX), [1]),
    "argmax_inner": op("ArgMax", real("T=64 32000"), axis=1),
    "argmax_channels": op("ArgMax", real("N=1 21 H=256 W=256"), axis=1),
    "cumsum_inner": op("CumSum", real(MATRIX), 1),
    "cumsum_outer": op("CumSum", real(LARGE_MATRIX), 0),
}

NORMALIZATIONS = {
    "layer_norm": op("LayerNormalization", real(TOKENS), weights("768"), weights("768")),
    "rms_norm": op("RMSNormalization", real(TOKENS), weights("768")),
    "instance_norm": op("InstanceNormalization", real(MAPS), weights("64"), weights("64")),
    "group_norm": op("GroupNormalization", real(MAPS), weights("64"), weights("64"), num_groups=8),
    "lrn": op("LRN", real("N=1 96 H=55 W=55"), size=5),
    "softmax_inner": op("Softmax", real("N=1 12 T=384 T=384", -8, 8)),
    "softmax_inner_2": op("Softmax", real("R=200000 2", -8, 8)),
    "softmax_channels": op("Softmax", real("N=1 21 H=256 W=256", -8, 8), axis=1),
    "log_softmax": op("LogSoftmax", real("T=32 50257", -8, 8)),
}

POOLS = {
    "max_pool_3": pool("MaxPool", LARGE_MAPS, 3, 2),
    "max_pool_13": pool("MaxPool", "N=1 512 H=20 W=20", 13, 1),
    "max_pool_indices": pool("MaxPool", MAPS, 2, 2, outputs=2),
    "max_unpool": op(
        "MaxUnpool", real(DEEP_MAPS), pool_indices(DEEP_MAPS), kernel_shape=[2, 2], strides=[2, 2]
    ),
    "average_pool_3": pool("AveragePool", MAPS, 3, 1),
    "average_pool_31": pool("AveragePool", "N=1 1 H=112 W=112", 31, 1),
    "global_average_pool": op("GlobalAveragePool", real("N=16 2048 H=7 W=7")),
}

CONVOLUTIONS = {
    "conv_3x3": conv("N=1 64 H=56 W=56", "64 64 3 3"),
    "conv_1x1": conv("N=1 256 H=56 W=56", "64 256 1 1"),
    "conv_stem": conv("N=1 3 H=224 W=224", "64 3 7 7", strides=[2, 2]),
    "conv_patches": conv("N=1 3 H=224 W=224", "768 3 16 16", strides=[16, 16], pads=[0] * 4),
    "conv_one_channel": conv("N=1 1 H=720 W=1280", "1 1 5 5"),
    "conv_to_3_channels": conv(MAPS, "3 64 3 3"),
    "conv_grouped": conv("N=1 128 H=56 W=56", "128 4 3 3", group=32),
    "conv_dilated": conv("N=1 256 H=33 W=33", "128 256 3 3", dilations=[12, 12], pads=[12] * 4),
    "conv_depthwise_7": conv("N=2 96 H=56 W=56", "96 1 7 7", group=96),
    "conv_depthwise_31": conv("N=1 64 H=56 W=56", "64 1 31 31", group=64),
    "conv_1d": conv("N=1 128 T=2048", "128 128 7", dilations=[3], pads=[9, 9]),
    "conv_1d_long_filter": conv("N=1 1 T=32000", "1 1 1025"),
    "conv_1d_filter_bank": conv("N=1 1 T=160000", "514 1 512", strides=[160]),
    "conv_3d": conv("N=1 32 D=16 H=28 W=28", "32 32 3 3 3"),
    "conv_transpose_stride_2": deconv("N=1 128 H=32 W=32", "128 64 4 4", strides=[2, 2]),
    "conv_transpose_stride_8": deconv("N=1 21 H=32 W=32", "21 21 16 16", strides=[8, 8]),
    "conv_transpose_1d": deconv("N=1 256 T=256", "256 128 16", strides=[8]),
    "conv_transpose_overlap_add": deconv("N=1 1026 T=200", "1026 1 1024", strides=[256]),
    "deform_conv": op(
        "DeformConv",
        *(real("N=1 64 H=56 W=56"), weights("64 64 3 3"), real("N=1 18 H=56 W=56", -2, 2)),
        pads=[1] * 4,
    ),
}

MATRICES = {
    "matmul_inputs": op("MatMul", real("R=512 K=512"), real("K=512 C=512")),
    "matmul_one_row": op("MatMul", real("R=1 2048"), weights("2048 2048")),
    "matmul_3_columns": op("MatMul", real("R=200000 3"), real("3 3")),
    "matmul_long_sum": op("MatMul", real("16 K=65536"), real("K=65536 16")),
    "matmul_batched_4x4": op("MatMul", real("N=20000 4 4"), real("N=20000 4 4")),
    "gemm_transposed": op("Gemm", real("R=8 768"), real("C=4096 768"), transB=1),
    "einsum_masks": op("Einsum", real("N=1 100 256"), real(DEEP_MAPS), equation="bqc,bchw->bqhw"),
    "einsum_row_dots": op("Einsum", real(TOKENS), real(TOKENS), equation="btc,btc->bt"),
}

MOVEMENT = {
    "transpose_matrix": op("Transpose", real(MATRIX)),
    "transpose_to_nhwc": op("Transpose", real(MAPS), perm=[0, 2, 3, 1]),
    "transpose_pixels": op("Transpose", pixels("N=1 H=720 W=1280 3"), perm=[0, 3, 1, 2]),
    "transpose_heads": op("Transpose", real("N=8 T=512 12 64"), perm=[0, 2, 1, 3]),
    "concat_channels": op("Concat", real(MAPS), real(MAPS), axis=1),
    "concat_inner": op("Concat", *[real("R=250000 1")] * 4, axis=1),
    "slice_strided": op("Slice", real(PHOTO), [0, 1], [10**6] * 2, [2, 3], [2, 2]),
    "pad_constant": op("Pad", real(LARGE_MAPS), [0, 0, 1, 1] * 2),
    "pad_reflect": op("Pad", real(LARGE_MAPS), [0, 0, 3, 3] * 2, mode="reflect"),
    "pad_wrap": op("Pad", real(LARGE_MAPS), [0, 0, 3, 3] * 2, mode="wrap"),
    "tile": op("Tile", real("N=1 64 H=64 W=64"), [1, 1, 4, 4]),
    "expand": op("Expand", real("N=1 8 1 T=1024 128"), [1, 1, 4, 1, 1]),
    "depth_to_space": op("DepthToSpace", real(MAPS), blocksize=4, mode="CRD"),
    "trilu": op("Trilu", real(LARGE_MATRIX)),
    "one_hot": op("OneHot", whole("R=2048", 1000), 1000, [0.0, 1]),
    "col2im": op("Col2Im", real("N=4 288 4096"), [64, 64], [3, 3], pads=[1] * 4),
}

INDEXING = {
    "gather_rows": op("Gather", weights("8000 512"), whole("T=2048", 8000)),
    "gather_inner": op("Gather", real(MATRIX), whole("K=512", 1024), axis=1),
    "gather_elements_inner": op("GatherElements", real(MATRIX), whole(MATRIX, 1024), axis=1),
    "gather_elements_outer": op("GatherElements", real(MATRIX), whole(MATRIX, 1024)),
    "gather_nd_points": op("GatherND", real(MATRIX), whole("K=200000 2", 1024)),
    "gather_nd_rows": op("GatherND", real("H=128 W=128 64"), whole("K=16384 2", 128)),
    "scatter_elements": op("ScatterElements", real(MATRIX), shuffles(MATRIX), real(MATRIX), axis=1),
    "scatter_elements_add": op(
        "ScatterElements",
        *(real("R=4096 64"), whole("K=16384 64", 4096), real("K=16384 64")),
        reduction="add",
    ),
    "scatter_nd": op(
        "ScatterND", real("R=32768 64"), distinct("K=8192 1", 32768), real("K=8192 64")
    ),
}

SAMPLING = {
    "resize_nearest_up": resize(MAPS, 2, "nearest"),
    "resize_linear_up": resize(MAPS, 2, "linear"),
    "resize_linear_down": resize(PHOTO, 0.4, "linear"),
    "resize_cubic_up": resize("N=1 3 H=224 W=224", 2, "cubic"),
    "resize_antialias": resize(PHOTO, 0.25, "cubic", antialias=1),
    "grid_sample_linear_3": op("GridSample", real(SQUARE_PHOTO), warp("N=1 H=512 W=512 2")),
    "grid_sample_linear_256": op("GridSample", real(DEEP_MAPS), warp("N=1 H=64 W=64 2")),
    "grid_sample_nearest": op(
        "GridSample", real(MAPS), warp("N=1 H=128 W=128 2"), mode="nearest", padding_mode="border"
    ),
    "grid_sample_cubic": op(
        "GridSample",
        *(real(SQUARE_PHOTO), warp("N=1 Y=256 X=256 2")),
        mode="cubic",
        padding_mode="reflection",
    ),
    "roi_align": roi_align("avg", sampling_ratio=2),
    "roi_align_adaptive": roi_align("avg", sampling_ratio=0),
    "roi_align_max": roi_align("max", sampling_ratio=2),
    "max_roi_pool": op(
        "MaxRoiPool", real(DEEP_MAPS), boxes("R=32 5", 63, 4, 32, batch=True), pooled_shape=[7, 7]
    ),
}

SELECTIONS = {
    "topk_small_k": op("TopK", real("N=4 V=128000"), [40], outputs=2),
    "topk_large_k": op("TopK", real("N=1 V=200000"), [5000], outputs=2),
    "topk_sort": op("TopK", real("N=1 50000"), [50000], outputs=2),
    "topk_many_rows": op("TopK", real("R=8192 64"), [4], outputs=2),
    "unique_few": op("Unique", whole("K=200000", 100), outputs=4),
    "unique_many": op("Unique", whole("K=30000", 10**6), outputs=4),
    "nonzero": op("NonZero", mask(MATRIX, 0.05)),
    "compress": op("Compress", real("R=100000 16"), mask("R=100000"), axis=0),
    "nms_sparse": nms(8400, classes=80, passing=0.001),
    "nms_dense": nms(1000, classes=20, passing=0.9),
    "nms_one_class": nms(20000, classes=1, passing=0.5),
}

SIGNALS = {
    "dft_1024": op("DFT", real("N=200 1024 1"), onesided=1),
    "dft_400": op("DFT", real("N=100 400 1"), onesided=1),
    "dft_prime": op("DFT", real("N=32 1009 2")).within(1e-3),  # ONNX Runtime errs by 3e-4.
    "dft_symbolic_length": op("DFT", real("N=8 T=4096 1")),
    "dft_inverse": op("DFT", real("N=200 1024 2"), inverse=1),
    "stft_512": op("STFT", real("N=1 T=160000 1"), 256, weights("512")),
    "stft_400": op("STFT", real("N=1 T=32000 1"), 160, weights("400")),
}

SEQUENCE_LAYERS = {
    "attention_causal": op("Attention", *[real(HEADS)] * 3, is_causal=1),
    "attention_grouped": op("Attention", real(HEADS), *[real("N=1 3 T=512 64")] * 2),
    "attention_decode": op("Attention", real("N=1 32 1 128"), *[real("N=1 8 T=2048 128")] * 2),
    "attention_exported": exported_attention(padding_mask("N=1 1 1 T=512")),
    "lstm": recurrent("LSTM", "T=200 N=1 256", 256, both_ways=True),
    "lstm_batch": recurrent("LSTM", "T=50 N=32 128", 128),
    "gru": recurrent("GRU", "T=200 N=1 256", 256),
    "rnn": recurrent("RNN", "T=500 N=4 64", 128),
}

QUANTIZATION = {
    "quantize": op("QuantizeLinear", real(PHOTO), 0.008, np.uint8(128)).within(ONE_STEP),
    "dequantize": op("DequantizeLinear", pixels(PHOTO), 0.008, np.uint8(128)),
    "dynamic_quantize": op("DynamicQuantizeLinear", real(TOKENS), outputs=3).within(ONE_STEP),
    "matmul_integer": op("MatMulInteger", pixels("R=256 768"), byte_weights("768 768")),
    "qlinear_conv": quantized("QLinearConv", "N=1 64 H=56 W=56", "64 64 3 3", pads=[1] * 4),
    "qlinear_matmul": quantized("QLinearMatMul", "R=256 768", "768 768"),
}

RANDOM = {
    "random_uniform": op("RandomUniformLike", real(MAPS)).noisy(),
    "random_normal": op("RandomNormalLike", real(TOKENS)).noisy(),
    "multinomial": op("Multinomial", real("N=64 1000"), sample_size=500).noisy(),
}

CASES = (
    ELEMENTWISE
    | REDUCTIONS
    | NORMALIZATIONS
    | POOLS
    | CONVOLUTIONS
    | MATRICES
    | MOVEMENT
    | INDEXING
    | SAMPLING
    | SELECTIONS
    | SIGNALS
    | SEQUENCE_LAYERS
    | QUANTIZATION
    | RANDOM
)
