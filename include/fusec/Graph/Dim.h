// Symbolic extents: integer expressions over a model's symbols.
#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/Hashing.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"

#include <cassert>
#include <compare>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace fusec {

struct Atom;
struct Real;

/// A coefficient times a sorted, non-empty product of atoms.
struct Term {
  int64_t coefficient;
  std::vector<const Atom *> factors;
};

/// A constant plus a sum of terms, in canonical form and interned, so that
/// copies are cheap and `==` means "provably equal". Symbols are never
/// negative. Constants saturate instead of wrapping around.
class Dim {
public:
  Dim(int64_t value = 0) : offset(value) {}
  static Dim symbol(llvm::StringRef name);
  static Dim sum(int64_t offset, std::vector<Term> terms);

  bool isConstant() const { return !interned; }
  int64_t constant() const {
    assert(isConstant());
    return offset;
  }
  /// The name, if this is a bare symbol.
  std::optional<llvm::StringRef> symbolName() const;
  int64_t constantTerm() const { return offset; }
  llvm::ArrayRef<Term> terms() const {
    return interned ? llvm::ArrayRef(*interned) : llvm::ArrayRef<Term>();
  }

  /// Replaces each symbol with what `lookup` gives for its name.
  Dim substitute(llvm::function_ref<Dim(llvm::StringRef)> lookup) const;
  /// For example `2*N + (H + 1)/2 - 1`, where `/` rounds down. The keys of
  /// tuning files hold this text.
  std::string str() const;

  friend bool operator==(Dim, Dim) = default;
  friend llvm::hash_code hash_value(Dim dim) {
    return llvm::hash_combine(dim.offset, dim.interned);
  }

private:
  int64_t offset;
  const std::vector<Term> *interned = nullptr;
};

/// What sums and products can't express.
struct Atom {
  enum Kind : uint8_t { Symbol, FloorDiv, Min, Max, Floor, Trunc, Broadcast };
  Kind kind;
  /// Of a symbol. Or the text of `real`, by which the atom is interned.
  std::string name;
  Dim lhs, rhs;
  /// What Floor and Trunc round.
  std::shared_ptr<const Real> real;

  /// Rounds `value` as this atom does `real`.
  Dim round(const Real &value) const;
  /// The extents that it is computed from.
  llvm::SmallVector<Dim, 2> operands() const;
};

Dim operator+(Dim a, Dim b);
Dim operator-(Dim a, Dim b);
Dim operator*(Dim a, Dim b);
inline Dim operator-(Dim a) { return 0 - a; }
/// A symbolic divisor must not be negative. Dividing by zero divides by one.
Dim floorDiv(Dim a, Dim b);
inline Dim ceilDiv(Dim a, Dim b) { return floorDiv(a + b - 1, b); }
inline Dim roundUp(Dim a, int64_t unit) { return ceilDiv(a, unit) * unit; }
/// True only if `unit` divides `a` whatever the symbols are.
inline bool isMultiple(Dim a, int64_t unit) { return a == roundUp(a, unit); }
Dim min(Dim a, Dim b);
Dim max(Dim a, Dim b);
/// For extents that are equal unless one is 1: the other.
Dim broadcastOf(Dim a, Dim b);
/// The extents that broadcastOf has joined into `dim`, or else `dim` alone.
llvm::SmallVector<Dim, 2> broadcastParts(Dim dim);
/// The least and the greatest of some values. Either may be infinite.
struct Interval {
  double low, high;
};
using SymbolBounds = llvm::function_ref<Interval(llvm::StringRef)>;
/// Holds every value of `dim`, given those of its symbols or else for any.
Interval bounds(Dim dim, SymbolBounds symbols = nullptr);
/// The same for any symbols, but it sees that `H - 2*(H/2)` is 0 or 1.
Interval closeBounds(Dim dim);
/// True only if `a <= b` whatever the symbols are.
bool provablyAtMost(Dim a, Dim b);
/// Whether some part of `dim` comes from floating-point arithmetic.
bool isRounded(Dim dim);
/// An arbitrary total order, the same in every process.
std::strong_ordering compareStructure(Dim a, Dim b);

using Shape = llvm::SmallVector<Dim, 4>;

Dim product(llvm::ArrayRef<Dim> dims);
bool isStatic(llvm::ArrayRef<Dim> dims);
/// For example `[N,3,112,112]`.
std::string toString(llvm::ArrayRef<Dim> dims);

} // namespace fusec
