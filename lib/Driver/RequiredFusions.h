// The check behind --require-fused.
#pragma once

#include "fusec/Driver/Report.h"

namespace fusec {

/// Fails unless `model`, as imported, has a node of each of these `types`.
llvm::Error requirePresent(func::FuncOp model, ArrayRef<std::string> types);

/// Fails if a node of one of these `types` is in a kernel that has no anchor,
/// and so makes a pass over memory for elementwise work alone.
llvm::Error requireFused(const VariantReport &variant,
                         ArrayRef<std::string> types);

} // namespace fusec
