#include "Support/Sizes.h"
#include "fusec/Passes/Passes.h"

#include "llvm/ADT/MapVector.h"

namespace fusec {

#define GEN_PASS_DEF_CHAINPASS
#include "fusec/Passes/Passes.h.inc"

namespace {

/// Whether `kernel` can compute a few lines at a time, and loses nothing by it.
bool takesTurns(FusedOp kernel, int64_t cacheBytes) {
  auto local = kernel.getAnchorAs<LocalOp>();
  ScheduleAttr schedule = kernel.getScheduleAttr();
  if (!local || !schedule || !schedule.computesLines() ||
      llvm::any_of(local.getWindow(),
                   [](auto &axis) { return axis.spread > 1; }))
    return false;
  // Larger weights would come from memory in each turn.
  return !kernel.getPacking() ||
         provablyAtMost(byteSize(local->getOperand(1)), cacheBytes);
}

/// The kernel whose only result only the anchor of `consumer` reads, as it is.
FusedOp producerOf(FusedOp consumer) {
  Value read = consumer.getAnchor()->getOperand(0),
        source = anchorInput(consumer, 0);
  auto producer = source.getDefiningOp<FusedOp>();
  if (!producer || read.getDefiningOp<ViewOp>() || !read.hasOneUse() ||
      !argumentOf(read).hasOneUse() || !source.hasOneUse() ||
      producer.getNumResults() != 1 ||
      producer.getYielded()[0].getDefiningOp<ViewOp>())
    return nullptr;
  return producer;
}

void chain(FusedOp producer, FusedOp consumer, Dim lines) {
  auto block = std::make_unique<Block>();
  llvm::MapVector<Value, Value> arguments;
  for (FusedOp stage : {producer, consumer})
    for (OpOperand &use : stage->getOpOperands()) {
      if (use.get().getDefiningOp() == producer)
        continue;
      Value &argument = arguments[use.get()];
      if (!argument)
        argument = block->addArgument(use.get().getType(), use.get().getLoc());
      use.set(argument);
    }

  OpBuilder builder(consumer);
  Location location =
      builder.getFusedLoc({producer.getLoc(), consumer.getLoc()});
  auto whole = ChainOp::create(builder, location, consumer.getResultTypes(),
                               llvm::to_vector(arguments.keys()), lines,
                               nullptr, nullptr);
  consumer->replaceAllUsesWith(whole);
  whole.getRegion().push_back(block.release());
  for (FusedOp stage : {producer, consumer})
    stage->moveBefore(&whole.getBody(), whole.getBody().end());
  builder.setInsertionPointToEnd(&whole.getBody());
  YieldOp::create(builder, location, consumer.getResults());
}

/// The consumer's lines in one turn, or 0 if a chain would not pay.
Dim linesFor(FusedOp producer, FusedOp consumer, int64_t cacheBytes) {
  // Parts of the cache: for a whole image, for one that stays there anyway, and
  // for the lines of a turn.
  int64_t fitting = cacheBytes * 2 / 3, small = cacheBytes / 2,
          turn = cacheBytes / 8;
  // Two dense products are bound by their arithmetic.
  if (!keepsChannelsApart(producer.getAnchor()) &&
      !keepsChannelsApart(consumer.getAnchor()))
    return 0;
  Sizes sizes(producer);
  Shape between = producer.getDomain(), result = consumer.getDomain();
  ArrayRef<Dim> image = ArrayRef(between).drop_front();
  int64_t elementBytes = byteWidth(elementOf(producer.getResult(0)));
  Window window = consumer.getAnchorAs<LocalOp>().getWindow();

  // Overlapping windows would compute the lines between two turns twice, but a
  // batch of small images can be pooled an image at a time.
  if (window.front().span() > window.front().stride) {
    bool pays = !consumer.getAnchorAs<ProductOp>() &&
                Ranges(producer).of(product(image) * elementBytes).high <=
                    double(fitting) &&
                sizes.of(between) * elementBytes > cacheBytes;
    return pays ? result[1] : 0;
  }
  if (sizes.of(image) * elementBytes < small)
    return 0;
  int64_t pixelBytes = sizes.of(between.back()) * elementBytes;
  for (const WindowAxis &axis : window)
    pixelBytes *= axis.stride;
  Dim linePixels = product(ArrayRef(result).drop_back().drop_front(2));
  return min(max(floorDiv(turn / pixelBytes, linePixels), 1), result[1]);
}

struct Chain : impl::ChainPassBase<Chain> {
  using Base::Base;

  void runOnOperation() override {
    for (FusedOp consumer : llvm::to_vector(getOperation().getOps<FusedOp>())) {
      FusedOp producer =
          takesTurns(consumer, cacheBytes) ? producerOf(consumer) : nullptr;
      if (producer && takesTurns(producer, cacheBytes))
        if (Dim lines = linesFor(producer, consumer, cacheBytes); lines != 0)
          chain(producer, consumer, lines);
    }
  }
};

} // namespace
} // namespace fusec
