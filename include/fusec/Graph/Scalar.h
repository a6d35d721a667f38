// Writes the body of a map as C++ expressions: `select(x < 0, exp(x) - 1, x)`.
#pragma once

#include "fusec/Graph/Builder.h"

namespace fusec {

/// A value in a map's body, or a literal, which takes the type of the operand
/// that it meets. Otherwise operands must have one type.
class Scalar {
public:
  Scalar(double literal) : literal(literal) {}
  /// `element` is the tensor's type, and so knows whether it is unsigned.
  Scalar(GraphBuilder &builder, Value value, Type element)
      : builder(&builder), scalar(value), element(element) {}

  Value value() const { return scalar; }
  Type type() const { return element; }
  bool isFloat() const { return element.isFloat(); }
  bool isUnsigned() const {
    return element.isUnsignedInteger() || element.isInteger(1);
  }

  /// Converts as ONNX's Cast does.
  Scalar to(Type target) const;
  /// The same bits, as a type of the same width.
  Scalar bitsAs(Type target) const;
  /// Half-precision floats become f32; other types stay.
  Scalar widened() const;
  /// This, or a constant of `other`'s type if this is a literal.
  Scalar like(const Scalar &other) const;

  /// Builds an op next to this value.
  template <typename Op, typename... Arguments>
  Scalar make(Type result, Arguments... arguments) const {
    return {*builder, Op::create(*builder, arguments...), result};
  }
  /// For example `x.apply<math::ExpOp>()`.
  template <typename Op> Scalar apply() const {
    return make<Op>(element, scalar);
  }
  template <typename Op> Scalar apply(const Scalar &other) const {
    return make<Op>(element, scalar, other.like(*this).scalar);
  }

private:
  GraphBuilder *builder = nullptr;
  Value scalar;
  Type element;
  double literal = 0;
};

/// Adding this rounds a small `f32` to a whole number, which the low bits then
/// hold. Not every processor has an instruction for either.
constexpr double Rounder = 0x1.8p23;

/// The type to compute on: the same for floats, and f64 for the others.
Type realType(Type element);

Scalar operator+(Scalar a, Scalar b);
Scalar operator-(Scalar a, Scalar b);
Scalar operator*(Scalar a, Scalar b);
Scalar operator-(Scalar a);
/// As in C, but no integers trap: dividing by zero divides by one.
Scalar operator/(Scalar a, Scalar b);
Scalar operator%(Scalar a, Scalar b);

Scalar operator&(Scalar a, Scalar b);
Scalar operator|(Scalar a, Scalar b);
Scalar operator^(Scalar a, Scalar b);

/// As in C: NaN is unequal to everything, and in no order.
Scalar equal(Scalar a, Scalar b);
Scalar unequal(Scalar a, Scalar b);
Scalar operator<(Scalar a, Scalar b);
Scalar operator<=(Scalar a, Scalar b);
inline Scalar operator>(Scalar a, Scalar b) { return b < a; }
inline Scalar operator>=(Scalar a, Scalar b) { return b <= a; }

inline Scalar operator!(Scalar a) { return equal(a, 0); }

/// One of the branches must not be a literal.
Scalar select(Scalar condition, Scalar a, Scalar b);
/// These propagate NaN.
Scalar maximum(Scalar a, Scalar b);
Scalar minimum(Scalar a, Scalar b);
Scalar clamp(Scalar x, Scalar low, Scalar high);

/// The remainder of integers, from 0 to `b - 1`, for a positive `b`.
Scalar modulo(Scalar a, Scalar b);

/// Between `f32` and the type of `zero`, as ONNX's QuantizeLinear and
/// DequantizeLinear do.
Scalar quantize(Scalar x, Scalar scale, Scalar zero);
Scalar dequantize(Scalar x, Scalar scale, Scalar zero);

Scalar abs(Scalar x);
inline Scalar atan(Scalar x) { return x.apply<math::AtanOp>(); }
inline Scalar ceil(Scalar x) { return x.apply<math::CeilOp>(); }
inline Scalar cos(Scalar x) { return x.apply<math::CosOp>(); }
inline Scalar exp(Scalar x) { return x.apply<math::ExpOp>(); }
inline Scalar expm1(Scalar x) { return x.apply<math::ExpM1Op>(); }
inline Scalar floor(Scalar x) { return x.apply<math::FloorOp>(); }
inline Scalar log(Scalar x) { return x.apply<math::LogOp>(); }
inline Scalar log1p(Scalar x) { return x.apply<math::Log1pOp>(); }
inline Scalar pow(Scalar x, Scalar y) { return x.apply<math::PowFOp>(y); }
inline Scalar roundEven(Scalar x) { return x.apply<math::RoundEvenOp>(); }
inline Scalar sigmoid(Scalar x) { return 1 / (1 + exp(-x)); }
inline Scalar sin(Scalar x) { return x.apply<math::SinOp>(); }
inline Scalar sqrt(Scalar x) { return x.apply<math::SqrtOp>(); }
inline Scalar tanh(Scalar x) { return x.apply<math::TanhOp>(); }

inline Scalar relu(Scalar x) { return select(x <= 0, 0, x); }
inline Scalar elu(Scalar x, double alpha) {
  Scalar negative = alpha == 1 ? expm1(x) : alpha * expm1(x);
  return select(x < 0, negative, x);
}
/// log(1 + exp(x)), in a form that can't overflow.
inline Scalar softplus(Scalar x) {
  Scalar positive = relu(x);
  return positive + log1p(exp(select(x <= 0, x, -x)));
}

} // namespace fusec
