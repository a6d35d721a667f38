// The exact size of a workspace may fill pages. This gives a short polynomial
// that bounds it, but for roundings.
#include "fusec/Driver/Report.h"

#include <map>

namespace fusec {
namespace {

/// The power of each name. It may be negative.
using Monomial = std::map<std::string, int>;
using Polynomial = std::map<Monomial, double>;

int degreeOf(const Monomial &monomial) {
  return llvm::sum_of(llvm::make_second_range(monomial));
}

/// The term that grows fastest.
std::pair<Monomial, double> leadOf(const Polynomial &polynomial) {
  if (polynomial.empty())
    return {{}, 0};
  return *std::ranges::max_element(polynomial, {}, [](const auto &term) {
    return std::pair(degreeOf(term.first), term.second);
  });
}

Polynomial operator*(const Polynomial &a, const Polynomial &b) {
  Polynomial result;
  for (const auto &[left, x] : a)
    for (const auto &[right, y] : b) {
      Monomial both = left;
      for (const auto &[name, power] : right)
        both[name] += power;
      std::erase_if(both, [](const auto &factor) { return !factor.second; });
      result[both] += x * y;
    }
  return result;
}

class Simplifier {
public:
  Polynomial of(Dim dim) {
    Polynomial sum{{{}, double(dim.constantTerm())}};
    for (const Term &term : dim.terms()) {
      Polynomial part{{{}, double(term.coefficient)}};
      for (const Atom *atom : term.factors) {
        if (!known.contains(atom))
          known.emplace(atom, of(*atom));
        part = part * known.at(atom);
      }
      for (const auto &[monomial, coefficient] : part)
        sum[monomial] += coefficient;
    }
    std::erase_if(sum, [](const auto &term) { return term.second == 0; });
    return sum;
  }

private:
  Polynomial of(const Atom &atom) {
    if (atom.kind == Atom::Symbol || atom.real)
      return {{{{Dim::sum(0, {{1, {&atom}}}).str(), 1}}, 1}};
    Polynomial a = of(atom.lhs), b = of(atom.rhs);
    if (atom.kind == Atom::FloorDiv) {
      auto [monomial, coefficient] = leadOf(b);
      for (int &power : llvm::make_second_range(monomial))
        power = -power;
      return a * Polynomial{{monomial, coefficient ? 1 / coefficient : 1}};
    }
    if (atom.kind == Atom::Min) {
      // Either is a bound. One that shrinks is a poor one at small sizes.
      auto rank = [](const Polynomial &side) {
        auto [monomial, coefficient] = leadOf(side);
        return std::tuple(degreeOf(monomial) < 0, degreeOf(monomial),
                          coefficient);
      };
      return rank(a) < rank(b) ? a : b;
    }
    for (const auto &[monomial, coefficient] : b)
      a[monomial] = std::max(a[monomial], coefficient);
    return a;
  }

  std::map<const Atom *, Polynomial> known;
};

} // namespace

Formula simplify(Dim bytes) {
  Polynomial polynomial = Simplifier().of(bytes);
  SmallVector<std::pair<Monomial, double>> terms(polynomial.begin(),
                                                 polynomial.end());
  std::ranges::sort(terms, {}, [](const auto &term) {
    return std::pair(degreeOf(term.first), term.first);
  });
  Formula formula;
  for (const auto &[monomial, coefficient] : terms) {
    if (coefficient <= 0 ||
        llvm::any_of(monomial, [](auto &factor) { return factor.second < 0; }))
      continue;
    FormulaTerm &term = formula.emplace_back(coefficient);
    for (const auto &[name, power] : monomial)
      term.factors.insert(term.factors.end(), power, name);
  }
  return formula;
}

} // namespace fusec
