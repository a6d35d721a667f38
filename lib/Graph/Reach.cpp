// Which positions of its operands an anchor needs for one of its own.
#include "fusec/Graph/Ops.h"

namespace fusec {

/// Just the same position, if `holds`.
static ReachAttr sameIf(bool holds, Operation *op) {
  return holds ? ReachAttr::get(op->getContext()) : nullptr;
}

static ReachAttr reachOfWindow(LocalOp op, unsigned operand, size_t axis) {
  Window window = op.getWindow();
  if (operand || axis == 0 || axis > window.size())
    return sameIf(!operand && axis == 0, op);
  const WindowAxis &along = window[axis - 1];
  auto [least, most] = closeBounds(along.before);
  double after = closeBounds(along.after).high;
  if (!std::isfinite(most - least + after))
    return {};
  // An emitter may read the nearest line for a window that is all padding.
  int64_t last = along.span() - 1;
  int64_t overhang = std::max<int64_t>(int64_t(after) - last, 0);
  return ReachAttr::get(op.getContext(), along.stride, along.spread,
                        -int64_t(most) - overhang,
                        std::max<int64_t>(last - int64_t(least), 0));
}

ReachAttr WindowOp::getReach(unsigned operand, size_t axis) {
  return reachOfWindow(*this, operand, axis);
}

ReachAttr ConvOp::getReach(unsigned operand, size_t axis) {
  return reachOfWindow(*this, operand, axis);
}

ReachAttr ConcatOp::getReach(unsigned, size_t axis) {
  return sameIf(axis != getAxis(), *this);
}

ReachAttr GatherOp::getReach(size_t axis) {
  ArrayRef<int64_t> axes = getAxes();
  if (axis >= axes.size() || axes[0] != 0)
    return {};
  return axes[axis] == Indexed ? getNearAttr()
                               : sameIf(axes[axis] == int64_t(axis), *this);
}

ReachAttr ReduceOp::getReach(unsigned operand, size_t axis) {
  return sameIf(!operand && !llvm::is_contained(getAxes(), int64_t(axis)),
                *this);
}

ReachAttr ContractOp::getReach(unsigned operand, size_t axis) {
  return sameIf(!operand && axis < getMatrices().rowAxes.size() &&
                    getMatrices().productAxes.empty(),
                *this);
}

ReachAttr ScaledContractOp::getReach(unsigned operand, size_t axis) {
  return sameIf(!operand && axis < getMatrices().rowAxes.size(), *this);
}

ReachAttr reachOfResampling(MLIRContext *context, Dim from, Dim to,
                            int64_t drift) {
  // The smaller side of the fraction, the larger, and how many of the longer
  // steps the two ends may differ by.
  constexpr int64_t MostSmall = 4, MostLarge = 1 << 10, MostError = 2;
  auto whenLong = [](Dim extent) {
    constexpr double Long = 1 << 24;
    return bounds(extent, [](StringRef) { return Interval{Long, Long}; }).high;
  };
  double ratio = whenLong(from) / whenLong(to);
  if (!(ratio <= MostLarge && ratio * MostLarge >= 1))
    return {};
  for (int64_t small : llvm::seq_inclusive<int64_t>(1, MostSmall)) {
    int64_t large = std::llround(std::max(ratio, 1 / ratio) * double(small));
    int64_t stride = ratio < 1 ? small : large,
            spread = ratio < 1 ? large : small;
    auto [least, most] = closeBounds(from * spread - to * stride);
    if (std::max(-least, most) > double(MostError * large))
      continue;
    auto error = int64_t(std::max(-least, most));
    int64_t slack = drift * std::max(spread, stride + error) + error;
    return ReachAttr::get(context, stride, spread, -slack, slack);
  }
  return {};
}

} // namespace fusec
