#include "Turn.h"

#include "Host.h"

#include "llvm/ADT/SetVector.h"

namespace fusec::codegen {

void Turn::forEach(const Group &group, function_ref<void()> body) const {
  // The steps start before 0, so that no kernel has a long first turn.
  int64_t start = 0, late = 0;
  for (FusedOp kernel : group.kernels) {
    PaceAttr pace = kernel.getPaceAttr();
    start = std::min(start,
                     llvm::divideFloorSigned(-pace.getLead(), pace.getRate()));
    late =
        std::max(late, llvm::divideCeilSigned(-pace.getLead(), pace.getRate()));
  }
  Index steps = e.index(group.steps);
  Index longest = e.index(group.turn()), images = e.index(group.images());
  Index all = steps + (late - start), together = max(longest / steps, 1);
  Index perImage = select(e.index(group.isSplit()), ceilDiv(all, longest), 1);
  Index turns = ceilDiv(images, together) * perImage;

  Block *head = addBlock(e, e.getI64Type());
  Block *inside = addBlock(e), *after = addBlock(e);
  LLVM::BrOp::create(e, e.value(0), head);
  e.setInsertionPointToEnd(head);
  Index turn = e.index(head->getArgument(0));
  LLVM::CondBrOp::create(e, e.condition(turn < turns), inside, after);

  e.setInsertionPointToEnd(inside);
  Index image = turn / perImage * together, number = turn % perImage;
  set(Image, image);
  set(Images, min(together, images - image));
  set(From, all * number / perImage + start);
  set(To, all * (number + 1) / perImage + start);
  set(IsLast, perImage <= number + 1);
  body();
  LLVM::BrOp::create(e, e.value(turn + 1), head);
  e.setInsertionPointToEnd(after);
}

Index Turn::lineAt(Entry entry, int64_t rate, int64_t offset,
                   Dim height) const {
  return clamp(get(entry) * rate + offset, 0, e.index(height));
}

Lines Turn::enter(FusedOp kernel) const {
  PaceAttr pace = kernel.getPaceAttr();
  Dim height = kernel.getDomain()[pace.getAxis()];
  Index first = lineAt(From, pace.getRate(), pace.getLead(), height);
  set(First, first);
  set(Count, lineAt(To, pace.getRate(), pace.getLead(), height) - first);
  return current(pace.getAxis());
}

Lines Turn::current(size_t axis) const {
  return {axis, get(Image), get(Images), get(First), get(Count)};
}

/// Lines that stay in their room move only when they can clear their old place.
Index Turn::originAt(Entry entry, const PlacedBuffer &buffer) const {
  int64_t unit = buffer.stays() ? std::max<int64_t>(buffer.kept(), 1) : 1;
  return lineAt(entry, buffer.rate, buffer.low, buffer.height) / unit * unit;
}

Pointer Turn::addressOf(const PlacedBuffer &buffer, Pointer room) const {
  Dim image = buffer.planes == 1 ? buffer.height * buffer.lineBytes
                                 : buffer.planes * buffer.planeStride();
  Index images = get(Image) * e.index(image);
  return room +
         (0 - images - originAt(From, buffer) * e.index(buffer.lineBytes));
}

Turn::Copy Turn::restore(const PlacedBuffer &buffer, Pointer room) const {
  if (buffer.stays())
    return {};
  Index first = originAt(From, buffer);
  Index count = lineAt(From, buffer.rate, buffer.high, buffer.height) - first;
  return {.to = room,
          .from = room + e.index(buffer.keep),
          .bytes = count * e.index(buffer.lineBytes),
          .planes = e.index(buffer.planes),
          .toStride = e.index(buffer.planeStride()),
          .fromStride = e.index(buffer.keptPlaneBytes())};
}

Turn::Copy Turn::save(const PlacedBuffer &buffer, Pointer room) const {
  if (!buffer.kept())
    return {};
  Index first = lineAt(To, buffer.rate, buffer.low, buffer.height);
  Index count = lineAt(To, buffer.rate, buffer.high, buffer.height) - first;
  Index was = originAt(From, buffer), becomes = originAt(To, buffer);
  Index isNeeded = get(IsLast) < 1, bytes = e.index(buffer.lineBytes);
  if (buffer.stays())
    isNeeded = isNeeded & (was < becomes);
  return {.to = room + e.index(buffer.keep) + (first - becomes) * bytes,
          .from = room + (first - was) * bytes,
          .bytes = isNeeded * count * bytes,
          .planes = e.index(buffer.planes),
          .toStride = e.index(buffer.stays() ? buffer.planeStride()
                                             : buffer.keptPlaneBytes()),
          .fromStride = e.index(buffer.planeStride())};
}

} // namespace fusec::codegen
