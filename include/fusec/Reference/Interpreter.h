// Each primitive as plain loops, accumulating in double: the tests' oracle and
// the constant folder. It shares no code with the emitters.
#pragma once

#include "fusec/Graph/HostTensor.h"

#include "llvm/ADT/StringMap.h"
#include "llvm/Support/Error.h"

namespace fusec {

using Symbols = llvm::StringMap<int64_t>;

/// Runs one primitive. Fails on an index that is out of range.
llvm::Expected<SmallVector<HostTensor>> evaluate(Operation *op,
                                                 ArrayRef<HostTensor> operands,
                                                 const Symbols &symbols = {});

/// What ops read for a value, given what was computed for it.
using Substitute = function_ref<HostTensor(Value, const HostTensor &)>;

/// Runs a model that has not been fused. Also fails on inputs that don't fit.
/// It draws random numbers as for a seed of 0. `substitute` sees only the
/// operands of the model's own ops, and so not its outputs.
llvm::Expected<SmallVector<HostTensor>> interpret(func::FuncOp model,
                                                  ArrayRef<HostTensor> inputs,
                                                  Substitute substitute = {});

/// Whether `op` is a primitive that mentions no symbol, and so can be evaluated
/// once its operands are known.
bool isEvaluable(Operation *op);

/// Replaces kernels that have no schedule yet, and merges, with the primitives
/// that they stand for. What was stored in half precision is still rounded.
void dissolveKernels(func::FuncOp model);

} // namespace fusec
