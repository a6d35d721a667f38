#ifndef FUSEC_RUNTIME_CUDAPROGRAM_H
#define FUSEC_RUNTIME_CUDAPROGRAM_H

#include "CudaDriver.h"
#include "Lock.h"
#include "Memory.h"

namespace fusec::cuda {

/// 80 for "sm_80", and 0 for any variant that is not for such a GPU.
int capabilityNeeded(const FusecVariant &variant);

/// A model's kernels and weights on one card. It does not change once loaded.
struct Program {
  ~Program();
  FusecStatus load(const Card &card, const FusecVariant &variant,
                   FusecError *error);
  unsigned sharedBytes(int64_t kernel) const;
  bool launch(Calls &call, int64_t kernel, unsigned blocks, unsigned threads,
              Handle stream, void **parameters) const;

  Card card = {};
  const FusecVariant *variant = nullptr;
  Handle context = nullptr;
  Handle module = nullptr;
  Array<Handle> kernels;
  void *weights = nullptr;
  Handle uploads = nullptr; ///< The stream that brought the weights.
  Owned<Program> next;
};

/// A model's programs: at most one for each card, shared by its contexts.
class Programs {
public:
  FusecStatus findOrLoad(const Card &card, const FusecVariant &variant,
                         const Program *&result, FusecError *error);

private:
  Mutex mutex = 0;
  Owned<Program> first;
};

} // namespace fusec::cuda

#endif // FUSEC_RUNTIME_CUDAPROGRAM_H
