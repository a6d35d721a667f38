#include "Support/Patches.h"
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
/// A few milliseconds, after which a run may be stopped.
constexpr int64_t LongWork = 64 * AmpleWork;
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

/// Parts that shared a band of a product would each prepare all of it.
Dim longPartsOf(FusedOp kernel, Dim work) {
  Dim parts = floorDiv(work, LongWork);
  auto product = kernel.getAnchorAs<ProductOp>();
  if (!product || parts == 0)
    return parts;
  ScheduleAttr schedule = kernel.getScheduleAttr();
  Matrices matrices = product.getMatrices();
  return min(parts,
             floorDiv(matrices.count() * matrices.rows(),
                      schedule.getKnobs().band * pixelsPerRow(schedule)));
}

struct ShareWork : impl::ShareWorkPassBase<ShareWork> {
  void runOnOperation() override {
    for (FusedOp kernel : getOperation().getOps<FusedOp>()) {
      Dim work = workOf(kernel);
      Dim most = max(floorDiv(work, LeastWork), 1) *
                 min(product(kernel.getDomain()), 1);
      auto parts =
          DimsAttr::get(&getContext(), {most, floorDiv(work, AmpleWork),
                                        longPartsOf(kernel, work)});
      kernel.setSharingAttr(
          SharingAttr::get(&getContext(), parts, MostPartsPerThread,
                           DimsAttr::get(&getContext(), work)));
    }
  }
};

} // namespace
} // namespace fusec
