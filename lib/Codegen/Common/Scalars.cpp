#include "Scalars.h"

namespace fusec::codegen {

/// LLVM leaves a conversion that is out of range undefined, and may then do
/// anything with an index made from it.
static Value saturate(Emitter &e, Value real, Value converted, bool isSigned) {
  Type from = getElementTypeOrSelf(real), to = getElementTypeOrSelf(converted);
  unsigned bits = to.getIntOrFloatBitWidth();
  double limit = std::ldexp(1, int(bits) - isSigned);
  auto replace = [&](arith::CmpFPredicate test, double bound,
                     const APInt &value) {
    Value applies = arith::CmpFOp::create(
        e, test, real, e.constant(e.getFloatAttr(from, bound), widthOf(real)));
    converted = arith::SelectOp::create(
        e, applies, e.constant(e.getIntegerAttr(to, value), widthOf(real)),
        converted);
  };
  replace(arith::CmpFPredicate::OGE, limit,
          APSInt::getMaxValue(bits, !isSigned));
  replace(arith::CmpFPredicate::OLE, isSigned ? -limit : 0,
          APSInt::getMinValue(bits, !isSigned));
  replace(arith::CmpFPredicate::UNO, 0, APInt::getZero(bits));
  return converted;
}

Value emitScalar(Emitter &e, Operation *op, ValueRange operands,
                 const Position &position) {
  int64_t width = position.lanes.width;
  Type type = op->getResult(0).getType();
  if (auto literal = dyn_cast<arith::ConstantOp>(op))
    return e.constant(literal.getValue(), width);
  if (auto dim = dyn_cast<DimOp>(op))
    return e.splat(e.value(e.index(dim.getDims()[0]), type), width);
  if (auto lookup = dyn_cast<LookupOp>(op))
    return lookUp(e, operands[0], lookup.getTable());
  if (isa<arith::ExtFOp, arith::TruncFOp>(op))
    return e.convert(operands[0], type);
  if (isa<arith::BitcastOp>(op))
    return arith::BitcastOp::create(e, e.widen(type, width), operands[0]);

  Values x;
  for (Value operand : operands)
    x.push_back(e.convert(operand, widen(getElementTypeOrSelf(operand))));
  if (isa<PReluOp>(op)) {
    Value negative = arith::CmpFOp::create(e, arith::CmpFPredicate::OLT, x[0],
                                           e.zero(widen(type), width));
    Value scaled = arith::MulFOp::create(e, x[1], x[0]);
    return e.convert(arith::SelectOp::create(e, negative, scaled, x[0]), type);
  }
  Operation *wide = e.clone(*op);
  wide->setOperands(x);
  wide->getResult(0).setType(e.widen(widen(type), width));
  if (isa<arith::FPToSIOp, arith::FPToUIOp>(op))
    return saturate(e, x[0], wide->getResult(0), isa<arith::FPToSIOp>(op));
  return e.convert(wide->getResult(0), type);
}

static bool isUnsigned(Type element) {
  return element.isUnsignedInteger() || element.isInteger(1);
}

static Value changeSign(Emitter &e, Value bytes, Type from, Type to) {
  if (isUnsigned(from) == isUnsigned(to))
    return bytes;
  return arith::XOrIOp::create(
      e, bytes, e.constant(e.getI8IntegerAttr(INT8_MIN), widthOf(bytes)));
}

Value loadFactors(Emitter &e, Type type, Pointer from, Pointer zero,
                  Lanes lanes, Index stride) {
  Value value = e.loadAs(type, from, lanes, stride);
  if (type.isInteger(8))
    return changeSign(e, value, from.element, type);
  return zero.address ? e.subtract(value, e.loadAs(type, zero, lanes.width, 0))
                      : value;
}

Value paddingFactors(Emitter &e, Type type, Type source, Pointer zero,
                     int64_t width) {
  if (!type.isInteger(8))
    return e.zero(type, width);
  return changeSign(e,
                    zero.address ? e.load(zero, width, 0) : e.zero(type, width),
                    source, type);
}

Value identity(Emitter &e, Combiner combiner, Type element, int64_t width) {
  Type type = widen(scalarType(element));
  if (combiner == Combiner::Add || combiner == Combiner::Mul)
    return e.constant(combiner == Combiner::Add ? e.getZeroAttr(type)
                                                : e.getOneAttr(type),
                      width);
  bool lowest = combiner == Combiner::Max;
  if (auto real = dyn_cast<FloatType>(type))
    return e.constant(
        e.getFloatAttr(real, APFloat::getInf(real.getFloatSemantics(), lowest)),
        width);
  unsigned bits = type.getIntOrFloatBitWidth();
  return e.constant(
      e.getIntegerAttr(type,
                       lowest ? APSInt::getMinValue(bits, isUnsigned(element))
                              : APSInt::getMaxValue(bits, isUnsigned(element))),
      width);
}

template <typename RealOp, typename IntegerOp>
static Value either(Emitter &e, Type element, Value a, Value b) {
  if (isa<FloatType>(element))
    return RealOp::create(e, a, b);
  return IntegerOp::create(e, a, b);
}

Value combine(Emitter &e, Combiner combiner, Type element, Value sum,
              Value value) {
  if (combiner == Combiner::Add)
    return either<arith::AddFOp, arith::AddIOp>(e, element, sum, value);
  if (combiner == Combiner::Mul)
    return either<arith::MulFOp, arith::MulIOp>(e, element, sum, value);
  auto [low, high] =
      combiner == Combiner::Max ? std::pair(sum, value) : std::pair(value, sum);
  Value better =
      isa<FloatType>(element)
          ? arith::CmpFOp::create(e, arith::CmpFPredicate::OLT, low, high)
                .getResult()
          : arith::CmpIOp::create(e,
                                  isUnsigned(element)
                                      ? arith::CmpIPredicate::ult
                                      : arith::CmpIPredicate::slt,
                                  low, high);
  return arith::SelectOp::create(e, better, value, sum);
}

Value reduceStep(Emitter &e, Combiner combiner, Type element, Value sum,
                 Value value) {
  Value combined = combine(e, combiner, element, sum, value);
  if (!isa<FloatType>(element) || combiner == Combiner::Add ||
      combiner == Combiner::Mul)
    return combined;
  // arith.maximumf also orders the zeros, which doubles its cost on x86.
  Value isNaN =
      arith::CmpFOp::create(e, arith::CmpFPredicate::UNO, value, value);
  return arith::SelectOp::create(e, isNaN, value, combined);
}

} // namespace fusec::codegen
