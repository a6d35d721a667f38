#include "fusec/Graph/Scalar.h"
#include "fusec/Passes/Passes.h"

#include "mlir/IR/Matchers.h"

namespace fusec {

#define GEN_PASS_DEF_EXPANDQUANTIZATIONPASS
#include "fusec/Passes/Passes.h.inc"

namespace {

template <typename Op>
Scalar integer(GraphBuilder &builder, Op op, Value value) {
  unsigned bits = value.getType().getIntOrFloatBitWidth();
  return {builder, value,
          op.getIsUnsigned() ? builder.getIntegerType(bits, false)
                             : value.getType()};
}

Scalar real(GraphBuilder &builder, Value value) {
  return {builder, value, value.getType()};
}

/// `Rounder` plus the result of `op` less its zero point.
Scalar roundSteps(GraphBuilder &builder, QuantizeOp op) {
  unsigned bits = op.getType().getIntOrFloatBitWidth();
  double least = op.getIsUnsigned() ? 0 : double(llvm::minIntN(bits));
  Scalar steps = real(builder, op.getX()) / real(builder, op.getScale());
  Scalar low = least - integer(builder, op, op.getZero()).to(steps.type());
  Scalar high = low + double(llvm::maxUIntN(bits));
  steps = select(steps > low, steps, low);
  return select(steps < high, steps, high) + Rounder;
}

bool areSame(Value a, Value b) {
  Attribute first, second;
  return a == b || (matchPattern(a, m_Constant(&first)) &&
                    matchPattern(b, m_Constant(&second)) && first == second);
}

struct ExpandQuantization
    : impl::ExpandQuantizationPassBase<ExpandQuantization> {
  void runOnOperation() override {
    DenseMap<Operation *, Value> rounded;
    getOperation().walk([&](QuantizeOp op) {
      GraphBuilder builder(op);
      rounded[op] = roundSteps(builder, op).value();
    });
    getOperation().walk([&](DequantizeOp op) {
      GraphBuilder builder(op);
      Scalar steps = 0;
      if (auto source = op.getX().getDefiningOp<QuantizeOp>();
          source && source.getIsUnsigned() == op.getIsUnsigned() &&
          areSame(source.getZero(), op.getZero())) {
        steps = real(builder, rounded.at(source)) - Rounder;
      } else {
        Scalar x = integer(builder, op, op.getX()).to(builder.getI32Type());
        steps = (x - integer(builder, op, op.getZero()).to(x.type()))
                    .to(op.getType());
      }
      op.replaceAllUsesWith((steps * real(builder, op.getScale())).value());
      op.erase();
    });
    getOperation().walk([&](QuantizeOp op) {
      GraphBuilder builder(op);
      if (!op.use_empty()) {
        Scalar zero = integer(builder, op, op.getZero());
        Scalar bits =
            real(builder, rounded.at(op)).bitsAs(builder.getI32Type());
        op.replaceAllUsesWith((bits.to(zero.type()) + zero).value());
      }
      op.erase();
    });
  }
};

} // namespace
} // namespace fusec
