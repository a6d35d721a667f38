// The tensors that a context passes from run to run: see FusecArtifact::states.
#ifndef FUSEC_RUNTIME_STATE_H
#define FUSEC_RUNTIME_STATE_H

#include "Failure.h"
#include "Shapes.h"

namespace fusec {

/// A copy holds all of the states, one after another. A run reads one copy and
/// writes another, and what it wrote counts only once it has succeeded. So each
/// pending run needs one more, though runs that don't overlap use only two.
constexpr size_t CopyCount = FUSEC_MAX_PENDING_RUNS + 1;

/// One run's use of the copies.
struct Handover {
  size_t from = 0, to = 0;
  size_t bytes = 0;     ///< Of each. It is 0 if the model has no state.
  bool clears = false;  ///< Whether `from` must first be zeroed.
  bool isStale = false; ///< Whether `from` came from a run that then failed.
};

/// A device's memory for the copies.
struct StateMemory {
  /// Copies `size` bytes at `offset`, to `into` or else from `from`. Before a
  /// write, the copy grows to `total`.
  struct Move {
    size_t copy, total, offset, size;
    void *into;
    const void *from;
  };
  void *engine;
  FusecStatus (*move)(void *engine, const Move &move, FusecError *error);
};

/// Knows the state's shapes, and which copy holds it.
class State {
public:
  /// Comes first, and does all of the allocation.
  [[nodiscard]] bool init(const FusecModel &model, StateMemory memory);

  /// Checks that the state fits a run with these symbols, and prepares it.
  FusecStatus plan(const int64_t *symbols, Handover &handover,
                   FusecError *error);
  /// Where each state lies in a copy, after `plan`.
  size_t offsetOf(size_t index) const { return parts[index].offset; }
  size_t bytesOf(size_t index) const { return parts[index].bytes; }

  /// The next run follows this one, which is now pending.
  void follow(const Handover &handover) { newest = handover.to; }
  /// The oldest pending run has succeeded.
  void commit(const Handover &handover) { held = handover.to; }
  /// The next run follows the last that succeeded.
  void rollBack() { newest = held; }

  // While no run is pending:
  void reset() { held = newest = Zeros; }
  FusecStatus save(std::byte *buffer, size_t capacity, size_t &size,
                   FusecError *error) const;
  FusecStatus restore(std::span<const std::byte> saved, FusecError *error);

private:
  /// Stands for a copy of zeros, in whichever shapes the next run needs.
  static constexpr size_t Zeros = CopyCount;

  struct Part {
    FusecTensor tensor;
    size_t offset, bytes;
  };

  FusecTensor proposed(size_t index) const;
  FusecStatus checkProposal(FusecStatus status, size_t &bytes,
                            FusecError *error) const;
  void acceptProposal();
  size_t spareCopy() const;

  const FusecModel *model = nullptr;
  StateMemory memory = {};
  Tensors infos;
  size_t rank = 0; ///< Of all states together.
  Array<Part> parts;
  size_t total = 0;
  /// The extents that `parts` have, and those that a call asks for.
  Array<int64_t> dims, proposal;
  size_t held = Zeros;   ///< What the last run that succeeded left.
  size_t newest = Zeros; ///< What the last pending run leaves, or `held`.
};

} // namespace fusec

#endif // FUSEC_RUNTIME_STATE_H
