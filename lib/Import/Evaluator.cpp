#include "Evaluator.h"

#include "Tensors.h"

#include "fusec/Reference/Interpreter.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <cmath>

namespace fusec::importer {
namespace {

using Ratios = std::vector<Ratio>;
using MaybeRatio = std::optional<Ratio>;

constexpr int64_t MaxConstantElements = 1 << 24;
constexpr int64_t MaxFormulas = 256;
/// Keeps products of denominators from saturating.
constexpr int64_t MaxDenominator = int64_t(1) << 40;

/// The fraction that `value` was meant to be: 0.7f is 7/10.
MaybeRatio toRatio(double value) {
  constexpr int64_t SmallDenominators = 1024;
  if (!(std::abs(value) < 0x1p53))
    return std::nullopt;
  for (int64_t d = 1; d <= MaxDenominator; d += d < SmallDenominators ? 1 : d) {
    double n = std::round(value * double(d)), quotient = n / double(d);
    if (std::abs(n) < 0x1p53 && (quotient == value || float(quotient) == value))
      return Ratio{int64_t(n), d};
  }
  return std::nullopt;
}

/// A constant, unless some element depends on a symbol.
Knowledge fromRatios(Ratios ratios, RankedTensorType type) {
  for (const Ratio &ratio : ratios)
    if (!isStatic({ratio.numerator, ratio.denominator}))
      return {.formulas = std::move(ratios)};
  HostTensor tensor(type.getShape(), type.getElementType());
  for (auto [index, ratio] : llvm::enumerate(ratios)) {
    int64_t n = ratio.numerator.constant(), d = ratio.denominator.constant();
    if (tensor.element().isFloat())
      tensor.write(int64_t(index), ArrayRef(double(n) / double(d)));
    else
      tensor.write(int64_t(index), ArrayRef(n));
  }
  return {.constant = tensor};
}

enum class Relation { Equal, Unequal, Less, AtMost };

/// What `op` tests, if it compares floats or signed integers.
std::optional<Relation> relationOf(Operation *op) {
  using arith::CmpFPredicate, arith::CmpIPredicate;
  auto real = dyn_cast_if_present<arith::CmpFOp>(op);
  auto whole = dyn_cast_if_present<arith::CmpIOp>(op);
  for (auto [relation, ofReals, ofIntegers] :
       {std::tuple(Relation::Equal, CmpFPredicate::OEQ, CmpIPredicate::eq),
        {Relation::Unequal, CmpFPredicate::UNE, CmpIPredicate::ne},
        {Relation::Less, CmpFPredicate::OLT, CmpIPredicate::slt},
        {Relation::AtMost, CmpFPredicate::OLE, CmpIPredicate::sle}})
    if ((real && real.getPredicate() == ofReals) ||
        (whole && whole.getPredicate() == ofIntegers))
      return relation;
  return std::nullopt;
}

using Scalars = DenseMap<Value, Ratio>;

/// The scalar ops of shape arithmetic, over ratios. A bool is 0 or 1.
class ScalarAlgebra {
public:
  explicit ScalarAlgebra(Guards &guards) : guards(guards) {}

  MaybeRatio apply(Operation *op, const Scalars &scalars) const {
    if (auto dim = dyn_cast<DimOp>(op))
      return Ratio{dim.getDims()[0]};
    if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
      if (auto real = dyn_cast<FloatAttr>(constant.getValue()))
        return toRatio(real.getValueAsDouble());
      APInt value = cast<IntegerAttr>(constant.getValue()).getValue();
      return Ratio{value.isOne() ? 1 : value.getSExtValue()};
    }
    if (isa<arith::SelectOp>(op))
      return select(op, scalars);
    Ratios x = operandsOf(op, scalars);
    // Extents wrap around, or lose bits, in narrower types.
    Type type = op->getResult(0).getType();
    if (type.getIntOrFloatBitWidth() < 32 && !type.isInteger(1))
      return std::nullopt;
    return x.size() == 1   ? unary(op, x[0])
           : x.size() == 2 ? binary(op, x[0], x[1])
                           : std::nullopt;
  }

private:
  static Ratios operandsOf(Operation *op, const Scalars &scalars) {
    Ratios operands;
    for (Value operand : op->getOperands())
      operands.push_back(scalars.at(operand));
    return operands;
  }

  Ratio select(Operation *op, const Scalars &scalars) const {
    Ratios x = operandsOf(op, scalars);
    Ratio yes = x[1], no = x[2];
    // Clip and Relu are such choices. As a minimum or maximum, the result has
    // bounds that can be proved.
    Operation *test = op->getOperand(0).getDefiningOp();
    if (auto relation = relationOf(test);
        relation == Relation::Less || relation == Relation::AtMost) {
      Dim p = yes.numerator * no.denominator,
          q = no.numerator * yes.denominator;
      Dim d = yes.denominator * no.denominator;
      Ratios compared = operandsOf(test, scalars);
      if (compared == Ratios{yes, no})
        return {guards.min(p, q), d};
      if (compared == Ratios{no, yes})
        return {guards.max(p, q), d};
    }
    auto blend = [chosen = x[0].numerator](Dim a, Dim b) {
      return chosen * a + (1 - chosen) * b;
    };
    return {blend(yes.numerator, no.numerator),
            blend(yes.denominator, no.denominator)};
  }

  /// `n / d`, rounded towards zero.
  Dim truncate(Dim n, Dim d) const {
    return floorDiv(guards.max(n, 0), d) - floorDiv(guards.max(-n, 0), d);
  }

  MaybeRatio unary(Operation *op, Ratio a) const {
    auto [n, d] = a;
    if (isa<arith::ExtSIOp, arith::TruncIOp, arith::ExtFOp, arith::TruncFOp,
            arith::SIToFPOp>(op) ||
        (isa<arith::ExtUIOp, arith::UIToFPOp>(op) && guards.atMost(0, n)))
      return a;
    if (isa<arith::FPToSIOp>(op))
      return Ratio{d == 1 ? n : truncate(n, d)};
    if (isa<math::FloorOp>(op))
      return Ratio{floorDiv(n, d)};
    if (isa<math::CeilOp>(op))
      return Ratio{ceilDiv(n, d)};
    // At a tie, only the term that makes the sum even steps up.
    if (isa<math::RoundEvenOp>(op))
      return Ratio{floorDiv(2 * n + d, 4 * d) + ceilDiv(2 * n - d, 4 * d)};
    if (isa<arith::NegFOp>(op))
      return Ratio{-n, d};
    if (isa<math::AbsIOp, math::AbsFOp>(op))
      return Ratio{guards.max(n, -n), d};
    return std::nullopt;
  }

  MaybeRatio binary(Operation *op, Ratio a, Ratio b) const {
    // The operands are p / d and q / d.
    Dim p = a.numerator * b.denominator, q = b.numerator * a.denominator;
    Dim d = a.denominator * b.denominator;
    if (provablyAtMost(MaxDenominator + 1, d))
      return std::nullopt;
    bool isBool = op->getOperand(0).getType().isInteger(1);
    if (isa<arith::AddIOp, arith::AddFOp>(op))
      return Ratio{p + q, d};
    if (isa<arith::SubIOp, arith::SubFOp>(op))
      return Ratio{p - q, d};
    if (isa<arith::MulIOp, arith::MulFOp>(op))
      return Ratio{a.numerator * b.numerator, d};
    if (isa<arith::MaxSIOp, arith::MaximumFOp>(op) ||
        (isBool && isa<arith::OrIOp>(op)))
      return Ratio{guards.max(p, q), d};
    if (isa<arith::MinSIOp, arith::MinimumFOp>(op) ||
        (isBool && isa<arith::AndIOp>(op)))
      return Ratio{guards.min(p, q), d};
    if (isBool && isa<arith::XOrIOp>(op))
      return Ratio{p + q - 2 * p * q};
    if (std::optional<Relation> relation = relationOf(op))
      return Ratio{compare(*relation, p, q)};
    if (q == 0 || !guards.atMost(0, q))
      return std::nullopt;
    if (isa<arith::DivFOp>(op))
      return Ratio{p, q};
    if (isa<arith::DivSIOp>(op))
      return Ratio{truncate(p, q)};
    if (isa<arith::RemSIOp>(op))
      return remainder(p, q);
    return std::nullopt;
  }

  Ratio remainder(Dim p, Dim q) const {
    Dim rest = p - q * truncate(p, q);
    // The formula alone does not show the range.
    if (guards.atMost(0, p) && guards.atMost(1, q)) {
      guards.assume(rest);
      guards.assume(q - 1 - rest);
    }
    return {rest};
  }

  Dim compare(Relation relation, Dim p, Dim q) const {
    auto isLess = [&](Dim a, Dim b) {
      return guards.atMost(a + 1, b) ? 1 : guards.min(guards.max(b - a, 0), 1);
    };
    Dim less = isLess(p, q), greater = isLess(q, p);
    return relation == Relation::Less     ? less
           : relation == Relation::AtMost ? 1 - greater
           : relation == Relation::Equal  ? 1 - less - greater
                                          : less + greater;
  }

  Guards &guards;
};

std::optional<Ratios> evaluateMap(MapOp map, ArrayRef<Ratios> inputs,
                                  const ScalarAlgebra &algebra) {
  auto type = cast<RankedTensorType>(map.getResult(0).getType());
  Ratios results;
  for (int64_t index = 0; index < type.getNumElements(); ++index) {
    auto at = delinearize(index, computeStrides(type.getShape()));
    Scalars scalars;
    for (auto [scalar, input, elements] :
         llvm::zip(map.getBody().getArguments(), map.getInputs(), inputs)) {
      int64_t offset = 0;
      for (auto [i, extent] : llvm::zip(at, shapeOf(input)))
        offset = extent == 1 ? offset : offset * extent.constant() + i;
      scalars[scalar] = elements[offset];
    }
    for (Operation &op : map.getBody().without_terminator()) {
      auto position = dyn_cast<IndexOp>(op);
      MaybeRatio result = position ? Ratio{at[position.getAxis()]}
                                   : algebra.apply(&op, scalars);
      if (!result || !isTractable({result->numerator, result->denominator}))
        return std::nullopt;
      scalars[op.getResult(0)] = *result;
    }
    results.push_back(scalars.at(map.getYielded()[0]));
  }
  return results;
}

HostTensor interpretOp(Operation *op, ArrayRef<HostTensor> operands) {
  auto results = fusec::evaluate(op, operands);
  if (!results)
    fail("{}", llvm::toString(results.takeError()));
  return results->front();
}

/// Lets the interpreter move numbered tokens in the place of the formulas.
std::optional<Ratios> evaluateMovement(Operation *op, ArrayRef<Ratios> inputs,
                                       ArrayRef<Knowledge> operands) {
  Type element = elementOf(op->getResult(0));
  auto view = dyn_cast<ViewOp>(op);
  if (!isEvaluable(op) || byteWidth(element) < 4 || (view && view.getFill()) ||
      (isa<GatherOp>(op) && !operands[1].constant))
    return std::nullopt;
  Ratios pool;
  SmallVector<HostTensor> tokens;
  for (auto [operand, ratios] : llvm::zip(op->getOperands(), inputs)) {
    Ratios numbers;
    for (const Ratio &ratio : ratios) {
      numbers.push_back({int64_t(pool.size())});
      pool.push_back(ratio);
    }
    auto type = cast<RankedTensorType>(operand.getType());
    tokens.push_back(fromRatios(numbers, type).constant);
  }
  if (isa<GatherOp>(op))
    tokens[1] = operands[1].constant;
  std::optional<Ratios> moved = Knowledge{interpretOp(op, tokens)}.ratios();
  for (Ratio &ratio : *moved)
    ratio = pool[ratio.numerator.constant()];
  return moved;
}

/// Of all elements, such as the product of a shape or its longest side.
std::optional<Ratios> evaluateReduction(ReduceOp op, const Ratios &input,
                                        const Guards &guards) {
  Combiner combiner = op.getCombiner();
  bool picks = combiner == Combiner::Max || combiner == Combiner::Min;
  if (!elementOf(op).isInteger() || product(shapeOf(op)) != 1 ||
      (picks && (input.empty() || elementOf(op).isUnsignedInteger())))
    return std::nullopt;
  Dim total = picks ? input[0].numerator : Dim(combiner == Combiner::Mul);
  for (const Ratio &ratio : input) {
    Dim next = ratio.numerator;
    total = combiner == Combiner::Add   ? total + next
            : combiner == Combiner::Mul ? total * next
            : combiner == Combiner::Max ? guards.max(total, next)
                                        : guards.min(total, next);
    if (!isTractable(total))
      return std::nullopt;
  }
  return Ratios{{total}};
}

} // namespace

std::optional<Ratios> Knowledge::ratios() const {
  if (!constant || constant.size() > MaxFormulas)
    return formulas;
  Ratios all;
  if (!constant.element().isFloat()) {
    for (int64_t value : constant.values<int64_t>())
      all.push_back({value});
    return all;
  }
  for (double value : constant.values<double>()) {
    MaybeRatio ratio = toRatio(value);
    if (!ratio)
      return std::nullopt;
    all.push_back(*ratio);
  }
  return all;
}

Knowledge Evaluator::evaluate(Value tensor) {
  // Each entry holds a tensor and how many of its op's operands are known.
  SmallVector<std::pair<Value, unsigned>> stack{{tensor, 0}};
  while (!known.contains(tensor)) {
    auto &[value, ready] = stack.back();
    Operation *op = value.getDefiningOp();
    Knowledge result{.obstacle = value};
    if (op && ready < op->getNumOperands()) {
      Value operand = op->getOperand(ready);
      if (!known.contains(operand)) {
        stack.emplace_back(operand, 0);
        continue;
      }
      result.obstacle = known[operand].obstacle;
      if (!result.obstacle) {
        ++ready;
        continue;
      }
    } else if (op) {
      result = evaluateOp(op);
    }
    known[stack.pop_back_val().first] = std::move(result);
  }
  return known[tensor];
}

bool Evaluator::hasFormulas(Value tensor) const {
  auto entry = known.find(tensor);
  return entry != known.end() && entry->second.formulas;
}

void Evaluator::forgetSince(size_t mark) {
  while (known.size() > mark)
    known.pop_back();
}

Knowledge Evaluator::evaluateOp(Operation *op) const {
  if (auto constant = dyn_cast<ConstantOp>(op))
    return {.constant = HostTensor(constant)};
  Knowledge unknown{.obstacle = op->getResult(0)};
  Shape shape = shapeOf(op->getResult(0));
  if (!isStatic(shape) || product(shape).constant() > MaxConstantElements)
    return unknown;

  SmallVector<Knowledge> operands;
  SmallVector<HostTensor> constants;
  for (Value operand : op->getOperands())
    if (HostTensor value =
            operands.emplace_back(known.lookup(operand)).constant)
      constants.push_back(value);
  if (constants.size() == operands.size() && isEvaluable(op))
    return {.constant = interpretOp(op, constants)};

  if (product(shape).constant() > MaxFormulas)
    return unknown;
  SmallVector<Ratios> inputs;
  for (const Knowledge &operand : operands) {
    std::optional<Ratios> ratios = operand.ratios();
    if (!ratios)
      return unknown;
    inputs.push_back(*ratios);
  }
  std::optional<Ratios> results;
  if (auto map = dyn_cast<MapOp>(op))
    results = evaluateMap(map, inputs, ScalarAlgebra(guards));
  else if (auto reduce = dyn_cast<ReduceOp>(op))
    results = evaluateReduction(reduce, inputs[0], guards);
  else if (isa<ReshapeOp>(op))
    results = inputs[0];
  else if (isa<ViewOp, ConcatOp, GatherOp>(op))
    results = evaluateMovement(op, inputs, operands);
  auto type = cast<RankedTensorType>(op->getResult(0).getType());
  return results ? fromRatios(*results, type) : unknown;
}

} // namespace fusec::importer
