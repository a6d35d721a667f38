#include "Support/ConstantFolder.h"
#include "fusec/Graph/Addressing.h"
#include "fusec/Passes/Passes.h"

namespace fusec {

#define GEN_PASS_DEF_PADCHANNELSPASS
#include "fusec/Passes/Passes.h.inc"

namespace {

/// The padding may make a convolution's work this many times greater.
constexpr int64_t MostGrowth = 3;

/// Whether `kernel` only rounds its one input.
bool converts(FusedOp kernel) {
  return kernel && kernel.getNumOperands() == 1 &&
         kernel.getNumResults() == 1 &&
         llvm::range_size(kernel.getBody().without_terminator()) == 2 &&
         kernel.getMap() && llvm::hasSingleElement(kernel.getMap().getBody()) &&
         isa<ConvertOp>(kernel.getYielded()[0].getDefiningOp());
}

/// Gives `kernel` the input `outside` in place of the one behind `use`.
void replaceFactor(FusedOp kernel, OpOperand &use, Value outside) {
  BlockArgument argument = argumentOf(use.get());
  Operation *view = use.get().getDefiningOp();
  use.set(argument);
  if (view)
    view->erase();
  argument.setType(outside.getType());
  kernel->setOperand(argument.getArgNumber(), outside);
}

/// The axes through which `use` reads its argument, with `channels` on `axis`.
SmallVector<ViewAxis> paddedAxes(OpOperand &use, size_t axis, Dim channels) {
  auto view = use.get().getDefiningOp<ViewOp>();
  SmallVector<ViewAxis> axes =
      view ? GraphBuilder::axesOf(view) : GraphBuilder::wholeAxes(use.get());
  axes[axis].extent = channels;
  return axes;
}

/// Whether only `use` reads its argument, and all of that on `axis`.
bool readsAlone(OpOperand &use, size_t axis) {
  auto view = use.get().getDefiningOp<ViewOp>();
  Value source = view ? view.getSource() : use.get();
  return isa<BlockArgument>(source) && source.hasOneUse() &&
         use.get().hasOneUse() && (!view || view.keepsAxis(int64_t(axis)));
}

void pad(FusedOp kernel, ConvOp conv, ConstantFolder &folder) {
  OpOperand &pixels = conv.getSourceMutable(), &taps = conv.getWeightsMutable();
  size_t axis = rankOf(pixels.get()) - 1;
  if (!readsAlone(pixels, axis) || !readsAlone(taps, axis - 1))
    return;
  auto copy = anchorInput(kernel, 0).getDefiningOp<FusedOp>();
  Value weights = anchorInput(kernel, 1);
  if (!converts(copy) || !copy->hasOneUse() || !isConstant(weights) ||
      conv.getGroups() != 1)
    return;
  Type half = elementOf(pixels.get());
  int64_t chunk = Gpu::VectorBytes / byteWidth(half);
  Dim channels = shapeOf(pixels.get()).back(),
      padded = roundUp(channels, chunk);
  if (Addressing(kernel).layoutOf(0).widthAlong(axis, channels, chunk) ==
          chunk ||
      !provablyAtMost(padded, MostGrowth * channels))
    return;

  Block &body = copy.getBody();
  Value wide = body.getArgument(0);
  SmallVector<Operation *> old =
      llvm::to_vector(llvm::make_pointer_range(body));
  GraphBuilder inside(&body.front());
  wide = inside.view(wide, paddedAxes(pixels, axis, padded),
                     padded == channels ? TypedAttr()
                                        : inside.getZeroAttr(elementOf(wide)));
  Shape shape = shapeOf(wide);
  wide = inside.map(shape, elementOf(wide), wide,
                    [](ValueRange x) { return x[0]; });
  Value narrow = ConvertOp::create(inside, tensorType(shape, half), wide);
  YieldOp::create(inside, narrow);
  for (Operation *op : llvm::reverse(old))
    op->erase();
  copy.getResult(0).setType(narrow.getType());
  replaceFactor(kernel, pixels, copy.getResult(0));

  GraphBuilder outside(kernel);
  Value filter = outside.view(weights, paddedAxes(taps, axis - 1, padded),
                              outside.getZeroAttr(half));
  replaceFactor(kernel, taps, filter);
  folder.foldNew(filter);
}

struct PadChannels : impl::PadChannelsPassBase<PadChannels> {
  void runOnOperation() override {
    ConstantFolder folder(getOperation());
    for (FusedOp kernel : llvm::to_vector(getOperation().getOps<FusedOp>()))
      if (auto conv = kernel.getAnchorAs<ConvOp>())
        pad(kernel, conv, folder);
    folder.eraseDeadOps();
  }
};

} // namespace
} // namespace fusec
