// The inputs on which a model is verified.
#pragma once

#include "fusec/Reference/Interpreter.h"
#include "fusec/Verify/Verify.h"

namespace fusec::verification {

struct Inputs {
  /// In the model's order.
  std::vector<HostArray> arrays;
  Symbols symbols;
  /// For example `'x' float32[2,3] (seed 0), 'mask' bool[2] (given)`.
  std::string description;

  /// Null where `dim` has a symbol that only a run decides.
  std::optional<int64_t> resolve(Dim dim) const;
};

/// Checks the given arrays, chooses sizes that pass the model's guards for the
/// symbols that are still open, and draws the other arrays.
llvm::Expected<Inputs> gatherInputs(func::FuncOp model,
                                    const VerifyOptions &settings);

llvm::Expected<SmallVector<HostTensor>> interpret(func::FuncOp model,
                                                  const Inputs &inputs);

} // namespace fusec::verification
