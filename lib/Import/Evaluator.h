// Works out, on demand, the operands that decide a shape. It evaluates
// primitives, so no operator has to take part.
#pragma once

#include "Formulas.h"

#include "fusec/Graph/HostTensor.h"

#include "llvm/ADT/MapVector.h"

namespace fusec::importer {

/// One element of a small tensor: a formula, or else where it is computed. So
/// the 80 of a shape stays known beside a length that comes from the data.
struct Element {
  std::optional<Real> formula;
  /// No view, reshape, concat or gather whose source is known.
  Value tensor;
  int64_t index = 0;
};
using Elements = std::vector<Element>;

/// What is known of a tensor at compile time.
struct Knowledge {
  HostTensor constant;
  /// Otherwise perhaps these.
  Elements elements;
  /// The input, or the result of the op, that keeps some element unknown.
  Value obstacle;
};

class Evaluator {
public:
  explicit Evaluator(Guards &guards) : guards(guards) {}

  /// Evaluates each op at most once, over all calls.
  const Knowledge &evaluate(Value tensor);
  /// None unless `tensor` is small, and has a fixed shape.
  std::optional<Elements> elementsOf(Value tensor);
  /// The same, if every element has a formula.
  std::optional<std::vector<Real>> formulasOf(Value tensor);
  /// What a map or a reduction of small tensors computes `element` from.
  std::optional<Elements> inputsOf(const Element &element);
  /// Whether `tensor` has been evaluated, and came out with some formula.
  bool hasFormulas(Value tensor) const;
  /// From now on, `element` is known to be `value`.
  void assign(const Element &element, Dim value);

  /// What is learned inside a branch holds only there.
  using Mark = std::pair<size_t, size_t>;
  Mark mark() const { return {known.size(), assigned.size()}; }
  void forgetSince(Mark mark);

private:
  Knowledge evaluateOp(Operation *op);
  Element evaluateElement(Value tensor, int64_t index);
  Element elementAt(Value tensor, int64_t index);

  Guards &guards;
  llvm::MapVector<Value, Knowledge> known;
  llvm::MapVector<std::pair<Value, int64_t>, Dim> assigned;
};

/// The coordinates of a row-major position in a tensor of fixed shape.
SmallVector<int64_t> coordinatesOf(Value tensor, int64_t index);

} // namespace fusec::importer
