#ifndef FUSEC_RUNTIME_PLACEMENT_H
#define FUSEC_RUNTIME_PLACEMENT_H

#include "Model.h"

namespace fusec {

/// Chooses a context's device and variant, and keeps the reason.
class Placement {
public:
  /// `request` is a FusecContextOptions::device.
  FusecStatus choose(const FusecModel &model, const char *request,
                     FusecError *error);

  const FusecPlacement &summary() const { return view; }

  const FusecVariant *variant = nullptr;
  const cuda::Program *program = nullptr; ///< Null on the CPU.

private:
  FusecStatus takeCpu(const FusecModel &model, FusecError *error);
  FusecStatus takeGpu(const FusecModel &model, int64_t index);

  FusecPlacement view = {};
  FusecError device = {}, reason = {}; ///< As buffers for text.
};

} // namespace fusec

#endif // FUSEC_RUNTIME_PLACEMENT_H
