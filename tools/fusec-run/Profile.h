#ifndef FUSEC_TOOLS_RUN_PROFILE_H
#define FUSEC_TOOLS_RUN_PROFILE_H

#include "fusec/runtime.h"

#include <map>
#include <span>
#include <string>
#include <vector>

namespace fusec {

/// The shape that each step with a symbolic one last had, by its index.
using StepShapes = std::map<int64_t, std::string>;
/// The steps of one run, in order.
using Timeline = std::vector<FusecStep>;

/// Prints a table of each step's tenth percentile over `runs`, which all have
/// the same steps. Noise only ever adds time, so a low quantile is steadiest.
void printProfile(std::span<const Timeline> timelines,
                  const StepShapes &shapes);

/// The run whose total time is at the tenth percentile.
const Timeline &typicalRun(std::span<const Timeline> runs);

} // namespace fusec

#endif // FUSEC_TOOLS_RUN_PROFILE_H
