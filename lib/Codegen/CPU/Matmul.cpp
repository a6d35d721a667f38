// Matrix products, and the 1x1 convolutions that are one.
#include "Blocked.h"

namespace fusec::codegen {
namespace {

/// A product of two activations.
class MatrixProduct : public BlockedProduct {
public:
  explicit MatrixProduct(const Kernel &kernel)
      : BlockedProduct(kernel, extentsOf(kernel)),
        rowAxis(sharedRowAxis(kernel).value_or(kernel.domain.size() - 2)) {}

private:
  /// With one right operand, all rows that lie evenly are of one product.
  static std::optional<size_t> sharedRowAxis(const Kernel &kernel) {
    Shape right = shapeOf(kernel.anchor->getOperand(1));
    if (product(ArrayRef(right).drop_back(2)) != 1)
      return std::nullopt;
    return kernel.pixelAxis(&kernel.operand(0));
  }

  static Extents extentsOf(const Kernel &kernel) {
    Shape batch = kernel.domain;
    Dim columns = batch.pop_back_val(), rows = batch.pop_back_val();
    if (sharedRowAxis(kernel)) {
      rows = rows * product(batch);
      llvm::fill(batch, 1);
    }
    return {batch, rows, shapeOf(kernel.anchor->getOperand(0)).back(), columns};
  }

  Matrix operand(unsigned number, const Indices &matrix, size_t rows) {
    const Access &access = kernel.operand(number);
    return {access.at(matrix), e.index(access.stride(rows)),
            e.index(access.stride(matrix.size() + 1))};
  }

  Matrix left(const Indices &matrix, Range rows, Range steps) override {
    Matrix source = operand(0, matrix, rowAxis).from(rows.first, steps.first);
    // In place, a transposed operand's steps would compete for a few cache
    // sets.
    if (source.rowStride.is(1) && !source.columnStride.is(1)) {
      stageRows(e, {source.first, source.columnStride, 1}, steps.count,
                rows.count, strip, stripPitch, lanes);
      return {strip, 1, stripPitch};
    }
    if (source.first.element.isF32())
      return source;
    Index pitch = e.index(roundUp(depth, lanes));
    stageRows(e, source, rows.count, steps.count, strip, pitch, lanes);
    return {strip, pitch, 1};
  }

  void forEachRight(const Indices &matrix, Range steps,
                    function_ref<void(const Matrix &, Range)> body) override {
    body(operand(1, matrix, matrix.size()).from(steps.first, 0), steps);
  }

  Indices coordinates(const Indices &matrix, Index row, Index column) override {
    Indices at = matrix;
    at.append({0, column});
    at[rowAxis] = row;
    return at;
  }

  size_t rowAxis;
};

} // namespace

Dim emitMatmul(const Kernel &kernel, const Task &task) {
  if (kernel.schedule.getDepth())
    return MatrixProduct(kernel).emit(task);
  Emitter &e = kernel.e;
  const Access &source = kernel.operand(0);
  ArrayRef<Dim> pixels = ArrayRef(kernel.domain).drop_back();
  Shape weights = shapeOf(kernel.anchor->getOperand(1));
  Dim outputs = weights.pop_back_val(), channels = weights.pop_back_val();
  Tiler tiler(kernel, 1, channels, outputs);

  // With one matrix of weights, all pixels are rows of one product.
  ArrayRef<Dim> batch =
      pixels.take_front(product(weights) == 1 ? 0 : weights.size());
  ArrayRef<Dim> rowAxes = pixels.drop_front(batch.size());
  std::optional<size_t> linear =
      batch.empty() ? kernel.pixelAxis(&source) : std::nullopt;
  int64_t height = kernel.schedule.getRows();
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

  // Tiles read `f32`, so a band of any other type is converted first.
  bool isStaged = !source.at({}).element.isF32();
  Pointer staged = task.scratch.as(e.getF32Type());
  Dim pitch = roundUp(channels, kernel.schedule.getLanes());
  Index channelStride = e.index(source.stride(pixels.size())), firstStaged;
  auto stageBand = [&](const Indices &outer, Index first, Index end) {
    firstStaged = first;
    e.loop(first, min(end, rows), [&](Index row) {
      Matrix line{source.at(positionOf(outer, row)), 0, channelStride};
      stageRows(e, line, 1, e.index(channels),
                staged + (row - first) * e.index(pitch), 0,
                kernel.schedule.getLanes());
    });
  };
  Reduction reduction{e.index(channels), isStaged ? 1 : channelStride, 1};

  auto emitTile = [&](const Indices &outer, const Block &block, Index first,
                      int64_t count, Prefetch prefetch) {
    SmallVector<Indices> positions;
    SmallVector<Pointer> sources;
    for (int64_t step : llvm::seq(count)) {
      // Rows past the end compute the last one again.
      bool mayEnd = step > 0 && !(rows % count).is(0);
      Index row = mayEnd ? min(first + step, rows - 1) : first + step;
      positions.push_back(positionOf(outer, row));
      sources.push_back(isStaged ? staged + (row - firstStaged) * e.index(pitch)
                                 : source.at(positions.back()));
    }
    tiler.store(tiler.multiply(sources, block, 0, {reduction}, prefetch), block,
                [&](size_t row, Index channel, Lanes lanes, Value value) {
                  Indices at = positions[row];
                  at.push_back(block.first + channel);
                  kernel.finish({at, lanes}, value);
                });
  };

  // A batch of one is common enough to get a tile of its own.
  bool mayBeOneRow =
      height > 1 && !isStatic(rowAxes) &&
      llvm::all_of(rowAxes.drop_front(), [](Dim d) { return d == 1; });
  auto emitBlock = [&](const Indices &outer, Index number, Index firstTile,
                       Index endTile) {
    Index matrix;
    for (auto [coordinate, stride] : llvm::zip(outer, stridesOf(weights)))
      matrix = matrix + coordinate * e.index(stride);
    tiler.withBlock(matrix, number, [&](const Block &block) {
      e.when(
          mayBeOneRow ? rows < 2 : 0, [&] { emitTile(outer, block, 0, 1, {}); },
          [&] {
            Index share = tiler.prefetchShare(endTile - firstTile);
            e.loop(firstTile, endTile, [&](Index tile) {
              emitTile(outer, block, tile * height, height,
                       {tile - firstTile, share, reduction.count});
            });
          });
    });
  };

  int64_t bandTiles = llvm::divideCeilSigned(kernel.schedule.getBand(), height);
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
  return stagedRows * pitch * int64_t(sizeof(float));
}

} // namespace fusec::codegen
