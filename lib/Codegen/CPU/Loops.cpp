// One loop nest over a kernel's result, vectorized along the innermost axis.
#include "Emitters.h"

namespace fusec::codegen {

void sweepShare(const Kernel &kernel, const Task &task, ArrayRef<Dim> shape,
                int64_t width, Visitor visit) {
  Emitter &e = kernel.e;
  SmallVector<Loop> loops = loopsOver(kernel, shape);
  Indices at(shape.size());
  if (loops.empty())
    return e.when(task.part < 1, [&] { visit({at, {}}); });

  Loop inner = loops.pop_back_val();
  size_t trailing = shape.size() - 1 - inner.axis;
  if ((trailing && !kernel.isElementwise()) ||
      inner.axis == kernel.blockedAxis())
    width = 1;
  auto sweepInner = [&](Index begin, Index end) {
    e.forEachVector(begin, end, width, [&](Index first, Lanes lanes) {
      at[inner.axis] = first;
      visit({at, lanes, trailing});
    });
  };
  Index length = e.index(inner.extent);
  if (loops.empty()) {
    auto [begin, end] = task.share(length / width);
    e.loop(begin, end, [&](Index vector) {
      at[inner.axis] = vector * width;
      visit({at, width, trailing});
    });
    // Apart, so that a static length gives the partial vector a static one.
    return e.when(task.part < 1,
                  [&] { sweepInner(length / width * width, length); });
  }

  Shape extents =
      llvm::map_to_vector<4>(loops, [](Loop l) { return l.extent; });
  // A map that transposes sweeps all rows of one band of columns at a time.
  int64_t band =
      kernel.schedule && !kernel.anchor ? kernel.schedule.getBand() : 1;
  if (provablyAtMost(inner.extent, band))
    band = 1;
  if (band > 1)
    extents.insert(extents.end() - 1, ceilDiv(inner.extent, band));
  auto [begin, end] = task.share(e.index(product(extents)));
  e.forEachStretch(begin, end, e.indices(extents),
                   [&](const Indices &outer, Index first, Index last) {
                     for (auto [loop, coordinate] : llvm::zip(loops, outer))
                       at[loop.axis] = coordinate;
                     Index column = band > 1 ? outer.back() * band : 0;
                     Index stop =
                         band > 1 ? min(column + band, length) : length;
                     e.loop(first, last, [&](Index row) {
                       at[loops.back().axis] = row;
                       sweepInner(column, stop);
                     });
                   });
}

Dim emitLoops(const Kernel &kernel, const Task &task) {
  if (isa_and_present<ReduceOp>(kernel.anchor))
    return emitReductions(kernel, task);
  int64_t width = kernel.schedule ? kernel.schedule.getLanes() : 1;
  emitEachElement(kernel, [&](ArrayRef<Dim> shape, Visitor visit) {
    sweepShare(kernel, task, shape, width, visit);
  });
  return 0;
}

} // namespace fusec::codegen
