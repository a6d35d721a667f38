// Reverse-mode differentiation of a graph of primitives. What it adds is made
// of the same primitives, and so can be differentiated again.
#pragma once

#include "fusec/Graph/Builder.h"

#include "llvm/Support/Error.h"

namespace fusec {

/// The gradient of some loss with respect to `value`, of the same type.
struct Seed {
  Value value, gradient;
};

/// Builds that loss's gradient with respect to each of `inputs`, at the
/// builder's position in their block. An error names the node without a rule.
llvm::Expected<SmallVector<Value>>
backpropagate(GraphBuilder &builder, ArrayRef<Seed> seeds, ValueRange inputs);

/// What the pass `fc-gradient` does, with an error worded for the user.
llvm::Error addGradients(func::FuncOp model);

} // namespace fusec
