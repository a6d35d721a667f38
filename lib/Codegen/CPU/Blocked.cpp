#include "Blocked.h"

namespace fusec::codegen {

/// Calls `body` for each piece of `whole`, of at most `length`.
static void forEachPiece(Emitter &e, Range whole, Index length,
                         function_ref<void(Range)> body) {
  bool isEven = whole.count.isConstant() && (whole.count % length).is(0);
  e.loop(0, whole.count, length, [&](Index at) {
    body({whole.first + at, isEven ? length : min(whole.count - at, length)});
  });
}

BlockedProduct::BlockedProduct(const Kernel &kernel, const Extents &extents)
    : kernel(kernel), e(kernel.e), extents(extents),
      lanes(kernel.schedule.getLanes()), height(kernel.schedule.getRows()),
      width(kernel.schedule.getColumns() * lanes),
      depth(kernel.schedule.getDepth()),
      stripPitch(roundUp(StripTiles * height, lanes).constant() + lanes),
      groupBlocks(std::max<int64_t>(GroupFloats / (depth * width), 1)),
      hasSlices(!provablyAtMost(extents.steps, depth)),
      tiler(kernel, 1, extents.steps, extents.columns) {}

Dim BlockedProduct::emit(const Task &task) {
  int64_t bandTiles = llvm::divideCeilSigned(kernel.schedule.getBand(), height);
  Dim group = min(tiler.blockCount(), groupBlocks), used;
  auto allocate = [&](Dim floats) {
    return task.scratch.as(e.getF32Type()) +
           e.index(std::exchange(used, used + floats));
  };
  panels = allocate(group * panelStride());
  strip = allocate(stripPitch * roundUp(depth, lanes));
  sumsPerRow = group * width;
  if (hasSlices)
    partialSums = allocate(min(ceilDiv(extents.rows, height), bandTiles) *
                           height * sumsPerRow);

  Index rows = e.index(extents.rows), tiles = ceilDiv(rows, height);
  Index blocks = e.index(tiler.blockCount());
  Index matrices = e.index(product(extents.batch));
  // Tasks that split the rows each pack all of the right operand, and those
  // that split the columns each read all of the left one.
  Index splitRows = matrices * blocks < task.parts * 4;
  Index multiple = select(splitRows, task.parts, 1);
  Index bands =
      min(ceilDiv(ceilDiv(tiles, bandTiles), multiple) * multiple, tiles);
  Indices pieces = e.indices(extents.batch);
  pieces.append({bands, blocks});
  auto [begin, end] = task.share(matrices * bands * blocks);
  e.forEachStretch(
      begin, end, pieces, [&](Indices matrix, Index first, Index last) {
        Index band = matrix.pop_back_val();
        Index top = tiles * band / bands * height;
        Index bottom = min(tiles * (band + 1) / bands * height, rows);
        forEachPiece(e, {first, last - first}, groupBlocks, [&](Range some) {
          emitGroup(matrix, {top, bottom - top}, some);
        });
      });
  return used * int64_t(sizeof(float));
}

void BlockedProduct::emitGroup(const Indices &matrix, Range band,
                               Range blocks) {
  Index steps = e.index(extents.steps);
  auto emitSlice = [&](Range slice) {
    pack(matrix, slice, blocks);
    forEachPiece(e, band, StripTiles * height, [&](Range rows) {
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
    tiler.withPanel(panel, blocks.first + number,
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
    // Memory is read fastest a few contiguous streams at a time.
    constexpr int64_t Streams = 8;
    if (source.columnStride.is(1))
      forEachPiece(e, {0, steps.count}, Streams, copy);
    else
      copy({0, steps.count});
  });
}

void BlockedProduct::emitTile(const Indices &matrix, const Matrix &source,
                              Range rows, Range slice, const Block &block,
                              Index place) {
  Indices offsets;
  SmallVector<Pointer> sources;
  for (int64_t row : llvm::seq(height)) {
    // Rows past the end compute the last one again.
    bool mayEnd = row > 0 && !isMultiple(extents.rows, height);
    offsets.push_back(mayEnd ? min(row, rows.count - 1) : row);
    sources.push_back(source.from(offsets.back(), 0).first);
  }
  auto waiting = [&](size_t sum) {
    return partialSums + (place + int64_t(sum) * lanes);
  };
  e.when(hasSlices ? slice.first < 1 : 0, [&] {
    Value zero = e.zero(e.getF32Type(), lanes);
    for (size_t number : llvm::seq(height * width / lanes))
      e.store(zero, waiting(number), lanes);
  });
  Values sums = tiler.multiply(sources, block, 0,
                               {{slice.count, source.columnStride, 1}});
  Index isLast = 1;
  if (hasSlices) {
    isLast = e.index(extents.steps) <= slice.first + depth;
    for (auto [number, sum] : llvm::enumerate(sums))
      sum = arith::AddFOp::create(e, sum, e.load(waiting(number), lanes));
  }
  e.when(
      isLast,
      [&] {
        tiler.store(
            sums, block,
            [&](size_t row, Index column, Lanes active, Value sum) {
              Index number = rows.first + offsets[row];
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
