#include "Support/Scheduling.h"
#include "fusec/Passes/Passes.h"

#include "llvm/ADT/MapVector.h"

namespace fusec {

#define GEN_PASS_DEF_CHAINPASS
#include "fusec/Passes/Passes.h.inc"

namespace {

/// The window of a kernel whose emitter can compute any range of lines.
std::optional<Window> windowByLines(FusedOp kernel) {
  ScheduleAttr schedule = kernel.getScheduleAttr();
  if (!schedule || schedule.getPrefetch() ||
      !llvm::is_contained(
          {Algorithm::Tiled, Algorithm::Narrow, Algorithm::Sliding},
          schedule.getAlgorithm()))
    return std::nullopt;
  if (auto pool = dyn_cast<WindowOp>(kernel.getAnchor()))
    return pool.getWindow();
  auto conv = dyn_cast<ConvOp>(kernel.getAnchor());
  if (conv && llvm::product_of(conv.getSpreads()) == 1)
    return conv.getWindow();
  return std::nullopt;
}

/// The kernel whose only result only the anchor of `consumer` reads, as it is.
FusedOp producerOf(FusedOp consumer) {
  auto argument = dyn_cast<BlockArgument>(consumer.getAnchor()->getOperand(0));
  if (!argument || !argument.hasOneUse())
    return nullptr;
  Value source = anchorInput(consumer, 0);
  auto producer = source.getDefiningOp<FusedOp>();
  return producer && source.hasOneUse() && producer.getNumResults() == 1 &&
                 !producer.getYielded()[0].getDefiningOp<ViewOp>() &&
                 windowByLines(producer)
             ? producer
             : nullptr;
}

void chain(FusedOp producer, FusedOp consumer, int64_t band) {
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
  auto whole = FusedOp::create(builder, location, consumer.getResultTypes(),
                               llvm::to_vector(arguments.keys()));
  whole.setScheduleAttr(ScheduleAttr::get(
      builder.getContext(), {.algorithm = Algorithm::Chain, .band = band}));
  consumer->replaceAllUsesWith(whole);
  whole.getRegion().push_back(block.release());
  for (FusedOp stage : {producer, consumer})
    stage->moveBefore(&whole.getBody(), whole.getBody().end());
  builder.setInsertionPointToEnd(&whole.getBody());
  YieldOp::create(builder, location, consumer.getResults());
}

/// The consumer's pixels in one band, or 0 if a chain would not pay.
int64_t bandFor(FusedOp producer, FusedOp consumer, const Window &window,
                int64_t cacheBytes) {
  auto slides = [](FusedOp stage) {
    return stage.getScheduleAttr().getAlgorithm() == Algorithm::Sliding;
  };
  Shape between = producer.getDomain(), result = consumer.getDomain();
  int64_t elementBytes = byteWidth(elementOf(producer.getResult(0)));
  Dim imageBytes = product(ArrayRef(between).drop_front()) * elementBytes;
  if (!slides(producer) && !slides(consumer))
    return 0;

  // Overlapping windows would compute the lines between two bands twice, but a
  // batch of small images can be pooled an image at a time.
  if (window.front().span() > window.front().stride) {
    bool pays = isa<WindowOp>(consumer.getAnchor()) &&
                provablyAtMost(imageBytes, cacheBytes * 2 / 3) &&
                estimate(between[0] * imageBytes) > cacheBytes;
    return pays ? estimate(product(ArrayRef(result).drop_front().drop_back()))
                : 0;
  }
  if (estimate(imageBytes) < cacheBytes / 2)
    return 0;
  int64_t pixelBytes = estimate(between.back()) * elementBytes;
  for (const WindowAxis &axis : window)
    pixelBytes *= axis.stride;
  return std::max<int64_t>(cacheBytes / 8 / pixelBytes, 1);
}

struct Chain : impl::ChainPassBase<Chain> {
  using Base::Base;

  void runOnOperation() override {
    for (FusedOp consumer : llvm::to_vector(getOperation().getOps<FusedOp>())) {
      std::optional<Window> window = windowByLines(consumer);
      FusedOp producer = window ? producerOf(consumer) : nullptr;
      if (producer)
        if (int64_t band = bandFor(producer, consumer, *window, cacheBytes))
          chain(producer, consumer, band);
    }
  }
};

} // namespace
} // namespace fusec
