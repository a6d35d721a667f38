// The memory of a run whose sizes depend on its data: see FusecCall::allocate.
#ifndef FUSEC_RUNTIME_BLOCKS_H
#define FUSEC_RUNTIME_BLOCKS_H

#include "Failure.h"
#include "Run.h"

namespace fusec {

/// How many blocks a context keeps. Its slots share all but the outputs.
inline size_t blocksKept(const FusecArtifact &artifact,
                         const FusecVariant &variant) {
  size_t count = blockCount(variant);
  return count ? count + (SlotCount - 1) * artifact.output_count : 0;
}

/// What a block of `size` takes beyond the `bytes` that it must grow to. Sizes
/// that creep upward then cause few allocations, and a leap wastes nothing.
inline size_t spareBytes(size_t size, size_t bytes) {
  return std::max(size + size / 2, bytes) - bytes;
}

/// The part of one run's requests for blocks that is the same on every device.
class Requests {
public:
  /// `addresses` are FusecCall::outputs, for the states at their end.
  Requests(const Run &run, void *const *addresses)
      : run(run), addresses(addresses) {}

  /// Has `find(index, bytes)` give the memory, unless the request can't be met.
  /// The index is among the blocks that the context keeps.
  template <typename Find>
  void *answer(int64_t block, int64_t bytes, Find find) {
    size_t index = block + run.outputs.size() *
                               (outputOf(block) ? run.slot : SlotCount - 1);
    bytes = withGaps(block, bytes);
    void *memory = nullptr;
    if (bytes >= 0 && bytes <= MaxBytes && fits(block, bytes))
      memory = isState(block) ? addresses[block] : find(index, bytes);
    if (!memory) {
      refusedBlock = block;
      refusedBytes = bytes;
    }
    return memory;
  }

  /// The status and the message of a run that has returned `problem`.
  FusecStatus status() const;
  FusecStatus explain(Failure message, const char *problem) const;

  /// Null if `block` is no output.
  FusecOutput *outputOf(size_t block) const {
    return block < run.outputs.size() ? &run.outputs[block] : nullptr;
  }

private:
  bool isState(size_t block) const {
    return !outputOf(block) && block - run.outputs.size() < run.stateCount();
  }
  int64_t withGaps(size_t block, int64_t bytes) const;
  bool fits(size_t block, size_t bytes) const;

  const Run &run;
  void *const *addresses;
  int64_t refusedBlock = -1, refusedBytes = 0;
};

} // namespace fusec

#endif // FUSEC_RUNTIME_BLOCKS_H
