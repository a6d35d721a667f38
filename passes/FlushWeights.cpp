#include "Support/ConstantFolder.h"
#include "fusec/Passes/Passes.h"

#include <cmath>

namespace fusec {

#define GEN_PASS_DEF_FLUSHWEIGHTSPASS
#include "fusec/Passes/Passes.h.inc"

namespace {

bool hasSubnormals(ConstantOp constant) {
  HostTensor values(constant);
  return values.element().isF32() &&
         llvm::any_of(
             ArrayRef(reinterpret_cast<const float *>(values.bytes().data()),
                      values.size()),
             [](float value) {
               return std::fpclassify(value) == FP_SUBNORMAL;
             });
}

struct FlushWeights : impl::FlushWeightsPassBase<FlushWeights> {
  void runOnOperation() override {
    // There the recipes of this pass do it.
    if (Recipes(getOperation()).forbidsFolding())
      return;
    ConstantFolder folder(getOperation());
    for (ConstantOp constant :
         llvm::to_vector(getOperation().getOps<ConstantOp>())) {
      if (!hasSubnormals(constant))
        continue;
      GraphBuilder b(constant->getNextNode());
      Type single = b.getF32Type();
      auto number = [&](float value) -> Value {
        return arith::ConstantOp::create(b, b.getF32FloatAttr(value));
      };
      Value flushed =
          b.map(shapeOf(constant), single, Value(constant), [&](ValueRange x) {
            Value size = math::AbsFOp::create(b, x[0]);
            Value isTiny = arith::CmpFOp::create(
                b, arith::CmpFPredicate::OLT, size,
                number(std::numeric_limits<float>::min()));
            return arith::SelectOp::create(b, isTiny, number(0), x[0]);
          });
      constant.getResult().replaceAllUsesExcept(flushed,
                                                flushed.getDefiningOp());
      folder.fold(flushed.getDefiningOp());
    }
  }
};

} // namespace
} // namespace fusec
