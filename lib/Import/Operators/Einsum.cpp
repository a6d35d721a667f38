// Einsum, as one matrix product for each operand after the first.
#include "Matrices.h"
#include "Reductions.h"

#include "llvm/ADT/StringExtras.h"

#include <map>

namespace fusec::importer {
namespace {

/// A letter, or a negative number for an axis of the ellipsis: -1 for its last.
using Label = int;
using Labels = SmallVector<Label>;

/// A tensor, and the label of each of its axes.
struct Operand {
  Value tensor;
  Labels labels;

  bool has(Label label) const { return llvm::is_contained(labels, label); }
  int64_t axisOf(Label label) const {
    return llvm::find(labels, label) - labels.begin();
  }
};

int64_t letterCount(StringRef term) {
  return llvm::count_if(term, llvm::isAlpha);
}

/// The labels of `term`, with `unnamed` axes for any ellipsis.
Labels parseTerm(StringRef term, int64_t unnamed) {
  auto [before, after] = term.split("...");
  if (letterCount(term) != std::ssize(before) + std::ssize(after))
    fail("the term {} must hold only letters, and at most one '...'",
         quote(term));
  Labels labels(before.begin(), before.end());
  if (term.contains("..."))
    llvm::append_range(labels, llvm::seq<Label>(-unnamed, 0));
  labels.append(after.begin(), after.end());
  return labels;
}

class Contraction {
public:
  explicit Contraction(Node &n) : n(n) {
    std::string equation = n.text("equation").str();
    std::erase(equation, ' ');
    auto [left, right] = StringRef(equation).split("->");
    auto terms = llvm::to_vector(llvm::split(left, ','));
    if (terms.size() != n.inputs().size())
      fail("the equation {} has {} terms for {} inputs", quote(equation),
           terms.size(), n.inputs().size());
    for (auto [term, input] : llvm::zip(terms, n.inputs()))
      addOperand(term, input);
    if (StringRef(equation).contains("->"))
      parseOutput(right);
    else
      for (auto [label, count] : uses)
        if (label < 0 || count == 1)
          output.push_back(label);
  }

  Value run() {
    for (Operand &operand : operands)
      operand = withoutRepeats(withoutUnitAxes(operand));
    Operand result = operands[0];
    for (next = 1; next < operands.size();) {
      const Operand &other = operands[next++];
      result = multiply(result, other);
    }
    result = summed(result, {});
    Labels present = llvm::filter_to_vector(
        output, [&](Label label) { return result.has(label); });
    return n.convert(n.reshape(arranged(result, present), shapeFor(output)),
                     elementOf(n.inputs()[0]));
  }

private:
  void addOperand(StringRef term, Value input) {
    int64_t unnamed = std::max<int64_t>(rankOf(input) - letterCount(term), 0);
    Labels labels = parseTerm(term, unnamed);
    if (std::ssize(labels) != rankOf(input))
      failToFit("the term {} does not suit the input {}", quote(term), input);
    for (auto [label, own] : llvm::zip(labels, shapeOf(input))) {
      ++uses[label];
      Dim &extent = extents.try_emplace(label, own).first->second;
      if (own != 1 && extent != 1 && isStatic({own, extent}))
        n.requireEqual(
            own, extent,
            "the term {} for {} meets an extent of {} where it has {}",
            quote(term), input, extent, own);
      extent = n.broadcastShapes({{extent}, {own}})[0];
    }
    operands.push_back({input, labels});
  }

  void parseOutput(StringRef term) {
    int64_t unnamed = extents.empty() ? 0 : -extents.begin()->first;
    output = parseTerm(term, std::max<int64_t>(unnamed, 0));
    for (Label label : output)
      if (!extents.contains(label) || llvm::count(output, label) > 1)
        fail("the result {} must name axes of the inputs, each at most once",
             quote(term));
  }

  Shape shapeFor(ArrayRef<Label> labels) const {
    Shape shape;
    for (Label label : labels)
      shape.push_back(extents.at(label));
    return shape;
  }

  /// An operand broadcasts along the labels that it lacks.
  Operand withoutUnitAxes(const Operand &x) {
    Labels kept;
    for (auto [label, extent] : llvm::zip(x.labels, shapeOf(x.tensor)))
      if (extent != 1)
        kept.push_back(label);
    Value whole = n.conform(x.tensor, shapeFor(x.labels));
    return {n.reshape(whole, shapeFor(kept)), kept};
  }

  /// Takes the diagonal where two axes share a label.
  Operand withoutRepeats(const Operand &x) {
    Labels distinct;
    for (Label label : x.labels)
      if (!llvm::is_contained(distinct, label))
        distinct.push_back(label);
    if (distinct == x.labels)
      return x;
    Operand diagonal{.labels = distinct};
    Value places = n.generate(shapeFor(distinct), [&] {
      Scalar place = n.extent(0);
      for (Label label : x.labels)
        place =
            place * n.extent(extents[label]) + n.index(diagonal.axisOf(label));
      return place;
    });
    Value all = n.reshape(x.tensor, {product(shapeOf(x.tensor))});
    return {n.gather(all, places, 0), distinct};
  }

  bool isNeededLater(Label label) const {
    return llvm::is_contained(output, label) ||
           llvm::any_of(llvm::drop_begin(operands, next),
                        [&](const Operand &x) { return x.has(label); });
  }

  /// Sums over the labels that neither `other` nor anything later has.
  Operand summed(const Operand &x, const Operand &other) {
    Labels kept;
    Integers axes;
    for (auto [axis, label] : llvm::enumerate(x.labels))
      other.has(label) || isNeededLater(label) ? kept.push_back(label)
                                               : axes.push_back(axis);
    if (axes.empty())
      return x;
    Value sums = sumOf(n, n.widened(x.tensor), axes);
    return {n.reshape(sums, shapeFor(kept)), kept};
  }

  Value arranged(const Operand &x, ArrayRef<Label> order) {
    return n.transpose(x.tensor, llvm::map_to_vector(order, [&](Label label) {
                         return x.axisOf(label);
                       }));
  }

  /// [batch..., down, across], where those two each merge their labels.
  Value matricesOf(const Operand &x, const Labels &batch, const Labels &down,
                   const Labels &across) {
    Value y = arranged(
        x, llvm::to_vector(llvm::concat<const Label>(batch, down, across)));
    Shape shape = join({shapeFor(batch),
                        {product(shapeFor(down)), product(shapeFor(across))}});
    return shape == shapeOf(y) ? y : n.reshape(y, shape);
  }

  Operand multiply(Operand a, Operand b) {
    a = summed(a, b);
    b = summed(b, a);
    // Half precision need not hold a sum or a product that is only a step.
    if (next < operands.size() || elementOf(a.tensor) != elementOf(b.tensor)) {
      a.tensor = n.widened(a.tensor);
      b.tensor = n.widened(b.tensor);
    }
    Labels batch, rows, inner, columns;
    for (Label label : a.labels)
      (!b.has(label)          ? rows
       : isNeededLater(label) ? batch
                              : inner)
          .push_back(label);
    for (Label label : b.labels)
      if (!a.has(label))
        columns.push_back(label);
    Labels labels = llvm::to_vector(llvm::concat<Label>(batch, rows, columns));
    checkSize(shapeFor(labels), elementOf(a.tensor));
    Value left = matricesOf(a, batch, rows, inner);
    Value right = matricesOf(b, batch, inner, columns);
    Value y = inner.empty()
                  ? n.apply({left, right}, std::multiplies())
                  : n.convert(n.contract(left, right), elementOf(left));
    return {n.reshape(y, shapeFor(labels)), labels};
  }

  Node &n;
  SmallVector<Operand> operands;
  /// The first operand that has yet to be multiplied.
  size_t next = 0;
  Labels output;
  std::map<Label, Dim> extents;
  std::map<Label, int> uses;
};

} // namespace

Results einsum(Node &n) { return Contraction(n).run(); }

} // namespace fusec::importer
