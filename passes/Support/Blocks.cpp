#include "Blocks.h"

namespace fusec {
namespace {

/// The sides of a block's tile.
constexpr int64_t Large = 128, Medium = 64, Small = 32;
/// Threads on a multiprocessor. With more, ptxas spills the sums.
constexpr int64_t ResidentThreads = 256;
/// The blocks for each multiprocessor that keep a card busy.
constexpr int64_t Waves = 2;
/// A part of a split product must pay for its partial sums' trip to memory.
constexpr int64_t LeastSlicesPerSplit = 8;
/// A correlation has a small result and a very long reduction.
constexpr int64_t MostSplits = 32, MostCorrelationSplits = 256;
/// The side of the images that tiles are chosen for, and of the smallest for
/// which a product must still fill the card.
constexpr int64_t UsualExtent = 256, ShortExtent = 16;

} // namespace

const Instruction *findBlockInstruction(const GpuRanking &r) {
  // Both operands pass through shared memory as they are stored.
  if (!r.isTileable() || r.layoutOf(0).element != r.layoutOf(1).element)
    return nullptr;
  return r.findInstruction(r.gpu, [&](const Instruction &row) {
    return (r.allowsTf32 || !row.rounds) &&
           (row.depth == 1 || row.left == abiType(r.layoutOf(0).element));
  });
}

void offerBlock(GpuRanking &r, const Instruction &instruction,
                int64_t leastColumns, int64_t lanes,
                function_ref<ScheduleAttr(BlockAttr)> wrap) {
  const Matrices &m = r.matrices;
  int64_t slice = Gpu::SliceBytes / byteWidth(r.layoutOf(0).element);
  int64_t rows = Large, columns = Large, outputs = r.sizes.of(m.columns);
  auto blocksAt = [&](const Sizes &sizes) {
    return sizes.of(m.productAxes) *
           llvm::divideCeilSigned(sizes.rowsOf(m), rows) *
           llvm::divideCeilSigned(sizes.of(m.columns), columns);
  };
  while (columns > leastColumns &&
         roundUp(outputs, columns / 2) != roundUp(outputs, columns))
    columns /= 2;
  // Large tiles reuse more of what they load, but must fill the card. Over a
  // single slice, they would only take more registers.
  Sizes usual(r.op, UsualExtent, /*batch=*/1);
  auto isTooLarge = [&] {
    return provablyAtMost(m.depth(), slice) ||
           blocksAt(usual) < Waves * r.gpu.multiprocessors;
  };
  if (isTooLarge())
    columns = std::min(columns, Medium);
  if (isTooLarge() || usual.rowsOf(m) <= Medium)
    rows = Medium;
  if (Ranges(r.op).of(m.rows()).high <= Small && columns >= Medium)
    rows = Small;

  // A split also keeps a long sum accurate, so any symbolic depth may have one.
  bool isCorrelation = isa<CorrelateOp>(r.anchor);
  Dim splits = 1;
  if (!m.depth().isConstant() ||
      blocksAt(Sizes(r.op, ShortExtent, /*batch=*/1)) < r.gpu.multiprocessors) {
    Dim blocks =
        m.count() * ceilDiv(m.rows(), rows) * ceilDiv(m.columns, columns);
    Dim worthwhile = min(floorDiv(m.depth(), LeastSlicesPerSplit * slice),
                         isCorrelation ? MostCorrelationSplits : MostSplits);
    if (!provablyAtMost(worthwhile, 1))
      splits = max(
          min(floorDiv(Waves * r.gpu.multiprocessors, blocks), worthwhile), 1);
  }

  int64_t threads =
      rows * columns < Large * Large ? ResidentThreads / 2 : ResidentThreads;
  // One stage is multiplied, one is complete, and one may be on its way.
  int64_t stages = r.gpu.copiesAsynchronously() ? 3 : 2;
  auto block = BlockAttr::get(r.context, instruction.name, rows, columns, lanes,
                              threads, ResidentThreads / threads, stages,
                              DimsAttr::get(r.context, splits));
  auto packing =
      PackingAttr::get(r.context, /*width=*/1, /*step=*/1,
                       /*channel_unit=*/1, /*depth_unit=*/slice,
                       /*winograd=*/0, /*joined=*/1, /*nibbles=*/false);
  r.offer({wrap(block), isCorrelation ? nullptr : packing, byRule});
}

} // namespace fusec
