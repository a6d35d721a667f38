// A convolution, correlation or contraction as a set of matrix products.
#pragma once

#include "../Common/Phases.h"
#include "Slices.h"

namespace fusec::codegen {

/// Finds the elements of one of the products.
class MatrixIndexer {
public:
  MatrixIndexer(const Kernel &kernel, BlockAttr tile, Index number);

  /// Their row `i` is row `rowAt(i)` of the product, or column `columnAt(i)`.
  Operand pixels(const std::function<Index(Index)> &rowAt) const;
  Operand weights(const std::function<Index(Index)> &columnAt) const;

  /// Where a sum goes in the kernel's domain, and whether it exists. If not,
  /// the place is some other sum's.
  Operand::Place result(Index row, Index column) const;

private:
  Index hasRow(Index row) const;
  Index hasColumn(Index column) const;
  Index hasStep(Index k, Dim depth) const;
  /// The parts of a convolution's source position that come from a pixel of
  /// its result, and from a tap and a channel.
  Operand::Place atPixel(Indices pixel, Index exists) const;
  Operand::Place atTap(Indices tap, Index exists) const;

  const Kernel &kernel;
  Emitter &e;
  BlockAttr tile;
  Matrices matrices;
  /// For a correlation, those of the convolution that it belongs to.
  Window window;
  SmallVector<PhasedAxis, 3> axes;
  bool isCorrelation;
  /// The group and the phases, or the batch.
  Indices outer;
};

} // namespace fusec::codegen
