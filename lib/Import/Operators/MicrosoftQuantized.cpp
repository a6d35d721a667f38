// What ONNX Runtime's quantizers write in its own domain.
#include "Matrices.h"
#include "Quantization.h"
#include "Reductions.h"
#include "Windows.h"

namespace fusec::importer {
namespace {

//===----------------------------------------------------------------------===//
// Float operators between a DequantizeLinear and a QuantizeLinear
//===----------------------------------------------------------------------===//

Value dequantized(Node &n, Value values, Value scale, Value zero) {
  for (Value parameter : {scale, zero})
    if (parameter && product(shapeOf(parameter)) != 1)
      fail("a scale or zero point is {}, but must have one element", parameter);
  if (zero && elementOf(zero) != elementOf(values))
    fail("a zero point is {}, but its values are {}", elementOf(zero),
         elementOf(values));
  return delegate(n, "DequantizeLinear",
                  {values, n.reshape(scale, {}), zero})[0];
}

/// `y` by the inputs `y_scale` and `y_zero_point`, in the type of `input`.
Results quantized(Node &n, Value y, Value input) {
  Value zero = n["y_zero_point"] ? scalarInput(n, "y_zero_point")
                                 : n.scalar(0, elementOf(input));
  return delegate(n, "QuantizeLinear", {y, scalarInput(n, "y_scale"), zero});
}

Results binary(Node &n, StringRef type) {
  Value a = realInput(n, "a");
  return quantized(n, delegate(n, type, {a, realInput(n, "b")})[0], n["a"]);
}

Results unary(Node &n, StringRef type, Attributes attributes = {}) {
  return quantized(n, delegate(n, type, realInput(n, "x"), attributes)[0],
                   n["x"]);
}

Results where(Node &n) {
  Value a = realInput(n, "a");
  return quantized(
      n, delegate(n, "Where", {n["condition"], a, realInput(n, "b")})[0],
      n["a"]);
}

Results softmax(Node &n) {
  Value x = realInput(n, "x");
  int64_t axis = n.axis(rankOf(x), -1);
  // Before opset 13, Softmax takes all axes from that one on.
  Integers axes = n.integer("opset") < 13 ? axesFrom(axis, x) : Integers{axis};
  return quantized(n, softmaxOf(n, x, axes, elementOf(x)), n["x"]);
}

Results concat(Node &n) {
  ArrayRef<Value> triples = n.inputs().drop_front(2);
  if (triples.size() % 3 != 0)
    fail("each input needs a scale and a zero point");
  SmallVector<Value> parts;
  for (; !triples.empty(); triples = triples.drop_front(3))
    parts.push_back(dequantized(n, triples[0], triples[1], triples[2]));
  return quantized(
      n, delegate(n, "Concat", parts, {{"axis", n.integer("axis")}})[0],
      n.inputs()[2]);
}

Results pool(Node &n, function_ref<Value(Value)> average) {
  n.requireRank("x", 3);
  Value x = realInput(n, "x");
  return quantized(n,
                   n.flag("channels_last")
                       ? n.channelsLast(average(n.channelsFirst(x)))
                       : average(x),
                   n["x"]);
}

//===----------------------------------------------------------------------===//
// Integer products
//===----------------------------------------------------------------------===//

Value plusBias(Node &n, Value y) {
  if (!n["bias"])
    return y;
  return n.apply(
      {y, n.convert(n.broadcastable("bias", shapeOf(y)), elementOf(y))},
      std::plus());
}

Results gemm(Node &n) {
  auto matrix = [&](StringRef name, StringRef swaps) {
    n.requireRank(name, 2, 2);
    return n.flag(swaps) ? n.transpose(n[name], {1, 0}) : n[name];
  };
  Quantized a = perTensor(n, "a", "a_scale", "a_zero_point");
  a.values = matrix("a", "transA");
  Quantized b = byColumns(n, matrix("b", "transB"), "b_scale", "b_zero_point");
  Value sums = plusBias(n, integerProduct(n, a, b));
  Value left = n.apply(
      {a.scale}, [&](Scalar scale) { return scale * n.real("alpha", 1); });
  if (n["y_scale"] && !n["y_zero_point"])
    fail("it needs both y_scale and y_zero_point, or neither");
  if (n["y_scale"])
    return requantize(n, sums, left, b.scale);
  return scaleSums(
      n, sums,
      n.convert(n.apply({left, b.scale}, std::multiplies()), n.getF32Type()));
}

Value multiplyToFloat(Node &n, const Quantized &a) {
  n.requireRank("b", 2);
  Quantized b = byColumns(n, n["b"], "b_scale", "b_zero_point");
  return n.convert(plusBias(n, realProduct(n, a, b)), elementOf(b.scale));
}

Results matMulIntegerToFloat(Node &n) {
  Quantized a = byRows(n, n["a"], "", "a_zero_point");
  // It broadcasts over the result, as in the Mul that ONNX Runtime fused. So a
  // vector runs along the columns.
  a.scale = n["a_scale"];
  return multiplyToFloat(n, a);
}

//===----------------------------------------------------------------------===//
// Weights in blocks
//===----------------------------------------------------------------------===//

int64_t bitsOf(Node &n) {
  int64_t bits = n.integer("bits", 4);
  if (!llvm::is_contained({2, 4, 8}, bits))
    fail("bits is {}, but must be 2, 4 or 8", bits);
  return bits;
}

void requireBytes(Node &n, StringRef name) {
  if (!elementOf(n[name]).isUnsignedInteger(8))
    fail("input '{}' is {}, but must be uint8", name, elementOf(n[name]));
}

/// The input `name` as `shape`, which some files store flat.
Value flatOrShaped(Node &n, StringRef name, ArrayRef<Dim> shape) {
  n.requireEqual(product(shapeOf(n[name])), product(shape),
                 "input '{}' is {}, but must be {}", name, n[name], shape);
  return n.reshape(n[name], shape);
}

/// The input `zero_points`, in the shape of `scales`. Integers are packed along
/// the last axis, and default to the middle of the range.
Value zerosOfBlocks(Node &n, Value scales, int64_t bits) {
  Shape shape = shapeOf(scales), packed = shape;
  if (!n["zero_points"])
    return filled(n, shape, 1 << (bits - 1), n.getIntegerType(8, false));
  if (elementOf(n["zero_points"]).isFloat())
    return flatOrShaped(n, "zero_points", shape);
  requireBytes(n, "zero_points");
  packed.back() = ceilDiv(shape.back() * bits, 8);
  return unpackBits(n, flatOrShaped(n, "zero_points", packed), bits,
                    shape.back());
}

Value dequantizeBlocks(Node &n, ArrayRef<Value> inputs, int64_t axis,
                       int64_t block) {
  return delegate(n, "DequantizeLinear", inputs,
                  {{"axis", axis}, {"block_size", block}})[0];
}

/// The same along axis 1, for what DequantizeLinear can't express: zero points
/// that are floats, and the input `g_idx`, which gives each position's block.
Value dequantizeEach(Node &n, Value values, Value scales, Value zeros,
                     int64_t block) {
  Dim depth = shapeOf(values)[1];
  Value blocks = n["g_idx"];
  if (blocks) {
    n.requireRank("g_idx", 1, 1);
    n.requireAtMost(depth, shapeOf(blocks)[0], "g_idx {} is too short", blocks);
  }
  blocks = blocks ? sliceAlong(n, blocks, 0, 0, depth)
                  : n.generate({depth}, [&] { return n.index(0) / block; });
  auto spread = [&](Value x) {
    return delegate(n, "Gather", {x, blocks}, {{"axis", int64_t(1)}})[0];
  };
  Type real = widen(elementOf(scales));
  return n.apply({values, spread(scales), spread(zeros)},
                 [&](Scalar q, Scalar step, Scalar zero) {
                   return (q.to(real) - zero.to(real)) * step.to(real);
                 });
}

Results matMulNBits(Node &n) {
  n.ignore({"accuracy_level"}); // It only allows less precision.
  if (n.flag("weight_prepacked"))
    fail("weight_prepacked is not supported");
  requireBytes(n, "B");
  int64_t bits = bitsOf(n), block = positiveInteger(n, "block_size");
  Dim depth = positiveInteger(n, "K"), columns = positiveInteger(n, "N"),
      blocks = ceilDiv(depth, block);
  Value bytes =
      flatOrShaped(n, "B", {columns, ceilDiv(blocks * block * bits, 8)});
  Value values = unpackBits(n, bytes, bits, depth);
  Value scales = flatOrShaped(n, "scales", {columns, blocks});
  Value zeros = zerosOfBlocks(n, scales, bits);
  Value weights = n["g_idx"] || elementOf(zeros).isFloat()
                      ? dequantizeEach(n, values, scales, zeros, block)
                      : dequantizeBlocks(n, {values, scales, zeros}, 1, block);
  Value y = matrixProduct(
      n, n["A"], n.convert(n.transpose(weights, {1, 0}), elementOf(n["A"])));
  return n.convert(plusBias(n, y), elementOf(n["A"]));
}

Results gatherBlockQuantized(Node &n) {
  n.requireRank("data", 1);
  Value data = n["data"], zeros = n["zero_points"];
  n.requireRank("scales", rankOf(data), rankOf(data));
  int64_t axis = normalizeAxis(n.integer("quantize_axis", 1), rankOf(data));
  int64_t block = positiveInteger(n, "block_size", 128), bits = bitsOf(n);
  // Unlike int4 and uint4, bytes hold several values each.
  if (!n.state.nibbles.contains(n.call.inputs[0])) {
    requireBytes(n, "data");
    data = unpackBits(n, data, bits, shapeOf(data).back() * (8 / bits));
    zeros = zerosOfBlocks(n, n["scales"], bits);
  }
  Value table = dequantizeBlocks(n, {data, n["scales"], zeros}, axis, block);
  return delegate(n, "Gather", {table, n["indices"]},
                  {{"axis", n.integer("gather_axis", 0)}});
}

constexpr StringRef Unary = "8-bit x, float x_scale, 8-bit x_zero_point?, "
                            "float y_scale, 8-bit y_zero_point?";
constexpr StringRef Binary =
    "8-bit a, float a_scale, 8-bit a_zero_point?, 8-bit b, float b_scale, "
    "8-bit b_zero_point?, float y_scale, 8-bit y_zero_point?";

constexpr Operator Table[] = {
    {"com.microsoft.DequantizeLinear",
     "integer x, float x_scale, integer x_zero_point?",
     [](Node &n) { return Results(importAs(n, "DequantizeLinear")); }},
    {"com.microsoft.DynamicQuantizeMatMul",
     "float a, 8-bit b, float b_scale, 8-bit b_zero_point?, float bias?",
     [](Node &n) {
       return Results(multiplyToFloat(n, quantizeDynamically(n, n["a"])));
     }},
    {"com.microsoft.GatherBlockQuantized",
     "8-bit data, integer indices, float scales, 8-bit zero_points?",
     gatherBlockQuantized},
    {"com.microsoft.MatMulIntegerToFloat",
     "8-bit a, 8-bit b, float a_scale b_scale, 8-bit a_zero_point?, "
     "8-bit b_zero_point?, float bias?",
     matMulIntegerToFloat},
    {"com.microsoft.MatMulNBits",
     "float A, 8-bit B, float scales, number zero_points?, integer g_idx?, "
     "float bias?",
     matMulNBits},
    {"com.microsoft.QGemm",
     "8-bit a, float a_scale, 8-bit a_zero_point, 8-bit b, float b_scale, "
     "8-bit b_zero_point, integer bias?, float y_scale?, 8-bit y_zero_point?",
     gemm},
    {"com.microsoft.QLinearAdd", Binary,
     [](Node &n) { return binary(n, "Add"); }},
    {"com.microsoft.QLinearAveragePool", Unary,
     [](Node &n) {
       return pool(n, [&](Value x) { return averagePool(n, x); });
     }},
    {"com.microsoft.QLinearConcat",
     "float y_scale, 8-bit y_zero_point, mixed inputs...", concat},
    {"com.microsoft.QLinearGlobalAveragePool", Unary,
     [](Node &n) {
       return pool(n, [&](Value x) { return meanOf(n, x, axesFrom(2, x)); });
     }},
    {"com.microsoft.QLinearLeakyRelu", Unary,
     [](Node &n) {
       return unary(n, "LeakyRelu", {{"alpha", n.real("alpha", 0.01)}});
     }},
    {"com.microsoft.QLinearMul", Binary,
     [](Node &n) { return binary(n, "Mul"); }},
    {"com.microsoft.QLinearSigmoid", Unary,
     [](Node &n) { return unary(n, "Sigmoid"); }},
    {"com.microsoft.QLinearSoftmax", Unary, softmax},
    {"com.microsoft.QLinearWhere",
     "bool condition, 8-bit a, float a_scale, 8-bit a_zero_point, 8-bit b, "
     "float b_scale, 8-bit b_zero_point, float y_scale, 8-bit y_zero_point",
     where},
    {"com.microsoft.QuantizeLinear", "float x y_scale, integer y_zero_point?",
     [](Node &n) { return Results(importAs(n, "QuantizeLinear")); }},
};

} // namespace

Value realInput(Node &n, const std::string &name) {
  Value values = n[name], scale = n[name + "_scale"];
  if (!values || elementOf(values).isFloat())
    return values;
  if (!scale)
    fail("its input '{}_scale' is missing", name);
  return dequantized(n, values, scale, n[name + "_zero_point"]);
}

ArrayRef<Operator> microsoftQuantizedOperators() { return Table; }

} // namespace fusec::importer
