// How elements are compared and combined.
#pragma once

#include "fusec/Graph/Ops.h"

#include <cmath>

namespace fusec::reference {

/// `T` is double for floats. Integers use uint64_t, which wraps around.
template <typename T> class Arithmetic {
  static constexpr bool IsReal = std::is_same_v<T, double>;

public:
  using Stored = std::conditional_t<IsReal, double, int64_t>;

  explicit Arithmetic(Type element)
      : bits(element.getIntOrFloatBitWidth()),
        isUnsigned(element.isUnsignedInteger() || element.isInteger(1)) {}

  bool less(Stored a, Stored b) const {
    return isUnsigned ? T(a) < T(b) : a < b;
  }

  Stored identity(Combiner combiner) const {
    if (combiner == Combiner::Add || combiner == Combiner::Mul)
      return combiner == Combiner::Mul;
    bool lowest = combiner == Combiner::Max;
    if constexpr (IsReal) {
      return lowest ? -INFINITY : INFINITY;
    } else {
      if (isUnsigned)
        return lowest ? 0 : Stored(llvm::maxUIntN(bits));
      return lowest ? llvm::minIntN(bits) : llvm::maxIntN(bits);
    }
  }

  /// `max` and `min` leave out a `value` that is NaN.
  Stored combine(Combiner combiner, Stored sum, Stored value) const {
    switch (combiner) {
    case Combiner::Add:
      return Stored(T(sum) + T(value));
    case Combiner::Mul:
      return Stored(T(sum) * T(value));
    case Combiner::Max:
      return less(sum, value) ? value : sum;
    case Combiner::Min:
      return less(value, sum) ? value : sum;
    }
    llvm_unreachable("unknown combiner");
  }

  /// The same, but NaN propagates.
  Stored reduce(Combiner combiner, Stored sum, Stored value) const {
    return std::isnan(value) ? value : combine(combiner, sum, value);
  }

private:
  unsigned bits;
  bool isUnsigned;
};

} // namespace fusec::reference
