// Two kernels that take turns on bands of lines. The tensor between them never
// exists whole: both address it as if it did, through a base that is moved so
// that the current band falls into scratch.
#include "Emitters.h"

#include "fusec/abi.h"

#include "llvm/ADT/TypeSwitch.h"

namespace fusec::codegen {

Dim emitChain(Emitter &e, FusedOp chain, ValueRange addresses, const Task &task,
              function_ref<Dim(FusedOp, ValueRange, const Task &)> emitStage) {
  FusedOp producer = chain.getStages().front(),
          consumer = chain.getStages().back();
  Shape between = producer.getDomain(), result = consumer.getDomain();
  WindowAxis axis = TypeSwitch<Operation *, WindowAxis>(consumer.getAnchor())
                        .Case<ConvOp, WindowOp>(
                            [](auto op) { return op.getWindow().front(); });
  Dim lineBytes = product(ArrayRef(between).drop_front(2)) *
                  byteWidth(elementOf(producer.getResult(0)));
  Dim linePixels = product(ArrayRef(result).drop_back().drop_front(2));
  Dim longest =
      min(max(floorDiv(chain.getScheduleAttr().getBand(), linePixels), 1),
          result[1]);
  Dim bandBytes =
      roundUp(((longest - 1) * axis.stride + axis.span()) * lineBytes,
              FUSEC_WORKSPACE_ALIGNMENT);

  IRMapping addressOf;
  addressOf.map(chain.getBody().getArguments(), addresses);
  addressOf.map(consumer.getOutputs(),
                addresses.take_back(chain.getNumResults()));
  Dim stageBytes;
  auto run = [&](FusedOp stage, Index first, Index end) {
    Values own;
    for (Value tensor :
         llvm::concat<Value>(stage.getOperands(), stage.getResults()))
      own.push_back(addressOf.lookup(tensor));
    Task alone{0, 1, task.scratch + e.index(bandBytes), std::pair(first, end)};
    e.when(first < end,
           [&] { stageBytes = max(stageBytes, emitStage(stage, own, alone)); });
  };

  auto [begin, end] = task.share(e.index(result[0] * result[1]));
  e.forEachStretch(
      begin, end, e.indices({result[0], result[1]}),
      [&](const Indices &image, Index firstLine, Index endLine) {
        e.loop(firstLine, endLine, e.index(longest), [&](Index top) {
          Index bottom = min(top + e.index(longest), endLine);
          auto sourceLine = [&](Index line, int64_t tap) {
            Index within =
                clamp(line * axis.stride - e.index(axis.before - tap), 0,
                      e.index(between[1]));
            return image[0] * e.index(between[1]) + within;
          };
          Index from = sourceLine(top, 0),
                to = sourceLine(bottom - 1, axis.span());
          addressOf.map(
              producer.getResult(0),
              (task.scratch + (0 - from * e.index(lineBytes))).address);
          run(producer, from, to);
          Index above = image[0] * e.index(result[1]);
          Index first = above + top;
          run(consumer, first, above + bottom);
        });
      });
  return bandBytes + stageBytes;
}

} // namespace fusec::codegen
