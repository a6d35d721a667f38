// A tensor in memory as a kernel sees it: strided, and perhaps padded.
#pragma once

#include "Emitter.h"

#include "fusec/Graph/Addressing.h"

namespace fusec::codegen {

/// One element of a tensor, or a vector of them along one axis.
struct Position {
  Indices coordinates;
  Lanes lanes;
  /// How many axes come after that of the lanes.
  size_t trailing = 0;

  size_t laneAxis() const { return coordinates.size() - 1 - trailing; }
};

class Access : public Strided {
public:
  /// `first` is where the buffer's tensor would start if it were whole.
  Access(Emitter &e, const Strided &layout, Value first);

  Dim stride(size_t axis) const { return strides[axis]; }
  /// In elements, from the first.
  Index distance(ArrayRef<Index> coordinates) const;
  Pointer at(ArrayRef<Index> coordinates) const {
    return base + distance(coordinates);
  }
  Value load(const Position &position) const;
  void store(Value value, const Position &position) const;
  /// Where the first lane of `position` is, and how far apart the lanes are.
  Pointer locate(const Position &position) const;
  Index laneStride(const Position &position) const;

private:
  /// For a position that has no lane in the padding.
  Value loadInside(const Position &position) const;
  Value loadPadded(const Position &position) const;
  /// In an image.
  Value decode(const Position &position) const;
  void encode(Value value, const Position &position) const;

  Emitter *e;
  Pointer base;
};

} // namespace fusec::codegen
