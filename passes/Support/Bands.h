#pragma once

#include "fusec/Graph/Ops.h"

namespace fusec {

/// The results that share one pass of a product's weights. A schedule that
/// computes several lines at once has square patches as its rows.
inline int64_t pixelsPerBand(ScheduleAttr schedule) {
  int64_t side = std::max<int64_t>(schedule.getLinesAtOnce(), 1);
  return schedule.getKnobs().band * side * side;
}

} // namespace fusec
