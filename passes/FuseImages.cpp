#include "Support/ConstantFolder.h"
#include "Support/KernelBuilder.h"
#include "fusec/Graph/Pixels.h"
#include "fusec/Passes/Passes.h"

namespace fusec {

#define GEN_PASS_DEF_FUSEIMAGESPASS
#include "fusec/Passes/Passes.h.inc"

namespace {

/// Whether the emitters of what reads `tensor`, in a kernel, can take it from
/// an image. Matrix products and serial ops go by bare addresses.
bool canDecode(Value tensor) {
  return llvm::all_of(tensor.getUses(), [](OpOperand &use) {
    Operation *reader = use.getOwner();
    if (isa<ViewOp, ConvertOp>(reader))
      return canDecode(reader->getResult(0));
    return isa<LocalOp>(reader) ? use.getOperandNumber() == 0
                                : !isa<ProductOp, SerialOp>(reader);
  });
}

/// Has the kernel read the image itself for its input `use`, if it can.
bool decodeInside(DecodeOp op, OpOperand &use) {
  auto kernel = dyn_cast<FusedOp>(use.getOwner());
  if (!kernel || !layoutIn(op.getSource(), op.getPixels(), shapeOf(use.get())))
    return false;
  BlockArgument argument = kernel.getBody().getArgument(use.getOperandNumber());
  if (!canDecode(argument))
    return false;
  GraphBuilder builder(&kernel.getBody().front());
  Type floats = argument.getType();
  use.set(op.getSource());
  argument.setType(op.getSource().getType());
  auto inside = DecodeOp::create(builder, floats, argument, op.getPixels());
  argument.replaceAllUsesExcept(inside, inside);
  return true;
}

/// The same for all that read `floats`, through any reshapes.
void decodeInReaders(DecodeOp op, Value floats) {
  for (OpOperand &use : llvm::make_early_inc_range(floats.getUses())) {
    auto reshape = dyn_cast<ReshapeOp>(use.getOwner());
    if (!reshape) {
      decodeInside(op, use);
      continue;
    }
    decodeInReaders(op, reshape);
    if (reshape->use_empty())
      reshape.erase();
  }
}

void fuse(DecodeOp op) {
  decodeInReaders(op, op);
  if (op->use_empty())
    return;
  FusedOp copy = buildCopy(op, op->getNextNode());
  op->replaceAllUsesWith(copy);
  decodeInside(op, copy->getOpOperand(0));
}

/// Whether nothing else reads the memory of `floats`.
bool isReadOnce(Value floats) {
  auto reshape = floats.getDefiningOp<ReshapeOp>();
  return floats.hasOneUse() && (!reshape || isReadOnce(reshape.getSource()));
}

void fuse(EncodeOp op) {
  Value stored = storageOf(op.getSource());
  auto kernel = stored.getDefiningOp<FusedOp>();
  if (!kernel || kernel.getAnchorAs<SerialOp>() ||
      !layoutIn(op, op.getPixels(), shapeOf(stored))) {
    kernel = buildCopy(op.getSource(), op);
    stored = kernel.getResult(0);
    op.setOperand(stored);
  }
  auto result = cast<OpResult>(stored);
  GraphBuilder builder(kernel.getBody().getTerminator());
  Value image = EncodeOp::create(builder, op.getType(),
                                 kernel.getYielded()[result.getResultNumber()],
                                 op.getPixels());
  op.replaceAllUsesWith(addResult(result, image, isReadOnce(op.getSource())));
  op.erase();
}

struct FuseImages : impl::FuseImagesPassBase<FuseImages> {
  void runOnOperation() override {
    // The outputs first, since one may be a copy of an input.
    for (EncodeOp op : llvm::to_vector(getOperation().getOps<EncodeOp>()))
      fuse(op);
    for (DecodeOp op : getOperation().getOps<DecodeOp>())
      fuse(op);
    ConstantFolder(getOperation()).eraseDeadOps();
  }
};

} // namespace
} // namespace fusec
