// The thread blocks of a GPU's products, for the algorithms that use them.
#pragma once

#include "Ranking.h"

namespace fusec {

/// The instruction for the kernel's products. Null if blocks can't take them.
const Instruction *findBlockInstruction(const GpuRanking &ranking);

/// How an algorithm shares a tile among threads.
struct Sharing {
  /// A thread stores `lanes` sums at once.
  int64_t threads, lanes;
  /// The rows of both slices that they read from shared memory, with repeats.
  int64_t rowsRead;
  std::function<ScheduleAttr(BlockAttr)> wrap;
};

/// Takes a tile's rows and columns, and about how many threads it should have.
using Sharer = function_ref<Sharing(int64_t, int64_t, int64_t)>;

/// Offers each tile that suits the kernel.
void offerBlocks(GpuRanking &ranking, const Instruction &instruction,
                 Sharer share);

/// The longer side of the squarest rectangle of that `area`, in powers of two.
inline int64_t squareSide(int64_t area) {
  return int64_t(1) << (llvm::Log2_64(area) + 1) / 2;
}

} // namespace fusec
