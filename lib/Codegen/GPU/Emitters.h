// The GPU's kernel emitters. Each may assume that the kernel's domain is not
// empty, and that no tensor has 2^31 elements.
#pragma once

#include "../Common/Kernel.h"

#include "fusec/Target/Gpu.h"

namespace fusec::codegen {

constexpr unsigned GlobalMemory = 1, SharedMemory = 3;

/// What the host must launch for the function that an emitter has written.
struct Grid {
  Dim blocks;
  int64_t threads;
  /// As in the schedule, or 0.
  int64_t resident = 0;
};

/// The current thread's place in the grid.
struct Thread {
  Index block, thread;
  /// Global memory beyond the arena, in bytes.
  Pointer scratch;
};

/// Where an emitter leaves the functions of one kernel.
struct Launches {
  const Gpu &gpu;
  FusedOp op;
  /// Adds a function, which runs after those before it.
  function_ref<void(function_ref<Grid(const Kernel &, const Thread &)>)> add;
  Dim scratchBytes;
};

/// Carries out a schedule of the algorithm `Attr`, whose file defines this.
template <typename Attr> void emit(Attr schedule, Launches &launches);

/// Visits the `number`-th vector of `shape`, of up to `lanes`, if it has that
/// many, and returns how many it has. Neighbouring numbers are neighbours in
/// memory.
Dim visitVector(const Kernel &kernel, ArrayRef<Dim> shape, int64_t lanes,
                Index number, Visitor visit);

} // namespace fusec::codegen
