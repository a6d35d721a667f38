// The constants, apart from the launch's, are a least-squares fit to the
// hardware check's times of schedules on an H100. So are the intervals of the
// GPU's instructions.
#include "BlockCost.h"

namespace fusec {
namespace {

/// What a multiprocessor gets in a cycle from the second-level cache.
constexpr double CacheBytes = 47;
/// Each issues one warp's instruction in a cycle. A warp that is alone on its
/// scheduler takes `LoneCycles`, since its instructions wait for each other.
constexpr double Schedulers = 4, LoneCycles = 1.4;
/// A warp's instructions: for a slice's barrier and addresses, for a
/// `cp.async`, for a load through registers with what it feeds, and for a sum's
/// epilogue.
constexpr double SliceInstructions = 52, CopyInstructions = 8.5,
                 LoadInstructions = 40, SumInstructions = 22;
/// In cycles: what every launch takes in a graph. It keeps small gains from
/// seeming large.
constexpr double LaunchLatency = 2000;
/// For each slice, the barrier; and for one in registers, the wait for memory.
constexpr double SliceLatency = 46, LoadLatency = 215;
/// For the parts of a split to meet.
constexpr double JoinLatency = 1700;
constexpr int64_t MostResident = 4, MostJoined = 16;

} // namespace

double BlockCost::operator()(const Sizes &sizes) const {
  const Instruction &instruction = *Instruction::named(block.getInstruction());
  int64_t rows = block.getRows(), columns = block.getColumns(),
          bytes = block.getSlice(), length = bytes / elementBytes;
  int64_t tiles = sizes.of({sizes.of(matrices.productAxes),
                            ceilDiv(sizes.rowsOf(matrices), rows),
                            ceilDiv(sizes.of(matrices.columns), columns)});
  int64_t slices = llvm::divideCeilSigned(sizes.of(matrices.depthAxes), length);
  Dim most = block.getSplit().getMost().getValue()[0];
  int64_t parts =
      std::clamp<int64_t>(block.getSplit().getFill() / tiles, 1,
                          most.isConstant() ? most.constant() : slices);
  auto steps = double(llvm::divideCeilSigned(slices, parts));

  // What one slice takes of each unit.
  double multiplies =
      double(rows * columns * length) /
      double(instruction.rows * instruction.columns * instruction.depth);
  double warpChunks = double(bytes) / Gpu::VectorBytes / Gpu::WarpSize;
  double warps = double(block.getThreads()) / Gpu::WarpSize;
  double issued =
      multiplies / (instruction.rows > 1 ? 1 : Gpu::WarpSize) +
      warps * SliceInstructions +
      warpChunks *
          (double(rowsRead) + double(columns) * CopyInstructions +
           double(rows) * std::max(CopyInstructions,
                                   double(loadsPerChunk) * LoadInstructions));
  double slowest =
      std::max({multiplies * instruction.interval, issued / Schedulers,
                double((rowsRead + rows + columns) * bytes) / Gpu::LineBytes,
                double((rows + columns) * bytes) / CacheBytes});

  double finishing = double(block.getSums()) * SumInstructions;
  double busy = steps * slowest + finishing * warps / Schedulers;
  double alone = (steps * issued / warps + finishing) * LoneCycles;
  double waits = steps * (loadsPerChunk ? LoadLatency : SliceLatency);
  if (parts > 1) {
    double transfer =
        double(rows * columns * int64_t(sizeof(float))) / CacheBytes;
    busy += transfer;
    waits += JoinLatency + double(std::min(parts, MostJoined)) * transfer;
  }

  // The blocks that a multiprocessor holds together wait together.
  int64_t each = llvm::divideCeilSigned(tiles * parts, gpu->multiprocessors);
  int64_t resident = std::clamp<int64_t>(
      gpu->sharedBytes / (block.getStages() * (rows + columns) * bytes), 1,
      MostResident);
  auto rounds = double(llvm::divideCeilSigned(each, resident));
  return LaunchLatency + std::max(double(each) * busy, rounds * alone) +
         rounds * waits;
}

} // namespace fusec
