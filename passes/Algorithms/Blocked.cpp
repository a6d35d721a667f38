#include "../Support/ConstantFolder.h"
#include "../Support/Tiles.h"

namespace fusec {

template <> void propose<BlockedAttr>(CpuRanking &r) {
  if (!isa_and_present<ContractOp>(r.anchor) || !r.isTileable() ||
      isConstant(anchorInput(r.op, 1)))
    return;
  bool isAcross = !provablyAtMost(r.layoutOf(0).strides.back(), 1);
  TileWork(r).offerBlocked<BlockedAttr>(isAcross);
}

} // namespace fusec
