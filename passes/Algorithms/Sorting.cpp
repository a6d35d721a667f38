#include "../Support/Ranking.h"

namespace fusec {

template <> void propose<SortingAttr>(CpuRanking &r) {
  // Several vectors share one branch.
  constexpr int64_t Vectors = 4;
  // Each digit has 256 counters to clear and add up, and a heap spends about as
  // long on each element that it keeps as the digits do on this many.
  constexpr int64_t LeastCount = 32, MostRatio = 32;
  auto sort = r.op.getAnchorAs<SortOp>();
  if (!sort)
    return;
  bool isContiguous = r.layoutOf(0).strides[sort.getAxis()] == 1;
  r.offer({SortingAttr::get(r.context, isContiguous ? Vectors * r.lanes() : 1,
                            LeastCount, MostRatio),
           nullptr, byRule});
}

} // namespace fusec
