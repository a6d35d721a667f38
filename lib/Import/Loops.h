// Builds a loop from a function that builds one iteration.
#pragma once

#include "Node.h"

namespace fusec::importer {

/// The limit of a loop that has none: no run lasts so long.
constexpr int64_t Endless = int64_t(1) << 48;

struct Iteration {
  /// The values for the next iteration, and those to collect from each.
  SmallVector<Value> carried, stacked;
  /// A bool scalar, or null for true.
  Value goesOn;
};

struct Loop {
  /// The most iterations. It is not negative.
  Dim limit;
  /// Whether there is a first iteration: a bool scalar, or null for true.
  Value starts;
  SmallVector<Value> initial;
  /// The carried values that the body only concatenates with one more piece.
  SmallVector<size_t> appended = {};
};

using LoopBody = function_ref<Iteration(Dim step, ArrayRef<Value> carried)>;

/// Returns the last carried values, and each stacked one with a new first axis
/// for the iterations that ran. After the first iteration a carried value keeps
/// its number of axes. `body` may be called several times.
Iteration buildLoop(Node &n, const Loop &loop, LoopBody body);

} // namespace fusec::importer
