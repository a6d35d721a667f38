#include "../Support/Ranking.h"

namespace fusec {

template <> void propose<TeamAttr>(GpuRanking &r) {
  // Enough to fill a card. Each has its own tables and signal in memory.
  constexpr int64_t Blocks = 512;
  auto op = r.op.getAnchorAs<FourierOp>();
  if (!op)
    return;
  int64_t butterflies = llvm::PowerOf2Ceil(r.sizes.of(op.getLength())) / 2;
  r.offer({TeamAttr::get(r.context,
                         std::clamp<int64_t>(butterflies, Gpu::WarpSize,
                                             GpuRanking::BlockThreads),
                         Blocks),
           nullptr, byRule});
}

} // namespace fusec
