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
  // A few cache lines of each row are written together.
  constexpr int64_t TransposedStrip = 64;
  if (!runsAsLoops(r.op, 1))
    return;
  int64_t lanes = runsAsLoops(r.op, r.lanes()) ? r.lanes() : 1;
  // Scattered loads take time for the lanes that are idle too.
  if (r.op.getGather() && !r.domain.empty() && r.domain.back() != 1)
    lanes = lanesFor(r.sizes.of(r.domain.back()), lanes);
  // Each step of a line reads one row, of which this much is worth fetching.
  constexpr int64_t SerialVectors = 8;
  if (lanes > 1 && r.op.getAnchorAs<SerialOp>())
    lanes = lanesFor(r.sizes.of(r.domain.back()), SerialVectors * lanes);
  if (auto reduce = r.op.getAnchorAs<ReduceOp>())
    lanes =
        lanesFor(sizeOf(reduce, innermostRun(reduce, false)),
                 reduce.reducesInnermost() ? lanes : runningSums(r.op) * lanes);
  r.offer({LoopsAttr::get(r.context, lanes,
                          !r.anchor && !r.op.getGather() && transposes(r.op)
                              ? TransposedStrip
                              : 0)});
}

} // namespace fusec
