// Sizes at which to weigh a decision whose extents are symbolic.
#pragma once

#include "fusec/Graph/Ranges.h"

namespace fusec {

/// The side of a video frame, for the choices that matter only on large inputs.
constexpr double FrameExtent = 2048;

/// So few that vectors along them would be mostly empty on any processor.
constexpr int64_t FewChannels = 4;

/// Gives each varying factor of an extent a wanted value, or the nearest one in
/// its range. `samples/320` is one factor, so it is as long as `samples` is.
class Sizes {
public:
  /// Enough for the ends of an axis not to matter.
  static constexpr int64_t Long = 256;

  explicit Sizes(Operation *op, int64_t extent = Long, int64_t batch = Long)
      : ranges(op), extent(extent), batch(batch) {}

  /// At least 1.
  int64_t of(Dim dim) const { return nearest(dim, extent); }
  /// Their product.
  int64_t of(ArrayRef<Dim> dims) const {
    Dim total = 1;
    for (Dim dim : dims)
      total = total * of(dim);
    return std::min(total.constant(), Most);
  }
  /// The rows of one product. If they have several axes, the first is a batch.
  int64_t rowsOf(const Matrices &matrices) const {
    return ofBatched(matrices.rowAxes);
  }
  int64_t ofBatched(ArrayRef<Dim> axes) const {
    return axes.size() > 1 ? of({ofBatch(axes[0]), of(axes.drop_front())})
                           : of(axes);
  }
  int64_t ofBatch(Dim dim) const { return nearest(dim, batch); }

private:
  /// So that a few of them multiply without overflow.
  static constexpr int64_t Most = int64_t(1) << 36;

  double fit(Dim dim, double value) const {
    auto [low, high] = ranges.of(dim);
    return std::min(std::max(value, low), high);
  }

  int64_t nearest(Dim dim, int64_t wanted) const {
    auto total = double(dim.constantTerm());
    for (const Term &term : dim.terms()) {
      auto value = double(term.coefficient);
      for (const Atom *atom : term.factors)
        value *= fit(Dim::sum(0, {{1, {atom}}}), double(wanted));
      total += value;
    }
    // The parts of `T - T/2` would cancel.
    return int64_t(
        std::clamp<double>(fit(dim, std::max<double>(total, wanted)), 1, Most));
  }

  Ranges ranges;
  int64_t extent, batch;
};

} // namespace fusec
