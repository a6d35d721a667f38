// A convolution, correlation or contraction as a set of matrix products, none
// of whose matrices exists in memory as such.
#pragma once

#include "../Common/Kernel.h"
#include "../Common/Phases.h"

namespace fusec::codegen {

/// An element of a matrix, which is zero unless it `exists`.
struct Element {
  Pointer address;
  Index exists;
  /// Its position, if it has to be decoded from the left operand's image.
  Indices inImage;
};

/// Finds the elements of one of the products.
class MatrixIndexer {
public:
  MatrixIndexer(const Kernel &kernel, const Matrices &matrices, Index number);

  Element pixel(Index row, Index k) const;
  Element weight(Index column, Index k) const;
  /// Whether `width` elements from a multiple of `width` along the depth are
  /// always one aligned vector that exists as a whole or not at all.
  bool pixelsAreVectors(int64_t width) const;
  bool weightsAreVectors(int64_t width) const;
  /// Whether neighbouring rows of pixels are nearer than neighbouring channels.
  bool pixelsArePlanar() const;
  bool weightsArePlanar() const { return bool(correlation); }

  /// Where a sum goes in the kernel's domain, and whether its row exists.
  std::pair<Indices, Index> result(Index row, Index column) const;

private:
  Element left(const Indices &at, Index exists) const;
  Element tapped(Indices tap, Indices pixel, Index exists) const;

  const Kernel &kernel;
  Emitter &e;
  const Matrices &matrices;
  /// Only for a convolution.
  SmallVector<PhasedAxis, 3> axes;
  bool isTransposed = false;
  /// The anchor, if it is one.
  CorrelateOp correlation;
  Shape source, weights;
  /// The group and the phases, or the batch.
  Indices outer;
};

} // namespace fusec::codegen
