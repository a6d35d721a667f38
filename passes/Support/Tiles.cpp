#include "Tiles.h"

#include "ConstantFolder.h"
#include "fusec/Graph/Winograd.h"

namespace fusec {
namespace {

/// Wider tiles leave registers for too few rows to share their weights.
constexpr int64_t MostColumns = 8;
/// More costs compile time and gains nothing.
constexpr int64_t Unroll = 4, StraightSteps = 12;
/// What a step loses to operands that miss the first-level cache.
constexpr double MissCyclesPerRow = 0.05, MissCyclesPerColumn = 0.15;
/// Entering and leaving a tile's loop.
constexpr double CyclesPerTile = 8;
/// Adding up the lanes of a narrow tile's sum.
constexpr double CyclesPerNarrowSum = 6;
/// With a longer epilogue, a copy for each sum would cost much code and spill.
constexpr int64_t MostUnrolledOps = 16;
/// Prefetching hides the rest of the shorter of computing and waiting.
constexpr double UnhiddenShare = 0.25;

double stepCycles(const Instruction &instruction, int64_t rows,
                  int64_t columns) {
  return std::max({double(rows * columns) * instruction.interval,
                   double(rows + columns) / LoadsPerCycle,
                   instruction.latency}) +
         MissCyclesPerRow * double(rows) +
         MissCyclesPerColumn * double(columns);
}

int64_t weightBytesOf(const Ranking &ranking) {
  const Matrices &m = ranking.matrices;
  return ranking.sizes.of({m.taps, m.channels(), m.groups, m.columns}) *
         byteWidth(elementOf(ranking.anchor->getOperand(1)));
}

} // namespace

TileWork::TileWork(CpuRanking &ranking)
    : rows([&](const Sizes &sizes) { return sizes.rowsOf(ranking.matrices); }),
      weightBytes(weightBytesOf(ranking)), ranking(ranking) {}

/// Streamed weights come in once per band, so their bands are as long as can
/// be. Otherwise short ones leave room for the output.
int64_t TileWork::bandOf(int64_t rowBytes, int64_t least, int64_t most) const {
  constexpr int64_t LongShare = 2, ShortShare = 8;
  int64_t bytes =
      ranking.cpu.cacheBytes / (streamsWeights() ? LongShare : ShortShare);
  return std::clamp(bytes / rowBytes, least, most);
}

int64_t TileWork::directBand() const {
  // A few tiles must share each block of weights. Long lists leave the cache.
  constexpr int64_t LeastBand = 48, MostBand = 1024;
  Type source = widen(elementOf(ranking.anchor->getOperand(0)));
  int64_t rowBytes =
      ranking.sizes.of(shapeOf(ranking.anchor->getOperand(0)).back()) *
      byteWidth(source);
  if (auto local = dyn_cast<LocalOp>(ranking.anchor))
    for (const WindowAxis &axis : local.getWindow())
      rowBytes *= std::min(axis.stride, axis.span());
  return bandOf(rowBytes, LeastBand, MostBand);
}

/// A first layer has too few channels to fill a step. But the taps along a line
/// read neighbouring pixels, whose channels run on into each other.
int64_t TileWork::joinedTaps(const Instruction &instruction) const {
  auto conv = dyn_cast<ConvOp>(ranking.anchor);
  if (!conv || conv.getGroups() > 1 || ranking.matrices.isTransposed ||
      isMultiple(ranking.matrices.channels(), instruction.depth))
    return 1;
  WindowAxis axis = conv.getWindow().back();
  return axis.dilation == 1 ? axis.size : 1;
}

void TileWork::offer(Wrap wrap, bool narrow) const {
  const Matrices &m = ranking.matrices;
  const Strided &source = ranking.layoutOf(0);
  bool hasAdjacentChannels =
      (source.strides.back() == 1 && !source.pixels) || m.channels() == 1;
  if (narrow && (!hasAdjacentChannels || product(m.batch) != 1 ||
                 !isStatic({m.channels(), m.columns})))
    return;
  const Instruction *instruction = ranking.findInstruction(
      ranking.cpu,
      [&](const Instruction &row) {
        return row.depth == 1 || (packs && !narrow);
      },
      /*toFloats=*/winograd || isa<ScaledContractOp>(ranking.anchor));
  if (!instruction)
    return;
  int64_t joined = joinedTaps(*instruction);
  bool isLong = instruction->sum == FUSEC_INT32 &&
                ranking.op.countScalarOps() > MostUnrolledOps;

  int64_t lanes = ranking.lanes();
  int64_t units =
      llvm::divideCeilSigned(ranking.sizes.of(m.columns), narrow ? 1 : lanes);
  for (int64_t columns = 1; columns <= std::min(units, MostColumns); ++columns)
    for (int64_t height = instruction->rows; height <= MostTileRows;
         height += instruction->rows) {
      // The sums, the weights that several rows share, and one input.
      if (height * columns + (height > 1 ? columns * instruction->rows : 0) +
              1 + instruction->temporaries >
          ranking.cpu.vectorRegisters)
        break;
      bool prefetch =
          !narrow && height > 1 && weightBytes > ranking.cpu.cacheBytes;
      auto tile =
          TileAttr::get(ranking.context, instruction->name, lanes, height,
                        columns, narrow, prefetch, Unroll, StraightSteps,
                        /*rolled=*/isLong && height > 1 && !narrow);
      auto packing = PackingAttr::get(
          ranking.context, /*width=*/narrow ? 1 : tile.getWidth(),
          /*step=*/instruction->depth,
          /*channel_unit=*/narrow ? lanes : instruction->depth,
          /*depth_unit=*/1, winograd, joined, nibbles, /*tf32=*/false);
      ranking.offer({wrap(tile), packs ? packing : nullptr,
                     [work = *this, tile, instruction](const Sizes &sizes) {
                       return work.cyclesOf(tile, *instruction, sizes);
                     },
                     instruction->takesBytes()});
    }
}

double TileWork::cyclesOf(TileAttr tile, const Instruction &instruction,
                          const Sizes &sizes) const {
  const Matrices &m = ranking.matrices;
  bool narrow = tile.getNarrow();
  int64_t height = tile.getRows(), outputs = sizes.of(m.columns);
  int64_t taps = winograd ? 1 : sizes.of(ArrayRef(m.depthAxes).drop_back());
  int64_t joined = joinedTaps(instruction);
  int64_t steps =
      taps / joined *
      llvm::divideCeilSigned(sizes.of(m.channels()) * joined,
                             narrow ? tile.getLanes() : instruction.depth);
  auto block = [&](int64_t columns) {
    return columns ? double(steps) * (stepCycles(instruction, height, columns) +
                                      cyclesPerLoad * double(columns)) +
                         double(height * columns) *
                             (narrow ? CyclesPerNarrowSum : cyclesPerSum) +
                         CyclesPerTile
                   : 0;
  };
  int64_t units = llvm::divideCeilSigned(outputs, narrow ? 1 : tile.getLanes());
  int64_t whole = units / tile.getColumns();
  // A last block of unknown width is computed whole.
  double across = m.columns.isConstant()
                      ? double(whole) * block(tile.getColumns()) +
                            block(units % tile.getColumns())
                      : piecesOf(outputs, tile.getWidth(), false) *
                            block(tile.getColumns());
  if (winograd)
    across *= double(Winograd(winograd).points());

  int64_t count = rows(sizes);
  // Batches tend to be powers of two, like the trial sizes, and lengths don't.
  bool isExact = isStatic(ArrayRef(m.rowAxes).drop_front());
  double compute = across * piecesOf(count, height, isExact) +
                   cyclesPerRow * double(count) +
                   cyclesPerWeights * double(steps * units);
  double memory =
      streamsWeights() ? double(weightBytes) / MemoryBytesPerCycle : 0;
  double cycles =
      std::max(compute, memory) + std::min(compute, memory) * UnhiddenShare;
  if (!packs || isConstant(anchorInput(ranking.op, 1)))
    return cycles;
  // Other kernels pack them on each run: in one copy, or three if they pad too.
  int64_t copies = outputs % (tile.getColumns() * tile.getLanes()) ? 3 : 1;
  int64_t bytes =
      copies * weightBytesOf(ranking) + (winograd ? weightBytes : 0);
  return cycles + double(/*read and written*/ 2 * bytes) / MemoryBytesPerCycle;
}

BlockingAttr TileWork::blockingFor(TileAttr tile, bool isAcross) const {
  // The panels take a quarter of a small second-level cache, and a tile's rows
  // of a slice fit the first level.
  constexpr int64_t PanelElements = 32 << 10, StripTiles = 8;
  constexpr int64_t DepthAlong = 256, DepthAcross = 128;
  // Memory is read fastest a few contiguous streams at a time.
  constexpr int64_t Streams = 8;
  // With fewer blocks of columns each, threads would wait for each other.
  constexpr int64_t LeastBlocks = 4;
  int64_t depth = isAcross ? DepthAcross : DepthAlong;
  if (Dim steps = ranking.matrices.depth(); steps.isConstant() && steps != 0)
    depth = ceilDiv(steps, ceilDiv(steps, depth)).constant();
  int64_t panels =
      std::max<int64_t>(PanelElements / depth / tile.getWidth(), 1);
  return BlockingAttr::get(ranking.context, depth, panels, Streams, StripTiles,
                           isAcross, LeastBlocks);
}

} // namespace fusec
