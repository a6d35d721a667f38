#include "Reductions.h"

#include "Scheduling.h"

#include "fusec/Graph/Builder.h"

namespace fusec {
namespace {

/// How many terms one result may combine, and how many a partial one does. Up
/// to the first, a normalization stays one kernel and its rows stay in cache.
struct Limits {
  int64_t most, block;
};
/// Lanes or a warp share the terms that lie along the innermost axis.
constexpr Limits Along{1 << 16, 1 << 13}, Across{1 << 11, 1 << 8};
/// Partial results are worth their memory from this many terms each, and worth
/// a kernel from this many elements.
constexpr int64_t LeastTerms = 32, LeastElements = 1 << 16;

/// The axes of `op`'s source whose extent is not 1, innermost first.
SmallVector<int64_t> wideAxes(ReduceOp op) {
  Shape shape = shapeOf(op.getSource());
  return llvm::filter_to_vector(llvm::reverse(llvm::seq<int64_t>(shape.size())),
                                [&](int64_t axis) { return shape[axis] != 1; });
}

/// The innermost stretch of wide axes that are all reduced, or all kept.
SmallVector<int64_t> innermostRun(ReduceOp op, bool reduced) {
  auto matches = [&](int64_t axis) {
    return llvm::is_contained(op.getAxes(), axis) == reduced;
  };
  SmallVector<int64_t> axes = wideAxes(op);
  return SmallVector<int64_t>(
      ArrayRef(axes).drop_until(matches).take_while(matches));
}

int64_t sizeOf(ReduceOp op, ArrayRef<int64_t> axes) {
  Dim size = 1;
  for (int64_t axis : axes)
    size = size * shapeOf(op.getSource())[axis];
  return estimate(size);
}

/// The first step of `op`, if it should take several. It reads the source in
/// the order in which that lies, and gives threads or blocks enough to share.
Value partialOf(ReduceOp op, GraphBuilder &builder) {
  Limits limits = op.reducesInnermost() ? Along : Across;
  SmallVector<int64_t> run = innermostRun(op, true);
  int64_t terms = estimate(op.getTerms()), adjacent = sizeOf(op, run);
  bool isScattered = adjacent < terms && adjacent >= LeastTerms &&
                     sizeOf(op, wideAxes(op)) >= LeastElements;
  if (op.getBlock() || (terms <= limits.most && !isScattered))
    return {};
  if (adjacent < LeastTerms)
    run = llvm::filter_to_vector(wideAxes(op), [&](int64_t axis) {
      return llvm::is_contained(op.getAxes(), axis);
    });

  ArrayRef<int64_t> axes = run;
  while (sizeOf(op, axes.drop_back()) > limits.block / 2)
    axes = axes.drop_back();
  int64_t block = limits.block / sizeOf(op, axes.drop_back());
  bool isWhole = sizeOf(op, axes.take_back()) <= 2 * block;
  return builder.reduce(op.getCombiner(), op.getSource(), axes,
                        isWhole ? 0 : block);
}

int64_t scalarOpsOf(FusedOp kernel) {
  int64_t count = 0;
  for (MapOp map : kernel.getBody().getOps<MapOp>())
    count += int64_t(map.getBody().getOperations().size()) - 1;
  return count;
}

/// Whether the terms of some reduction or result depend on a total.
bool sweepsAgain(FusedOp kernel) {
  Shape reduced = kernel.getDomain();
  auto isTotal = [&](Value value) {
    return isa_and_present<MapOp, ReduceOp>(value.getDefiningOp()) &&
           shapeOf(value) == reduced;
  };
  return llvm::any_of(kernel.getBody().getOps<MapOp>(), [&](MapOp map) {
    return !isTotal(map.getResult(0)) && llvm::any_of(map.getInputs(), isTotal);
  });
}

} // namespace

void splitReductions(func::FuncOp model) {
  for (ReduceOp op : llvm::to_vector(model.getOps<ReduceOp>())) {
    // Partial sums would be rounded to half precision.
    if (elementOf(op).isF16() || elementOf(op).isBF16())
      continue;
    GraphBuilder builder(op);
    while (Value partial = partialOf(op, builder))
      op.getSourceMutable().set(partial);
  }
}

int64_t adjacentTerms(ReduceOp op) {
  return op.reducesInnermost() ? std::min(sizeOf(op, innermostRun(op, true)),
                                          estimate(op.getTerms()))
                               : 1;
}

Schedule scheduleReductions(FusedOp kernel, int64_t lanes) {
  constexpr int64_t FewOps = 12, Band = 512;
  auto op = cast<ReduceOp>(kernel.getAnchor());
  // Enough sums to hide the latency of a step, where the maps don't.
  int64_t vectors = scalarOpsOf(kernel) <= FewOps ? 4 : 2;
  auto widthFor = [](int64_t count, int64_t most) {
    return std::min(int64_t(llvm::PowerOf2Ceil(count)), most);
  };

  // A short row would leave most lanes idle, so those gather from several.
  if (int64_t length = adjacentTerms(op); length > 4)
    return {.lanes = widthFor(length, lanes),
            .columns = std::clamp<int64_t>(length / (2 * lanes), 1, vectors)};
  int64_t neighbours = sizeOf(op, innermostRun(op, false));
  if (op.reducesInnermost())
    return {.rows = widthFor(neighbours, lanes)};
  if (neighbours > vectors * lanes && estimate(op.getTerms()) >= LeastTerms &&
      !sweepsAgain(kernel))
    return {.rows = lanes, .band = Band};
  return {.rows = widthFor(neighbours, vectors * lanes)};
}

} // namespace fusec
