#include "Support/ConstantFolder.h"
#include "Support/Conversion.h"
#include "fusec/Passes/Passes.h"

namespace fusec {

#define GEN_PASS_DEF_FOLDCONSTANTSPASS
#include "fusec/Passes/Passes.h.inc"

namespace {

struct FoldConstants : impl::FoldConstantsPassBase<FoldConstants> {
  using Base::Base;

  void runOnOperation() override {
    ConstantFolder folder(getOperation());
    folder.eraseDeadOps();
    for (Operation &op : llvm::make_early_inc_range(getOperation().front()))
      if (dequantize || !Conversion::of<DequantizeOp>(&op))
        folder.fold(&op);
  }
};

} // namespace
} // namespace fusec
