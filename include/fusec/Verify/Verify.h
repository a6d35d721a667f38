// Runs a compiled model beside the reference interpreter.
#pragma once

#include "fusec/Driver/Compile.h"

namespace fusec {

struct VerifyOptions {
  /// An input without a name is the first that has no other array.
  std::vector<std::pair<std::string, HostArray>> inputs;
  /// For the other inputs, which are drawn at random.
  std::map<std::string, int64_t> sizes;
  uint64_t seed = 0;
  /// The largest error, relative to a tensor's largest magnitude. By default it
  /// follows from the narrowest floating-point type in use.
  std::optional<double> tolerance;
};

/// Checks each variant that this machine can run, and warns of the others.
/// Returns a few lines on what agreed. The error for a mismatch names the first
/// kernel, or else the pass, that is at fault.
llvm::Expected<std::string> verifyModel(CompileOptions options,
                                        const VerifyOptions &settings);

} // namespace fusec
