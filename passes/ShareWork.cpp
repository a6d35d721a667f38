#include "fusec/Passes/Passes.h"

namespace fusec {

#define GEN_PASS_DEF_SHAREWORKPASS
#include "fusec/Passes/Passes.h.inc"

namespace {

/// Less work than this is done before another thread could have joined in.
constexpr int64_t LeastWork = 4000;
/// Work is cut finer than one part per thread, so that a slow thread holds the
/// others up less, only while the parts stay this large.
constexpr int64_t AmpleWork = 400000, MostPartsPerThread = 4;
/// A load, a store and the loop.
constexpr int64_t WorkPerVector = 3;

/// Roughly the vector instructions that `kernel` takes.
Dim workOf(FusedOp kernel) {
  int64_t lanes = kernel.getScheduleAttr().getVectorWidth();
  Dim elements = product(kernel.getDomain());
  Dim each = kernel.countOperations(/*perTerm=*/1) + WorkPerVector;
  // A reduction's lanes may all work for one element.
  return kernel.getAnchorAs<ReduceOp>() ? ceilDiv(elements * each, lanes)
                                        : ceilDiv(elements, lanes) * each;
}

struct ShareWork : impl::ShareWorkPassBase<ShareWork> {
  void runOnOperation() override {
    for (KernelOp kernel : getOperation().getOps<KernelOp>()) {
      Dim work;
      for (FusedOp stage : stagesOf(kernel))
        work = work + workOf(stage);
      Dim most = max(floorDiv(work, LeastWork), 1) *
                 min(product(kernel.getDomain()), 1);
      auto parts =
          DimsAttr::get(&getContext(), {most, floorDiv(work, AmpleWork)});
      kernel.setSharingAttr(
          SharingAttr::get(&getContext(), parts, MostPartsPerThread));
    }
  }
};

} // namespace
} // namespace fusec
