// The CPU's kernel emitters, one for each algorithm.
#pragma once

#include "../Common/Kernel.h"

#include "fusec/Codegen/Codegen.h"

#include "fusec/Target/Cpu.h"

namespace fusec::codegen {

/// One of the `parts` calls that together run a kernel. Every element is
/// computed by the same steps whichever call it falls to, so the results don't
/// depend on the number of threads.
struct Task {
  Index part, parts;
  /// This call's own memory, aligned like the workspace.
  Pointer scratch;
  /// Where a kernel writes 1 if it fails.
  Value failure;
  /// The only lines to compute, for a schedule that can. A line is one position
  /// of the first two axes.
  std::optional<std::pair<Index, Index>> lines;

  /// The first and the number of `count` pieces of work that are wanted, where
  /// each line has `perLine`.
  std::pair<Index, Index> wanted(Index count, Index perLine) const {
    if (!lines)
      return {0, count};
    Index first = lines->first * perLine;
    return {first, lines->second * perLine - first};
  }

  /// How many bands of up to `longest` cover `count`: the same number for each
  /// part, if they are `shared`.
  Index countBands(Index count, Index longest, Index shared) const {
    Index multiple = select(shared, parts, 1);
    return min(ceilDiv(ceilDiv(count, longest), multiple) * multiple, count);
  }

  /// This call's share of `count` pieces of work: [first, second).
  std::pair<Index, Index> share(Index count) const {
    Index first = count * part / parts;
    return {first, count * (part + 1) / parts};
  }
};

/// Visits the task's share of the positions of `shape`, where it can in vectors
/// of `width`, and a `strip` of columns at a time unless that is 0.
void sweepShare(const Kernel &kernel, const Task &task, ArrayRef<Dim> shape,
                int64_t width, int64_t strip, Visitor visit);

/// Carries out a schedule of the algorithm `Attr`, whose file defines this. It
/// may assume that the kernel's domain is not empty, and returns the bytes of
/// scratch that one call needs.
template <typename Attr>
Dim emit(Attr schedule, const Kernel &kernel, const Task &task);

/// These return the same. `buffers` are the kernel's inputs, then its results.
Dim emitFused(Emitter &e, FusedOp op, ArrayRef<Buffer> buffers,
              const Task &task);
Dim emitChain(Emitter &e, ChainOp op, ArrayRef<Buffer> buffers,
              const Task &task);

/// Without a runtime, `run` calls its kernels directly and tells no observer.
Program emitForCpu(func::FuncOp model, WeightTable &weights, const Cpu &cpu,
                   bool hasRuntime);

} // namespace fusec::codegen
