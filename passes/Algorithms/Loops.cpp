#include "../Support/Ranking.h"
#include "../Support/Reductions.h"

namespace fusec {

/// Whether neighbouring elements of the result are far apart in some tensor.
static bool transposes(FusedOp kernel) {
  return llvm::any_of(kernel.getBody().getOps<ViewOp>(), [](ViewOp view) {
    return view.getAxes().back() != rankOf(view) - 1;
  });
}

template <> void propose<LoopsAttr>(CpuRanking &r) {
  // One cache line: the lines of a wider strip would compete for cache sets.
  constexpr int64_t TransposedStrip = Cpu::CacheLineBytes / 4;
  int64_t lanes = runsAsLoops(r.op, r.lanes()) ? r.lanes() : 1;
  if (auto reduce = r.op.getAnchorAs<ReduceOp>())
    lanes =
        lanesFor(sizeOf(reduce, innermostRun(reduce, false)),
                 reduce.reducesInnermost() ? lanes : runningSums(r.op) * lanes);
  r.offer({LoopsAttr::get(
      r.context, lanes, !r.anchor && transposes(r.op) ? TransposedStrip : 0)});
}

} // namespace fusec
