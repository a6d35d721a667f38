#include "Derive.h"

#include "Extents.h"

#include "mlir/IR/IRMapping.h"

namespace fusec::importer {
namespace {

/// Unrolls the maps and reductions behind one element into scalar ops.
class Unroller {
public:
  explicit Unroller(Node &n) : n(n) {}

  /// None if it comes from the data, or takes too many steps.
  std::optional<Scalar> compute(const Element &element) {
    Type type = elementOf(element.tensor);
    if (element.formula)
      return (type.isFloat() ? n.formula(*element.formula)
                             : n.extent(element.formula->whole))
          .to(type);
    std::pair key(element.tensor, element.index);
    if (Value known = computed.lookup(key))
      return Scalar(n, known, type);
    std::optional<Elements> inputs = n.state.evaluator.inputsOf(element);
    if (!inputs || --budget < 0)
      return std::nullopt;
    SmallVector<Scalar> operands;
    for (const Element &input : *inputs)
      if (std::optional<Scalar> operand = compute(input))
        operands.push_back(*operand);
      else
        return std::nullopt;

    auto reduce = element.tensor.getDefiningOp<ReduceOp>();
    if (reduce && operands.empty())
      return std::nullopt;
    computed[key] = reduce ? combine(reduce.getCombiner(), operands).value()
                           : apply(element, operands);
    return Scalar(n, computed[key], type);
  }

private:
  static Scalar combine(Combiner combiner, ArrayRef<Scalar> terms) {
    Scalar total = terms[0];
    for (const Scalar &term : terms.drop_front())
      total = combiner == Combiner::Add   ? total + term
              : combiner == Combiner::Mul ? total * term
              : combiner == Combiner::Max ? maximum(total, term)
                                          : minimum(total, term);
    return total;
  }

  Value apply(const Element &element, ArrayRef<Scalar> operands) {
    auto map = element.tensor.getDefiningOp<MapOp>();
    IRMapping values;
    for (auto [argument, operand] :
         llvm::zip(map.getBody().getArguments(), operands))
      values.map(argument, operand.value());
    for (Operation &op : map.getBody().without_terminator()) {
      Value result = op.getResult(0);
      if (auto index = dyn_cast<IndexOp>(op))
        values.map(result,
                   n.extent(coordinatesOf(element.tensor,
                                          element.index)[index.getAxis()])
                       .value());
      else if (isa<math::MathDialect>(op.getDialect()) &&
               result.getType().isF32())
        values.map(result, exactly(op, values));
      else
        n.clone(op, values);
    }
    return values.lookup(map.getYielded()[0]);
  }

  /// Kernels approximate f32 functions, which could make a size one too small.
  Value exactly(Operation &function, const IRMapping &values) {
    Type single = n.getF32Type(), wide = n.getF64Type();
    IRMapping widened;
    for (Value operand : function.getOperands())
      widened.map(operand,
                  Scalar(n, values.lookup(operand), single).to(wide).value());
    Value result = n.clone(function, widened)->getResult(0);
    result.setType(wide);
    return Scalar(n, result, wide).to(single).value();
  }

  Node &n;
  int64_t budget = 1000;
  DenseMap<std::pair<Value, int64_t>, Value> computed;
};

} // namespace

OwningOpRef<MapOp> computeFromShapes(Node &n, const Element &element,
                                     function_ref<Scalar(Scalar)> finish) {
  std::optional<Scalar> value;
  auto map = n.generate({}, [&] {
                value = Unroller(n).compute(element);
                return value ? finish(value->to(n.getI64Type())) : n.extent(0);
              }).getDefiningOp<MapOp>();
  map->remove();
  OwningOpRef<MapOp> owned = map;
  Bounds bounds(boundsAt(n));
  if (!value || llvm::any_of(map.getBody().getOps<DimOp>(), [&](DimOp dim) {
        return bounds.varies(dim.getDims()[0]);
      }))
    return nullptr;
  return owned;
}

} // namespace fusec::importer
