#include "Support/ConstantFolder.h"
#include "Support/KernelBuilder.h"
#include "fusec/Passes/Passes.h"

namespace fusec {

#define GEN_PASS_DEF_OUTLINEPASS
#include "fusec/Passes/Passes.h.inc"

namespace {

struct Outline : impl::OutlinePassBase<Outline> {
  void runOnOperation() override {
    Block &model = getOperation().front();
    ConstantFolder(getOperation()).eraseDeadOps();
    for (Operation &op : llvm::make_early_inc_range(model)) {
      if (isComputation(&op)) {
        buildKernel(&op, &op, Views::Leave);
      } else if (auto view = dyn_cast<ViewOp>(op)) {
        view->replaceAllUsesWith(buildCopy(view, view));
        view.erase();
      }
    }

    // Each output has its own buffer, which is neither an input nor a weight.
    Operation *end = model.getTerminator();
    DenseSet<Value> taken;
    for (OpOperand &output : end->getOpOperands()) {
      Value storage = storageOf(output.get());
      if (!isa_and_present<FusedOp, EncodeOp>(storage.getDefiningOp()) ||
          !taken.insert(storage).second)
        output.set(buildCopy(output.get(), end).getResult(0));
    }
  }
};

} // namespace
} // namespace fusec
