// Bounds on an extent whose symbols cancel but for their roundings.
#include "fusec/Graph/Dim.h"

#include <cmath>
#include <map>

namespace fusec {
namespace {

/// The sum of some products of atoms, each times a slope, and of a rest.
struct Linear {
  std::map<std::vector<const Atom *>, double> slopes;
  Interval rest{0, 0};

  void add(const Linear &other, double factor) {
    // What is left of thirds that cancel.
    constexpr double Negligible = 1e-12;
    for (const auto &[factors, slope] : other.slopes)
      slopes[factors] += slope * factor;
    std::erase_if(slopes, [](const auto &term) {
      return std::abs(term.second) < Negligible;
    });
    auto [low, high] = other.rest;
    rest.low += (factor < 0 ? high : low) * factor;
    rest.high += (factor < 0 ? low : high) * factor;
  }
};

Linear linearize(Dim dim);

Linear linearize(const Term &term) {
  const Atom &atom = *term.factors[0];
  bool isAlone = term.factors.size() == 1;
  if (isAlone && atom.kind == Atom::FloorDiv && atom.rhs.isConstant()) {
    double unit = 1 / double(atom.rhs.constant());
    Linear quotient{.rest = {unit - 1, 0}};
    quotient.add(linearize(atom.lhs), unit);
    return quotient;
  }
  if (isAlone && (atom.kind == Atom::Min || atom.kind == Atom::Max))
    if (Linear a = linearize(atom.lhs), b = linearize(atom.rhs);
        a.slopes == b.slopes) {
      auto pick = [&](double x, double y) {
        return atom.kind == Atom::Min ? std::min(x, y) : std::max(x, y);
      };
      return {a.slopes,
              {pick(a.rest.low, b.rest.low), pick(a.rest.high, b.rest.high)}};
    }
  return {{{term.factors, 1}}};
}

Linear linearize(Dim dim) {
  auto constant = double(dim.constantTerm());
  Linear sum{.rest = {constant, constant}};
  for (const Term &term : dim.terms())
    sum.add(linearize(term), double(term.coefficient));
  return sum;
}

} // namespace

Interval closeBounds(Dim dim) {
  constexpr double Rounding = 1e-6;
  Linear sum = linearize(dim);
  if (!sum.slopes.empty())
    return bounds(dim);
  return {std::ceil(sum.rest.low - Rounding),
          std::floor(sum.rest.high + Rounding)};
}

} // namespace fusec
