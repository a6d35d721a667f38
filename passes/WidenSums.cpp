#include "Support/Reductions.h"
#include "fusec/Graph/Ranges.h"
#include "fusec/Passes/Passes.h"

namespace fusec {

#define GEN_PASS_DEF_WIDENSUMSPASS
#include "fusec/Passes/Passes.h.inc"

namespace {

struct WidenSums : impl::WidenSumsPassBase<WidenSums> {
  using Base::Base;

  void runOnOperation() override {
    for (ReduceOp op : getOperation().getOps<ReduceOp>()) {
      Type element = elementOf(op);
      bool rounds =
          llvm::is_contained({Combiner::Add, Combiner::Mul}, op.getCombiner());
      if (rounds && element.isFloat() && !element.isF64() &&
          (always ||
           Ranges(op).of(op.getTerms()).high > double(limitsOf(op).most)))
        op.setAccumulator(Float64Type::get(&getContext()));
    }
  }
};

} // namespace
} // namespace fusec
