#include "Weights.h"

#include "ModelFile.h"

namespace fusec::importer {

/// Not so for what only the importer looked at, such as Resize's scales.
static bool isReadAtRunTime(Value value) {
  return llvm::any_of(value.getUses(), [](OpOperand &use) {
    Operation *user = use.getOwner();
    if (auto map = dyn_cast<MapOp>(user))
      return !map.getBody().getArgument(use.getOperandNumber()).use_empty();
    return !isa<ReshapeOp, ViewOp>(user) || isReadAtRunTime(user->getResult(0));
  });
}

NamedSlots initializersOf(const Program &program) {
  NamedSlots named;
  for (auto [slot, proto] : program.initializers)
    named.emplace_back(slot, proto->name());
  return named;
}

void liftWeights(func::FuncOp model, const NamedSlots &initializers,
                 ArrayRef<Value> values) {
  Builder builder(model.getContext());
  DenseSet<Value> constants;
  constants.insert_range(model.getOps<ConstantOp>());
  for (const auto &[slot, name] : initializers) {
    Value weights = values[slot];
    if (!constants.contains(weights) || !elementOf(weights).isFloat() ||
        !isReadAtRunTime(weights))
      continue;
    unsigned index = model.getNumArguments();
    std::ignore =
        model.insertArgument(index, weights.getType(), {}, model.getLoc());
    model.setArgAttr(index, NameAttrName, builder.getStringAttr(name));
    weights.replaceAllUsesWith(model.getArgument(index));
  }
}

} // namespace fusec::importer
