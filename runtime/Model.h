#ifndef FUSEC_RUNTIME_MODEL_H
#define FUSEC_RUNTIME_MODEL_H

#include "CudaProgram.h"
#include "Failure.h"
#include "Library.h"
#include "Memory.h"
#include "Weights.h"

#include <span>

struct FusecModel {
  fusec::Library file; ///< Not open for a linked-in artifact.
  const FusecArtifact *artifact = nullptr;
  /// The best that this machine's CPU can run, or null.
  const FusecVariant *cpuVariant = nullptr;
  std::span<const std::byte> cpuCode; ///< The segment with its kernels.
  fusec::Weights cpuWeights;
  bool hasGpuCode = false;
  /// The one part that changes, under its own lock.
  mutable fusec::cuda::Programs programs;
  /// For each axis of each input in turn: its symbol's index, or -1 if fixed.
  fusec::Array<int64_t> axisSymbols;
};

namespace fusec {

/// Whether the struct's writer knew `field`. sizeof won't do: structs grow.
template <typename S, typename F>
bool reaches(const S &record, const F &field) {
  return record.struct_size >= reinterpret_cast<const char *>(&field + 1) -
                                   reinterpret_cast<const char *>(&record);
}

inline int64_t blockCount(const FusecVariant &variant) {
  return reaches(variant, variant.block_count) ? variant.block_count : 0;
}

inline bool isRandom(const FusecVariant &variant) {
  return reaches(variant, variant.is_random) && variant.is_random;
}

inline int64_t totalRank(const FusecTensorInfo *const *tensors, int64_t count) {
  int64_t total = 0;
  for (int64_t index = 0; index < count; ++index)
    total += tensors[index]->rank;
  return total;
}

/// Says that the artifact has no code for `what`, which is a `processor`.
FusecStatus explainNoVariant(Failure message, const FusecArtifact &artifact,
                             const char *what, const char *processor);

} // namespace fusec

#endif // FUSEC_RUNTIME_MODEL_H
