#include "../Support/Ranking.h"
#include "../Support/Reductions.h"

namespace fusec {

template <> void propose<WarpAttr>(GpuRanking &r) {
  // At least half of a warp's threads should have work.
  constexpr int64_t LeastVectors = Gpu::WarpSize / 2;
  auto reduce = r.op.getAnchorAs<ReduceOp>();
  int64_t length = reduce ? adjacentTerms(reduce) : 0;
  if (length < LeastVectors)
    return;
  // A warp takes only whole vectors.
  int64_t lanes = r.lanes();
  while (lanes > 1 && (!isMultiple(shapeOf(reduce.getSource()).back(), lanes) ||
                       !isMultiple(reduce.getTerms(), lanes) ||
                       length < lanes * LeastVectors))
    lanes /= 2;
  r.offer({WarpAttr::get(r.context, lanes, r.BlockThreads), nullptr, byRule});
}

} // namespace fusec
