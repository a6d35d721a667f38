#include "../Support/Blocks.h"

namespace fusec {

template <> void propose<MmaAttr>(GpuRanking &r) {
  // One ldmatrix loads the weights of two fragments, of which a thread holds
  // two columns each.
  constexpr int64_t LeastSide = 16, LeastLanes = 4;
  const Instruction *instruction = findBlockInstruction(r);
  if (!instruction || instruction->rows == 1)
    return;
  offerBlocks(
      r, *instruction, [&](int64_t rows, int64_t columns, int64_t threads) {
        // The squarer a warp's tile is, the less it loads.
        int64_t warps = std::min(threads / Gpu::WarpSize,
                                 rows * columns / (LeastSide * LeastSide));
        int64_t area = rows * columns / warps;
        int64_t across =
            std::clamp(squareSide(area), std::max(area / rows, LeastSide),
                       std::min(columns, area / LeastSide));
        int64_t lanes = r.op.getAnchorAs<AttendOp>() ? across / 4 : r.lanes();
        return Sharing{.threads = warps * Gpu::WarpSize,
                       .lanes = std::clamp(lanes, LeastLanes, across / 4),
                       .rowsRead = warps * (area / across + across),
                       .wrap = [=](BlockAttr block) {
                         return MmaAttr::get(block.getContext(), block, across);
                       }};
      });
}

} // namespace fusec
