#include "Blocking.h"

namespace fusec::codegen {

/// Calls `body` for each piece of `whole`, of at most `length`.
static void forEachPiece(Emitter &e, Range whole, Index length,
                         function_ref<void(Range)> body) {
  bool isEven = whole.count.isConstant() && (whole.count % length).is(0);
  e.loop(0, whole.count, length, [&](Index at) {
    body({whole.first + at, isEven ? length : min(whole.count - at, length)});
  });
}

BlockedProduct::BlockedProduct(const Kernel &kernel, const Extents &extents,
                               TileAttr tile, int64_t band,
                               BlockingAttr blocking)
    : kernel(kernel), e(kernel.e), extents(extents), lanes(tile.getLanes()),
      height(tile.getRows()), width(tile.getWidth()),
      depth(blocking.getDepth()),
      stripPitch(roundUp(blocking.getStrip() * height, lanes).constant() +
                 lanes),
      tiler(kernel, tile), blocking(blocking),
      bandTiles(llvm::divideCeilSigned(band, height)),
      hasSlices(!provablyAtMost(extents.steps, depth)) {}

Dim BlockedProduct::emit(const Task &task) {
  Dim group = min(tiler.blockCount(), blocking.getPanels()), used;
  auto allocate = [&](Type element, Dim count) {
    Dim start = std::exchange(used, used + count * byteWidth(element));
    return (task.scratch + e.index(start)).as(element);
  };
  panels = allocate(tiler.rightType, group * panelStride());
  strip = allocate(tiler.leftType, stripPitch * roundUp(depth, lanes));
  sumsPerRow = group * width;
  if (hasSlices)
    partialSums =
        allocate(tiler.sumType, min(ceilDiv(extents.rows, height), bandTiles) *
                                    height * sumsPerRow);

  Index rows = e.index(extents.rows), tiles = ceilDiv(rows, height);
  Index blocks = e.index(tiler.blockCount());
  Index matrices = e.index(product(extents.batch));
  // Tasks that split the rows each pack all of the right operand, and those
  // that split the columns each read all of the left one.
  Index splitRows = matrices * blocks < task.parts * blocking.getLeastBlocks();
  Index bands = task.countBands(tiles, bandTiles, splitRows);
  Indices pieces = e.indices(extents.batch);
  pieces.append({bands, blocks});
  auto [begin, end] = task.share(matrices * bands * blocks);
  e.forEachStretch(
      begin, end, pieces, [&](Indices matrix, Index first, Index last) {
        Index band = matrix.pop_back_val();
        Index top = tiles * band / bands * height;
        Index bottom = min(tiles * (band + 1) / bands * height, rows);
        forEachPiece(
            e, {first, last - first}, blocking.getPanels(),
            [&](Range some) { emitGroup(matrix, {top, bottom - top}, some); });
      });
  return used;
}

void BlockedProduct::emitGroup(const Indices &matrix, Range band,
                               Range blocks) {
  Index steps = e.index(extents.steps);
  auto emitSlice = [&](Range slice) {
    pack(matrix, slice, blocks);
    forEachPiece(e, band, blocking.getStrip() * height, [&](Range rows) {
      Matrix source = left(matrix, rows, slice);
      e.loop(0, rows.count, height, [&](Index top) {
        Matrix tile = source.from(top, 0);
        Range rest{rows.first + top, rows.count - top};
        Index waiting = (rest.first - band.first) * e.index(sumsPerRow);
        forEachBlock(blocks, [&](const Block &block, Index number) {
          emitTile(matrix, tile, rest, slice, block,
                   waiting + number * (height * width));
        });
      });
    });
  };
  if (!hasSlices)
    return emitSlice({0, steps});
  // An empty reduction still has zeros to store.
  e.loop(0, max(steps, 1), depth,
         [&](Index first) { emitSlice({first, min(steps - first, depth)}); });
}

void BlockedProduct::forEachBlock(
    Range blocks, function_ref<void(const Block &, Index)> body) {
  e.loop(0, blocks.count, [&](Index number) {
    Pointer panel = panels + number * panelStride();
    withBlock(e, extents.columns, width, panel, blocks.first + number,
              [&](const Block &block) { body(block, number); });
  });
}

void BlockedProduct::pack(const Indices &matrix, Range slice, Range blocks) {
  forEachRight(matrix, slice, [&](const Matrix &source, Range steps) {
    auto copy = [&](Range rows) {
      Index place = (steps.first - slice.first + rows.first) * width;
      forEachBlock(blocks, [&](const Block &block, Index) {
        stageRows(e, source.from(rows.first, block.first), rows.count,
                  block.count, block.weights + place, width, lanes);
      });
    };
    if (source.columnStride.is(1))
      forEachPiece(e, {0, steps.count}, blocking.getStreams(), copy);
    else
      copy({0, steps.count});
  });
}

void BlockedProduct::emitTile(const Indices &matrix, const Matrix &source,
                              Range rows, Range slice, const Block &block,
                              Index place) {
  // Rows past the end compute the last one again.
  auto offsetOf = [&](Index row) {
    return row.is(0) || isMultiple(extents.rows, height)
               ? row
               : min(row, rows.count - 1);
  };
  SmallVector<Pointer> sources;
  for (int64_t row : llvm::seq(height))
    sources.push_back(source.from(offsetOf(row), 0).first);
  auto waiting = [&](size_t sum) {
    return partialSums + (place + int64_t(sum) * lanes);
  };
  e.when(hasSlices ? slice.first < 1 : 0, [&] {
    Value zero = e.zero(tiler.sumType, lanes);
    for (size_t number : llvm::seq(height * width / lanes))
      e.store(zero, waiting(number), lanes);
  });
  Values sums = tiler.multiply(sources, block, 0,
                               {{slice.count, source.columnStride, 1}});
  Index isLast = 1;
  if (hasSlices) {
    isLast = e.index(extents.steps) <= slice.first + depth;
    for (auto [number, sum] : llvm::enumerate(sums))
      sum = e.add(sum, e.load(waiting(number), lanes));
  }
  e.when(
      isLast,
      [&] {
        tiler.store(
            sums, block, [&](Index row, Index column, Lanes active, Value sum) {
              Index number = rows.first + offsetOf(row);
              kernel.finish(
                  {coordinates(matrix, number, block.first + column), active},
                  sum);
            });
      },
      [&] {
        for (auto [number, sum] : llvm::enumerate(sums))
          e.store(sum, waiting(number), lanes);
      });
}

} // namespace fusec::codegen
