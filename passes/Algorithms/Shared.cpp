#include "../Support/Blocks.h"

namespace fusec {

template <> void propose<SharedAttr>(GpuRanking &r) {
  // A thread's columns come in runs of one vector.
  constexpr int64_t Run = Gpu::VectorBytes / 4, MostSums = 64;
  // Neighbouring threads that read the same chunk share some of the requests.
  constexpr double Requests = 0.75;
  const Instruction *instruction = findBlockInstruction(r);
  if (!instruction || instruction->rows > 1)
    return;
  offerBlocks(
      r, *instruction, [&](int64_t rows, int64_t columns, int64_t wanted) {
        int64_t sums = std::clamp(rows * columns / wanted, Run, MostSums),
                threads = rows * columns / sums;
        // It takes two runs if that leaves its sums no wider than they are
        // tall.
        int64_t own = sums >= 4 * Run * Run ? 2 * Run : Run;
        int64_t reads = sums / own + own;
        return Sharing{.threads = threads,
                       .lanes = Run,
                       .rowsRead = int64_t(double(threads * reads) * Requests),
                       .wrap = [=](BlockAttr block) {
                         return SharedAttr::get(block.getContext(), block, own);
                       }};
      });
}

} // namespace fusec
