// Functions as plain arithmetic.
#pragma once

#include "fusec/Graph/Ops.h"

namespace fusec::codegen {

/// Rewrites atan, log1p, and exp and erf in single precision. Without a C
/// library it rewrites all functions, but for log and tanh in single precision.
void expandFunctions(ModuleOp module, bool hasLibrary);

} // namespace fusec::codegen
