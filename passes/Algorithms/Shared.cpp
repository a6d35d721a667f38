#include "../Support/Blocks.h"

namespace fusec {

template <> void propose<SharedAttr>(GpuRanking &r) {
  // A thread's columns come in runs of one vector. It takes two runs if that
  // leaves its sums no wider than they are tall.
  constexpr int64_t Run = Gpu::VectorBytes / 4, LeastColumns = 16;
  const Instruction *instruction = findBlockInstruction(r);
  if (!instruction || instruction->rows > 1)
    return;
  offerBlock(r, *instruction, LeastColumns, Run, [&](BlockAttr block) {
    int64_t sums = block.getRows() * block.getColumns() / block.getThreads();
    return SharedAttr::get(r.context, block,
                           sums >= 4 * Run * Run ? 2 * Run : Run);
  });
}

} // namespace fusec
