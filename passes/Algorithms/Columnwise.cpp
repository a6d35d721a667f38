#include "../Support/Ranking.h"
#include "../Support/Reductions.h"

namespace fusec {

template <> void propose<ColumnwiseAttr>(CpuRanking &r) {
  // The sums stay in the first-level cache, and enough terms pay for storing
  // them.
  constexpr int64_t Sums = 512, LeastTerms = 32;
  auto reduce = r.op.getAnchorAs<ReduceOp>();
  if (!reduce || reduce.reducesInnermost() ||
      r.sizes.of(reduce.getTermShape()) < LeastTerms ||
      sizeOf(reduce, innermostRun(reduce, false)) <=
          runningSums(r.op) * r.lanes())
    return;
  // It makes only one pass over the terms.
  for (auto [tensor, sweeps] : r.countSweeps())
    if (sweeps > 0 && shapeOf(tensor) != r.domain)
      return;
  r.offer({ColumnwiseAttr::get(r.context, r.lanes(), Sums), nullptr, byRule});
}

} // namespace fusec
