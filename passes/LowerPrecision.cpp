#include "Support/ConstantFolder.h"
#include "Support/KernelBuilder.h"
#include "fusec/Passes/Passes.h"

namespace fusec {

#define GEN_PASS_DEF_LOWERPRECISIONPASS
#include "fusec/Passes/Passes.h.inc"

namespace {

template <typename... Ops> bool isKernelOf(Operation *op) {
  auto kernel = dyn_cast<FusedOp>(op);
  return kernel && isa_and_present<Ops...>(kernel.getAnchor());
}

bool multiplies(FusedOp kernel) {
  return isKernelOf<ConvOp, CorrelateOp, ContractOp>(kernel);
}

/// Whether the product in `kernel` reads its input `use`.
bool isFactor(FusedOp kernel, OpOperand &use) {
  Value argument = kernel.getBody().getArgument(use.getOperandNumber());
  return llvm::any_of(kernel.getAnchor()->getOperands(), [&](Value operand) {
    return originOf(operand) == argument;
  });
}

bool needsFullPrecision(Value value) {
  return llvm::any_of(value.getUsers(), [](Operation *user) {
    return isBarrier(user) || isKernelOf<ReduceOp>(user) ||
           (isa<ReshapeOp>(user) && needsFullPrecision(user->getResult(0)));
  });
}

/// Whether `result` of `kernel` holds totals. Those may need the range, and a
/// scatter keeps its running ones there.
bool isReduced(FusedOp kernel, Value result) {
  if (auto scatter = dyn_cast_if_present<ScatterOp>(kernel.getAnchor()))
    return scatter.getCombiner().has_value();
  return isKernelOf<ScanOp>(kernel) ||
         (isKernelOf<ReduceOp>(kernel) &&
          product(shapeOf(result)) == product(kernel.getDomain()));
}

void retype(Value value, Type element) {
  value.setType(tensorType(shapeOf(value), element));
  for (Operation *user : value.getUsers())
    if (isa<ReshapeOp>(user))
      retype(user->getResult(0), element);
}

/// A half-precision copy of `value`, made before `kernel`.
Value lowered(Value value, Type half, FusedOp kernel) {
  auto constant = value.getDefiningOp<ConstantOp>();
  if (!constant) {
    Value copy = buildCopy(value, kernel).getResult(0);
    retype(copy, half);
    return copy;
  }
  HostTensor full(constant), rounded(full.shape(), half);
  rounded.write(0, full.values<double>());
  return GraphBuilder(constant).constant(rounded);
}

struct LowerPrecision : impl::LowerPrecisionPassBase<LowerPrecision> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp model = getOperation();
    Builder types(&getContext());
    Type half = bfloat ? Type(types.getBF16Type()) : types.getF16Type();
    ConstantFolder folder(model);
    // What is computed from a product.
    DenseSet<Value> data;
    DenseMap<Value, Value> copies;

    for (FusedOp kernel : llvm::to_vector(model.getOps<FusedOp>())) {
      bool isData = multiplies(kernel) ||
                    llvm::any_of(kernel.getInputs(), [&](Value input) {
                      return data.contains(storageOf(input));
                    });
      for (OpOperand &use : kernel->getOpOperands()) {
        if (!elementOf(use.get()).isF32() || !multiplies(kernel) ||
            !isFactor(kernel, use))
          continue;
        Value &copy = copies[use.get()];
        if (!copy)
          copy = lowered(use.get(), half, kernel);
        use.set(copy);
      }
      if (!isData)
        continue;
      for (Value result : kernel.getOutputs()) {
        data.insert(result);
        if (elementOf(result).isF32() && !needsFullPrecision(result) &&
            !isReduced(kernel, result))
          retype(result, half);
      }
    }
    folder.eraseDeadOps();
  }
};

} // namespace
} // namespace fusec
