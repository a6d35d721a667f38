// FFTs of neighbouring signals, one in each lane.
#include "../Common/Fourier.h"
#include "Emitters.h"

namespace fusec::codegen {

template <>
Dim emit(ButterfliesAttr schedule, const Kernel &kernel, const Task &task) {
  Emitter &e = kernel.e;
  auto op = cast<FourierOp>(kernel.anchor);
  Shape signals = kernel.domain;
  signals.back() = signals.end()[-2] = 1;
  size_t axis = signals.size() - 1;
  while (axis > 0 && signals[axis] == 1)
    --axis;
  Index count = e.index(signals[axis]), length = e.index(op.getLength());
  Index takesLanes = schedule.getLeastSignals() <= count;
  takesLanes = takesLanes & (length <= schedule.getMostLength());

  Indices pieces = e.indices(signals);
  int64_t lanes = schedule.getLanes();
  pieces[axis] = select(takesLanes, ceilDiv(count, lanes), count);
  auto [begin, end] = task.share(product(pieces));
  e.when(begin < end, [&] {
    FourierEmitter fourier(
        kernel, task.scratch,
        [&](Index steps, Emitter::Body body) { e.loop(0, steps, body); });
    e.loop(begin, end, [&](Index number) {
      Position at{delinearize(number, pieces), {}, signals.size() - 1 - axis};
      auto together = [&] {
        Position some = at;
        Index first = some.coordinates[axis] = at.coordinates[axis] * lanes;
        some.lanes = {lanes, isMultiple(signals[axis], lanes)
                                 ? lanes
                                 : min(count - first, lanes)};
        fourier.transform(some);
      };
      e.when(takesLanes, together, [&] { fourier.transform(at); });
    });
  });
  Dim alone = FourierEmitter::scratchBytes(op, op.getLength(), 1);
  Dim shortened = min(op.getLength(), schedule.getMostLength());
  return takesLanes.is(0)
             ? alone
             : max(alone, FourierEmitter::scratchBytes(op, shortened, lanes));
}

} // namespace fusec::codegen
