// Rearranges weights into the order in which a schedule reads them.
#pragma once

#include "fusec/Graph/Builder.h"

namespace fusec {

inline bool packsWeights(const Schedule &schedule) {
  return schedule.depth == 0 &&
         !llvm::is_contained(
             {Algorithm::Loops, Algorithm::Sliding, Algorithm::Warp},
             schedule.algorithm);
}

/// Ops that give `weights`, the second operand of the convolution or
/// matrix product `anchor`, in the layout that Passes.td gives for `schedule`.
Value packWeights(GraphBuilder &builder, Value weights, Operation *anchor,
                  ScheduleAttr schedule);

} // namespace fusec
