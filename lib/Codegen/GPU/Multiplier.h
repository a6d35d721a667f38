// Multiplies the slices that a thread block has in shared memory.
#pragma once

#include "Emitters.h"

namespace fusec::codegen {

constexpr int64_t ChunksPerRow = Gpu::SliceBytes / Gpu::VectorBytes;

/// One slice of an operand in shared memory: for each pixel or output channel,
/// a row of four 16-byte chunks along the reduction. Each pair of rows keeps
/// its chunks in another order, so that any eight neighbouring rows have the
/// same chunk in different banks.
struct Slice {
  Pointer first;

  /// Of row `row + further`. The order repeats every eight rows, so chunks that
  /// differ only in `further` share a few address registers.
  Pointer chunk(Index row, Index number, int64_t further = 0) const {
    int64_t length = Gpu::VectorBytes / byteWidth(first.element);
    row = row + further % 8;
    Index place = row * ChunksPerRow + (number ^ (row / 2 % ChunksPerRow));
    return (first + place * length + further / 8 * 8 * ChunksPerRow * length)
        .alignedTo(Gpu::VectorBytes);
  }
};

/// How the threads of a block divide its tile, and the instructions they use.
class Multiplier {
public:
  virtual ~Multiplier() = default;

  /// The tile's column that belongs in row `row` of the weights' slice. The
  /// order leaves each thread with neighbouring columns.
  virtual Index columnAt(Index row) const = 0;
  /// Adds the product of two slices to this thread's scalar `sums`.
  virtual Values multiply(Slice pixels, Slice weights, Values sums) const = 0;
  /// `visit(row, column, sums)` for each of this thread's runs of neighbouring
  /// columns, as long as the schedule's lanes.
  using Run = function_ref<void(Index, Index, ArrayRef<Value>)>;
  virtual void forEachRun(const Values &sums, Run visit) const = 0;
};

/// Emits a product, whose blocks use what `make(kernel, thread)` gives.
void emitProduct(
    BlockAttr block, Launches &launches,
    function_ref<std::unique_ptr<Multiplier>(const Kernel &, Index)> make);

} // namespace fusec::codegen
