#ifndef FUSEC_RUNTIME_RUN_H
#define FUSEC_RUNTIME_RUN_H

#include "Shapes.h"

namespace fusec {

/// Each pending run has a slot, which holds its memory.
constexpr size_t SlotCount = FUSEC_MAX_PENDING_RUNS;

/// The bytes of a tensor. An empty one may be anywhere.
struct Region {
  const void *data;
  size_t size;

  uintptr_t begin() const { return reinterpret_cast<uintptr_t>(data); }

  bool overlaps(const Region &other) const {
    return size && other.size && begin() < other.begin() + other.size &&
           other.begin() < begin() + size;
  }
};

/// A run whose shapes have been accepted.
struct Run {
  const FusecArtifact &artifact;
  size_t slot;
  const Shapes &sizes;
  std::span<const FusecTensor> inputs;
  std::span<FusecOutput> outputs;
  void *stream;
  uint64_t seed;
  /// Whether it takes memory as it goes. An output's `size` is then a bound.
  bool takesBlocks;

  /// The part of the caller's buffer that the run may write.
  Region room(size_t index) const {
    const FusecOutput &output = outputs[index];
    return {output.buffer,
            output.buffer ? std::min(output.size, output.buffer_size) : 0};
  }
};

/// Checks the caller's memory, none of which may lie in the context's `own`.
FusecStatus checkBuffers(const Run &run, std::span<const Region> own,
                         FusecError *error);

} // namespace fusec

#endif // FUSEC_RUNTIME_RUN_H
