// Scatters that replace. Each place that is updated has an owner in the
// scratch, which one launch clears and the next raises to the last update that
// wants it.
#include "Emitters.h"

namespace fusec::codegen {

template <> void emit(ClaimsAttr schedule, Launches &launches) {
  auto op = launches.op.getAnchorAs<ScatterOp>();
  size_t axis = op.getAxis();
  int64_t threads = schedule.getThreads();
  Shape updates = shapeOf(op.getUpdates()), claims = shapeOf(op.getIndices()),
        places = claims;
  claims[axis] = updates[axis];
  places[axis] = shapeOf(op)[axis];
  bool mayClash = !provablyAtMost(updates[axis], 1);

  // `use(position, its index, that place's owner)` for this thread's position.
  auto visit = [&](const Kernel &kernel, Thread &self, ArrayRef<Dim> shape,
                   int64_t lanes, auto use) {
    Emitter &e = kernel.e;
    Vectors vectors(kernel, shape, lanes);
    vectors.visit(self.number(threads), [&](const Position &at) {
      Index index = e.index(kernel.operand(1).load({at.coordinates, {}}));
      e.when(kernel.resolve(index, e.index(places[axis])), [&] {
        Indices place = at.coordinates;
        for (auto [coordinate, extent] : llvm::zip(place, places))
          coordinate = extent == 1 ? 0 : coordinate;
        place[axis] = index;
        use(at, index,
            self.scratch.as(e.getI32Type()) +
                linearize(place, e.indices(places)));
      });
    });
    return vectors.count();
  };
  auto launch = [&](function_ref<Dim(const Kernel &, Thread &)> body) {
    launches.add([&](const Kernel &kernel, Thread &self) -> Grid {
      return {{ceilDiv(body(kernel, self), threads)}, threads};
    });
  };

  if (mayClash || !launches.op.getUpdates())
    launch([&](const Kernel &kernel, Thread &self) {
      Dim copies = copyScatterSource(kernel, self.number(threads));
      auto clear = [&](const Position &, Index, Pointer owner) {
        kernel.e.store(kernel.e.value(0), owner);
      };
      return max(copies, mayClash ? visit(kernel, self, claims, 1, clear) : 0);
    });
  if (mayClash) {
    launches.scratchBytes = product(places) * sizeof(int32_t);
    launch([&](const Kernel &kernel, Thread &self) {
      return visit(kernel, self, claims, 1,
                   [&](const Position &at, Index, Pointer owner) {
                     self.raise(owner, at.coordinates[axis]);
                   });
    });
  }
  launch([&](const Kernel &kernel, Thread &self) {
    auto write = [&](const Position &at, Index index, Pointer owner) {
      Position to = at;
      to.coordinates[axis] = index;
      kernel.e.when(
          mayClash ? kernel.e.loadIndex(owner) <= at.coordinates[axis] : 1,
          [&] { kernel.result().store(kernel.operand(2).load(at), to); });
    };
    return visit(kernel, self, updates,
                 axis + 1 < updates.size() ? schedule.getLanes() : 1, write);
  });
}

} // namespace fusec::codegen
