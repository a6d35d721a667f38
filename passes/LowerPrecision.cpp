#include "Support/ConstantFolder.h"
#include "Support/KernelBuilder.h"
#include "Support/Rounding.h"
#include "fusec/Passes/Passes.h"

namespace fusec {

#define GEN_PASS_DEF_LOWERPRECISIONPASS
#include "fusec/Passes/Passes.h.inc"

namespace {

template <typename Kind> bool isKernelOf(Operation *op) {
  auto kernel = dyn_cast<FusedOp>(op);
  return kernel && kernel.getAnchorAs<Kind>();
}

bool multiplies(FusedOp kernel) { return isKernelOf<ProductOp>(kernel); }

/// Whether the product in `kernel` reads its input `use`.
bool isFactor(FusedOp kernel, OpOperand &use) {
  Value argument = kernel.getBody().getArgument(use.getOperandNumber());
  return llvm::any_of(kernel.getAnchor()->getOperands(), [&](Value operand) {
    return originOf(operand) == argument;
  });
}

/// Whether `op` only rearranges elements.
bool moves(Operation *op) {
  auto kernel = dyn_cast<FusedOp>(op);
  if (!kernel)
    return isa<ReshapeOp>(op);
  return (!kernel.getAnchor() || kernel.getAnchorAs<ConcatOp>()) &&
         !kernel.getGather() &&
         (!kernel.getMap() ||
          llvm::hasSingleElement(kernel.getMap().getBody()));
}

/// The tensors whose elements leave the function, or are reduced.
DenseSet<Value> findOutputsAndTerms(Block &model) {
  DenseSet<Value> read;
  for (Operation &op : llvm::reverse(model))
    if (isBarrier(&op) || isKernelOf<ReduceOp>(&op) ||
        (moves(&op) && llvm::any_of(op.getResults(), [&](Value result) {
           return read.contains(result);
         })))
      read.insert_range(op.getOperands());
  return read;
}

/// Whether the product in `kernel` may take both its factors as `half`.
bool takesHalves(FusedOp kernel, Type half) {
  return llvm::all_of(llvm::seq(2U), [&](unsigned number) {
    Value factor = anchorInput(kernel, number);
    auto constant = originOf(factor).getDefiningOp<ConstantOp>();
    return elementOf(factor).isF32() && mayBeRounded(factor) &&
           (!constant || magnitudesOf(HostTensor(constant)).fit(half));
  });
}

bool roundsToWholeNumbers(FusedOp kernel) {
  auto look = [](Operation *op) {
    return isa<arith::FPToSIOp, arith::FPToUIOp, math::FloorOp, math::CeilOp,
               math::RoundEvenOp, QuantizeOp>(op)
               ? WalkResult::interrupt()
               : WalkResult::advance();
  };
  return kernel.walk(look).wasInterrupted();
}

/// The tensors that whole numbers are computed from, back to the nearest
/// products. In half precision, a position past 2048 would miss its pixel.
DenseSet<Value> findCoordinates(ArrayRef<FusedOp> kernels) {
  DenseSet<Value> coordinates;
  for (FusedOp kernel : llvm::reverse(kernels)) {
    if (!roundsToWholeNumbers(kernel) &&
        llvm::none_of(kernel.getOutputs(), [&](Value result) {
          return coordinates.contains(result);
        }))
      continue;
    for (OpOperand &use : kernel->getOpOperands())
      if (!multiplies(kernel) || !isFactor(kernel, use))
        coordinates.insert(storageOf(use.get()));
  }
  return coordinates;
}

/// Whether `result` of `kernel` holds totals. Those may need the range, and a
/// scatter keeps its running ones there.
bool isReduced(FusedOp kernel, Value result) {
  if (auto scatter = kernel.getAnchorAs<ScatterOp>())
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

/// A half-precision copy of what the kernel reads through `use`.
Value lowered(OpOperand &use, Type half, ConstantFolder &folder) {
  Value value = use.get();
  if (auto decode = value.getDefiningOp<DecodeOp>()) {
    Value again = OpBuilder(decode).clone(*decode)->getResult(0);
    retype(again, half);
    return again;
  }
  if (!isConstant(value)) {
    Value copy = buildCopy(value, use.getOwner()).getResult(0);
    retype(copy, half);
    return copy;
  }
  GraphBuilder builder(value.getDefiningOp()->getNextNode());
  use.set(builder.convert(value, half));
  return folder.foldNew(use.get());
}

/// Has the body of `kernel` convert the tensors that were lowered. Its product
/// takes them as they are.
void convertInside(FusedOp kernel) {
  Block &body = kernel.getBody();
  GraphBuilder builder(&body.front());
  for (auto [argument, input] :
       llvm::zip(body.getArguments(), kernel.getInputs())) {
    Type wide = argument.getType();
    if (wide == input.getType())
      continue;
    argument.setType(input.getType());
    auto converted = ConvertOp::create(builder, wide, argument);
    argument.replaceAllUsesExcept(converted, converted);
  }
  if (auto product = kernel.getAnchorAs<ProductOp>())
    for (OpOperand &factor : product->getOpOperands()) {
      builder.setInsertionPoint(product);
      Value stored = argumentOf(factor.get());
      auto view = factor.get().getDefiningOp<ViewOp>();
      if (elementOf(stored) != elementOf(factor.get()))
        factor.set(view ? builder.view(stored, GraphBuilder::axesOf(view))
                        : stored);
    }

  builder.setInsertionPoint(&body.back());
  for (auto [yielded, result] :
       llvm::zip(body.back().getOpOperands(), kernel.getOutputs())) {
    if (yielded.get().getType() == result.getType())
      continue;
    auto view = yielded.get().getDefiningOp<ViewOp>();
    Value value = view ? view.getSource() : yielded.get();
    value = ConvertOp::create(
        builder, tensorType(shapeOf(value), elementOf(result)), value);
    yielded.set(view ? builder.view(value, GraphBuilder::axesOf(view)) : value);
  }
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
    if (isa<ViewOp, ConvertOp>(op) && op.use_empty())
      op.erase();
}

struct LowerPrecision : impl::LowerPrecisionPassBase<LowerPrecision> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp model = getOperation();
    Builder types(&getContext());
    Type half = bfloat ? Type(types.getBF16Type()) : types.getF16Type();
    ConstantFolder folder(model);
    SmallVector<FusedOp> kernels(model.getOps<FusedOp>());
    DenseSet<Value> exact = findCoordinates(kernels);
    exact.insert_range(findOutputsAndTerms(model.front()));
    DenseSet<Operation *> products;
    for (FusedOp kernel : llvm::make_filter_range(kernels, multiplies)) {
      if (takesHalves(kernel, half))
        products.insert(kernel);
      else
        for (unsigned number : {0, 1})
          exact.insert(storageOf(anchorInput(kernel, number)));
    }

    // What is computed from a product.
    DenseSet<Value> data;
    DenseMap<Value, Value> copies;
    for (FusedOp kernel : kernels) {
      bool isData = multiplies(kernel) ||
                    llvm::any_of(kernel.getInputs(), [&](Value input) {
                      return data.contains(storageOf(input));
                    });
      for (OpOperand &use : kernel->getOpOperands()) {
        if (!products.contains(kernel) || !elementOf(use.get()).isF32() ||
            !isFactor(kernel, use))
          continue;
        Value &copy = copies[use.get()];
        if (!copy)
          copy = lowered(use, half, folder);
        use.set(copy);
      }
      if (!isData)
        continue;
      for (Value result : kernel.getOutputs()) {
        data.insert(result);
        if (elementOf(result).isF32() && mayBeRounded(result) &&
            !exact.contains(result) && !isReduced(kernel, result))
          retype(result, half);
      }
    }
    llvm::for_each(model.getOps<FusedOp>(), convertInside);
    folder.eraseDeadOps();
  }
};

} // namespace
} // namespace fusec
