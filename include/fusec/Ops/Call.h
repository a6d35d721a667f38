// The graph of one operator, from a description of a call. C++ (ops.h) and
// Python (`fusec --op`) both write one, and so share its graph and its checks.
#pragma once

#include "fusec/Graph/Ops.h"

#include "llvm/Support/Error.h"

namespace fusec {

/// `call` is a JSON object:
///
///     {"operator": "conv2d",
///      "tensors": [{"name": "x", "type": "float32", "shape": [1, 8, 8, 3]},
///                  {"name": "filter", ...}, {"name": "dy", ...}],
///      "options": {"strides": 2, "padding": "SAME"},
///      "gradients": [{"seeds": [["y", "dy"]], "inputs": ["x", "filter"]}]}
///
/// The tensors are the model's inputs, in order, and its output is `y`. With
/// the option `keep_pre_activation`, a second one is `pre_activation`.
///
/// Each of `gradients` replaces the outputs by a loss's gradients with respect
/// to `inputs`, under their names. `seeds` pairs outputs with the tensors that
/// hold their gradients. The first reads a tensor `pre_activation`, if there is
/// one, instead of computing it again.
///
/// An error names the argument at fault.
llvm::Expected<OwningOpRef<ModuleOp>> buildCall(MLIRContext &context,
                                                StringRef call);

} // namespace fusec
