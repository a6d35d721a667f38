#include "Support/ConstantFolder.h"
#include "Support/QuantizedWeights.h"
#include "fusec/Graph/Scalar.h"
#include "fusec/Passes/Passes.h"

#include "mlir/IR/Matchers.h"

namespace fusec {

#define GEN_PASS_DEF_QUANTIZEPRODUCTSPASS
#include "fusec/Passes/Passes.h.inc"

namespace {

/// Of products of two differences between bytes, that can't overflow `i32`.
constexpr int64_t MostTerms = INT32_MAX / (UINT8_MAX * UINT8_MAX);

bool isBytes(Value tensor) { return elementOf(tensor).isInteger(8); }

bool variesOnlyByColumn(Value parameter, Value weights) {
  Dim count = product(shapeOf(parameter));
  return count == 1 || (count == shapeOf(parameter).back() &&
                        count == shapeOf(weights).back());
}

/// Whether `value` is dequantized, but for its arrangement and precision.
bool wasQuantized(Value value) {
  auto map = originOf(value).getDefiningOp<MapOp>();
  if (map && Conversion::isJust<arith::TruncFOp, arith::ExtFOp>(map))
    return wasQuantized(map.getOperand(0));
  return dequantizing(originOf(value)).has_value();
}

/// Empty if `op` can be an integer product.
StringRef whyNotInteger(ProductOp op,
                        const std::optional<QuantizedWeights> &w) {
  std::optional<Conversion> x = dequantizing(op->getOperand(0));
  if (!wasQuantized(op->getOperand(0)))
    return "its input is not quantized";
  if (!x || !x->isPerTensor())
    return "its input has more than one scale, or one that is not float32";
  if (!w)
    return "its weights are not quantized constants";
  if (!isBytes(x->source) || !isBytes(w->source))
    return "an operand has more than 8 bits";
  if (!variesOnlyByColumn(w->scale, w->source) ||
      !variesOnlyByColumn(w->zero, w->source))
    return "its weights have more than one scale for an output channel";
  if (!provablyAtMost(op.getMatrices().depth(), MostTerms))
    return "its sums could overflow 32 bits";
  return "";
}

Value scaleSums(GraphBuilder &builder, Value sums, Value scale) {
  Value zero = filled(builder, {}, elementOf(sums), 0);
  return Conversion{sums, scale, zero}.dequantize(builder, sums);
}

Value multiplyIntegers(GraphBuilder &builder, ProductOp op,
                       const QuantizedWeights &w) {
  Conversion x = *dequantizing(op->getOperand(0));
  Value weights = w.source, zero = builder.reshape(x.zero, {}), sums;
  // Less its zero point, a byte takes 9 bits.
  if (TypedAttr offset = uniformValueOf(originOf(w.zero));
      !offset || !matchPattern(offset, m_Zero()))
    weights = builder.map(shapeOf(weights), builder.getI16Type(),
                          {weights, w.zero}, [&](ValueRange v) {
                            auto wide = [&](Value byte) {
                              return Scalar(builder, byte, elementOf(w.source))
                                  .to(builder.getI16Type());
                            };
                            Scalar weight = wide(v[0]);
                            return (weight - wide(v[1])).value();
                          });
  if (auto conv = dyn_cast<ConvOp>(*op)) {
    Shape shape = shapeOf(conv);
    sums = builder.conv(x.source, weights, conv.getWindow(),
                        int64_t(conv.getGroups()),
                        ArrayRef(shape).drop_front().drop_back(), zero);
    sums.getDefiningOp<ConvOp>().setApproximate(true);
  } else {
    sums = builder.contract(x.source, weights, zero);
  }
  return scaleSums(
      builder, sums,
      builder.map<arith::MulFOp>(w.scale, builder.reshape(x.scale, {})));
}

/// Null unless `op` can read `w` as that is stored.
Value multiplyByQuantized(GraphBuilder &builder, ContractOp op,
                          const QuantizedWeights &w) {
  Shape shape = shapeOf(w.source);
  ArrayRef<Dim> matrix = ArrayRef(shape).take_back(2);
  if (!isBytes(w.source) || product(shape) == 0 ||
      product(shape) != product(matrix) || !elementOf(op).isF32())
    return {};
  Dim block = matrix[0];
  SmallVector<Value> operands{op.getLhs(), builder.reshape(w.source, matrix)};
  for (Value parameter : {w.scale, w.zero}) {
    Shape own = shapeOf(parameter);
    Dim columns = own.back(), rows = own.end()[-2];
    if (columns != 1 && columns != matrix[1])
      return {};
    if (rows != 1)
      block = rows == matrix[0] ? 1 : w.block;
    operands.push_back(builder.reshape(parameter, {rows, columns}));
  }
  return ScaledContractOp::create(builder, op.getType(), operands[0],
                                  operands[1], operands[2], operands[3],
                                  block.constant());
}

/// Null unless `op` adds up bytes that are dequantized.
Value addIntegers(GraphBuilder &builder, WindowOp op) {
  std::optional<Conversion> x = dequantizing(op.getSource());
  Shape shape = shapeOf(op);
  if (op.getCombiner() != Combiner::Add || !x || !x->isPerTensor() ||
      !isBytes(x->source) || !shape.back().isConstant() || shape.back() == 0 ||
      !provablyAtMost(op.getTerms(), MostTerms))
    return {};
  SmallVector<int64_t> filter(op.getSizes());
  filter.append({1, shape.back().constant()});
  Value ones = filled(builder, filter, builder.getI8Type(), 1);
  Value sums = builder.conv(x->source, ones, op.getWindow(), filter.back(),
                            ArrayRef(shape).drop_front().drop_back(),
                            builder.reshape(x->zero, {}));
  return scaleSums(builder, sums, x->scale);
}

struct QuantizeProducts : impl::QuantizeProductsPassBase<QuantizeProducts> {
  using Base::Base;

  void runOnOperation() override {
    for (Operation &op : getOperation().front()) {
      GraphBuilder builder(&op);
      Value better;
      if (auto pool = dyn_cast<WindowOp>(op); pool && !gpu)
        better = addIntegers(builder, pool);
      else if (isa<ConvOp, ContractOp>(op) &&
               llvm::any_of(op.getOperands(), wasQuantized))
        better = rewrite(builder, cast<ProductOp>(op));
      if (!better)
        continue;
      inheritRounding(better, op.getResult(0));
      op.getResult(0).replaceAllUsesWith(better);
    }
    ConstantFolder(getOperation()).eraseDeadOps();
  }

  Value rewrite(GraphBuilder &builder, ProductOp op) const {
    auto explain = [&](Operation *floats, StringRef reason) {
      floats->setAttr(NotIntegerAttrName, builder.getStringAttr(reason));
    };
    if (gpu) {
      explain(op, "a GPU is faster in floats");
      return {};
    }
    std::optional<QuantizedWeights> w =
        traceWeights(builder, op->getOperand(1));
    StringRef reason = whyNotInteger(op, w);
    if (reason.empty())
      return multiplyIntegers(builder, op, *w);
    auto contract = dyn_cast<ContractOp>(*op);
    Value better =
        contract && w ? multiplyByQuantized(builder, contract, *w) : nullptr;
    explain(better ? better.getDefiningOp() : op, reason);
    return better;
  }
};

} // namespace
} // namespace fusec
