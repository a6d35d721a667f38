// Whether two tensors agree.
#pragma once

#include "fusec/Graph/HostTensor.h"

namespace fusec::verification {

/// The positions from `start` up to `end` on one axis.
struct Span {
  int64_t start, end;
};

struct Tolerance {
  /// Of a float, relative to the largest finite magnitude.
  double error;
  /// Whether that also goes for integers, which otherwise must be equal.
  bool coversIntegers = false;
  /// The share of the values that may be any other number, rounded up.
  double strays = 0;
  /// By how much an integer may differ before the above applies.
  double slack = 0;

  /// The same for an image, whose floats may round to the next level.
  Tolerance forPixels() const { return {error, true, strays, 1}; }
};

struct Comparison {
  /// Where they first differ, with both values, or "" if they agree.
  std::string difference;
  /// Where the tolerance applies, and relative to the largest finite magnitude.
  double largestError = 0;
};

/// A `box` limits the comparison to one span for each axis. Only the number of
/// the elements of `actual` matters, not their shape.
Comparison compare(const HostTensor &actual, const HostTensor &expected,
                   Tolerance tolerance, ArrayRef<Span> box = {});

} // namespace fusec::verification
