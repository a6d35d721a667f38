#include "Support/ConstantFolder.h"
#include "fusec/Passes/Passes.h"

namespace fusec {

#define GEN_PASS_DEF_FOLDPADSPASS
#include "fusec/Passes/Passes.h.inc"

namespace {

void foldPadding(LocalOp op) {
  auto view = op->getOperand(0).getDefiningOp<ViewOp>();
  if (!view || !view.getFill() || !op.padsWith(view.getFillAttr()))
    return;
  SmallVector<ViewAxis> axes = GraphBuilder::axesOf(view);
  size_t spatial = axes.size() - 2;
  if (!view.keepsAxis(0) || !view.keepsAxis(spatial + 1))
    return;

  Window window = op.getWindow();
  Shape pads(2 * spatial), source = shapeOf(view.getSource());
  for (size_t index = 0; index < spatial; ++index) {
    const ViewAxis &axis = axes[index + 1];
    Dim before = -axis.start, after = axis.extent - before - source[axis.axis];
    if (axis.step != 1 || !provablyAtMost(0, before) ||
        !provablyAtMost(0, after))
      return;
    pads[index] = window[index].before + before;
    pads[index + spatial] = window[index].after + after;
  }
  op->setOperand(
      0, GraphBuilder(view).transpose(view.getSource(), view.getAxes()));
  op.setPads(pads);
}

struct FoldPads : impl::FoldPadsPassBase<FoldPads> {
  void runOnOperation() override {
    for (LocalOp op : getOperation().getOps<LocalOp>())
      foldPadding(op);
    ConstantFolder(getOperation()).eraseDeadOps();
  }
};

} // namespace
} // namespace fusec
