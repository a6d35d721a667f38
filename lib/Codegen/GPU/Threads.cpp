// The generic lowering, with a thread for each vector of the result.
#include "Emitters.h"

namespace fusec::codegen {

Dim visitVector(const Kernel &kernel, ArrayRef<Dim> shape, int64_t lanes,
                Index number, Visitor visit) {
  Emitter &e = kernel.e;
  SmallVector<Loop> loops = kernel.loopsOver(shape);
  if (loops.empty() || loops.back().axis != shape.size() - 1 ||
      loops.back().axis == kernel.blockedAxis())
    lanes = 1;
  while (lanes > 1 && !isMultiple(loops.back().extent, lanes))
    lanes /= 2;
  Shape extents =
      llvm::map_to_vector<4>(loops, [](Loop l) { return l.extent; });
  if (!extents.empty())
    extents.back() = floorDiv(extents.back(), lanes);

  e.when(number < e.index(product(extents)), [&] {
    Position at{Indices(shape.size()), lanes};
    at.lanes.isAligned = true;
    for (auto [loop, counter] :
         llvm::zip(loops, delinearize(number, e.indices(extents))))
      at.coordinates[loop.axis] = counter;
    if (lanes > 1)
      at.coordinates.back() = at.coordinates.back() * lanes;
    visit(at);
  });
  return product(extents);
}

template <> void emit(ThreadsAttr schedule, Launches &launches) {
  launches.add([&](const Kernel &kernel, const Thread &self) -> Grid {
    Index number = self.block * schedule.getThreads() + self.thread;
    Dim threads;
    emitEachElement(kernel, [&](ArrayRef<Dim> shape, Visitor visit) {
      threads = max(threads, visitVector(kernel, shape, schedule.getLanes(),
                                         number, visit));
    });
    return {ceilDiv(threads, schedule.getThreads()), schedule.getThreads(),
            schedule.getResident()};
  });
}

} // namespace fusec::codegen
