// The CPU's kernel emitters, one for each algorithm.
#pragma once

#include "../Common/Kernel.h"
#include "../Common/Turn.h"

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
  /// The only ones to compute, in a group.
  std::optional<Lines> lines;
  /// Whether those are a part of an image, whose tensors are then too large to
  /// be in cache.
  Index isFar = 0;

  /// The first and the number of the positions that are wanted, of the `extent`
  /// along `axis` of the kernel's domain.
  std::pair<Index, Index> wantedAlong(size_t axis, Index extent) const {
    if (lines && axis == 0)
      return {lines->image, lines->images};
    if (lines && axis == lines->axis)
      return {lines->first, lines->count};
    return {0, extent};
  }

  /// The same for the row-major positions of `extents`, which start with the
  /// images and then with the runs of `unit` lines.
  std::pair<Index, Index> wanted(ArrayRef<Index> extents,
                                 int64_t unit = 1) const {
    if (!lines)
      return {0, product(extents)};
    Index each = product(extents.drop_front(2));
    Index first = lines->image * extents[1];
    first = (first + lines->first / unit) * each;
    Index count = (lines->images - 1) * extents[1];
    return {first, (count + ceilDiv(lines->count, unit)) * each};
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
/// of `width`.
void sweepShare(const Kernel &kernel, const Task &task, ArrayRef<Dim> shape,
                int64_t width, Visitor visit);

/// Carries out a schedule of the algorithm `Attr`, whose file defines this. It
/// may assume that the kernel's domain is not empty, and returns the bytes of
/// scratch that one call needs.
template <typename Attr>
Dim emit(Attr schedule, const Kernel &kernel, const Task &task);

/// Without a runtime, `run` calls its kernels directly and tells no observer.
Program emitForCpu(func::FuncOp model, WeightTable &weights, const Cpu &cpu,
                   bool hasRuntime);

} // namespace fusec::codegen
