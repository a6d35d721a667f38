// How a reduction's terms lie in its source.
#pragma once

#include "fusec/Graph/Ops.h"

namespace fusec {

/// The axes of `op`'s source whose extent is not 1, innermost first.
SmallVector<int64_t> wideAxes(ReduceOp op);
/// The innermost stretch of wide axes that are all reduced, or all kept.
SmallVector<int64_t> innermostRun(ReduceOp op, bool reduced);
/// How many positions `axes` of the source have together, if symbolic ones are
/// long.
int64_t sizeOf(ReduceOp op, ArrayRef<int64_t> axes);

/// How many terms one result may combine in `f32`, and how many a partial one
/// does. Up to the first, a normalization stays one kernel and its rows stay in
/// cache.
struct TermLimits {
  int64_t most, block;
};
TermLimits limitsOf(ReduceOp op);

/// How many terms of `op` lie next to each other in its source.
int64_t adjacentTerms(ReduceOp op);

/// Whether a GPU, with one block for each row of `op`, might be left with a few
/// busy blocks.
bool hasFewLongRows(ReduceOp op);

/// How many vectors of sums hide a step's latency. Long maps need fewer.
int64_t runningSums(FusedOp kernel);
/// The narrowest vector that holds `count` elements, up to `most`.
inline int64_t lanesFor(int64_t count, int64_t most) {
  return std::min(int64_t(llvm::PowerOf2Ceil(count)), most);
}

} // namespace fusec
