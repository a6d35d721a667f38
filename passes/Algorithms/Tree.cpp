#include "../Support/Teams.h"

namespace fusec {

template <> void propose<TreeAttr>(GpuRanking &r) {
  // The loads that a thread should have on their way, for a few operands.
  constexpr int64_t BytesInFlight = 32, MostUnroll = 8;
  auto reduce = r.op.getAnchorAs<ReduceOp>();
  if (!reduce)
    return;
  bool isAcross = !reduce.reducesInnermost();
  Shape source = shapeOf(reduce.getSource());
  SmallVector<Loop> loops =
      r.loopsOver(isAcross ? r.domain : reduce.getRowShape());
  Dim run = loops.empty() ? 1 : loops.back().extent;
  // A team takes only whole vectors.
  int64_t lanes = source.empty() || source.back() == 1 ? 1 : r.lanes();
  while (!isMultiple(run, lanes) ||
         (!isAcross && (!isMultiple(reduce.getTerms(), lanes) ||
                        (lanes > 1 && !reduce.getLengths().empty()))))
    lanes /= 2;
  int64_t bytes = lanes * Gpu::VectorBytes / r.lanes();
  offerTeam(
      r,
      {.rows = r.domain,
       .steps = floorDiv(reduce.getTerms(), isAcross ? 1 : lanes),
       .isAcross = isAcross,
       .lanes = isAcross ? lanes : 1,
       .splitBlocks = r.countAllSweeps() == 1 ? TeamWork::SplitBlocks : 0},
      [&](TeamAttr team, int64_t steps) {
        int64_t unroll = r.op.getGather()
                             ? 1
                             : std::min({BytesInFlight / bytes, MostUnroll,
                                         std::max<int64_t>(steps, 1)});
        return TreeAttr::get(r.context, team, lanes, unroll);
      });
}

} // namespace fusec
