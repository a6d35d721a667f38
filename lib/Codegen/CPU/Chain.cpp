// Two kernels that take turns on a few lines. The tensor between them never
// exists whole: its buffer is in scratch, with the turn's first line as origin.
#include "Emitters.h"

namespace fusec::codegen {

Dim emitChain(Emitter &e, ChainOp op, ArrayRef<Buffer> buffers,
              const Task &task) {
  FusedOp producer = stagesOf(op).front(), consumer = stagesOf(op).back();
  Shape between = producer.getDomain(), result = consumer.getDomain();
  WindowAxis axis = consumer.getAnchorAs<LocalOp>().getWindow().front();
  Dim lines = op.getLines()[0];
  Dim lineBytes = product(ArrayRef(between).drop_front(2)) *
                  byteWidth(elementOf(producer.getResult(0)));
  Dim turnBytes =
      roundUp(axis.reach(lines) * lineBytes, FUSEC_WORKSPACE_ALIGNMENT);

  DenseMap<Value, Buffer> known;
  for (auto [tensor, buffer] :
       llvm::zip(llvm::concat<Value>(op.getBody().getArguments(),
                                     consumer.getResults()),
                 buffers))
    known[tensor] = buffer;
  Dim stageBytes;
  auto run = [&](FusedOp stage, Index image, Index first, Index end) {
    SmallVector<Buffer> own;
    for (Value tensor : tensorsOf(stage))
      own.push_back(known.at(tensor));
    Index above = image * e.index(stage.getDomain()[1]);
    Task alone{0, 1, task.scratch + e.index(turnBytes), task.failure,
               std::pair{above + first, above + end}};
    e.when(first < end, [&] {
      stageBytes = max(stageBytes, emitFused(e, stage, own, alone));
    });
  };

  auto [begin, end] = task.share(e.index(result[0] * result[1]));
  e.forEachStretch(begin, end, e.indices({result[0], result[1]}),
                   [&](const Indices &image, Index firstLine, Index endLine) {
                     e.loop(firstLine, endLine, e.index(lines), [&](Index top) {
                       Index bottom = min(top + e.index(lines), endLine);
                       Index start = e.tapAt(axis, top);
                       Index from = clamp(start, 0, e.index(between[1]));
                       Index to = clamp(start + axis.reach(bottom - top), 0,
                                        e.index(between[1]));
                       known[producer.getResult(0)] = {task.scratch.address,
                                                       {image[0], from}};
                       run(producer, image[0], from, to);
                       run(consumer, image[0], top, bottom);
                     });
                   });
  return turnBytes + stageBytes;
}

} // namespace fusec::codegen
