// What the quantized operators of both domains build on.
#pragma once

#include "Parts.h"

namespace fusec::importer {

/// real = (values - zero) * scale. A `zero` that is null is 0.
struct Quantized {
  Value values, scale, zero;
};

/// The node's input `values`, with its inputs `scale` and `zero`, which each
/// have one element.
Quantized perTensor(Node &n, StringRef values, StringRef scale, StringRef zero);
/// The same for the left and the right operand of a matrix product. Those may
/// have a value for each row, or for each column.
Quantized byRows(Node &n, Value values, StringRef scale, StringRef zero);
Quantized byColumns(Node &n, Value values, StringRef scale, StringRef zero);

/// The input `name` as floats. Integers are dequantized by the inputs
/// `name_scale` and `name_zero_point`.
Value realInput(Node &n, const std::string &name);

/// As ONNX's DynamicQuantizeLinear does.
Quantized quantizeDynamically(Node &n, Value x);
/// The exact `i32` sums of NumPy's matmul, which ignores the scales.
Value integerProduct(Node &n, const Quantized &a, const Quantized &b);
/// Those sums times both scales, as `f32`.
Value realProduct(Node &n, const Quantized &a, const Quantized &b);
/// `sums` times `factor`, as `f32`.
Value scaleSums(Node &n, Value sums, Value factor);
/// From `sums` in steps of `left * right` to the steps of the inputs `y_scale`
/// and `y_zero_point`.
Value requantize(Node &n, Value sums, Value left, Value right);

/// The first `count` fields of `bits` bits along the last axis of `bytes`, low
/// bits first, each as a byte of the same type.
Value unpackBits(GraphBuilder &builder, Value bytes, int64_t bits, Dim count);

} // namespace fusec::importer
