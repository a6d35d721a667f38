#include "../Support/Blocks.h"

namespace fusec {

template <> void propose<MmaAttr>(GpuRanking &r) {
  // One ldmatrix loads the weights of two fragments, of which a thread holds
  // two columns each.
  constexpr int64_t WarpColumns = 32, LeastLanes = 4;
  const Instruction *instruction = findBlockInstruction(r);
  if (!instruction || instruction->rows == 1)
    return;
  offerBlock(r, *instruction, WarpColumns, std::max(r.lanes(), LeastLanes),
             [&](BlockAttr block) {
               return MmaAttr::get(r.context, block, WarpColumns);
             });
}

} // namespace fusec
