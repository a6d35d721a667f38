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
  /// For each axis of each input and then each state: its symbol's index, or -1
  /// if it is fixed.
  fusec::Array<int64_t> axisSymbols;
  const int64_t *stateSymbols = nullptr; ///< Where the states' axes start.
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

/// Null for a variant that also neither takes counters nor reports its steps.
inline const int64_t *sharedBytesOf(const FusecVariant &variant) {
  return reaches(variant, variant.kernel_shared_bytes)
             ? variant.kernel_shared_bytes
             : nullptr;
}

inline bool kernelsOverlap(const FusecVariant &variant) {
  return reaches(variant, variant.kernels_overlap) && variant.kernels_overlap;
}

/// All but its times, from what FusecCall::after_step and step_shape give.
inline FusecStep describeStep(const FusecVariant &variant, int64_t index,
                              int64_t operations, int64_t bytes,
                              const int64_t *shape) {
  return {.index = index,
          .info = variant.steps[index],
          .operations = operations,
          .bytes = bytes,
          .rank = shape ? shape[0] : 0,
          .dims = shape ? shape + 1 : nullptr};
}

using Tensors = std::span<const FusecTensorInfo *const>;

inline Tensors inputsOf(const FusecArtifact &artifact) {
  return {artifact.inputs, static_cast<size_t>(artifact.input_count)};
}

inline Tensors outputsOf(const FusecArtifact &artifact) {
  return {artifact.outputs, static_cast<size_t>(artifact.output_count)};
}

inline Tensors statesOf(const FusecArtifact &artifact) {
  return reaches(artifact, artifact.states)
             ? Tensors(artifact.states, artifact.state_count)
             : Tensors();
}

/// The inputs and then the outputs are numbered together, as ports.
inline size_t portCount(const FusecArtifact &artifact) {
  return artifact.input_count + artifact.output_count;
}

inline const FusecTensorInfo &portOf(const FusecArtifact &artifact,
                                     size_t port) {
  size_t inputs = artifact.input_count;
  return *(port < inputs ? artifact.inputs[port]
                         : artifact.outputs[port - inputs]);
}

inline bool isImage(const FusecTensorInfo &info) {
  return reaches(info, info.pixel_format) && info.pixel_format;
}

/// How many of the ports before `end` are images.
inline size_t imagesBefore(const FusecArtifact &artifact, size_t end) {
  size_t count = 0;
  for (size_t port = 0; port < end; ++port)
    count += isImage(portOf(artifact, port));
  return count;
}

/// The length of FusecCall::symbols, with the pitches.
inline size_t symbolsAndPitches(const FusecArtifact &artifact) {
  return artifact.symbol_count + imagesBefore(artifact, portCount(artifact));
}

inline int64_t totalRank(Tensors tensors) {
  int64_t total = 0;
  for (const FusecTensorInfo *info : tensors)
    total += info->rank;
  return total;
}

/// Says that the artifact has no code for `what`, which is a `processor`.
FusecStatus explainNoVariant(Failure message, const FusecArtifact &artifact,
                             const char *what, const char *processor);

} // namespace fusec

#endif // FUSEC_RUNTIME_MODEL_H
