// A tensor in memory as a kernel sees it: strided, and perhaps padded.
#pragma once

#include "Emitter.h"

namespace fusec::codegen {

/// One element of a tensor, or a vector of them along one axis.
struct Position {
  Indices coordinates;
  Lanes lanes;
  /// How many axes come after that of the lanes.
  size_t trailing = 0;

  size_t laneAxis() const { return coordinates.size() - 1 - trailing; }
};

class Access {
public:
  /// A dense, row-major `tensor`, whose elements are in memory as `stored`.
  Access(Emitter &e, Value address, Type tensor, Type stored);
  /// What `view` shows of this tensor.
  Access viewed(ViewOp view) const;
  /// The source of `view`, which transposes or pads, and whose result this is.
  Access unviewed(ViewOp view) const;

  /// An axis of extent 1 has stride 0, so it broadcasts.
  Dim stride(size_t axis) const { return strides[axis]; }
  Pointer at(ArrayRef<Index> coordinates) const;
  /// Whether vectors of `width` that start at a multiple of `width` on the last
  /// axis are contiguous, and aligned to their size or to the tensor's.
  bool alignsVectors(int64_t width) const;
  Value load(const Position &position) const;
  void store(Value value, const Position &position) const;

  /// Whether going past the end of `inner`, which has `extent` positions, is
  /// the same as moving on along `outer`.
  bool runsOn(size_t outer, size_t inner, Dim extent) const;

private:
  /// Position `i` of `axis` exists if 0 <= start + step*i < extent.
  struct Bound {
    size_t axis;
    Dim start;
    int64_t step;
    Dim extent;
  };
  Value loadPadded(const Position &position) const;
  Index laneStride(const Position &position) const;
  Pointer locate(const Position &position) const;

  Emitter *e;
  Type element;
  Pointer base;
  /// How far `base` is from the tensor's start.
  Dim offset;
  Shape strides;
  SmallVector<Bound, 2> bounds;
  TypedAttr fill;
};

/// Row-major, with 0 for an axis of extent 1.
Shape stridesOf(ArrayRef<Dim> shape);

} // namespace fusec::codegen
