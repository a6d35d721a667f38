// The forward graph of each operator.
#pragma once

#include "Arguments.h"

namespace fusec::ops {

/// In the order of the enum Activation.
constexpr StringRef Activations[] = {"linear",    "relu",    "relu6", "elu",
                                     "leakyrelu", "sigmoid", "prelu"};

struct Forward {
  Value y;
  /// What the activation reads, channels-last. Null if there is no activation.
  Value preActivation;
};

Forward buildOperator(StringRef name, Arguments &call);

} // namespace fusec::ops
