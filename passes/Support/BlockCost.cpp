// The constants are fitted to the hardware check's table of schedules.
#include "BlockCost.h"

namespace fusec {
namespace {

/// What a multiprocessor gets in a cycle from the second-level cache.
constexpr double CacheBytes = 40;
/// From a block's start to its first slice, and from its last to its end.
constexpr double BlockLatency = 1500;
/// For each slice: the barrier, and the first reads from shared memory.
constexpr double SliceLatency = 100;
/// The same for a slice that passes through registers.
constexpr double LoadLatency = 500;
/// Of the multiprocessor, for a warp's load through registers and its address.
constexpr double LoadCycles = 4;
/// The same for each sum's epilogue and store.
constexpr double StoreCycles = 0.1;
/// For the parts of a split to meet.
constexpr double JoinLatency = 2000;
constexpr int64_t MostResident = 4;

} // namespace

double BlockCost::operator()(const Sizes &sizes) const {
  const Instruction &instruction = *Instruction::named(block.getInstruction());
  int64_t rows = block.getRows(), columns = block.getColumns(),
          bytes = block.getSlice(), length = bytes / elementBytes;
  int64_t tiles = sizes.of(
      {sizes.of(matrices.productAxes), ceilDiv(sizes.rowsOf(matrices), rows),
       ceilDiv(sizes.of(matrices.columns), columns)});
  int64_t slices = llvm::divideCeilSigned(sizes.of(matrices.depthAxes), length);
  Dim most = block.getSplit().getMost().getValue()[0];
  int64_t parts = std::clamp<int64_t>(
      block.getSplit().getFill() / tiles, 1,
      most.isConstant() ? most.constant() : slices);
  slices = llvm::divideCeilSigned(slices, parts);

  double multiplies =
      double(rows * columns * length) * instruction.interval /
      double(instruction.rows * instruction.columns * instruction.depth);
  double reads = double((rowsRead + rows + columns) * bytes) / Gpu::LineBytes;
  double loads = double((rows + columns) * bytes) / CacheBytes;
  double staging = double(rows * bytes * loadsPerChunk) / Gpu::VectorBytes /
                   Gpu::WarpSize * LoadCycles;
  double sumBytes = 4.0 * double(rows * columns);
  double busy =
      double(slices) * (std::max({multiplies, reads, loads}) + staging) +
      double(rows * columns) * StoreCycles;
  double waits = BlockLatency +
                 double(slices) * (loadsPerChunk ? LoadLatency : SliceLatency);
  if (parts > 1) {
    busy += sumBytes / CacheBytes;
    waits += JoinLatency +
             double(std::min<int64_t>(parts, 16)) * sumBytes / CacheBytes;
  }

  // The blocks that a multiprocessor holds together wait together.
  int64_t each = llvm::divideCeilSigned(tiles * parts, gpu->multiprocessors);
  int64_t resident = std::clamp<int64_t>(
      2 * gpu->sharedBytes / (block.getStages() * (rows + columns) * bytes), 1,
      std::min(MostResident, 256 / block.getSums()));
  return double(each) * busy +
         double(llvm::divideCeilSigned(each, resident)) * waits;
}

} // namespace fusec
