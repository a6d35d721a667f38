// Copies parts of tensors into scratch, in the order and type that tiles read.
#pragma once

#include "../Common/Scalars.h"

namespace fusec::codegen {

/// Elements in memory, with any strides.
struct Matrix {
  Pointer first;
  Index rowStride, columnStride;

  Matrix from(Index row, Index column) const {
    Pointer line = first + row * rowStride;
    return {line + column * columnStride, rowStride, columnStride};
  }
};

// These convert as loadFactors does, with its `zero`. Their `lanes` are those
// of a vector of sums.

/// Copies `count` neighbouring elements.
void stageRun(Emitter &e, Pointer from, Index count, Pointer to, int64_t lanes,
              Pointer zero = {});

/// Copies `rows` by `columns` elements to rows that start `pitch` apart. It
/// writes whole vectors of `lanes`, so each row spills up to the end of one.
void stageRows(Emitter &e, const Matrix &from, Index rows, Index columns,
               Pointer to, Index pitch, int64_t lanes, Pointer zero = {});

/// Position `i` of the copy's `extent` is position `first + i*step` of the
/// source's `available`.
struct StagedAxis {
  Index extent, first, available;
  Dim stride, sourceStride;
  /// Whether the copy holds exactly the source's positions.
  bool isWhole = false;
  int64_t step = 1;

  /// The positions of the copy that the source has: [first, second).
  std::pair<Index, Index> present() const;
};

/// Copies a box, with padding where it overhangs. `axes` are in the copy's
/// order, which is dense, except that the last axis may be padded to whole
/// vectors.
void stage(Emitter &e, ArrayRef<StagedAxis> axes, Pointer to, Pointer from,
           int64_t lanes, Pointer zero = {});

/// Reads at the source's positions along the copy's axes. The lanes run along
/// the last.
using Loader = function_ref<Value(const Indices &, Lanes)>;
/// The same copy, from a source that has to be decoded. Its padding is what
/// `combiner` ignores.
void stage(Emitter &e, ArrayRef<StagedAxis> axes, Pointer to, int64_t lanes,
           Loader load, Combiner combiner = Combiner::Add);

} // namespace fusec::codegen
