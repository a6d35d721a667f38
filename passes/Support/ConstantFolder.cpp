#include "ConstantFolder.h"

#include "fusec/Graph/Control.h"
#include "fusec/Reference/Interpreter.h"

#include "mlir/IR/DialectResourceBlobManager.h"
#include "llvm/ADT/SetVector.h"

namespace fusec {

// A result may be this much larger than its operands: enough to pad one output
// channel to a vector, or for a small table, but not for a broadcast image.
constexpr int64_t MaxGrowth = 16, FreeBytes = 256 << 10;

ConstantFolder::ConstantFolder(func::FuncOp model)
    : model(model), recipes(model) {
  DenseSet<Attribute> seen;
  for (ConstantOp constant : model.getOps<ConstantOp>())
    if (!seen.insert(constant.getValue()).second)
      sharedBlobs.insert(constant.getValue());
}

SmallVector<Value> ConstantFolder::evaluateNow(Operation *op) {
  if (recipes.forbidsFolding() ||
      !llvm::all_of(op->getOperands(), isConstant) || !isEvaluable(op))
    return {};
  SmallVector<HostTensor> operands;
  Dim budget = FreeBytes;
  for (Value operand : op->getOperands()) {
    operands.emplace_back(operand.getDefiningOp<ConstantOp>());
    budget = budget + byteSize(operand) * MaxGrowth;
  }
  if (!provablyAtMost(byteSize(op->getResult(0)), budget))
    return {};
  auto results = llvm::expectedToStdOptional(evaluate(op, operands));
  if (!results)
    return {};
  GraphBuilder builder(op);
  auto constants = llvm::map_to_vector(*results, [&](const HostTensor &value) {
    return builder.constant(value);
  });
  recipes.record(op, constants);
  return constants;
}

void ConstantFolder::fold(Operation *op) {
  if (SmallVector<Value> constants = evaluateNow(op); !constants.empty()) {
    op->replaceAllUsesWith(constants);
    eraseIfDead(op);
  }
}

Value ConstantFolder::foldNew(Value value) {
  Operation *op = value.getDefiningOp();
  if (!isComputation(op) && !isa_and_present<ViewOp, ReshapeOp>(op))
    return value;
  for (Value operand : llvm::to_vector(op->getOperands()))
    foldNew(operand);
  SmallVector<Value> constants = evaluateNow(op);
  if (constants.empty())
    return value;
  op->replaceAllUsesWith(constants);
  eraseIfDead(op);
  return constants.front();
}

void ConstantFolder::erase(Operation *op) {
  if (auto constant = dyn_cast<ConstantOp>(op))
    if (auto blob = dyn_cast<DenseResourceElementsAttr>(constant.getValue());
        blob && !sharedBlobs.contains(blob) && !recipes.mayNeed(constant))
      blob.getRawHandle().getResource()->setBlob({});
  op->erase();
}

void ConstantFolder::eraseIfDead(Operation *op) {
  llvm::SmallSetVector<Operation *, 8> pending;
  for (pending.insert(op); !pending.empty();) {
    Operation *next = pending.pop_back_val();
    if (!next || !isDead(next))
      continue;
    for (Value operand : next->getOperands())
      pending.insert(operand.getDefiningOp());
    erase(next);
  }
}

void ConstantFolder::eraseDeadOps() {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(model.front())))
    if (isDead(&op))
      erase(&op);
}

} // namespace fusec
