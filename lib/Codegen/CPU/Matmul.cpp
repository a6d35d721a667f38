// Matrix products, and the 1x1 convolutions that are one.
#include "Staging.h"
#include "Tile.h"

namespace fusec::codegen {

template <>
Dim emit(MatmulAttr schedule, const Kernel &kernel, const Task &task) {
  Emitter &e = kernel.e;
  const Access &source = kernel.operand(0);
  Matrices matrices = kernel.matrices();
  ArrayRef<Dim> pixels = ArrayRef(kernel.domain).drop_back(),
                rowAxes = matrices.rowAxes;
  ArrayRef<Dim> batch = pixels.drop_back(rowAxes.size());
  Dim channels = matrices.channels();
  Tiler tiler(kernel, schedule.getTile());
  std::optional<size_t> linear =
      batch.empty() ? kernel.pixelAxis(&source) : std::nullopt;
  int64_t height = schedule.getTile().getRows(),
          lanes = schedule.getTile().getLanes();
  auto [skipped, rows] =
      task.wanted(e.index(product(rowAxes)),
                  task.lines ? e.index(product(pixels.drop_front(2))) : 0);
  Index blocks = e.index(tiler.blockCount());
  auto positionOf = [&](Indices at, Index row) {
    at.append(linear ? Indices(pixels.size())
                     : delinearize(skipped + row, e.indices(rowAxes)));
    if (linear)
      at[*linear] = skipped + row;
    return at;
  };

  // A band whose type is not the instruction's is converted first.
  bool isStaged = source.stored != tiler.leftType;
  Pointer staged = task.scratch.as(tiler.leftType);
  Dim pitch = roundUp(channels, lanes);
  Index channelStride = e.index(source.stride(pixels.size())), firstStaged;
  auto stageBand = [&](const Indices &outer, Index first, Index end) {
    firstStaged = first;
    e.loop(first, min(end, rows), [&](Index row) {
      Matrix line{source.at(positionOf(outer, row)), 0, channelStride};
      stageRows(e, line, 1, e.index(channels),
                staged + (row - first) * e.index(pitch), 0, lanes);
    });
  };
  Reduction reduction{e.index(channels), isStaged ? 1 : channelStride, 1};

  auto emitTile = [&](const Indices &outer, const Block &block, Index first,
                      Prefetch prefetch) {
    SmallVector<Indices> positions;
    SmallVector<Pointer> sources;
    for (int64_t step : llvm::seq(height)) {
      // Rows past the end compute the last one again.
      bool mayEnd = step > 0 && !(rows % height).is(0);
      Index row = mayEnd ? min(first + step, rows - 1) : first + step;
      positions.push_back(positionOf(outer, row));
      sources.push_back(isStaged ? staged + (row - firstStaged) * e.index(pitch)
                                 : source.at(positions.back()));
    }
    tiler.store(tiler.multiply(sources, block, 0, {reduction}, prefetch), block,
                [&](size_t row, Index channel, Lanes active, Value value) {
                  Indices at = positions[row];
                  at.push_back(block.first + channel);
                  kernel.finish({at, active}, value);
                });
  };

  auto emitBlock = [&](const Indices &outer, Index number, Index firstTile,
                       Index endTile) {
    // There is one group.
    Indices matrix = outer;
    matrix.resize(matrices.batch.size() + 1);
    tiler.withBlock(matrix, number, [&](const Block &block) {
      Index share = tiler.prefetchShare(endTile - firstTile);
      e.loop(firstTile, endTile, [&](Index tile) {
        emitTile(outer, block, tile * height,
                 {tile - firstTile, share, reduction.count});
      });
    });
  };

  int64_t bandTiles = llvm::divideCeilSigned(schedule.getBand(), height);
  Indices columns = e.indices(batch);
  columns.push_back(blocks);
  tiler.forEachBand(
      task, ceilDiv(rows, height), bandTiles, e.index(product(batch)) * blocks,
      [&](Index firstTile, Index endTile, Index firstColumn, Index endColumn) {
        e.forEachStretch(firstColumn, endColumn, columns,
                         [&](const Indices &outer, Index first, Index end) {
                           if (isStaged)
                             stageBand(outer, firstTile * height,
                                       endTile * height);
                           e.loop(first, end, [&](Index number) {
                             emitBlock(outer, number, firstTile, endTile);
                           });
                         });
      });
  Dim stagedRows = isStaged ? min(product(rowAxes), bandTiles * height) : 0;
  return stagedRows * pitch * byteWidth(tiler.leftType);
}

} // namespace fusec::codegen
