// Matrix products, and the 1x1 convolutions that are one.
#include "ScaledWeights.h"
#include "Staging.h"

namespace fusec::codegen {

/// The sums of the pixels at `rows`, whose channels lie `stride` apart, times
/// weights that it dequantizes as it goes.
static Values multiplyScaled(const Kernel &kernel, const Tiler &tiler,
                             ArrayRef<Pointer> rows, Index stride,
                             const Block &block) {
  Emitter &e = kernel.e;
  int64_t lanes = tiler.lanesOf(block, 0).width;
  Values zeros(rows.size() * tiler.columnsOf(block),
               e.zero(tiler.sumType, lanes));
  return foldWeightRows(kernel, tiler, block, zeros,
                        [&](Index k, const Values &weights, Values sums) {
                          Value *sum = sums.begin();
                          for (Pointer row : rows) {
                            Value x = e.load(row + k * stride, lanes, 0);
                            for (Value weight : weights) {
                              *sum = e.multiplyAdd(x, weight, *sum);
                              ++sum;
                            }
                          }
                          return sums;
                        });
}

/// `block` with its weights dequantized into `to`, in rows of `width`.
static Block expand(const Kernel &kernel, const Tiler &tiler, Block block,
                    Pointer to, int64_t width) {
  foldWeightRows(kernel, tiler, block, {},
                 [&](Index k, const Values &weights, const Values &) {
                   for (auto [column, weight] : llvm::enumerate(weights)) {
                     int64_t lanes = widthOf(weight);
                     kernel.e.store(weight,
                                    to + (k * width + int64_t(column) * lanes),
                                    lanes);
                   }
                   return Values();
                 });
  block.weights = to;
  return block;
}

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
  auto [skipped, rows] = task.wanted(e.indices(rowAxes));
  Index blocks = e.index(tiler.blockCount());
  auto positionOf = [&](Indices at, Index row) {
    at.append(linear ? Indices(pixels.size())
                     : delinearize(skipped + row, e.indices(rowAxes)));
    if (linear)
      at[*linear] = skipped + row;
    return at;
  };

  int64_t width = schedule.getTile().getWidth(), step = tiler.instruction.depth;
  Dim expandedBytes =
      schedule.getExpands()
          ? roundUp(channels * width * byteWidth(tiler.rightType),
                    Cpu::CacheLineBytes)
          : 0;

  // A band that is not as the instruction needs it is converted first.
  bool isStaged = !tiler.readsInPlace();
  bool isOneRun = step > 1 && linear && isMultiple(channels, step) &&
                  source.strides.back() == 1 &&
                  source.stride(*linear) == channels;
  Pointer staged = (task.scratch + e.index(expandedBytes)).as(tiler.leftType);
  Dim pitch = isOneRun ? channels : roundUp(channels, std::max(lanes, step));
  Index channelStride = e.index(source.stride(pixels.size())), firstStaged;
  auto stageBand = [&](const Indices &outer, Index first, Index end) {
    firstStaged = first;
    if (isOneRun)
      return stageRun(e, source.at(positionOf(outer, first)),
                      (min(end, rows) - first) * e.index(channels), staged,
                      lanes, kernel.zeroPoint());
    e.loop(first, min(end, rows), [&](Index row) {
      Matrix line{source.at(positionOf(outer, row)), 0, channelStride};
      stageRows(e, line, 1, e.index(channels),
                staged + (row - first) * e.index(pitch), 0, lanes,
                kernel.zeroPoint());
    });
  };
  Reduction reduction{e.index(channels), isStaged ? 1 : channelStride, 1};

  auto emitTile = [&](const Indices &outer, const Block &block, Index first,
                      Prefetch prefetch) {
    // Rows past the end compute the last one again.
    auto rowAt = [&](Index down) {
      return down.is(0) || (rows % height).is(0) ? first + down
                                                 : min(first + down, rows - 1);
    };
    if (linear)
      for (const Access *tensor : {&source, &kernel.result()})
        tiler.fetchAhead(task, block, *tensor, positionOf(outer, first),
                         *linear);
    SmallVector<Pointer> sources;
    for (int64_t down : llvm::seq(height))
      sources.push_back(isStaged ? staged + (rowAt(down) - firstStaged) *
                                                e.index(pitch)
                                 : source.at(positionOf(outer, rowAt(down))));
    Values sums =
        isa<ScaledContractOp>(kernel.anchor) && !schedule.getExpands()
            ? multiplyScaled(kernel, tiler, sources, reduction.sourceStep,
                             block)
            : tiler.multiply(sources, block, 0, {reduction}, prefetch);
    tiler.store(sums, block,
                [&](Index down, Index channel, Lanes active, Value value) {
                  Indices at = positionOf(outer, rowAt(down));
                  at.push_back(block.first + channel);
                  kernel.finish({at, active}, value);
                });
  };

  auto emitBlock = [&](const Indices &outer, Index number, Index firstTile,
                       Index endTile) {
    // There is one group.
    Indices matrix = outer;
    matrix.resize(matrices.batch.size() + 1);
    tiler.withBlock(matrix, number, [&](Block block) {
      if (schedule.getExpands())
        block = expand(kernel, tiler, block, task.scratch.as(tiler.rightType),
                       width);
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
  return expandedBytes + stagedRows * pitch * byteWidth(tiler.leftType);
}

} // namespace fusec::codegen
