#pragma once

#include "fusec/Graph/Ops.h"

namespace fusec {

/// The results in one row of a product. A schedule that computes several lines
/// at once has square patches as its rows.
inline int64_t pixelsPerRow(ScheduleAttr schedule) {
  int64_t side = std::max<int64_t>(schedule.getLinesAtOnce(), 1);
  return side * side;
}

} // namespace fusec
