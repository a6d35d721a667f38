// Wraps primitives in an fc.fused.
#pragma once

#include "fusec/Graph/Builder.h"

namespace fusec {

enum class Views : uint8_t { Leave, Absorb };

/// Replaces `ops`, anchors and maps in dependency order, by one kernel before
/// `position`. Neighbouring maps of one shape become one map.
FusedOp buildKernel(ArrayRef<Operation *> ops, Operation *position,
                    Views views);

/// A kernel before `position` that writes out `value`, through its view if it
/// is one.
FusedOp buildCopy(Value value, Operation *position);

/// Has the kernel of `result` write `value`, of its body: instead of that if
/// `replaces`, or else as well. Returns that result, perhaps of a new kernel.
Value addResult(OpResult result, Value value, bool replaces);

} // namespace fusec
