// Quantized operators: real = (integer - zero point) * scale. Products are
// summed exactly, in 32-bit integers.
#include "Quantization.h"

#include "Matrices.h"
#include "Reductions.h"
#include "Windows.h"

namespace fusec::importer {
namespace {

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
        x = x.to(precision);
        step = step.to(precision);
        if (precision.isF32())
          return quantize(x, step, offset);
        // A whole number that `f32` can't hold is out of range anyway.
        return quantize(roundEven((x / step).widened()).to(n.getF32Type()), 1,
                        offset);
      });
}

Results dequantizeLinear(Node &n) {
  Value x = n["x"], scale = n["x_scale"], zero = n["x_zero_point"];
  Type element = n.type("output_dtype", elementOf(scale));
  if (!element.isFloat())
    fail("output_dtype is {}, but must be a float type", element);
  if (!zero)
    zero = filled(n, shapeOf(scale), 0, elementOf(x));
  Type real = widen(element);
  bool isUsual =
      real.isF32() && elementOf(zero) == elementOf(x) &&
      (byteWidth(elementOf(x)) < 4 || elementOf(x).isSignlessInteger(32));
  Value y =
      applyParameters(n, x, n.convert(scale, real), zero,
                      [&](Scalar q, Scalar step, Scalar offset) {
                        return isUsual ? dequantize(q, step, offset)
                                       : (q.to(real) - offset.to(real)) * step;
                      });
  return n.convert(y, element);
}

Results dynamicQuantizeLinear(Node &n) {
  auto [y, scale, zero] = quantizeDynamically(n, n["x"]);
  return {y, scale, zero};
}

constexpr int64_t NoAxis = -1;

/// The input `name`, if there is one, shaped to broadcast over `x`. It has one
/// element, or is a vector along `axis`, or has `x`'s rank already.
Value parameter(Node &n, StringRef name, Value x, int64_t axis) {
  Value values = name.empty() ? nullptr : n[name];
  if (!values)
    return {};
  if (product(shapeOf(values)) == 1 || axis < 0)
    return scalarInput(n, name);
  if (rankOf(values) == 1)
    return alongAxis(n, n.shaped(name, shapeOf(x)[axis]), axis, rankOf(x));
  return n.broadcastable(name, shapeOf(x));
}

Quantized along(Node &n, Value values, StringRef scale, StringRef zero,
                int64_t axis) {
  if (n[zero])
    requireSameType(n, zero, values);
  return {values, parameter(n, scale, values, axis),
          parameter(n, zero, values, axis)};
}

/// The values less their zero point. That takes 9 bits.
Value centred(Node &n, const Quantized &x) {
  HostTensor known = x.zero ? n.constantOf(x.zero) : HostTensor();
  if (!x.zero || (known && llvm::all_of(known.bytes(), std::logical_not())))
    return x.values;
  Type wide = n.getI16Type();
  return n.apply({x.values, x.zero},
                 [&](Scalar q, Scalar z) { return q.to(wide) - z.to(wide); });
}

Results matMulInteger(Node &n) {
  Quantized a = byRows(n, n["A"], "", "a_zero_point");
  return integerProduct(n, a, byColumns(n, n["B"], "", "b_zero_point"));
}

Value integerConvolution(Node &n, bool isApproximate) {
  n.requireRank("w", 3);
  Quantized x = perTensor(n, "x", "", "x_zero_point");
  return convolution(n, x.values,
                     centred(n, along(n, n["w"], "", "w_zero_point", 0)),
                     x.zero, isApproximate);
}

/// The scales of `a` and `b`, shaped to broadcast over their product. That
/// lacks the axis that a vector would have had.
std::pair<Value, Value> scalesOfSums(Node &n, Quantized a, Quantized b) {
  if (rankOf(b.values) < 2 && rankOf(a.scale) >= 2)
    a.scale = itemAlong(n, a.scale, rankOf(a.scale) - 1, 0);
  if (rankOf(a.values) < 2 && rankOf(b.scale) >= 2)
    b.scale = itemAlong(n, b.scale, rankOf(b.scale) - 2, 0);
  return {a.scale, b.scale};
}

Results qLinearMatMul(Node &n) {
  Quantized a = byRows(n, n["a"], "a_scale", "a_zero_point"),
            b = byColumns(n, n["b"], "b_scale", "b_zero_point");
  auto [left, right] = scalesOfSums(n, a, b);
  return requantize(n, integerProduct(n, a, b), left, right);
}

Results qLinearConv(Node &n) {
  Value sums = integerConvolution(n, /*isApproximate=*/true),
        left = scalarInput(n, "x_scale");
  return requantize(n, sums, left, parameter(n, "w_scale", sums, 1));
}

constexpr Operator Table[] = {
    {"ConvInteger",
     "8-bit x, 8-bit w, 8-bit x_zero_point?, 8-bit w_zero_point?",
     [](Node &n) {
       return Results(integerConvolution(n, /*isApproximate=*/false));
     }},
    {"DequantizeLinear", "integer x, float x_scale, integer x_zero_point?",
     dequantizeLinear},
    {"DynamicQuantizeLinear", "float x", dynamicQuantizeLinear},
    {"MatMulInteger",
     "8-bit A, 8-bit B, 8-bit a_zero_point?, 8-bit b_zero_point?",
     matMulInteger},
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

Quantized perTensor(Node &n, StringRef values, StringRef scale,
                    StringRef zero) {
  return along(n, n[values], scale, zero, NoAxis);
}

Quantized byRows(Node &n, Value values, StringRef scale, StringRef zero) {
  return along(n, values, scale, zero, std::max(rankOf(values) - 2, NoAxis));
}

Quantized byColumns(Node &n, Value values, StringRef scale, StringRef zero) {
  return along(n, values, scale, zero,
               rankOf(values) < 2 ? NoAxis : rankOf(values) - 1);
}

Quantized quantizeDynamically(Node &n, Value x) {
  x = n.convert(x, n.getF32Type());
  Value all = n.raiseRank(x, std::max<int64_t>(rankOf(x), 1));
  auto extreme = [&](Combiner which) {
    return n.reshape(n.reduce(which, all, axesFrom(0, all)), {});
  };
  // The range includes 0.
  Value least = extreme(Combiner::Min), most = extreme(Combiner::Max);
  Value scale = n.apply({least, most}, [](Scalar low, Scalar high) {
    Scalar range = maximum(high, 0);
    range = range - minimum(low, 0);
    return select(equal(range, 0), 1, range / UINT8_MAX);
  });
  Value zero = n.apply({least, scale}, [&](Scalar low, Scalar step) {
    return roundEven(-minimum(low, 0) / step).to(n.getIntegerType(8, false));
  });
  return {n.apply({x, scale, zero}, quantize), scale, zero};
}

Value integerProduct(Node &n, const Quantized &a, const Quantized &b) {
  // A product takes off only one zero point.
  bool isOne = a.zero && rankOf(a.zero) == 0;
  Value left = isOne ? a.values : centred(n, a);
  return matrixProduct(n, left, centred(n, b), isOne ? a.zero : nullptr);
}

Value scaleSums(Node &n, Value sums, Value factor) {
  return n.apply({sums, factor, n.scalar(0, elementOf(sums))}, dequantize);
}

Value realProduct(Node &n, const Quantized &a, const Quantized &b) {
  auto [left, right] = scalesOfSums(n, a, b);
  Value factor = n.apply({left, right}, [&](Scalar x, Scalar y) {
    return x.to(n.getF32Type()) * y.to(n.getF32Type());
  });
  return scaleSums(n, integerProduct(n, a, b), factor);
}

Value requantize(Node &n, Value sums, Value left, Value right) {
  Type real = n.getF32Type();
  Value factor = n.apply({left, right, scalarInput(n, "y_scale")},
                         [&](Scalar a, Scalar b, Scalar y) {
                           return a.to(real) * b.to(real) / y.to(real);
                         });
  return n.apply({scaleSums(n, sums, factor), n.scalar(1, real),
                  scalarInput(n, "y_zero_point")},
                 quantize);
}

Value unpackBits(GraphBuilder &builder, Value bytes, int64_t bits, Dim count) {
  Type byte = elementOf(bytes);
  Shape shape = shapeOf(bytes);
  int64_t fields = 8 / bits, last = rankOf(bytes) - 1;
  if (fields > 1) {
    // Each field is shifted up to the top, and back down with its sign.
    HostTensor shifts({fields}, byte);
    for (int64_t field : llvm::seq(fields))
      shifts.write(field, ArrayRef<int64_t>(8 - bits * (field + 1)));
    Value inputs[] = {builder.reshape(bytes, join({shape, Dim(1)})),
                      builder.constant(shifts)};
    bytes = builder.map(
        join({shape, Dim(fields)}), byte, inputs, [&](ValueRange x) {
          Scalar top = Scalar(builder, x[0], byte)
                           .apply<arith::ShLIOp>({builder, x[1], byte});
          return (top.isUnsigned()
                      ? top.apply<arith::ShRUIOp>(double(8 - bits))
                      : top.apply<arith::ShRSIOp>(double(8 - bits)))
              .value();
        });
    shape.back() = shape.back() * fields;
    bytes = builder.reshape(bytes, shape);
  }
  SmallVector<ViewAxis> axes = GraphBuilder::wholeAxes(bytes);
  axes[last].extent = count;
  return builder.view(bytes, axes);
}

ArrayRef<Operator> quantizationOperators() { return Table; }

} // namespace fusec::importer
