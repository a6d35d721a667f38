// Reductions whose neighbouring sums wait in scratch, so that the source is
// read once, in the order in which it lies.
#include "../Common/Row.h"
#include "Emitters.h"

namespace fusec::codegen {

template <>
Dim emit(ColumnwiseAttr schedule, const Kernel &kernel, const Task &task) {
  SmallVector<Loop> loops = kernel.loopsOver(kernel.domain);
  Emitter &e = kernel.e;
  int64_t width = schedule.getLanes(), held = schedule.getSums();
  SmallVector<Pointer> buffers;
  int64_t bytes = 0;
  for (ReduceOp reduce : kernel.anchor->getBlock()->getOps<ReduceOp>()) {
    Type sum = Row::sumType(reduce);
    buffers.push_back((task.scratch + bytes).as(sum));
    bytes += held * byteWidth(sum);
  }
  auto load = [&](Index slot) {
    return llvm::map_to_vector<12>(
        buffers, [&](Pointer buffer) { return e.load(buffer + slot, width); });
  };
  auto store = [&](Index slot, const Values &sums) {
    for (auto [buffer, sum] : llvm::zip(buffers, sums))
      e.store(sum, buffer + slot, width);
  };

  Loop inner = loops.back();
  Shape extents =
      llvm::map_to_vector<4>(loops, [](Loop l) { return l.extent; });
  extents.back() = ceilDiv(inner.extent, held);
  auto [begin, end] = task.share(e.index(product(extents)));
  e.loop(begin, end, [&](Index piece) {
    Position corner{Indices(kernel.domain.size())};
    corner.trailing = kernel.domain.size() - 1 - inner.axis;
    for (auto [loop, counter] :
         llvm::zip(loops, delinearize(piece, e.indices(extents))))
      corner.coordinates[loop.axis] = counter;
    Index first = corner.coordinates[inner.axis] * held;
    Index length = min(e.index(inner.extent) - first, held);
    corner.coordinates[inner.axis] = first;
    auto shifted = [&](Position at, Index slot, Lanes lanes) {
      at.coordinates[inner.axis] = first + slot;
      at.lanes = lanes;
      return at;
    };

    Row shared(kernel, corner);
    e.loop(0, length, width,
           [&](Index slot) { store(slot, shared.start(width)); });
    shared.fold(shared.spans(), shared.base(), {},
                [&](const Position &term, const Values &) {
                  e.forEachVector(0, length, width, [&](Index slot, Lanes l) {
                    Row row(kernel, shifted(corner, slot, l));
                    store(slot, row.add(shifted(term, slot, l), load(slot)));
                  });
                  return Values();
                });
    e.forEachVector(0, length, width, [&](Index slot, Lanes lanes) {
      Row(kernel, shifted(corner, slot, lanes)).run([&] { return load(slot); });
    });
  });
  return bytes;
}

} // namespace fusec::codegen
