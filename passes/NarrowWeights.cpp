#include "Support/ConstantFolder.h"
#include "Support/Conversion.h"
#include "fusec/Graph/Scalar.h"
#include "fusec/Passes/Passes.h"

namespace fusec {

#define GEN_PASS_DEF_NARROWWEIGHTSPASS
#include "fusec/Passes/Passes.h.inc"

namespace {

/// For each column, the least shift that brings it into the range of `i8`.
/// Empty if one of them is too wide for that.
std::vector<int64_t> findShifts(const HostTensor &weights) {
  int64_t columns = weights.shape().back();
  std::vector<int64_t> least(columns, INT8_MAX), most(columns, INT8_MIN),
      row(columns), shifts;
  for (int64_t first = 0; first < weights.size(); first += columns) {
    weights.read(first, row);
    for (auto [weight, low, high] : llvm::zip(row, least, most)) {
      low = std::min(low, weight);
      high = std::max(high, weight);
    }
  }
  for (auto [low, high] : llvm::zip(least, most)) {
    if (high - low > UINT8_MAX)
      return {};
    shifts.push_back(std::clamp<int64_t>(0, high - INT8_MAX, low - INT8_MIN));
  }
  return shifts;
}

/// Adds what `op` loses if `shifts` are taken from its weights.
void compensate(ProductOp op, Value shifts) {
  GraphBuilder builder(op);
  SmallVector<int64_t> shape(
      cast<ShapedType>(op->getOperand(1).getType()).getShape());
  shape.back() = 1;
  Value ones = filled(builder, shape, builder.getI8Type(), 1);
  Operation *plain = builder.clone(*op);
  plain->setOperand(1, ones);
  Value sums = op->getResult(0), totals = plain->getResult(0);
  Shape column = shapeOf(sums);
  column.back() = 1;
  totals.setType(tensorType(column, elementOf(sums)));

  builder.setInsertionPointAfter(op);
  Value whole = builder.map(shapeOf(sums), elementOf(sums),
                            {sums, totals, shifts}, [&](ValueRange x) {
                              return arith::AddIOp::create(
                                  builder, x[0],
                                  arith::MulIOp::create(builder, x[1], x[2]));
                            });
  sums.replaceAllUsesExcept(whole, whole.getDefiningOp());
}

void narrow(ProductOp op, ConstantFolder &folder) {
  auto constant = op->getOperand(1).getDefiningOp<ConstantOp>();
  if (!constant || !elementOf(op->getOperand(0)).isInteger(8) ||
      !(elementOf(constant).isInteger(16) ||
        elementOf(constant).isUnsignedInteger(8)))
    return;
  std::vector<int64_t> shifts = findShifts(HostTensor(constant));
  bool isShifted = llvm::any_of(shifts, std::identity());
  // Each group would need a column of its own.
  if (shifts.empty() || (isShifted && op.getMatrices().groups > 1))
    return;

  GraphBuilder builder(op);
  Type wide = builder.getI32Type();
  HostTensor values({std::ssize(shifts)}, wide);
  values.write(0, shifts);
  Value shift = builder.constant(values);
  if (isShifted)
    compensate(op, shift);
  op->setOperand(
      1, builder.map(shapeOf(constant), builder.getI8Type(), {constant, shift},
                     [&](ValueRange x) {
                       Scalar weight =
                           Scalar(builder, x[0], elementOf(constant)).to(wide);
                       return (weight - Scalar(builder, x[1], wide))
                           .to(builder.getI8Type())
                           .value();
                     }));
  folder.foldNew(op->getOperand(1));
}

struct NarrowWeights : impl::NarrowWeightsPassBase<NarrowWeights> {
  void runOnOperation() override {
    ConstantFolder folder(getOperation());
    for (ProductOp op : llvm::to_vector(getOperation().getOps<ProductOp>()))
      narrow(op, folder);
  }
};

} // namespace
} // namespace fusec
