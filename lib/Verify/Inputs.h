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

/// Checks the given arrays, and draws the others until the interpreter accepts
/// them all. Sets `outputs` to what it then gives.
llvm::Expected<Inputs> findInputs(func::FuncOp model,
                                  const VerifyOptions &settings,
                                  SmallVector<HostTensor> &outputs);

llvm::Expected<SmallVector<HostTensor>>
interpret(func::FuncOp model, const Inputs &inputs, Substitute substitute = {});

} // namespace fusec::verification
