#include "Reductions.h"

#include "Sizes.h"

namespace fusec {

SmallVector<int64_t> wideAxes(ReduceOp op) {
  Shape shape = shapeOf(op.getSource());
  return llvm::filter_to_vector(llvm::reverse(llvm::seq<int64_t>(shape.size())),
                                [&](int64_t axis) { return shape[axis] != 1; });
}

SmallVector<int64_t> innermostRun(ReduceOp op, bool reduced) {
  auto matches = [&](int64_t axis) {
    return llvm::is_contained(op.getAxes(), axis) == reduced;
  };
  SmallVector<int64_t> axes = wideAxes(op);
  return SmallVector<int64_t>(
      ArrayRef(axes).drop_until(matches).take_while(matches));
}

int64_t sizeOf(ReduceOp op, ArrayRef<int64_t> axes) {
  Shape source = shapeOf(op.getSource());
  return Sizes(op).of(
      llvm::map_to_vector(axes, [&](int64_t axis) { return source[axis]; }));
}

TermLimits limitsOf(ReduceOp op) {
  // Lanes or a warp share the terms that lie along the innermost axis.
  constexpr TermLimits Along{1 << 16, 1 << 13}, Across{1 << 11, 1 << 8};
  return op.reducesInnermost() ? Along : Across;
}

int64_t adjacentTerms(ReduceOp op) {
  return op.reducesInnermost() ? std::min(sizeOf(op, innermostRun(op, true)),
                                          Sizes(op).of(op.getTermShape()))
                               : 1;
}

bool hasFewLongRows(ReduceOp op) {
  // A block's threads share one row along the innermost axis, or a cache line's
  // worth of rows across it.
  constexpr int64_t ManyBlocks = 256, BlockElements = 8192, RowsAcross = 32;
  int64_t rowsPerBlock = op.reducesInnermost() ? 1 : RowsAcross;
  return Ranges(op).of(op.getTerms() * rowsPerBlock).high > BlockElements &&
         Sizes(op, Sizes::Long, /*batch=*/1).ofBatched(shapeOf(op)) <
             ManyBlocks * rowsPerBlock;
}

int64_t runningSums(FusedOp kernel) {
  constexpr int64_t FewOps = 12, Many = 4, Some = 2;
  return kernel.countScalarOps() <= FewOps ? Many : Some;
}

} // namespace fusec
