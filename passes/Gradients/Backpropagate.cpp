// The sweep from a graph's last op to its first.
#include "Rules.h"
#include "fusec/Graph/Control.h"
#include "fusec/Graph/Dispatch.h"
#include "fusec/Passes/Gradient.h"

namespace fusec {
namespace {

using gradients::Outcome;

class Sweep {
public:
  Sweep(GraphBuilder &builder, ArrayRef<Operation *> ops, ValueRange inputs)
      : builder(builder), varying(inputs.begin(), inputs.end()) {
    // A branch or a loop body has its own copy of the weights that it reads.
    for (Operation *op : ops)
      if (isa<IfOp, LoopOp>(op) ||
          llvm::any_of(op->getOperands(),
                       [&](Value x) { return varying.contains(x); }))
        for (Value result : op->getResults())
          if (elementOf(result).isFloat())
            varying.insert(result);
  }

  void accumulate(Value value, Value gradient) {
    if (!gradient || !varying.contains(value))
      return;
    gradient = builder.convert(gradient, elementOf(value));
    Value &total = totals[value];
    total = total ? builder.map<arith::AddFOp>(total, gradient) : gradient;
    inheritRounding(total, value);
  }

  /// False if a gradient must pass through `op`, and there is no rule.
  bool visit(Operation *op) {
    SmallVector<Value> dys = llvm::map_to_vector(
        op->getResults(), [&](Value result) { return totals.lookup(result); });
    if (llvm::none_of(dys, [](Value dy) { return bool(dy); }))
      return true;
    builder.setLoc(op->getLoc());
    // A half-precision product is rounded right away, so this loses nothing.
    if (isa<ProductOp>(op))
      dys[0] = builder.convert(dys[0], elementOf(op->getOperand(0)));
    Outcome outcome;
    if (auto map = dyn_cast<MapOp>(op))
      outcome = gradients::differentiate(
          builder, map, dys, [&](Value x) { return varying.contains(x); });
    AllOps::dispatch(op,
                     [&](auto typed) -> decltype(void(gradients::differentiate(
                                         builder, typed, dys[0]))) {
                       outcome =
                           gradients::differentiate(builder, typed, dys[0]);
                     });
    if (outcome)
      for (auto [operand, gradient] : llvm::zip(op->getOperands(), *outcome))
        accumulate(operand, gradient);
    return outcome.has_value();
  }

  Value gradientOf(Value input) {
    Value total = totals.lookup(input);
    return total ? total : gradients::zerosLike(builder, input);
  }

private:
  GraphBuilder &builder;
  /// The floating-point tensors that depend on the inputs.
  DenseSet<Value> varying;
  DenseMap<Value, Value> totals;
};

} // namespace

llvm::Expected<SmallVector<Value>>
backpropagate(GraphBuilder &builder, ArrayRef<Seed> seeds, ValueRange inputs) {
  SmallVector<Operation *> ops(llvm::make_pointer_range(llvm::make_range(
      builder.getBlock()->begin(), builder.getInsertionPoint())));
  Location location = builder.getLoc();
  Sweep sweep(builder, ops, inputs);
  for (const Seed &seed : seeds)
    sweep.accumulate(seed.value, seed.gradient);
  for (Operation *op : llvm::reverse(ops)) {
    if (sweep.visit(op))
      continue;
    std::string nodes = describeNodes(op->getLoc());
    return llvm::createStringError(
        "there is no gradient rule for " +
        (nodes.empty() ? op->getName().getStringRef().str() : nodes) +
        "\n  help: docs/gradients.md lists the operators that have one");
  }
  builder.setLoc(location);
  return llvm::map_to_vector(
      inputs, [&](Value input) { return sweep.gradientOf(input); });
}

} // namespace fusec
