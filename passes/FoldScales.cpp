#include "Support/ConstantFolder.h"
#include "Support/Rounding.h"
#include "fusec/Passes/Passes.h"

namespace fusec {

#define GEN_PASS_DEF_FOLDSCALESPASS
#include "fusec/Passes/Passes.h.inc"

namespace {

/// `operand (op) constant`, where the constant varies at most by channel and
/// nothing else reads the operand.
struct ChannelStep {
  MapOp map;
  Value operand, constant;
};

template <typename ScalarOp> std::optional<ChannelStep> matchStep(Value value) {
  auto map = value.getDefiningOp<MapOp>();
  if (!map || map.getInputs().size() != 2 || map.getOutputs().size() != 1)
    return std::nullopt;
  auto scalar = map.getYielded()[0].template getDefiningOp<ScalarOp>();
  if (!scalar || !llvm::hasNItems(map.getBody(), 2) ||
      scalar.getLhs() == scalar.getRhs())
    return std::nullopt;
  Value operand = map.getInputs()[0], constant = map.getInputs()[1];
  if (isConstant(operand))
    std::swap(operand, constant);
  if (!isConstant(constant) || !operand.hasOneUse() || rankOf(value) == 0 ||
      operand.getType() != value.getType() ||
      product(shapeOf(constant)) != shapeOf(constant).back())
    return std::nullopt;
  return ChannelStep{map, operand, constant};
}

/// A product keeps its output channels on the last axis of operand 1.
Operation *linearProducer(Value value) {
  Operation *op = value.getDefiningOp();
  return isa_and_present<ProductOp>(op) && isConstant(op->getOperand(1)) &&
                 elementOf(op->getOperand(1)) == elementOf(value)
             ? op
             : nullptr;
}

class ScaleFolder {
public:
  ScaleFolder(func::FuncOp model, bool f16) : folder(model), f16(f16) {}

  /// (x*W + b) * s = x*(W*s) + b*s
  bool foldScale(MapOp map) {
    std::optional<ChannelStep> scale =
        matchStep<arith::MulFOp>(map.getResult(0));
    if (!scale)
      return false;
    std::optional<ChannelStep> bias = matchStep<arith::AddFOp>(scale->operand);
    Operation *linear = linearProducer(bias ? bias->operand : scale->operand);
    if (!linear || !staysInRange(linear->getOperand(1), scale->constant))
      return false;
    update<arith::MulFOp>(linear, linear->getOperand(1), scale->constant);
    if (bias)
      update<arith::MulFOp>(bias->map, bias->constant, scale->constant);
    dissolve(*scale, linear);
    return true;
  }

  /// (x*W + b) + t = x*W + (b + t)
  void foldShift(MapOp map) {
    std::optional<ChannelStep> shift =
        matchStep<arith::AddFOp>(map.getResult(0));
    if (!shift)
      return;
    std::optional<ChannelStep> bias = matchStep<arith::AddFOp>(shift->operand);
    if (!bias || !linearProducer(bias->operand))
      return;
    update<arith::AddFOp>(bias->map, bias->constant, shift->constant);
    dissolve(*shift, bias->map);
  }

private:
  /// Whether the type that `weights` will have holds them once they are scaled.
  bool staysInRange(Value weights, Value scale) const {
    Type type = elementOf(weights);
    if (f16 && type.isF32())
      type = Float16Type::get(type.getContext());
    HostTensor values(weights.getDefiningOp<ConstantOp>());
    std::vector<double> factors =
        HostTensor(scale.getDefiningOp<ConstantOp>()).values<double>();
    for (auto [index, channel] :
         llvm::enumerate(magnitudesAlong(values, rankOf(weights) - 1)))
      if (!channel.fit(type, factors[index % factors.size()]))
        return false;
    return true;
  }

  /// Gives `user` a new constant, since others may share the old one.
  template <typename ScalarOp>
  void update(Operation *user, Value constant, Value change) {
    // `change` may be defined below `user`.
    change.getDefiningOp()->moveBefore(&user->getBlock()->front());
    GraphBuilder builder(user);
    Shape shape = shapeOf(constant);
    if (shape.back() == 1)
      shape.back() = shapeOf(change).back();
    Value updated = builder.map(
        shape, elementOf(constant), {constant, change},
        [&](ValueRange x) { return ScalarOp::create(builder, x[0], x[1]); });
    user->replaceUsesOfWith(constant, updated);
    folder.fold(updated.getDefiningOp());
  }

  void dissolve(ChannelStep step, Operation *heir) {
    heir->setLoc(
        OpBuilder(heir).getFusedLoc({heir->getLoc(), step.map.getLoc()}));
    inheritRounding(step.operand, step.map.getResult(0));
    step.map.getResult(0).replaceAllUsesWith(step.operand);
    folder.eraseIfDead(step.map);
  }

  ConstantFolder folder;
  bool f16;
};

struct FoldScales : impl::FoldScalesPassBase<FoldScales> {
  using Base::Base;

  void runOnOperation() override {
    ScaleFolder folder(getOperation(), f16);
    for (MapOp map : llvm::to_vector(getOperation().getOps<MapOp>()))
      if (map.getOutputs().size() == 1 && !map->use_empty() &&
          !folder.foldScale(map))
        folder.foldShift(map);
  }
};

} // namespace
} // namespace fusec
