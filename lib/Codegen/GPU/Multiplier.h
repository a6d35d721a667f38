// Multiplies the slices that a thread block has in shared memory.
#pragma once

#include "Slices.h"

namespace fusec::codegen {

/// How the threads of a block divide its tile, and the instructions they use.
class Multiplier {
public:
  /// Neighbouring columns of the tile, as many as the schedule's lanes, and
  /// which of the thread's sums those are.
  struct Run {
    Index row, column;
    SmallVector<int64_t, 8> sums;
  };

  virtual ~Multiplier() = default;

  /// The tile's column that belongs in row `row` of the weights' slice. The
  /// order leaves each thread with neighbouring columns.
  virtual Index columnAt(Index row) const = 0;
  /// Adds the product of two slices to this thread's scalar `sums`.
  virtual Values multiply(Slice pixels, Slice weights, Values sums) const = 0;
  virtual SmallVector<Run> runs() const = 0;
};

/// The `all` at `numbers`, as one vector.
inline Value vectorAt(Emitter &e, const Values &all,
                      ArrayRef<int64_t> numbers) {
  return e.vectorOf(
      llvm::map_to_vector(numbers, [&](int64_t n) { return all[n]; }));
}

// Each writes the one function of a kernel with that anchor.
Grid emitProduct(BlockAttr tile, const Kernel &kernel, Thread &self,
                 const Multiplier &multiplier);
Grid emitAttention(BlockAttr tile, const Kernel &kernel, Thread &self,
                   const Multiplier &multiplier);

/// Carries out a `schedule` whose blocks multiply with `Kind`.
template <typename Kind> void emitBlocks(auto schedule, Launches &launches) {
  launches.add([&](const Kernel &kernel, Thread &self) {
    return (isa<AttendOp>(kernel.anchor) ? emitAttention : emitProduct)(
        schedule.getBlock(), kernel, self, Kind(schedule, kernel, self.thread));
  });
}

} // namespace fusec::codegen
