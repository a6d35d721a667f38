#include "../Support/Teams.h"

namespace fusec {

template <> void propose<ClaimsAttr>(GpuRanking &r) {
  // Updates that are combined must land in their order.
  auto scatter = r.op.getAnchorAs<ScatterOp>();
  if (scatter && !scatter.getCombiner())
    r.offer(
        {ClaimsAttr::get(r.context, plainThreads(r).getLanes(), r.BlockThreads),
         nullptr, byRule});
}

} // namespace fusec
