// The forward graph of each operator.
#pragma once

#include "Arguments.h"

namespace fusec::ops {

struct Forward {
  Value y;
  /// What the activation reads, channels-last. Null if there is no activation.
  Value preActivation;
};

Forward buildOperator(StringRef name, Arguments &call);

} // namespace fusec::ops
