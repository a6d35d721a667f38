#include "Evaluator.h"

#include "Tensors.h"

#include "fusec/Reference/Interpreter.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <cmath>

namespace fusec::importer {
namespace {

using Coordinates = SmallVector<int64_t>;

constexpr int64_t MaxConstantElements = 1 << 24;
constexpr int64_t MaxFormulas = 256;

ArrayRef<int64_t> extentsOf(Value tensor) {
  return cast<ShapedType>(tensor.getType()).getShape();
}

int64_t countOf(Value tensor) { return product(shapeOf(tensor)).constant(); }

bool isSmall(Value tensor, int64_t most = MaxFormulas) {
  return isStatic(shapeOf(tensor)) && countOf(tensor) <= most;
}

/// Whether each element of `op`'s result can be traced to its operands'.
bool isTraceable(Operation *op) {
  return isa_and_present<MapOp, ReduceOp, ReshapeOp, ViewOp, ConcatOp,
                         GatherOp>(op) &&
         llvm::all_of(tensorsOf(op), [](Value x) { return isSmall(x); });
}

/// An axis of extent 1 broadcasts.
int64_t positionOf(Value tensor, ArrayRef<int64_t> at) {
  int64_t index = 0;
  for (auto [i, extent] : llvm::zip(at, extentsOf(tensor)))
    index = extent == 1 ? index : index * extent + i;
  return index;
}

/// The operand, and the position in it, that `op` only moves to `index`.
/// `pick` gives an element of a gather's indices.
std::optional<std::pair<Value, int64_t>>
sourceOf(Operation *op, int64_t index,
         function_ref<std::optional<Real>(int64_t)> pick) {
  Value source = op->getOperand(0);
  if (isa<ReshapeOp>(op))
    return std::pair(source, index);
  Coordinates at = coordinatesOf(op->getResult(0), index), from = at;
  if (auto view = dyn_cast<ViewOp>(op)) {
    if (!isStatic(view.getStarts()))
      return std::nullopt;
    for (auto [axis, start, step, i] :
         llvm::zip(view.getAxes(), view.getStarts(), view.getSteps(), at))
      from[axis] = start.constant() + step * i;
  } else if (auto concat = dyn_cast<ConcatOp>(op)) {
    int64_t &i = from[concat.getAxis()];
    for (unsigned next = 1; i >= extentsOf(source)[concat.getAxis()]; ++next) {
      i -= extentsOf(source)[concat.getAxis()];
      source = op->getOperand(next);
    }
  } else {
    auto gather = cast<GatherOp>(op);
    if (gather.getIndices().size() > 1)
      return std::nullopt;
    std::optional<Real> i = pick(positionOf(gather.getIndices()[0], at));
    if (!i || !i->whole.isConstant())
      return std::nullopt;
    int64_t picked = i->whole.constant();
    from.clear();
    for (auto [axis, extent] : llvm::zip(gather.getAxes(), extentsOf(source)))
      from.push_back(axis != GatherOp::Indexed ? at[axis]
                     : picked < 0              ? picked + extent
                                               : picked);
  }
  for (auto [i, extent] : llvm::zip(from, extentsOf(source)))
    if (i < 0 || i >= extent)
      return std::nullopt;
  return std::pair(source, positionOf(source, from));
}

std::optional<Real> applyMap(MapOp map, int64_t index, const Elements &inputs,
                             Guards &guards) {
  Scalars scalars;
  for (auto [scalar, input] : llvm::zip(map.getBody().getArguments(), inputs))
    scalars[scalar] = *input.formula;
  for (Operation &op : map.getBody().without_terminator()) {
    auto position = dyn_cast<IndexOp>(op);
    std::optional<Real> result =
        position
            ? Real(coordinatesOf(map.getResult(0), index)[position.getAxis()])
            : formulaOf(&op, scalars, guards);
    if (!result)
      return std::nullopt;
    scalars[op.getResult(0)] = *result;
  }
  return scalars.at(map.getYielded()[0]);
}

/// Such as the product of a shape, or its longest side.
std::optional<Real> applyReduction(ReduceOp op, const Elements &terms,
                                   const Guards &guards) {
  Combiner combiner = op.getCombiner();
  bool picks = combiner == Combiner::Max || combiner == Combiner::Min;
  if (!elementOf(op).isInteger() ||
      (picks && (terms.empty() || elementOf(op).isUnsignedInteger())))
    return std::nullopt;
  Dim total = picks ? terms[0].formula->whole : Dim(combiner == Combiner::Mul);
  for (const Element &term : terms) {
    Dim next = term.formula->whole;
    total = combiner == Combiner::Add   ? total + next
            : combiner == Combiner::Mul ? total * next
            : combiner == Combiner::Max ? guards.max(total, next)
                                        : guards.min(total, next);
    if (!isTractable(total))
      return std::nullopt;
  }
  return total;
}

bool hasFormula(const Element &element) { return element.formula.has_value(); }

/// Null if some element is unknown, or depends on a symbol.
HostTensor toConstant(const Elements &elements, Value tensor) {
  HostTensor values(extentsOf(tensor), elementOf(tensor));
  for (auto [index, element] : llvm::enumerate(elements)) {
    std::optional<double> value =
        element.formula ? element.formula->constant() : std::nullopt;
    if (!value)
      return {};
    if (values.element().isFloat())
      values.write(int64_t(index), ArrayRef(*value));
    else
      values.write(int64_t(index), ArrayRef(element.formula->whole.constant()));
  }
  return values;
}

} // namespace

Coordinates coordinatesOf(Value tensor, int64_t index) {
  return delinearize(index, computeStrides(extentsOf(tensor)));
}

const Knowledge &Evaluator::evaluate(Value tensor) {
  // Each entry holds a tensor and how many of its op's operands are evaluated.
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
      if (!result.obstacle || isTraceable(op)) {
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

Element Evaluator::elementAt(Value tensor, int64_t index) {
  const Knowledge &knowledge = evaluate(tensor);
  Element element = knowledge.elements.empty() ? Element{{}, tensor, index}
                                               : knowledge.elements[index];
  if (const HostTensor &values = knowledge.constant) {
    if (!values.element().isFloat())
      element.formula = Dim(values.values<int64_t>()[index]);
    else if (double value = values.values<double>()[index];
             std::isfinite(value))
      element.formula = Real::literal(value);
  }
  if (const auto *entry = assigned.find({element.tensor, element.index});
      entry != assigned.end())
    element.formula = entry->second;
  return element;
}

std::optional<Elements> Evaluator::elementsOf(Value tensor) {
  if (!isSmall(tensor))
    return std::nullopt;
  Elements elements;
  for (int64_t index : llvm::seq(countOf(tensor)))
    elements.push_back(elementAt(tensor, index));
  return elements;
}

std::optional<std::vector<Real>> Evaluator::formulasOf(Value tensor) {
  std::optional<Elements> elements = elementsOf(tensor);
  if (!elements || !llvm::all_of(*elements, hasFormula))
    return std::nullopt;
  std::vector<Real> formulas;
  for (const Element &element : *elements)
    formulas.push_back(*element.formula);
  return formulas;
}

std::optional<Elements> Evaluator::inputsOf(const Element &element) {
  Operation *op = element.tensor.getDefiningOp();
  if (!isTraceable(op) || !isa<MapOp, ReduceOp>(op))
    return std::nullopt;
  Coordinates at = coordinatesOf(element.tensor, element.index);
  Elements inputs;
  for (Value input : op->getOperands())
    if (isa<MapOp>(op))
      inputs.push_back(elementAt(input, positionOf(input, at)));
    else
      for (int64_t term : llvm::seq(countOf(input)))
        if (positionOf(element.tensor, coordinatesOf(input, term)) ==
            element.index)
          inputs.push_back(elementAt(input, term));
  return inputs;
}

bool Evaluator::hasFormulas(Value tensor) const {
  const auto *entry = known.find(tensor);
  return entry != known.end() &&
         llvm::any_of(entry->second.elements, hasFormula);
}

void Evaluator::assign(const Element &element, Dim value) {
  assigned.insert({{element.tensor, element.index}, value});
}

void Evaluator::forgetSince(Mark mark) {
  while (known.size() > mark.first)
    known.pop_back();
  while (assigned.size() > mark.second)
    assigned.pop_back();
}

Element Evaluator::evaluateElement(Value tensor, int64_t index) {
  Operation *op = tensor.getDefiningOp();
  Element element{{}, tensor, index};
  if (std::optional<Elements> inputs = inputsOf(element)) {
    auto map = dyn_cast<MapOp>(op);
    if (llvm::all_of(*inputs, hasFormula))
      element.formula =
          map ? applyMap(map, index, *inputs, guards)
              : applyReduction(cast<ReduceOp>(op), *inputs, guards);
    return element;
  }
  auto source = sourceOf(op, index, [&](int64_t position) {
    return elementAt(op->getOperand(1), position).formula;
  });
  return source ? elementAt(source->first, source->second) : element;
}

Knowledge Evaluator::evaluateOp(Operation *op) {
  if (auto constant = dyn_cast<ConstantOp>(op))
    return {.constant = HostTensor(constant)};
  Value tensor = op->getResult(0), obstacle;
  SmallVector<HostTensor> constants;
  for (Value operand : op->getOperands()) {
    const Knowledge &knowledge = known[operand];
    obstacle = obstacle ? obstacle : knowledge.obstacle;
    if (knowledge.constant)
      constants.push_back(knowledge.constant);
  }
  if (constants.size() == op->getNumOperands() && isEvaluable(op) &&
      isSmall(tensor, MaxConstantElements)) {
    auto results = fusec::evaluate(op, constants);
    if (!results)
      fail("{}", llvm::toString(results.takeError()));
    return {.constant = results->front()};
  }

  Knowledge result{.obstacle = obstacle ? obstacle : tensor};
  if (!isTraceable(op))
    return result;
  for (int64_t index : llvm::seq(countOf(tensor)))
    result.elements.push_back(evaluateElement(tensor, index));
  if (HostTensor values = toConstant(result.elements, tensor))
    return {.constant = values};
  if (llvm::all_of(result.elements, hasFormula))
    result.obstacle = {};
  return result;
}

} // namespace fusec::importer
