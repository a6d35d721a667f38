#include "../Support/Tiles.h"

namespace fusec {

template <> void propose<CorrelationAttr>(CpuRanking &r) {
  if (!isa_and_present<CorrelateOp>(r.anchor) || !r.isTileable() ||
      r.matrices.isDepthwise)
    return;
  TileWork(r).offerBlocked<CorrelationAttr>(/*isAcross=*/true);
}

} // namespace fusec
