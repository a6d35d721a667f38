#include "../Support/Ranking.h"

namespace fusec {

template <> void propose<ThreadsAttr>(GpuRanking &r) {
  auto reduce = r.op.getAnchorAs<ReduceOp>();
  bool hasLanes =
      runsAsLoops(r.op, r.lanes()) && !(reduce && reduce.reducesInnermost());
  // Unless told that one block will do, ptxas spills a product's registers.
  r.offer({ThreadsAttr::get(r.context, hasLanes ? r.lanes() : 1, r.BlockThreads,
                            /*resident=*/r.product ? 1 : 0)});
}

} // namespace fusec
