#include "../Support/Ranking.h"

namespace fusec {

template <> void propose<RadixAttr>(GpuRanking &r) {
  // Enough to fill a card. Each has its own tables and signal in memory.
  constexpr int64_t Blocks = 512;
  // Up to this length, a block takes a stage in about the time of a launch.
  constexpr int64_t ShortLength = 4096;
  auto op = r.op.getAnchorAs<FourierOp>();
  if (!op)
    return;
  int64_t butterflies = llvm::PowerOf2Ceil(r.sizes.of(op.getLength())) / 2;
  ScheduleAttr whole = RadixAttr::get(
      r.context, std::clamp(butterflies, Gpu::WarpSize, r.BlockThreads), Blocks,
      /*staged=*/false);
  ScheduleAttr staged = RadixAttr::get(r.context, r.BlockThreads,
                                       r.gpu.multiprocessors, /*staged=*/true);
  Dim signals = product(ArrayRef(r.domain).drop_back(2));
  r.offer(
      {r.switchAt(op.getLength(), ShortLength, whole,
                  r.switchAt(signals, r.gpu.multiprocessors, staged, whole)),
       nullptr, byRule});
}

} // namespace fusec
