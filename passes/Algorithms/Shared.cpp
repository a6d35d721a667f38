#include "../Support/Blocks.h"

namespace fusec {

template <> void propose<SharedAttr>(GpuRanking &r) {
  // A thread's columns come in runs of one vector.
  constexpr int64_t Run = Gpu::VectorBytes / 4, MostSums = 64, Threads = 128;
  // One request serves the threads of a warp that read the same chunk.
  constexpr int64_t ReadersPerRequest = 2;
  const Instruction *instruction = findBlockInstruction(r);
  if (!instruction || instruction->rows > 1)
    return;
  offerBlocks(r, *instruction, [&](int64_t rows, int64_t columns) {
    int64_t sums = std::min(rows * columns / Threads, MostSums),
            threads = rows * columns / sums;
    // It takes two runs if that leaves its sums no wider than they are tall.
    int64_t own = sums >= 4 * Run * Run ? 2 * Run : Run;
    return Sharing{.threads = threads,
                   .lanes = Run,
                   .rowsRead = threads * (sums / own + own) / ReadersPerRequest,
                   .wrap = [=](BlockAttr block) {
                     return SharedAttr::get(block.getContext(), block, own);
                   }};
  });
}

} // namespace fusec
