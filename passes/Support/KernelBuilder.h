// Wraps primitives in an fc.fused.
#pragma once

#include "fusec/Graph/Builder.h"

namespace fusec {

/// `Scatter` absorbs even those that make an anchor store its lanes one by one.
enum class Views : uint8_t { Leave, Absorb, Scatter };

/// Whether a gather reads its source's channels so often, and through such a
/// view, that they are best copied next to each other first.
bool readsCopy(GatherOp op);

/// Replaces `ops`, computations in dependency order, by one kernel before
/// `position`. Neighbouring maps of one shape become one map.
FusedOp buildKernel(ArrayRef<Operation *> ops, Operation *position,
                    Views views);

/// A kernel before `position` that writes out `value`, through its view if it
/// is one.
FusedOp buildCopy(Value value, Operation *position);

/// Has the kernel of `result` write `value`, of its body: instead of that if
/// `replaces`, or else as well. Returns that result, perhaps of a new kernel.
Value addResult(OpResult result, Value value, bool replaces);

/// Has `reader` compute what only it read from `producer`, which is erased.
void moveInto(FusedOp producer, FusedOp reader);

} // namespace fusec
