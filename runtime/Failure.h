#ifndef FUSEC_RUNTIME_FAILURE_H
#define FUSEC_RUNTIME_FAILURE_H

#include "fusec/runtime.h"

#include <concepts>

namespace fusec {

/// Builds a message in the caller's FusecError, without allocating:
///   return Failure(error, FUSEC_BAD_INPUT) << "input " << index << " ...";
class Failure {
public:
  Failure(FusecError *error, FusecStatus status);

  Failure &operator<<(const char *text);
  Failure &operator<<(std::integral auto value) { return number(value); }
  /// As in float32[1,3,8,8].
  Failure &operator<<(const FusecTensor &tensor);
  /// As in float32[batch,3,8,8].
  Failure &operator<<(const FusecTensorInfo &info);

  operator FusecStatus() const { return status; }

private:
  Failure &number(int64_t value);

  FusecError *error;
  FusecStatus status;
  size_t length = 0;
};

inline FusecStatus outOfMemory(FusecError *error) {
  return Failure(error, FUSEC_NO_RESOURCES) << "out of memory";
}

} // namespace fusec

#endif // FUSEC_RUNTIME_FAILURE_H
