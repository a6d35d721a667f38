// Quantized operators: real = (integer - zero point) * scale. Products are
// summed exactly, in 32-bit integers.
#include "Matrices.h"
#include "Reductions.h"
#include "Windows.h"

namespace fusec::importer {
namespace {

/// The conversion saturates.
Scalar quantize(Scalar steps, Scalar zero) {
  steps = roundEven(steps.widened());
  return (steps + zero.to(steps.type())).to(zero.type());
}

/// Maps `body` over `x`, its scale and its zero point, of which there is one
/// in all, one for each position along `axis`, or one for each block along it.
Value applyParameters(Node &n, Value x, Value scale, Value zero,
                      function_ref<Scalar(Scalar, Scalar, Scalar)> body) {
  n.ignore({"axis", "block_size"});
  Shape shape = shapeOf(x), given = shapeOf(scale);
  n.requireEqual(product(shapeOf(zero)), product(given),
                 "the zero point {} does not have the shape of the scale {}",
                 zero, scale);
  auto applyAs = [&](Value data, ArrayRef<Dim> parameters) {
    return n.apply(
        {data, n.reshape(scale, parameters), n.reshape(zero, parameters)},
        body);
  };
  bool hasBlocks = n.integer("block_size", 0) != 0;
  if (given.size() <= 1 && product(given) == 1)
    return applyAs(x, {});

  constexpr StringRef Message = "the scale {} does not suit axis {} of {}";
  int64_t axis = n.axis(rankOf(x), 1);
  int64_t block = hasBlocks ? positiveInteger(n, "block_size") : 1;
  Dim extent = shape[axis], blocks = ceilDiv(extent, block);
  Shape before = extentsOf(x, 0, axis), after = extentsOf(x, axis + 1);
  Shape wanted = hasBlocks ? join({before, blocks, after}) : Shape{extent};
  if (given.size() != wanted.size())
    failToFit(Message, scale, axis, x);
  for (auto [a, b] : llvm::zip(given, wanted))
    n.requireEqual(a, b, Message, scale, axis, x);
  if (!hasBlocks)
    return applyAs(x, join({extent, Shape(after.size(), 1)}));

  Value padded = paddedAlong(n, x, axis, 0, blocks * block);
  Value y = applyAs(n.reshape(padded, join({before, {blocks, block}, after})),
                    join({before, {blocks, 1}, after}));
  return sliceAlong(n, n.reshape(y, shapeOf(padded)), axis, 0, extent);
}

Results quantizeLinear(Node &n) {
  n.ignore({"saturate"}); // It concerns only float8.
  Value scale = n["y_scale"], zero = n["y_zero_point"];
  Type element = n.type("output_dtype",
                        zero ? elementOf(zero) : n.getIntegerType(8, false));
  if (!element.isInteger(8) && !element.isInteger(16))
    fail("the result is {}, but must be an integer of 8 or 16 bits", element);
  if (zero && elementOf(zero) != element)
    fail("output_dtype is {}, but the zero point is {}", element,
         elementOf(zero));
  Type precision = n.type("precision", elementOf(scale));
  if (!precision.isFloat())
    precision = n.getF64Type();
  return applyParameters(
      n, n["x"], scale, zero ? zero : filled(n, shapeOf(scale), 0, element),
      [&](Scalar x, Scalar step, Scalar offset) {
        return quantize(x.to(precision) / step.to(precision), offset);
      });
}

Results dequantizeLinear(Node &n) {
  Value x = n["x"], scale = n["x_scale"], zero = n["x_zero_point"];
  Type element = n.type("output_dtype", elementOf(scale));
  if (!element.isFloat())
    fail("output_dtype is {}, but must be a float type", element);
  return applyParameters(
      n, x, scale, zero ? zero : filled(n, shapeOf(scale), 0, elementOf(x)),
      [&, real = widen(element)](Scalar q, Scalar step, Scalar offset) {
        return ((q.to(real) - offset.to(real)) * step.to(real)).to(element);
      });
}

Results dynamicQuantizeLinear(Node &n) {
  Value x = n.convert(n["x"], n.getF32Type());
  Value all = n.reshape(x, {product(shapeOf(x))});
  // The range includes 0.
  Value low = n.apply({n.reshape(n.reduce(Combiner::Min, all, 0), {})},
                      [](Scalar v) { return minimum(v, 0); });
  Value scale = n.apply({low, n.reshape(maxOf(n, all, 0), {})},
                        [](Scalar least, Scalar most) {
                          Scalar range = maximum(most, 0) - least;
                          return select(equal(range, 0), 1, range / UINT8_MAX);
                        });
  Value zero = n.apply({low, scale}, [&](Scalar least, Scalar step) {
    return roundEven(-least / step).to(n.getIntegerType(8, false));
  });
  Value y = n.apply({x, scale, zero}, [](Scalar v, Scalar step, Scalar offset) {
    return quantize(v / step, offset);
  });
  return {y, scale, zero};
}

/// The input `name`, shaped to broadcast over `x`. It has one element, or is a
/// vector along `axis`, or has `x`'s rank already.
Value parameter(Node &n, StringRef name, Value x, int64_t axis) {
  Value values = n[name];
  if (product(shapeOf(values)) == 1 || axis < 0)
    return scalarInput(n, name);
  if (rankOf(values) == 1)
    return alongAxis(n, n.shaped(name, shapeOf(x)[axis]), axis, rankOf(x));
  return n.broadcastable(name, shapeOf(x));
}

/// The input `name`, less its zero point. That takes 9 bits.
Value centred(Node &n, StringRef name, StringRef zero, int64_t axis) {
  Value x = n[name];
  Type wide = n.getI16Type();
  if (!n[zero])
    return x;
  return n.apply({x, parameter(n, zero, x, axis)},
                 [&](Scalar q, Scalar z) { return q.to(wide) - z.to(wide); });
}

constexpr int64_t NoAxis = -1;

/// The axes of the rows of a left operand, and the columns of a right one.
int64_t rowsOf(Value a) { return rankOf(a) < 2 ? NoAxis : rankOf(a) - 2; }
int64_t columnsOf(Value b) { return rankOf(b) < 2 ? NoAxis : rankOf(b) - 1; }

Value integerProduct(Node &n, StringRef a, StringRef b) {
  Value left = centred(n, a, "a_zero_point", rowsOf(n[a]));
  return matrixProduct(n, left, centred(n, b, "b_zero_point", columnsOf(n[b])));
}

Value integerConvolution(Node &n) {
  n.requireRank("w", 3);
  Value x = centred(n, "x", "x_zero_point", NoAxis);
  return convolution(n, x, centred(n, "w", "w_zero_point", 0));
}

/// From `sums` in steps of `left * right` to the steps of the node's output.
Value requantize(Node &n, Value sums, Value left, Value right) {
  Value factor = n.apply({left, right, scalarInput(n, "y_scale")},
                         [&](Scalar a, Scalar b, Scalar y) {
                           Type real = n.getF32Type();
                           return a.to(real) * b.to(real) / y.to(real);
                         });
  return n.apply({sums, factor, scalarInput(n, "y_zero_point")},
                 [](Scalar sum, Scalar f, Scalar zero) {
                   return quantize(sum.to(f.type()) * f, zero);
                 });
}

Results qLinearMatMul(Node &n) {
  Value sums = integerProduct(n, "a", "b");
  // The result lacks the axis that a vector would have had.
  auto scale = [&](StringRef name, Value x, int64_t axis, Value other) {
    return parameter(n, name, x, rankOf(other) < 2 ? NoAxis : axis);
  };
  Value a = n["a"], b = n["b"], left = scale("a_scale", a, rowsOf(a), b);
  return requantize(n, sums, left, scale("b_scale", b, columnsOf(b), a));
}

Results qLinearConv(Node &n) {
  Value sums = integerConvolution(n), left = scalarInput(n, "x_scale");
  return requantize(n, sums, left, parameter(n, "w_scale", sums, 1));
}

constexpr Operator Table[] = {
    {"ConvInteger",
     "8-bit x, 8-bit w, 8-bit x_zero_point?, 8-bit w_zero_point?",
     [](Node &n) { return Results(integerConvolution(n)); }},
    {"DequantizeLinear", "integer x, float x_scale, integer x_zero_point?",
     dequantizeLinear},
    {"DynamicQuantizeLinear", "float x", dynamicQuantizeLinear},
    {"MatMulInteger",
     "8-bit A, 8-bit B, 8-bit a_zero_point?, 8-bit b_zero_point?",
     [](Node &n) { return Results(integerProduct(n, "A", "B")); }},
    {"QLinearConv",
     "8-bit x, float x_scale, 8-bit x_zero_point, 8-bit w, float w_scale, "
     "8-bit w_zero_point, float y_scale, 8-bit y_zero_point, integer B?",
     qLinearConv},
    {"QLinearMatMul",
     "8-bit a, float a_scale, 8-bit a_zero_point, 8-bit b, float b_scale, "
     "8-bit b_zero_point, float y_scale, 8-bit y_zero_point",
     qLinearMatMul},
    {"QuantizeLinear", "number x, number y_scale, integer y_zero_point?",
     quantizeLinear},
};

} // namespace

ArrayRef<Operator> quantizationOperators() { return Table; }

} // namespace fusec::importer
