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

  Indices starts, extents;
  for (const Loop &loop : loops) {
    auto [first, count] =
        task.wantedAlong(loop.outermost, e.index(shape[loop.outermost]));
    starts.push_back(first * e.index(loop.stride));
    extents.push_back(count * e.index(loop.stride));
  }
  Loop inner = loops.pop_back_val();
  Index start = starts.pop_back_val(), length = extents.pop_back_val();
  size_t trailing = shape.size() - 1 - inner.axis;
  if ((trailing && !kernel.isElementwise()) ||
      inner.axis == kernel.blockedAxis())
    width = 1;
  auto sweepInner = [&](Index begin, Index end) {
    e.forEachVector(begin, end, width, [&](Index first, Lanes lanes) {
      at[inner.axis] = start + first;
      visit({at, lanes, trailing});
    });
  };
  if (loops.empty()) {
    auto [begin, end] = task.share(length / width);
    e.loop(begin, end, [&](Index vector) {
      at[inner.axis] = start + vector * width;
      visit({at, width, trailing});
    });
    // Apart, so that a static length gives the partial vector a static one.
    return e.when(task.part < 1,
                  [&] { sweepInner(length / width * width, length); });
  }

  // A few long rows, such as the images of a batch, are cut for the tasks.
  constexpr int64_t ShortRow = 1024, PiecesPerTask = 8;
  Index columns = provablyAtMost(inner.extent, strip) ? 0 : strip;
  if (!strip && !provablyAtMost(inner.extent, ShortRow)) {
    Index cuts = ceilDiv(task.parts * PiecesPerTask, product(extents));
    columns = ceilDiv(length, min(cuts, task.parts) * width) * width;
  }
  if (!columns.is(0))
    extents.insert(extents.end() - 1, ceilDiv(length, columns));
  auto [begin, end] = task.share(product(extents));
  e.forEachStretch(
      begin, end, extents, [&](const Indices &outer, Index first, Index last) {
        for (auto [loop, from, coordinate] : llvm::zip(loops, starts, outer))
          at[loop.axis] = from + coordinate;
        Index column = outer.empty() ? 0 : outer.back() * columns;
        Index stop = columns.is(0) ? length : min(column + columns, length);
        e.loop(first, last, [&](Index row) {
          at[loops.back().axis] = starts.back() + row;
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
