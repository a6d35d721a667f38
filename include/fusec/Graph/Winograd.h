// Winograd's F(m, 3): m outputs of a 3-tap filter from m + 2 products. It
// evaluates polynomials at 0, at pairs of points +p and -p, and at infinity, in
// that order. Weights are transformed by a pass, and pixels by an emitter.
#pragma once

#include "fusec/Graph/Ops.h"

#include <numbers>

namespace fusec {

struct Winograd {
  /// `size` is 2 or 4.
  explicit Winograd(int64_t size) : pairs{1} {
    // Points whose product is 1 lose much less precision than 1 and 2.
    if (size == 4)
      pairs = {1 / std::numbers::sqrt2, std::numbers::sqrt2};
  }

  int64_t outputs() const { return 2 * int64_t(pairs.size()); }
  int64_t inputs() const { return outputs() + 2; }
  int64_t points() const { return inputs() * inputs(); }
  /// Along an axis of `extent` outputs. Those of a dilation interleave.
  template <typename T> T patches(T extent, int64_t dilation) const {
    return ceilDiv(extent, outputs() * dilation) * dilation;
  }

  SmallVector<double, 2> pairs;
};

} // namespace fusec
