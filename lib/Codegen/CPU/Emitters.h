// The CPU's kernel emitters, one for each algorithm of a schedule.
#pragma once

#include "../Common/Kernel.h"

namespace fusec::codegen {

/// One of the `parts` calls that together run a kernel. Every element is
/// computed by the same steps whichever call it falls to, so the results don't
/// depend on the number of threads.
struct Task {
  Index part, parts;
  /// This call's own memory, aligned like the workspace.
  Pointer scratch;
  /// In a chain, the only lines to compute. A line is one position of the first
  /// two axes.
  std::optional<std::pair<Index, Index>> lines;

  /// The first and the number of `count` pieces of work that are wanted, where
  /// each line has `perLine`.
  std::pair<Index, Index> wanted(Index count, Index perLine) const {
    if (!lines)
      return {0, count};
    Index first = lines->first * perLine;
    return {first, lines->second * perLine - first};
  }

  /// This call's share of `count` pieces of work: [first, second).
  std::pair<Index, Index> share(Index count) const {
    Index first = count * part / parts;
    return {first, count * (part + 1) / parts};
  }
};

/// Visits the task's share of the positions of `shape`, where it can in vectors
/// of `width`.
void sweepShare(const Kernel &kernel, const Task &task, ArrayRef<Dim> shape,
                int64_t width, Visitor visit);

// Each may assume that the kernel's domain is not empty, and returns the bytes
// of scratch that one call needs.
Dim emitLoops(const Kernel &kernel, const Task &task);
Dim emitReductions(const Kernel &kernel, const Task &task);
Dim emitSliding(const Kernel &kernel, const Task &task);
Dim emitMatmul(const Kernel &kernel, const Task &task);
Dim emitConv(const Kernel &kernel, const Task &task);
Dim emitCorrelation(const Kernel &kernel, const Task &task);
Dim emitWinograd(const Kernel &kernel, const Task &task);
/// `emitStage(kernel, addresses, task)` emits either of the chain's kernels.
Dim emitChain(Emitter &e, FusedOp chain, ValueRange addresses, const Task &task,
              function_ref<Dim(FusedOp, ValueRange, const Task &)> emitStage);

} // namespace fusec::codegen
