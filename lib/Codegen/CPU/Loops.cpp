// One loop nest over a kernel's result, vectorized along the innermost axis.
#include "Emitters.h"
#include "Staging.h"

namespace fusec::codegen {
namespace {

/// Some rows of one loop, by some columns of the innermost.
struct Patch {
  Position corner;
  size_t rowAxis;
  Index rows, columns;

  /// `body(position, row, column)` for each of its vectors.
  void sweep(Emitter &e,
             function_ref<void(const Position &, Index, Index)> body) const {
    e.loop(0, rows, [&](Index row) {
      e.forEachVector(0, columns, corner.lanes.width,
                      [&](Index column, Lanes lanes) {
                        Position at = corner;
                        at.lanes = lanes;
                        at.coordinates[rowAxis] = at.coordinates[rowAxis] + row;
                        Index &along = at.coordinates[at.laneAxis()];
                        along = along + column;
                        body(at, row, column);
                      });
    });
  }
};

/// Covers the task's share of `shape` with patches, of up to a `strip` of
/// columns unless that is 0. What is only one row goes to `visit` instead.
void sweepPatches(const Kernel &kernel, const Task &task, ArrayRef<Dim> shape,
                  int64_t width, int64_t strip, Visitor visit,
                  function_ref<void(const Patch &)> visitPatch) {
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
  if (loops.empty()) {
    auto visitAt = [&](Index first, Lanes lanes) {
      at[inner.axis] = start + first;
      visit({at, lanes, trailing});
    };
    auto [begin, end] = task.share(length / width);
    e.loop(begin, end, [&](Index vector) { visitAt(vector * width, width); });
    // Apart, so that a static length gives the partial vector a static one.
    Index rest = length % width;
    return e.when((task.part < 1) & (0 < rest),
                  [&] { visitAt(length - rest, {width, rest}); });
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
        at[loops.back().axis] = starts.back() + first;
        at[inner.axis] = start + column;
        visitPatch({{at, width, trailing},
                    loops.back().axis,
                    last - first,
                    columns.is(0) ? length : min(columns, length - column)});
      });
}

/// A map's patch, a square at a time. The tensors whose elements are neighbours
/// down the rows are first transposed in registers.
void transposePatch(const Kernel &kernel, const Patch &patch, int64_t strip) {
  Emitter &e = kernel.e;
  int64_t lanes = patch.corner.lanes.width;
  size_t across = patch.corner.laneAxis();
  SmallVector<std::pair<Value, Pointer>> squares;
  for (Value tensor : kernel.op.getMap().getInputs())
    if (const Access &input = kernel.input(tensor);
        input.stride(patch.rowAxis) == 1 && input.bounds.empty() &&
        !input.pixels && !provablyAtMost(input.stride(across), lanes / 2))
      squares.emplace_back(tensor, e.allocate(input.element, lanes * strip));
  Index height = squares.empty() ? max(patch.rows, 1) : lanes;
  e.loop(0, patch.rows, height, [&](Index top) {
    Patch some = patch;
    Index &row = some.corner.coordinates[patch.rowAxis];
    row = row + top;
    some.rows = min(patch.rows - top, height);
    for (auto [tensor, square] : squares) {
      const Access &input = kernel.input(tensor);
      stageRows(
          e,
          {input.at(some.corner.coordinates), 1, e.index(input.stride(across))},
          some.rows, some.columns, square, strip, lanes);
    }
    some.sweep(e, [&](const Position &at, Index down, Index column) {
      IRMapping values;
      for (auto [tensor, square] : squares)
        values.map(tensor, e.load(square + (down * strip + column), lanes));
      kernel.finish(at, values);
    });
  });
}

} // namespace

void sweepShare(const Kernel &kernel, const Task &task, ArrayRef<Dim> shape,
                int64_t width, Visitor visit) {
  sweepPatches(
      kernel, task, shape, width, /*strip=*/0, visit, [&](const Patch &patch) {
        patch.sweep(kernel.e,
                    [&](const Position &at, Index, Index) { visit(at); });
      });
}

template <>
Dim emit(LoopsAttr schedule, const Kernel &kernel, const Task &task) {
  int64_t lanes = schedule.getLanes(), strip = schedule.getStrip();
  emitEachElement(kernel, [&](ArrayRef<Dim> shape, Visitor visit) {
    if (!strip)
      return sweepShare(kernel, task, shape, lanes, visit);
    sweepPatches(
        kernel, task, shape, lanes, strip, visit,
        [&](const Patch &patch) { transposePatch(kernel, patch, strip); });
  });
  return 0;
}

} // namespace fusec::codegen
