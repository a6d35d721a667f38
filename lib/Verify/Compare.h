// Whether two tensors agree.
#pragma once

#include "fusec/Graph/HostTensor.h"

namespace fusec::verification {

/// The positions from `start` up to `end` on one axis.
struct Span {
  int64_t start, end;
};

struct Comparison {
  /// Where they first differ, with both values, or "" if they agree.
  std::string difference;
  /// Among floats, and relative to the largest finite magnitude.
  double largestError = 0;
};

/// Integers must be equal, and floats within `tolerance`. A `box` limits the
/// comparison to one span for each axis. Only the number of the elements of
/// `actual` matters, not their shape.
Comparison compare(const HostTensor &actual, const HostTensor &expected,
                   double tolerance, ArrayRef<Span> box = {});

} // namespace fusec::verification
