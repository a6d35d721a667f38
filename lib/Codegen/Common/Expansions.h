// Functions that a GPU has no library for, and MLIR no polynomial.
#pragma once

#include "fusec/Graph/Ops.h"

namespace fusec::codegen {

/// Rewrites atan into arithmetic. Without a C library it rewrites all other
/// functions too, but for exp, log, tanh and erf in single precision.
void expandFunctions(ModuleOp module, bool hasLibrary);

} // namespace fusec::codegen
