// Compiles a call on first use, keeps it for the process, and runs it.
#pragma once

#include "fusec/Ops/Ops.h"
#include "fusec/runtime.h"

#include "llvm/ADT/ArrayRef.h"

#include <stdexcept>

namespace fusec::ops {

struct NamedOutput {
  const char *name;
  const Output &tensor;
};

template <typename Pointer>
void requireData(const std::string &name, const Tensor<Pointer> &tensor) {
  if (!tensor.data && !llvm::is_contained(tensor.shape, 0))
    throw std::invalid_argument(name + " has no data");
}

/// `description` is as buildCall takes it.
void runCached(const std::string &description, const Execution &execution,
               llvm::ArrayRef<FusecTensor> inputs,
               llvm::ArrayRef<NamedOutput> outputs);

} // namespace fusec::ops
