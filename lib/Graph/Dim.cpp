#include "fusec/Graph/Dim.h"

#include "fusec/Graph/Real.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MathExtras.h"

#include <cfloat>
#include <cmath>
#include <mutex>
#include <numeric>
#include <set>

namespace fusec {
namespace {

using Factors = std::vector<const Atom *>;

int64_t saturate(__int128_t value) {
  return int64_t(std::clamp<__int128_t>(value, -INT64_MAX, INT64_MAX));
}

std::strong_ordering compare(const Atom &a, const Atom &b) {
  if (&a == &b)
    return std::strong_ordering::equal;
  if (auto order = std::tie(a.kind, a.name) <=> std::tie(b.kind, b.name);
      order != 0)
    return order;
  auto order = compareStructure(a.lhs, b.lhs);
  return order != 0 ? order : compareStructure(a.rhs, b.rhs);
}

bool precedes(const Atom *a, const Atom *b) { return compare(*a, *b) < 0; }

/// Higher degrees first: a monomial order, as long division needs.
std::strong_ordering compare(const Factors &a, const Factors &b) {
  if (a.size() != b.size())
    return b.size() <=> a.size();
  for (auto [x, y] : llvm::zip(a, b))
    if (x != y)
      return compare(*x, *y);
  return std::strong_ordering::equal;
}

std::strong_ordering compare(llvm::ArrayRef<Term> a, llvm::ArrayRef<Term> b) {
  if (a.data() == b.data())
    return std::strong_ordering::equal;
  for (auto [x, y] : llvm::zip(a, b)) {
    if (auto order = compare(x.factors, y.factors); order != 0)
      return order;
    if (x.coefficient != y.coefficient)
      return x.coefficient <=> y.coefficient;
  }
  return a.size() <=> b.size();
}

template <typename T> const T *intern(T value) {
  using Less =
      decltype([](const T &a, const T &b) { return compare(a, b) < 0; });
  static std::mutex mutex;
  static std::set<T, Less> pool;
  std::scoped_lock lock(mutex);
  return &*pool.insert(std::move(value)).first;
}

Dim fromAtom(Atom atom) {
  return Dim::sum(0, {{1, {intern(std::move(atom))}}});
}

/// The atom `a` of a dim that is `a + constant`.
const Atom *loneAtom(Dim dim) {
  llvm::ArrayRef<Term> terms = dim.terms();
  bool lone = terms.size() == 1 && terms[0].coefficient == 1 &&
              terms[0].factors.size() == 1;
  return lone ? terms[0].factors[0] : nullptr;
}

/// The polynomial `q` with `a == q * b`, if there is one.
std::optional<Dim> divideExactly(Dim a, Dim b) {
  const Term &divisor = b.terms().front();
  Dim quotient;
  while (!a.isConstant()) {
    const Term &lead = a.terms().front();
    if (lead.coefficient % divisor.coefficient != 0 ||
        !std::ranges::includes(lead.factors, divisor.factors, precedes))
      return std::nullopt;
    Term rest{lead.coefficient / divisor.coefficient, {}};
    std::ranges::set_difference(lead.factors, divisor.factors,
                                std::back_inserter(rest.factors), precedes);
    Dim step = Dim::sum(0, {rest});
    quotient = quotient + step;
    a = a - step * b;
  }
  return a == 0 ? std::optional(quotient) : std::nullopt;
}

/// Each operation is monotonic in either operand, and so is its rounding.
Interval bounds(const Real &value, SymbolBounds symbols = nullptr) {
  if (value.operands.empty())
    return value.kind == Real::Whole ? bounds(value.whole, symbols)
                                     : Interval{value.number, value.number};
  Interval a = bounds(value.operands[0], symbols),
           b = bounds(value.operands[1], symbols);
  if (value.kind == Real::Div && b.low <= 0 && b.high >= 0) {
    if (b.low < 0)
      return {-INFINITY, INFINITY};
    b = {value.operands[1].kind == Real::Whole ? 1 : FLT_TRUE_MIN,
         std::max(b.high, 1.0)};
  }
  auto corner = [&](double x, double y) {
    Real step(value.kind, Real::literal(x), Real::literal(y), value.isSingle);
    double result = step.constant().value_or(0);
    // From 0 * inf and the like, where the other corners give the range.
    return std::isnan(result) ? 0 : result;
  };
  auto [low, high] =
      std::minmax({corner(a.low, b.low), corner(a.low, b.high),
                   corner(a.high, b.low), corner(a.high, b.high)});
  return {low, high};
}

double roundAs(Atom::Kind kind, double value) {
  return kind == Atom::Floor ? std::floor(value) : std::trunc(value);
}

Dim rounded(Atom::Kind kind, const Real &value) {
  if (value.kind == Real::Whole)
    return value.whole;
  if (std::optional<double> known = value.constant())
    return int64_t(roundAs(
        kind, std::fmin(std::fmax(*known, -LargestFloor), LargestFloor)));
  return fromAtom({kind, value.str(), 0, 0, std::make_shared<Real>(value)});
}

Interval bounds(const Atom &atom, SymbolBounds symbols) {
  if (atom.kind == Atom::Symbol)
    return symbols ? symbols(atom.name) : Interval{0, INFINITY};
  if (atom.real) {
    auto [low, high] = bounds(*atom.real, symbols);
    return {roundAs(atom.kind, low), roundAs(atom.kind, high)};
  }
  Interval a = bounds(atom.lhs, symbols), b = bounds(atom.rhs, symbols);
  if (atom.kind == Atom::Min)
    return {std::min(a.low, b.low), std::min(a.high, b.high)};
  if (atom.kind == Atom::Max)
    return {std::max(a.low, b.low), std::max(a.high, b.high)};
  if (atom.kind == Atom::Broadcast)
    return {std::min(a.low, b.low), std::max(a.high, b.high)};
  double least = std::max(b.low, 1.0), most = std::max(b.high, 1.0);
  return {std::floor(a.low / (a.low < 0 ? least : most)),
          std::floor(a.high / (a.high < 0 ? most : least))};
}

/// How deeply divisions nest in `dim`.
int depthOf(Dim dim) {
  int depth = 0;
  for (const Term &term : dim.terms())
    for (const Atom *atom : term.factors)
      if (atom->kind == Atom::FloorDiv)
        depth = std::max(depth, 1 + depthOf(atom->lhs));
  return depth;
}

/// Intervals forget that x and x/2 move together. This replaces divisions by
/// their bounds, (x - c + 1)/c <= floor(x/c) <= x/c, the outermost first, and
/// scales `dim` to stay in integers.
bool isNeverNegative(Dim dim) {
  constexpr int64_t MostScale = int64_t(1) << 30;
  for (int64_t scale = 1; bounds(dim).low <= double(-scale);) {
    const Term *outermost = nullptr;
    int deepest = -1;
    for (const Term &term : dim.terms()) {
      const Atom *atom = term.factors[0];
      if (term.factors.size() == 1 && atom->kind == Atom::FloorDiv &&
          atom->rhs.isConstant() && depthOf(atom->lhs) > deepest)
        std::tie(outermost, deepest) = std::pair(&term, depthOf(atom->lhs));
    }
    if (!outermost)
      return false;
    const Atom &division = *outermost->factors[0];
    int64_t divisor = division.rhs.constant(), k = outermost->coefficient;
    int64_t factor = divisor / std::gcd(divisor, k);
    if (factor > MostScale / scale || divisor > MostScale ||
        std::abs(k) > MostScale)
      return false;
    scale *= factor;
    dim = (dim - Dim::sum(0, {*outermost})) * factor +
          (division.lhs - (k > 0 ? divisor - 1 : 0)) * (k * factor / divisor);
  }
  return true;
}

Dim extremum(Atom::Kind kind, Dim a, Dim b) {
  if (provablyAtMost(a, b))
    return kind == Atom::Min ? a : b;
  if (provablyAtMost(b, a))
    return kind == Atom::Min ? b : a;
  if (compareStructure(a, b) > 0)
    std::swap(a, b);
  return fromAtom({kind, "", a, b});
}

std::string quoteUnlessPlain(llvm::StringRef name) {
  auto isWord = [](char c) { return llvm::isAlnum(c) || c == '_'; };
  if (!name.empty() && !llvm::isDigit(name[0]) && llvm::all_of(name, isWord))
    return name.str();
  std::string text = "\"";
  llvm::raw_string_ostream stream(text);
  llvm::printEscapedString(name, stream);
  return text + "\"";
}

std::string describe(const Atom &atom) {
  auto operand = [](Dim dim) {
    return dim.isConstant() || dim.symbolName() ? dim.str()
                                                : "(" + dim.str() + ")";
  };
  if (atom.kind == Atom::Symbol)
    return quoteUnlessPlain(atom.name);
  if (atom.real)
    return (atom.kind == Atom::Floor ? "floor(" : "trunc(") + atom.name + ")";
  if (atom.kind == Atom::FloorDiv)
    return operand(atom.lhs) + "/" + operand(atom.rhs);
  return (atom.kind == Atom::Min   ? "min("
          : atom.kind == Atom::Max ? "max("
                                   : "broadcast(") +
         atom.lhs.str() + ", " + atom.rhs.str() + ")";
}

} // namespace

Dim Atom::round(const Real &value) const {
  return kind == Floor ? floor(value) : trunc(value);
}

llvm::SmallVector<Dim, 2> Atom::operands() const {
  if (!real)
    return {lhs, rhs};
  llvm::SmallVector<Dim, 2> wholes;
  real->transform([&](Dim whole) { return wholes.emplace_back(whole); });
  return wholes;
}

Dim Dim::symbol(llvm::StringRef name) {
  return fromAtom({Atom::Symbol, name.str(), 0, 0});
}

Dim Dim::sum(int64_t offset, std::vector<Term> terms) {
  llvm::sort(terms, [](const Term &a, const Term &b) {
    return compare(a.factors, b.factors) < 0;
  });
  std::vector<Term> merged;
  for (Term &term : terms) {
    if (term.factors.empty())
      offset = saturate(__int128_t(offset) + term.coefficient);
    else if (!merged.empty() && merged.back().factors == term.factors)
      merged.back().coefficient =
          saturate(__int128_t(merged.back().coefficient) + term.coefficient);
    else
      merged.push_back(std::move(term));
  }
  std::erase_if(merged, [](const Term &term) { return !term.coefficient; });
  Dim result = offset;
  if (!merged.empty())
    result.interned = intern(std::move(merged));
  return result;
}

std::optional<llvm::StringRef> Dim::symbolName() const {
  const Atom *atom = loneAtom(*this);
  if (atom && offset == 0 && atom->kind == Atom::Symbol)
    return atom->name;
  return std::nullopt;
}

Dim Dim::substitute(llvm::function_ref<Dim(llvm::StringRef)> lookup) const {
  auto evaluate = [&](const Atom &atom) {
    if (atom.kind == Atom::Symbol)
      return lookup(atom.name);
    if (atom.real)
      return atom.round(
          atom.real->transform([&](Dim x) { return x.substitute(lookup); }));
    Dim a = atom.lhs.substitute(lookup), b = atom.rhs.substitute(lookup);
    return atom.kind == Atom::FloorDiv    ? floorDiv(a, b)
           : atom.kind == Atom::Broadcast ? broadcastOf(a, b)
                                          : extremum(atom.kind, a, b);
  };
  Dim total = offset;
  for (const Term &term : terms()) {
    Dim value = term.coefficient;
    for (const Atom *factor : term.factors)
      value = value * evaluate(*factor);
    total = total + value;
  }
  return total;
}

std::string Dim::str() const {
  std::string text;
  auto append = [&](int64_t sign, const std::string &magnitude) {
    if (!text.empty())
      text += sign < 0 ? " - " : " + ";
    else if (sign < 0)
      text += "-";
    text += magnitude;
  };
  for (const Term &term : terms()) {
    std::vector<std::string> parts;
    if (std::abs(term.coefficient) != 1)
      parts.push_back(std::to_string(std::abs(term.coefficient)));
    bool alone = parts.empty() && term.factors.size() == 1;
    for (const Atom *factor : term.factors)
      parts.push_back(factor->kind == Atom::FloorDiv && !alone
                          ? "(" + describe(*factor) + ")"
                          : describe(*factor));
    append(term.coefficient, llvm::join(parts, "*"));
  }
  if (offset != 0 || text.empty())
    append(offset, std::to_string(llvm::AbsoluteValue(offset)));
  return text;
}

Dim operator+(Dim a, Dim b) {
  std::vector<Term> terms = a.terms();
  llvm::append_range(terms, b.terms());
  return Dim::sum(saturate(__int128_t(a.constantTerm()) + b.constantTerm()),
                  std::move(terms));
}

Dim operator-(Dim a, Dim b) { return a + b * -1; }

Dim operator*(Dim a, Dim b) {
  if (a.isConstant() && b.isConstant())
    return saturate(__int128_t(a.constant()) * b.constant());
  std::vector<Term> left = a.terms(), right = b.terms(), terms;
  left.push_back({a.constantTerm(), {}});
  right.push_back({b.constantTerm(), {}});
  for (const Term &x : left)
    for (const Term &y : right) {
      Term term{saturate(__int128_t(x.coefficient) * y.coefficient), {}};
      std::ranges::merge(x.factors, y.factors, std::back_inserter(term.factors),
                         precedes);
      terms.push_back(std::move(term));
    }
  return Dim::sum(0, std::move(terms));
}

Dim floorDiv(Dim a, Dim b) {
  if (!b.isConstant()) {
    std::optional<Dim> exact = divideExactly(a, b);
    return exact ? *exact : fromAtom({Atom::FloorDiv, "", a, b});
  }
  if (b.constant() < 0)
    return floorDiv(-a, -b);
  int64_t divisor = std::max<int64_t>(b.constant(), 1);

  // (d*q + r) / d = q + r/d
  std::vector<Term> whole, rest;
  int64_t common = divisor;
  for (const Term &term : a.terms()) {
    if (term.coefficient % divisor == 0) {
      whole.push_back({term.coefficient / divisor, term.factors});
    } else {
      rest.push_back(term);
      common = std::gcd(common, term.coefficient);
    }
  }
  Dim quotient = Dim::sum(llvm::divideFloorSigned(a.constantTerm(), divisor),
                          std::move(whole));
  if (rest.empty())
    return quotient;

  // (g*x + c) / (g*d) = (x + c/g) / d
  for (Term &term : rest)
    term.coefficient /= common;
  int64_t offset = llvm::mod(a.constantTerm(), divisor) / common;
  Dim numerator = Dim::sum(offset, std::move(rest));
  divisor /= common;

  // (x/e + c) / d = (x + c*e) / (e*d)
  const Atom *inner = loneAtom(numerator);
  if (inner && inner->kind == Atom::FloorDiv && inner->rhs.isConstant())
    return quotient +
           floorDiv(inner->lhs + offset * inner->rhs, inner->rhs * divisor);
  return quotient + fromAtom({Atom::FloorDiv, "", numerator, divisor});
}

Dim floor(const Real &value) { return rounded(Atom::Floor, value); }

Dim ceil(const Real &value) {
  return -floor({Real::Mul, value, Dim(-1), /*isSingle=*/false});
}

Dim trunc(const Real &value) {
  return rounded(bounds(value).low >= 0 ? Atom::Floor : Atom::Trunc, value);
}

bool isRounded(Dim dim) {
  return llvm::any_of(dim.terms(), [](const Term &term) {
    return llvm::any_of(term.factors, [](const Atom *atom) {
      return atom->real || isRounded(atom->lhs) || isRounded(atom->rhs);
    });
  });
}

Dim min(Dim a, Dim b) { return extremum(Atom::Min, a, b); }
Dim max(Dim a, Dim b) { return extremum(Atom::Max, a, b); }

llvm::SmallVector<Dim, 2> broadcastParts(Dim dim) {
  const Atom *atom = loneAtom(dim);
  if (!atom || atom->kind != Atom::Broadcast || dim.constantTerm())
    return {dim};
  llvm::SmallVector<Dim, 2> parts = broadcastParts(atom->lhs);
  parts.push_back(atom->rhs);
  return parts;
}

Dim broadcastOf(Dim a, Dim b) {
  if (a.isConstant() || b.isConstant())
    return a == 1 || (b != 1 && !a.isConstant()) ? b : a;
  llvm::SmallVector<Dim, 2> parts = broadcastParts(a);
  parts.append(broadcastParts(b));
  llvm::sort(parts, [](Dim x, Dim y) { return compareStructure(x, y) < 0; });
  Dim whole = parts[0];
  for (Dim part : llvm::make_range(parts.begin() + 1, llvm::unique(parts)))
    whole = fromAtom({Atom::Broadcast, "", whole, part});
  return whole;
}

Interval bounds(Dim dim, SymbolBounds symbols) {
  auto times = [](double a, double b) { return a == 0 || b == 0 ? 0 : a * b; };
  Interval total{double(dim.constantTerm()), double(dim.constantTerm())};
  for (const Term &term : dim.terms()) {
    Interval a{double(term.coefficient), double(term.coefficient)};
    for (const Atom *factor : term.factors) {
      Interval b = bounds(*factor, symbols);
      std::tie(a.low, a.high) =
          std::minmax({times(a.low, b.low), times(a.low, b.high),
                       times(a.high, b.low), times(a.high, b.high)});
    }
    total = {total.low + a.low, total.high + a.high};
  }
  return total;
}

bool provablyAtMost(Dim a, Dim b) {
  Dim gap = b - a;
  return gap.isConstant() ? gap.constant() >= 0 : isNeverNegative(gap);
}

std::strong_ordering compareStructure(Dim a, Dim b) {
  auto order = compare(a.terms(), b.terms());
  return order != 0 ? order : a.constantTerm() <=> b.constantTerm();
}

Dim product(llvm::ArrayRef<Dim> dims) {
  return std::accumulate(dims.begin(), dims.end(), Dim(1), std::multiplies());
}

bool isStatic(llvm::ArrayRef<Dim> dims) {
  return llvm::all_of(dims, std::mem_fn(&Dim::isConstant));
}

std::string toString(llvm::ArrayRef<Dim> dims) {
  return "[" + llvm::join(llvm::map_range(dims, std::mem_fn(&Dim::str)), ",") +
         "]";
}

} // namespace fusec
