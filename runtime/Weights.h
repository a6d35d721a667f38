#ifndef FUSEC_RUNTIME_WEIGHTS_H
#define FUSEC_RUNTIME_WEIGHTS_H

#include "Arena.h"
#include "fusec/runtime.h"

#include <span>

namespace fusec {

/// A variant's weights as its `run` takes them: in the artifact, or packed.
class Weights {
public:
  FusecStatus init(const FusecVariant &variant, FusecError *error);

  std::span<const std::byte> bytes() const { return view; }

private:
  std::span<const std::byte> view;
  Arena packed;
};

} // namespace fusec

#endif // FUSEC_RUNTIME_WEIGHTS_H
