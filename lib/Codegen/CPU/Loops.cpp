// One loop nest over a kernel's result, vectorized along the innermost axis.
#include "Emitters.h"

namespace fusec::codegen {

void sweepShare(const Kernel &kernel, const Task &task, ArrayRef<Dim> shape,
                int64_t width, int64_t strip, Visitor visit) {
  Emitter &e = kernel.e;
  SmallVector<Loop> loops = kernel.loopsOver(shape);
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
  if (provablyAtMost(inner.extent, strip))
    strip = 0;
  if (strip)
    extents.insert(extents.end() - 1, ceilDiv(inner.extent, strip));
  auto [begin, end] = task.share(e.index(product(extents)));
  e.forEachStretch(begin, end, e.indices(extents),
                   [&](const Indices &outer, Index first, Index last) {
                     for (auto [loop, coordinate] : llvm::zip(loops, outer))
                       at[loop.axis] = coordinate;
                     Index column = outer.empty() ? 0 : outer.back() * strip;
                     Index stop = strip ? min(column + strip, length) : length;
                     e.loop(first, last, [&](Index row) {
                       at[loops.back().axis] = row;
                       sweepInner(column, stop);
                     });
                   });
}

template <>
Dim emit(LoopsAttr schedule, const Kernel &kernel, const Task &task) {
  emitEachElement(kernel, [&](ArrayRef<Dim> shape, Visitor visit) {
    sweepShare(kernel, task, shape, schedule.getLanes(), schedule.getStrip(),
               visit);
  });
  return 0;
}

} // namespace fusec::codegen
