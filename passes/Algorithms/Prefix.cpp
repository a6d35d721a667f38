#include "../Support/Teams.h"

namespace fusec {

template <> void propose<PrefixAttr>(GpuRanking &r) {
  if (!r.op.getAnchorAs<ScanOp>() && !sortsFlags(r.anchor))
    return;
  size_t axis = r.op.getAnchorAs<SerialOp>().getAxis();
  Shape lines = shapeOf(r.anchor->getOperand(0));
  Dim length = std::exchange(lines[axis], 1);
  offerTeam(
      r,
      {.rows = lines,
       .steps = length,
       .isAcross = product(ArrayRef(lines).drop_front(axis)) != 1},
      [&](TeamAttr team, int64_t) { return PrefixAttr::get(r.context, team); });
}

} // namespace fusec
