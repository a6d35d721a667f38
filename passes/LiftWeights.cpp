#include "Support/ConstantFolder.h"
#include "Support/Rounding.h"
#include "fusec/Passes/Passes.h"

#include <cmath>

namespace fusec {

#define GEN_PASS_DEF_LIFTWEIGHTSPASS
#include "fusec/Passes/Passes.h.inc"

namespace {

/// The power of two that brings a faint channel's largest weight near 1.
double liftOf(const Magnitudes &channel, Type half) {
  // Its inverse must be a normal f32 too.
  constexpr int MostBits = 126;
  if (channel.fit(half))
    return 1;
  return std::ldexp(1, -std::clamp(std::ilogb(channel.largest), -MostBits, 0));
}

/// `tensor` times one factor for each position along the axis that is
/// `fromEnd` before its last.
Value scaled(GraphBuilder &builder, Value tensor, ArrayRef<double> factors,
             int64_t fromEnd) {
  SmallVector<int64_t> shape(rankOf(tensor), 1);
  shape.end()[-1 - fromEnd] = std::ssize(factors);
  HostTensor values(shape, elementOf(tensor));
  values.write(0, factors);
  return builder.map<arith::MulFOp>(tensor, builder.constant(values));
}

void lift(OpOperand &weights, ConstantFolder &folder) {
  auto constant = weights.get().getDefiningOp<ConstantOp>();
  if (!constant || !elementOf(constant).isF32())
    return;
  Operation *product = weights.getOwner();
  Type half = Float16Type::get(product->getContext());
  HostTensor values(constant);
  // The left matrix gives the result its rows, and the right one its columns.
  int64_t fromEnd = weights.getOperandNumber() == 0 ? 1 : 0;
  std::vector<double> up, down;
  for (const Magnitudes &channel :
       magnitudesAlong(values, rankOf(constant) - 1 - fromEnd)) {
    up.push_back(liftOf(channel, half));
    down.push_back(1 / up.back());
  }
  // Weights that don't fit as a whole keep their product in f32.
  if (up == down || !magnitudesOf(values).fit(half))
    return;

  GraphBuilder builder(product);
  weights.set(scaled(builder, constant, up, fromEnd));
  folder.fold(weights.get().getDefiningOp());
  builder.setInsertionPointAfter(product);
  Value lifted = product->getResult(0);
  Value result = scaled(builder, lifted, down, fromEnd);
  lifted.replaceAllUsesExcept(result, result.getDefiningOp());
  inheritRounding(result, lifted);
  product->removeAttr(RoundableAttrName);
}

struct LiftWeights : impl::LiftWeightsPassBase<LiftWeights> {
  void runOnOperation() override {
    func::FuncOp model = getOperation();
    ConstantFolder folder(model);
    for (ProductOp product : llvm::to_vector(model.getOps<ProductOp>()))
      for (OpOperand &factor : product->getOpOperands())
        // The rows of other left operands are no axis of theirs.
        if (factor.getOperandNumber() == 1 || isa<ContractOp>(product))
          lift(factor, folder);
  }
};

} // namespace
} // namespace fusec
