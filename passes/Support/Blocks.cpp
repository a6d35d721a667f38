#include "Blocks.h"

#include "BlockCost.h"
#include "ConstantFolder.h"

namespace fusec {
namespace {

/// The sides and the area of a tile.
constexpr int64_t LeastSide = 16, MostRows = 256, MostColumns = 128,
                  LeastArea = 512, MostArea = 128 * 128;
/// Threads on a multiprocessor. With more, ptxas spills the sums.
constexpr int64_t ResidentThreads = 256;
/// Of each row of a slice. The least is one step of the tensor cores.
constexpr int64_t LeastSlice = 32, MostSlice = 256;
/// The bytes of each row that a part of a split must have. Where the depth is
/// symbolic no cost has been weighed, and it needs several times as many.
constexpr int64_t LeastPart = 256;
/// Each row of the packed weights starts on a pair of sectors.
constexpr int64_t PackedRowBytes = 64;

/// The type in which a product's factors lie in shared memory, or null.
Type factorTypeOf(const GpuRanking &r) {
  if (r.product) {
    Type left = elementOf(r.anchor->getOperand(0));
    return r.isTileable() && left == r.layoutOf(1).element ? left : nullptr;
  }
  if (!r.op.getAnchorAs<AttendOp>())
    return nullptr;
  // Attention widens its factors as it loads them, unless all are alike.
  Type values = r.layoutOf(1).stored;
  for (ContractOp dots : r.op.getBody().getOps<ContractOp>())
    for (Value factor : dots.getOperands())
      if (r.reads.find(factor)->second.stored != values)
        return Float32Type::get(r.context);
  return values;
}

/// A block for attention has few queries, since there are often few heads.
void offerAttention(GpuRanking &r, const Instruction &instruction,
                    Sharer share) {
  constexpr int64_t Queries = 32, Keys = 64, LeastSteps = 2, Waves = 2;
  Sharing sharing = share(Queries, Keys, ResidentThreads / 2);
  Dim keys = shapeOf(r.anchor->getOperand(0)).back();
  int64_t bytes = byteWidth(elementType(r.context, instruction.left));
  auto block = BlockAttr::get(
      r.context, instruction.name, Queries, Keys, sharing.lanes,
      sharing.threads, ResidentThreads / sharing.threads, Keys * bytes,
      /*stages=*/2,
      r.split(Waves * r.gpu.multiprocessors,
              floorDiv(ceilDiv(keys, Keys), LeastSteps)),
      /*early=*/false);
  r.offer({sharing.wrap(block), nullptr, byRule});
}

class TileOfferer {
public:
  TileOfferer(GpuRanking &r, const Instruction &instruction)
      : r(r), m(r.matrices), instruction(instruction), ranges(r.op),
        bytes(byteWidth(factorTypeOf(r))), loadsPerChunk(countLoads()),
        hasConstantWeights(isConstant(anchorInput(r.op, 1))) {}

  bool suits(int64_t rows, int64_t columns) const {
    auto fits = [&](int64_t side, int64_t other, Dim extent) {
      return side == LeastSide || side * other == LeastArea ||
             double(side) < 2 * ranges.of(extent).high;
    };
    // Chunks on their way through registers leave less room for the sums.
    int64_t most = loadsPerChunk > 1 ? MostArea / 4
                   : loadsPerChunk   ? MostArea / 2
                                     : MostArea;
    return rows * columns >= LeastArea && rows * columns <= most &&
           (!loadsPerChunk || rows < MostRows) &&
           fits(rows, columns, m.rows()) && fits(columns, rows, m.columns);
  }

  void offer(int64_t rows, int64_t columns, Sharer share) {
    // Many loads through registers take more threads than the sums would.
    Sharing sharing =
        share(rows, columns,
              loadsPerChunk > 1 ? ResidentThreads : ResidentThreads / 2);
    int64_t slice = sliceFor(rows, columns, sharing.threads);
    Dim slices = ceilDiv(m.depth() * bytes, slice);
    Dim tiles = product(m.tiles(rows, columns));
    int64_t cards = r.gpu.multiprocessors;
    bool isFixed = m.depth().isConstant();
    Dim most = floorDiv(
        slices,
        std::max<int64_t>((isFixed ? LeastPart : 4 * LeastPart) / slice, 1));
    for (int64_t fill : {int64_t(1), cards, 2 * cards, 4 * cards}) {
      // A split also keeps a long sum accurate.
      if (!isFixed && fill < 4 * cards)
        continue;
      bool isFull = 2 * std::max(ranges.of(tiles).low, 1.0) > double(fill);
      SplitAttr split = r.split(fill, isFull ? 1 : most);
      int64_t stages = stagesFor((rows + columns) * slice,
                                 ceilDiv(slices, split.partsFor(tiles)));
      auto block = BlockAttr::get(r.context, instruction.name, rows, columns,
                                  sharing.lanes, sharing.threads,
                                  ResidentThreads / sharing.threads, slice,
                                  stages, split, /*early=*/false);
      r.offer({sharing.wrap(block), packing(),
               BlockCost{&r.gpu, block, m, bytes, sharing.rowsRead,
                         loadsPerChunk}});
    }
  }

private:
  int64_t countLoads() const {
    int64_t chunk = Gpu::VectorBytes / bytes;
    if (Operation *inner = innerAnchorOf(r.op))
      return 2 * cast<AnchorOp>(inner).getTerms().constant();
    int64_t width =
        isa<CorrelateOp>(r.anchor)
            ? 1
            : r.layoutOf(0).widthAlong(rankOf(r.anchor->getOperand(0)) - 1,
                                       m.channels(), chunk);
    return width == chunk && r.gpu.copiesAsynchronously() ? 0 : chunk / width;
  }

  /// A deep slice has fewer barriers.
  int64_t sliceFor(int64_t rows, int64_t columns, int64_t threads) const {
    // A thread's loads must fit its registers.
    constexpr int64_t MostLoads = 40, LeastStages = 3;
    constexpr double MostPadding = 1.15;
    auto padded = [&](int64_t slice) {
      return roundUp(r.sizes.of(m.depthAxes) * bytes, slice).constant();
    };
    auto suits = [&](int64_t slice) {
      int64_t chunks = slice / Gpu::VectorBytes;
      return LeastStages * (rows + columns) * slice <= r.gpu.sharedBytes / 2 &&
             rows * chunks * loadsPerChunk <= MostLoads * threads;
    };
    int64_t slice = MostSlice;
    while (slice > PackedRowBytes &&
           (!suits(slice) || double(padded(slice)) >
                                 MostPadding * double(padded(PackedRowBytes))))
      slice /= 2;
    return provablyAtMost(m.depth() * bytes, LeastSlice) ? LeastSlice : slice;
  }

  /// One stage is multiplied while the others load.
  int64_t stagesFor(int64_t stageBytes, Dim slices) const {
    constexpr int64_t LeastStages = 3, MostStages = 5;
    if (loadsPerChunk)
      return 2;
    return int64_t(std::min<double>(
        double(std::clamp(r.gpu.sharedBytes * 2 / 3 / stageBytes, LeastStages,
                          MostStages)),
        std::max(ranges.of(slices).high, 1.0) + 1));
  }

  PackingAttr packing() const {
    if (isa<CorrelateOp>(r.anchor))
      return nullptr;
    return PackingAttr::get(r.context, /*width=*/1, /*step=*/1,
                            /*channel_unit=*/1, PackedRowBytes / bytes,
                            /*winograd=*/0, /*joined=*/1, /*nibbles=*/false,
                            instruction.rounds && hasConstantWeights);
  }

  GpuRanking &r;
  const Matrices &m;
  const Instruction &instruction;
  Ranges ranges;
  /// Of a factor.
  int64_t bytes;
  /// As in BlockCost.
  int64_t loadsPerChunk;
  bool hasConstantWeights;
};

} // namespace

const Instruction *findBlockInstruction(const GpuRanking &r) {
  Type element = factorTypeOf(r);
  if (!element)
    return nullptr;
  FusecType factor = abiType(element),
            sum = abiType(elementOf(r.anchor->getResult(0)));
  return Ranking::findInstruction(
      r.gpu, factor, factor, sum, [&](const Instruction &row) {
        return (r.allowsTf32 || !row.rounds) &&
               (row.depth == 1 || row.left == factor);
      });
}

void offerBlocks(GpuRanking &r, const Instruction &instruction, Sharer share) {
  if (!r.product)
    return offerAttention(r, instruction, share);
  TileOfferer offerer(r, instruction);
  for (int64_t rows = LeastSide; rows <= MostRows; rows *= 2)
    for (int64_t columns = LeastSide; columns <= MostColumns; columns *= 2)
      if (offerer.suits(rows, columns))
        offerer.offer(rows, columns, share);
  r.offerSwitchByRows();
}

} // namespace fusec
