// What a reshape does to axes, and how one passes through a slice.
#pragma once

#include "fusec/Graph/Builder.h"

namespace fusec {

using Axes = SmallVector<int64_t>;

/// Axes of two shapes that hold the same elements. None has an extent of 1.
struct AxisGroup {
  Axes from, to;
};

/// The finest groups that a reshape keeps apart; none if that is unknown.
SmallVector<AxisGroup> groupAxes(ArrayRef<Dim> from, ArrayRef<Dim> to);

/// `source` with `shape`. A reshape of a view takes a copy, so a slice becomes
/// a slice of a reshape where it can.
Value reshapeSlice(GraphBuilder &builder, Value source, ArrayRef<Dim> shape);

} // namespace fusec
