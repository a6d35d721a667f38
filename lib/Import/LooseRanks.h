// A Squeeze without axes removes each one of extent 1, which for a symbolic
// extent only a run knows. Often the rank that it leaves does not matter.
#pragma once

#include "Program.h"

namespace fusec::importer {

/// The results of such Squeezes, and of what passes those on, whose extra axes
/// of extent 1 would all end in Reshapes.
DenseSet<Slot> findLooseRanks(const Program &program);

} // namespace fusec::importer
