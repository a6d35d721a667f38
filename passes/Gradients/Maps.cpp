// The gradient of a map is one map, with a result for each operand. It computes
// the body again and then sweeps back over it, so it reads the forward map's
// operands, never its results.
#include "Rules.h"
#include "fusec/Graph/Scalar.h"

#include "mlir/IR/Matchers.h"

#include <numbers>

namespace fusec::gradients {
namespace {

/// `g` times the derivative of y = op(x), or of y = op(x, z), by each operand.
/// Empty if there is no rule.
SmallVector<Scalar, 2> chainRule(Operation *op, Scalar g, Scalar y, Scalar x,
                                 Scalar z) {
  // At 0, PReLU counts as on its negative side, as it does in PyTorch. LLVM
  // would narrow a select between products to half precision, at twice the
  // cost.
  if (isa<PReluOp>(op))
    return {g * select(x > 0, 1, z), select(x > 0, 0, g * x)};
  if (isa<arith::AddFOp>(op))
    return {g, g};
  if (isa<arith::SubFOp>(op))
    return {g, -g};
  if (isa<arith::MulFOp>(op))
    return {g * z, g * x};
  if (isa<arith::DivFOp>(op))
    return {g / z, -g * (y / z)};
  if (isa<arith::RemFOp>(op))
    return {g, g * ((y - x) / z)};
  if (isa<arith::NegFOp>(op))
    return {-g};
  if (isa<arith::ExtFOp, arith::TruncFOp>(op))
    return {g.to(x.type())};
  if (isa<arith::MaximumFOp, arith::MinimumFOp>(op)) {
    Scalar share = select(equal(x, z), g * 0.5, g);
    return {select(equal(x, y), share, 0), select(equal(z, y), share, 0)};
  }
  if (isa<math::AbsFOp>(op))
    return {select(x < 0, -g, select(x > 0, g, 0))};
  if (isa<math::SqrtOp>(op))
    return {g * 0.5 / y};
  if (isa<math::ExpOp>(op))
    return {g * y};
  if (isa<math::ExpM1Op>(op))
    return {g * exp(x)};
  if (isa<math::LogOp>(op))
    return {g / x};
  if (isa<math::Log1pOp>(op))
    return {g / (x + 1)};
  if (isa<math::TanhOp>(op))
    return {g * (1 - y * y)};
  if (isa<math::ErfOp>(op))
    return {g * (2 * std::numbers::inv_sqrtpi) * exp(-x * x)};
  if (isa<math::ErfcOp>(op))
    return {g * (-2 * std::numbers::inv_sqrtpi) * exp(-x * x)};
  if (isa<math::SinOp>(op))
    return {g * cos(x)};
  if (isa<math::CosOp>(op))
    return {-g * sin(x)};
  if (isa<math::AtanOp>(op))
    return {g / (1 + x * x)};
  if (isa<math::PowFOp>(op))
    return {select(equal(z, 0), 0, g * z * pow(x, z - 1)),
            select(equal(x, 0), 0, g * y * log(x))};
  return {};
}

/// The `u` of 1 / (1 + exp(u)), or null. Step by step, the derivative of that
/// would be 0 * inf where exp(u) overflows.
Value logisticExponent(Operation *op) {
  Value exponent;
  auto power = m_Op<math::ExpOp>(matchers::m_Any(&exponent));
  return matchPattern(
             op, m_Op<arith::DivFOp>(m_OneFloat(),
                                     m_Op<arith::AddFOp>(m_OneFloat(), power)))
             ? exponent
             : nullptr;
}

/// A scalar's gradient: `value` where `mask` holds or is null, and 0 elsewhere.
/// Masking comes last, so that a branch that a select did not take may hold
/// infinities, which a gradient of zero would turn into NaN.
struct Adjoint {
  Scalar value = 0;
  Value mask;
};

/// Sweeps back over scalar ops. Half-precision gradients are kept in f32.
class BodySweep {
public:
  BodySweep(GraphBuilder &b, ArrayRef<Operation *> ops, ArrayRef<Value> inputs)
      : b(b), varying(inputs.begin(), inputs.end()) {
    for (Operation *op : ops)
      if (op->getResult(0).getType().isFloat() &&
          !isa<math::FloorOp, math::CeilOp, math::RoundEvenOp>(op) &&
          llvm::any_of(op->getOperands(),
                       [&](Value x) { return varying.contains(x); }))
        varying.insert(op->getResult(0));
  }

  Scalar wide(Value x) const { return Scalar(b, x, x.getType()).widened(); }

  void accumulate(Value x, Adjoint term) {
    if (!varying.contains(x))
      return;
    auto [entry, isFirst] = totals.try_emplace(x, term);
    if (isFirst)
      return;
    Adjoint &total = entry->second;
    total.value = masked(total) + masked(term);
    total.mask = total.mask && term.mask
                     ? (wide(total.mask) | wide(term.mask)).value()
                     : nullptr;
  }

  /// False if a gradient must pass through `op`, and there is no rule.
  bool visit(Operation *op) {
    Value result = op->getResult(0);
    if (!totals.contains(result))
      return true;
    auto [g, mask] = totals.at(result);
    if (auto choice = dyn_cast<arith::SelectOp>(op)) {
      auto within = [&](Scalar side) {
        return (mask ? side & wide(mask) : side).value();
      };
      Scalar condition = wide(choice.getCondition());
      accumulate(choice.getTrueValue(), {g, within(condition)});
      accumulate(choice.getFalseValue(), {g, within(!condition)});
      return true;
    }
    Scalar y = wide(result);
    if (Value exponent = logisticExponent(op)) {
      accumulate(exponent, {g * (y * (y - 1)), mask});
      return true;
    }
    if (auto real = dyn_cast<DequantizeOp>(op)) {
      Scalar steps =
          y.make<DequantizeOp>(y.type(), real.getX(), Scalar(1).like(y).value(),
                               real.getZero(), real.getIsUnsigned());
      accumulate(real.getScale(), {g * steps, mask});
      return true;
    }
    Scalar first = wide(op->getOperand(0));
    SmallVector<Scalar, 2> terms =
        chainRule(op, g, y, first, wide(op->getOperands().back()));
    for (auto [operand, term] : llvm::zip(op->getOperands(), terms))
      accumulate(operand, {term, mask});
    return !terms.empty();
  }

  std::optional<Scalar> gradientOf(Value x) const {
    return totals.contains(x) ? std::optional(masked(totals.at(x)))
                              : std::nullopt;
  }

private:
  Scalar masked(const Adjoint &adjoint) const {
    return adjoint.mask ? select(wide(adjoint.mask), adjoint.value, 0)
                        : adjoint.value;
  }

  GraphBuilder &b;
  DenseSet<Value> varying;
  DenseMap<Value, Adjoint> totals;
};

/// A map with `body`, less the ops and inputs that its results don't need.
MapOp buildMap(GraphBuilder &b, ArrayRef<Dim> shape, SmallVector<Value> inputs,
               Region &body) {
  Block &block = body.front();
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
    if (op.getNumResults() && op.use_empty())
      op.erase();
  for (unsigned index : llvm::reverse(llvm::seq(block.getNumArguments())))
    if (block.getArgument(index).use_empty()) {
      block.eraseArgument(index);
      inputs.erase(inputs.begin() + index);
    }
  SmallVector<Type> types;
  for (Type element : block.back().getOperandTypes())
    types.push_back(tensorType(shape, element));
  auto map = MapOp::create(b, types, inputs);
  map.getRegion().takeBody(body);
  return map;
}

} // namespace

Outcome differentiate(GraphBuilder &b, MapOp op, ArrayRef<Value> dys,
                      function_ref<bool(Value)> varies) {
  Region region;
  IRMapping copies;
  op.getRegion().cloneInto(&region, copies);
  Block &body = region.front();
  body.back().erase();
  SmallVector<Operation *> forward(llvm::make_pointer_range(body));
  SmallVector<Value> inputs(op.getInputs()), varying;
  for (auto [input, argument] : llvm::zip(inputs, body.getArguments()))
    if (varies(input))
      varying.push_back(argument);

  GraphBuilder inside(b.getLoc(), b.getContext());
  inside.setInsertionPointToEnd(&body);
  BodySweep sweep(inside, forward, varying);
  // The tensor behind each scalar that is one of `dys` unchanged.
  DenseMap<Value, Value> given;
  for (auto [yielded, dy] : llvm::zip(op.getYielded(), dys)) {
    if (!dy)
      continue;
    inputs.push_back(dy);
    Scalar seed = sweep.wide(body.addArgument(elementOf(dy), b.getLoc()));
    given[seed.value()] = dy;
    sweep.accumulate(copies.lookup(yielded), {seed, nullptr});
  }
  for (Operation *scalar : llvm::reverse(forward))
    if (!sweep.visit(scalar))
      return std::nullopt;

  // The terms of a sum stay in f32.
  Shape shape = shapeOf(op.getResult(0));
  Gradients result(op->getNumOperands());
  SmallVector<Value> yielded;
  SmallVector<size_t> owners;
  for (auto [index, input] : llvm::enumerate(op.getInputs())) {
    std::optional<Scalar> g = sweep.gradientOf(body.getArgument(index));
    result[index] = g ? given.lookup(g->value()) : nullptr;
    if (!g || result[index])
      continue;
    yielded.push_back(
        (shapeOf(input) == shape ? g->to(elementOf(input)) : *g).value());
    owners.push_back(index);
  }
  YieldOp::create(inside, yielded);
  if (!yielded.empty())
    for (auto [index, terms] :
         llvm::zip(owners, buildMap(b, shape, inputs, region).getOutputs()))
      result[index] = terms;
  for (auto [gradient, input] : llvm::zip(result, op.getInputs()))
    if (gradient)
      gradient = sumTo(b, gradient, shapeOf(input), elementOf(input));
  return result;
}

} // namespace fusec::gradients
