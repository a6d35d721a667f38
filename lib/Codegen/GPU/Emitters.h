// The GPU's kernel emitters. Each may assume that the kernel's domain is not
// empty, and that no tensor has 2^31 elements.
#pragma once

#include "Thread.h"

#include "../Common/Kernel.h"

namespace fusec::codegen {

/// What the host must launch for the function that an emitter has written.
struct Grid {
  /// For each round, which is one launch. A round of no blocks is left out.
  Shape blocks;
  int64_t threads;
  /// As in the schedule, or 0.
  int64_t resident = 0;
};

/// Where an emitter leaves the functions of one kernel.
struct Launches {
  const Gpu &gpu;
  FusedOp op;
  /// Adds a function, which runs after those before it.
  function_ref<void(function_ref<Grid(const Kernel &, Thread &)>)> add;
  Dim scratchBytes;
};

/// Carries out a schedule of the algorithm `Attr`, whose file defines this.
template <typename Attr> void emit(Attr schedule, Launches &launches);

/// The widest vectors, of up to `most` lanes, that divide `extent`.
inline Lanes wholeLanes(Dim extent, int64_t most) {
  while (!isMultiple(extent, most))
    most /= 2;
  Lanes lanes = most;
  lanes.isAligned = true;
  return lanes;
}

/// The vectors of a shape, of up to `most` lanes. Neighbouring numbers are
/// neighbours in memory.
class Vectors {
public:
  Vectors(const Kernel &kernel, ArrayRef<Dim> shape, int64_t most);

  Dim count() const { return product(extents); }
  Position at(Index number) const;
  /// Does nothing if there is no vector of that `number`.
  void visit(Index number, Visitor visitor) const;

private:
  Emitter &e;
  size_t rank;
  int64_t lanes;
  SmallVector<Loop> loops;
  Shape extents;
};

/// Has thread `number` copy a vector of a scatter's source to its result,
/// unless that is updated in place. Returns how many threads that takes.
Dim copyScatterSource(const Kernel &kernel, Index number);

} // namespace fusec::codegen
