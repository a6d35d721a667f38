#include "../Support/Ranking.h"

namespace fusec {

template <> void propose<MergingAttr>(GpuRanking &r) {
  // More would save launches, but each element searches all the other runs.
  constexpr int64_t Ways = 8;
  if (r.op.getAnchorAs<SortOp>() && !sortsFlags(r.anchor))
    r.offer(
        {MergingAttr::get(r.context, r.BlockThreads, Ways), nullptr, byRule});
}

} // namespace fusec
