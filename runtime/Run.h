#ifndef FUSEC_RUNTIME_RUN_H
#define FUSEC_RUNTIME_RUN_H

#include "State.h"
#include "Supervisor.h"

namespace fusec {

/// Each pending run has a slot, which holds its memory.
constexpr size_t SlotCount = FUSEC_MAX_PENDING_RUNS;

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
  const State &state;
  const Handover &handover;
  Supervisor &supervisor;

  Region input(size_t index) const;
  /// The part of the caller's buffer that the run may write.
  Region room(size_t index) const;

  size_t stateCount() const { return statesOf(artifact).size(); }
  /// Lists the states of `copy`, for the end of FusecCall::inputs or outputs.
  void locateStates(std::byte *copy, void **addresses) const;
};

/// Checks the caller's memory, none of which may lie in the context's `own`.
FusecStatus checkBuffers(const Run &run, std::span<const Region> own,
                         FusecError *error);

} // namespace fusec

#endif // FUSEC_RUNTIME_RUN_H
