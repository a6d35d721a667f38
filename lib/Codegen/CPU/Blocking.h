// Products whose operands both change from run to run.
//
// A task takes a band of the result's rows and a group of its blocks of
// columns, and goes through the reduction a slice at a time. It packs the right
// operand's slice into panels, which stay in cache while the band's tiles pass
// over them, a strip at a time. Between slices, sums wait in scratch.
//
// Slices are the same for any number of tasks, and so are the results.
#pragma once

#include "Staging.h"
#include "Tile.h"

namespace fusec::codegen {

struct Range {
  Index first, count;
};

class BlockedProduct {
public:
  /// A `batch` of products of `rows` by `steps` by `columns`.
  struct Extents {
    Shape batch;
    Dim rows, steps, columns;
  };

  BlockedProduct(const Kernel &kernel, const Extents &extents, TileAttr tile,
                 int64_t band, BlockingAttr blocking);
  virtual ~BlockedProduct() = default;
  /// Returns the bytes of scratch that one call needs.
  Dim emit(const Task &task);

protected:
  /// The left operand's `rows` by `steps`, as the tiles' type: where they are,
  /// or else staged in `strip`.
  virtual Matrix left(const Indices &matrix, Range rows, Range steps) = 0;
  /// Covers the right operand's `steps` with `body(rows, their steps)`.
  virtual void forEachRight(const Indices &matrix, Range steps,
                            function_ref<void(const Matrix &, Range)> body) = 0;
  virtual Indices coordinates(const Indices &matrix, Index row,
                              Index column) = 0;

  const Kernel &kernel;
  Emitter &e;
  const Extents extents;
  const int64_t lanes, height, width, depth;
  /// `strip` has room for `depth` rows of this length, or for the transpose.
  const int64_t stripPitch;
  Pointer strip;
  const Tiler tiler;
  const BlockingAttr blocking;

private:
  /// A spare cache line keeps the panels from sharing cache sets.
  int64_t panelStride() const {
    return depth * width + Cpu::CacheLineBytes / byteWidth(tiler.rightType);
  }

  void emitGroup(const Indices &matrix, Range band, Range blocks);
  /// `body(block with its panel, number within the group)`.
  void forEachBlock(Range blocks,
                    function_ref<void(const Block &, Index)> body);
  void pack(const Indices &matrix, Range slice, Range blocks);
  /// The first `height` of `rows`, whose sums wait `place` into `partialSums`.
  void emitTile(const Indices &matrix, const Matrix &source, Range rows,
                Range slice, const Block &block, Index place);

  const int64_t bandTiles;
  const bool hasSlices;
  Dim sumsPerRow;
  /// [block, depth, width], and [tile, block, the tile's sums].
  Pointer panels, partialSums;
};

} // namespace fusec::codegen
