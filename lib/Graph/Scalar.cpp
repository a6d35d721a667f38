#include "fusec/Graph/Scalar.h"

namespace fusec {
namespace {

using arith::CmpFPredicate;
using arith::CmpIPredicate;

void unify(Scalar &a, Scalar &b) {
  a = a.like(b);
  b = b.like(a);
}

template <typename FloatOp, typename SignedOp, typename UnsignedOp = SignedOp>
Scalar byType(Scalar a, Scalar b) {
  unify(a, b);
  return a.isFloat()      ? a.apply<FloatOp>(b)
         : a.isUnsigned() ? a.apply<UnsignedOp>(b)
                          : a.apply<SignedOp>(b);
}

Scalar compare(Scalar a, Scalar b, CmpFPredicate ifFloat,
               CmpIPredicate ifSigned, CmpIPredicate ifUnsigned) {
  unify(a, b);
  Type result = IntegerType::get(a.type().getContext(), 1);
  if (a.isFloat())
    return a.make<arith::CmpFOp>(result, ifFloat, a.value(), b.value());
  return a.make<arith::CmpIOp>(result, a.isUnsigned() ? ifUnsigned : ifSigned,
                               a.value(), b.value());
}

/// 1 in the place of 0, and of -1, by which the least integer overflows.
Scalar safeDivisor(Scalar b) {
  if (b.isFloat())
    return b;
  Scalar positive = maximum(b, 1);
  return b.isUnsigned() ? positive : select(b < -1, b, positive);
}

} // namespace

Type realType(Type element) {
  return element.isFloat() ? widen(element)
                           : Float64Type::get(element.getContext());
}

Scalar Scalar::bitsAs(Type target) const {
  return isFloat() == target.isFloat() && (!isFloat() || element == target)
             ? to(target)
             : make<arith::BitcastOp>(target, scalarType(target), scalar);
}

Scalar Scalar::widened() const { return to(widen(element)); }

Scalar Scalar::like(const Scalar &other) const {
  if (scalar)
    return *this;
  Type type = other.scalar.getType();
  TypedAttr constant = other.isFloat()
                           ? TypedAttr(FloatAttr::get(type, literal))
                           : IntegerAttr::get(type, int64_t(literal));
  return other.make<arith::ConstantOp>(other.element, constant);
}

Scalar Scalar::to(Type target) const {
  Type type = scalarType(target);
  if (type == scalar.getType())
    return {*builder, scalar, target};
  if (target.isInteger(1))
    return unequal(*this, 0);
  unsigned from = element.getIntOrFloatBitWidth();
  unsigned bits = target.getIntOrFloatBitWidth();
  if (isFloat() && target.isFloat())
    return from == bits  ? widened().to(target)
           : from < bits ? make<arith::ExtFOp>(target, type, scalar)
                         : make<arith::TruncFOp>(target, type, scalar);
  if (isFloat())
    return target.isUnsignedInteger()
               ? make<arith::FPToUIOp>(target, type, scalar)
               : make<arith::FPToSIOp>(target, type, scalar);
  if (target.isFloat())
    return isUnsigned() ? make<arith::UIToFPOp>(target, type, scalar)
                        : make<arith::SIToFPOp>(target, type, scalar);
  return from > bits    ? make<arith::TruncIOp>(target, type, scalar)
         : isUnsigned() ? make<arith::ExtUIOp>(target, type, scalar)
                        : make<arith::ExtSIOp>(target, type, scalar);
}

Scalar operator+(Scalar a, Scalar b) {
  return byType<arith::AddFOp, arith::AddIOp>(a, b);
}

Scalar operator-(Scalar a, Scalar b) {
  return byType<arith::SubFOp, arith::SubIOp>(a, b);
}

Scalar operator*(Scalar a, Scalar b) {
  return byType<arith::MulFOp, arith::MulIOp>(a, b);
}

Scalar operator-(Scalar a) {
  return a.isFloat() ? a.apply<arith::NegFOp>() : 0 - a;
}

Scalar operator/(Scalar a, Scalar b) {
  unify(a, b);
  Scalar quotient =
      byType<arith::DivFOp, arith::DivSIOp, arith::DivUIOp>(a, safeDivisor(b));
  if (a.isFloat() || a.isUnsigned())
    return quotient;
  Scalar negated = -a;
  return select(equal(b, -1), negated, quotient);
}

Scalar operator%(Scalar a, Scalar b) {
  unify(a, b);
  return byType<arith::RemFOp, arith::RemSIOp, arith::RemUIOp>(a,
                                                               safeDivisor(b));
}

Scalar operator&(Scalar a, Scalar b) { return a.apply<arith::AndIOp>(b); }
Scalar operator|(Scalar a, Scalar b) { return a.apply<arith::OrIOp>(b); }
Scalar operator^(Scalar a, Scalar b) { return a.apply<arith::XOrIOp>(b); }

Scalar equal(Scalar a, Scalar b) {
  return compare(a, b, CmpFPredicate::OEQ, CmpIPredicate::eq,
                 CmpIPredicate::eq);
}

Scalar unequal(Scalar a, Scalar b) {
  return compare(a, b, CmpFPredicate::UNE, CmpIPredicate::ne,
                 CmpIPredicate::ne);
}

Scalar operator<(Scalar a, Scalar b) {
  return compare(a, b, CmpFPredicate::OLT, CmpIPredicate::slt,
                 CmpIPredicate::ult);
}

Scalar operator<=(Scalar a, Scalar b) {
  return compare(a, b, CmpFPredicate::OLE, CmpIPredicate::sle,
                 CmpIPredicate::ule);
}

Scalar select(Scalar condition, Scalar a, Scalar b) {
  unify(a, b);
  return a.make<arith::SelectOp>(a.type(), condition.value(), a.value(),
                                 b.value());
}

Scalar maximum(Scalar a, Scalar b) {
  return byType<arith::MaximumFOp, arith::MaxSIOp, arith::MaxUIOp>(a, b);
}

Scalar minimum(Scalar a, Scalar b) {
  return byType<arith::MinimumFOp, arith::MinSIOp, arith::MinUIOp>(a, b);
}

Scalar clamp(Scalar x, Scalar low, Scalar high) {
  low = low.like(x);
  high = high.like(x);
  x = select(x < low, low, x);
  return select(x > high, high, x);
}

Scalar modulo(Scalar a, Scalar b) {
  Scalar rest = a % b, moved = rest + b;
  return select(rest < 0, moved, rest);
}

Scalar quantize(Scalar x, Scalar scale, Scalar zero) {
  return x.make<QuantizeOp>(zero.type(), x.value(), scale.like(x).value(),
                            zero.value(), zero.isUnsigned());
}

Scalar dequantize(Scalar x, Scalar scale, Scalar zero) {
  return x.make<DequantizeOp>(scale.type(), x.value(), scale.value(),
                              zero.like(x).value(), x.isUnsigned());
}

Scalar abs(Scalar x) {
  return x.isFloat()      ? x.apply<math::AbsFOp>()
         : x.isUnsigned() ? x
                          : x.apply<math::AbsIOp>();
}

} // namespace fusec
