// What a GPU's thread knows of its launch, and how it meets other threads.
#pragma once

#include "../Common/Emitter.h"

#include "fusec/Target/Gpu.h"

namespace fusec::codegen {

constexpr unsigned GlobalMemory = 1, SharedMemory = 3;

/// Combines two partial results, the earlier one first.
using Merge = function_ref<Values(const Values &, const Values &)>;

/// Gives back the `results` of a loop. Unrolled, a short loop has all its loads
/// moved to the top, and spills them.
Values keepRolled(Values results);

/// One of the blocks that share the work of one.
struct Part {
  /// `blocks` is how many there would be without the `split`.
  Part(Emitter &e, SplitAttr split, Dim blocks, Index block);

  /// This part's stretch of `total` steps.
  std::pair<Index, Index> share(Emitter &e, Dim total) const;

  SplitAttr split;
  Dim groups, count;
  /// The block whose work it shares, and its place among those that do.
  Index group, number;
};

class Thread {
public:
  Thread(Emitter &e, const Gpu &gpu, Value scratch, Value counters,
         Value round);

  /// Its place in a grid of blocks of `threads`.
  Index number(int64_t threads) const { return block * threads + thread; }

  /// The start of the block's shared memory, of which it needs `bytes`.
  Pointer shared(Type element, int64_t bytes);
  void barrier() const;
  /// Until here the kernel ahead may be running, so only the weights may be
  /// touched. A function that does not call this waits at its start.
  void awaitInputs();
  /// For the end of the function.
  void awaitInputsAtStart();

  /// The `value` of the thread whose number differs in the bit `distance`. All
  /// of the block's `threads` must call it.
  Value exchange(Value value, int64_t distance, int64_t threads);

  /// The threads of a block that have values for `join`.
  struct Holders {
    int64_t count;
    /// This thread's place among them, if it is one.
    Index number, isOne = 1;
  };
  /// Merges the `values` of the same holder in all parts, in their order, with
  /// `start`. The block that arrives last does that, and the others end here.
  Values join(const Part &part, Holders holders, Values values,
              const Values &start, Merge merge);

  /// Raises the `i32` at `place` to `value`, atomically.
  void raise(Pointer place, Index value) const;

  const Gpu &gpu;
  /// `round` counts the function's launches: see Grid.
  const Index block, thread, round;
  /// Global memory beyond the arena, in bytes.
  const Pointer scratch;
  /// What `shared` and `join` have needed so far.
  int64_t sharedBytes = 0;
  Dim joinBytes;

private:
  Value assembly(StringRef text, StringRef constraints = "~{memory}",
                 ValueRange operands = {}, Type result = {}) const;
  Value shuffle(Value scalar, int64_t distance) const;
  /// Whether this block is the last of `count` to get here with that counter.
  Index arrive(Index counter, Index count);

  Emitter &e;
  Pointer counters;
  bool hasAwaited = false;
};

} // namespace fusec::codegen
