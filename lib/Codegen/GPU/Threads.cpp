// The generic lowering, with a thread for each vector of the result.
#include "Emitters.h"

namespace fusec::codegen {

Vectors::Vectors(const Kernel &kernel, ArrayRef<Dim> shape, int64_t most)
    : e(kernel.e), rank(shape.size()), lanes(most),
      loops(kernel.loopsOver(shape)),
      extents(llvm::map_to_vector<4>(loops, [](Loop l) { return l.extent; })) {
  if (loops.empty() || loops.back().axis != rank - 1 ||
      loops.back().axis == kernel.blockedAxis())
    lanes = 1;
  else
    lanes = wholeLanes(extents.back(), most).width;
  if (lanes > 1)
    extents.back() = floorDiv(extents.back(), lanes);
}

Position Vectors::at(Index number) const {
  Position position{Indices(rank), lanes};
  position.lanes.isAligned = true;
  for (auto [loop, counter] :
       llvm::zip(loops, delinearize(number, e.indices(extents))))
    position.coordinates[loop.axis] = counter;
  if (lanes > 1)
    position.coordinates.back() = position.coordinates.back() * lanes;
  return position;
}

void Vectors::visit(Index number, Visitor visitor) const {
  e.when(number < e.index(count()), [&] { visitor(at(number)); });
}

Dim copyScatterSource(const Kernel &kernel, Index number) {
  if (kernel.op.getUpdates())
    return 0;
  Vectors vectors(kernel, kernel.domain,
                  Gpu::VectorBytes / byteWidth(kernel.result().stored));
  vectors.visit(number, [&](const Position &at) {
    kernel.result().store(kernel.operand(0).load(at), at);
  });
  return vectors.count();
}

template <> void emit(ThreadsAttr schedule, Launches &launches) {
  int64_t threads = schedule.getThreads();
  if (launches.op.getAnchorAs<ScatterOp>() && !launches.op.getUpdates())
    launches.add([&](const Kernel &kernel, Thread &self) -> Grid {
      Dim copies = copyScatterSource(kernel, self.number(threads));
      return {{ceilDiv(copies, threads)}, threads};
    });
  launches.add([&](const Kernel &kernel, Thread &self) -> Grid {
    Index number = self.number(threads);
    Dim most;
    emitEachElement(kernel, [&](ArrayRef<Dim> shape, Visitor visit) {
      Vectors vectors(kernel, shape, schedule.getLanes());
      vectors.visit(number, visit);
      most = max(most, vectors.count());
    });
    return {{ceilDiv(most, threads)}, threads, schedule.getResident()};
  });
}

} // namespace fusec::codegen
