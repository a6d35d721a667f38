// Functions as plain arithmetic.
#pragma once

#include "fusec/Graph/Ops.h"

namespace fusec::codegen {

/// Rewrites atan, expm1, log1p, and exp and erf in single precision. Without a
/// C library it rewrites all functions, but for single-precision log and tanh.
void expandFunctions(ModuleOp module, bool hasLibrary);

} // namespace fusec::codegen
