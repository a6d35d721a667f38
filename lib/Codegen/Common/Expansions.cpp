#include "Expansions.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <cmath>
#include <numbers>

namespace fusec::codegen {
namespace {

using Test = arith::CmpFPredicate;

constexpr int64_t MantissaBits = 52, ExponentBias = 1023;

/// Arithmetic on the scalar or vector type of the op that it replaces.
class Expander {
public:
  explicit Expander(Operation *op)
      : b(op->getLoc(), op), type(op->getResult(0).getType()) {}

  /// x^y = exp(y * log|x|), with the C library's answers where that is
  /// undefined. Small whole powers are multiplied out, to be exact.
  Value pow(Value x, Value y) {
    Value one = number(1), size = make<math::AbsFOp>(x);
    Value power =
        withSigns(x, y, make<math::ExpOp>(times(y, make<math::LogOp>(size))));
    constexpr int ExactBits = 6;
    Value exact = one, square = x, bits = y;
    for (int bit = 0; bit < ExactBits; ++bit) {
      bits = times(bits, number(0.5));
      exact = ifWhole(bits, exact, times(exact, square));
      bits = make<math::FloorOp>(bits);
      square = times(square, square);
    }
    return ifWhole(y, select(Test::OEQ, bits, number(0), exact, power), power);
  }

  /// Long division, which is exact. Each round takes off multiples of |y| times
  /// a power of `Radix`, few enough that the remainder needs no rounding.
  Value fmod(Value x, Value y) {
    constexpr double Radix = 0x1p20;
    Value divisor = make<math::AbsFOp>(y), nan = number(NAN);
    Value size = make<math::AbsFOp>(x);
    size = select(Test::OLT, size, number(INFINITY), size, nan);
    size = select(Test::OGT, divisor, number(0), size, nan);
    auto goesOn = [&](OpBuilder &inner, Location, ValueRange state) {
      b.restoreInsertionPoint(inner.saveInsertionPoint());
      Value any = arith::CmpFOp::create(b, Test::OGE, state[0], divisor);
      if (isa<VectorType>(type))
        any = vector::ReductionOp::create(b, vector::CombiningKind::OR, any);
      scf::ConditionOp::create(b, any, state);
    };
    auto round = [&](OpBuilder &inner, Location, ValueRange state) {
      b.restoreInsertionPoint(inner.saveInsertionPoint());
      Value rest = state[0], unit = state[1];
      Value digit = make<math::FloorOp>(over(rest, unit));
      Value left = make<math::FmaOp>(make<arith::NegFOp>(digit), unit, rest);
      // The quotient may have been rounded up to a whole number.
      left = select(Test::OLT, left, number(0), plus(left, unit), left);
      left = select(Test::OLT, rest, unit, rest, left);
      Value larger = times(unit, number(Radix));
      Value smaller = select(Test::OGT, unit, divisor,
                             times(unit, number(1 / Radix)), unit);
      scf::YieldOp::create(
          b, ValueRange{select(Test::OGE, rest, larger, rest, left),
                        select(Test::OGE, rest, larger, larger, smaller)});
    };
    OpBuilder outer = b;
    auto loop = scf::WhileOp::create(outer, b.getLoc(), TypeRange{type, type},
                                     ValueRange{size, divisor}, goesOn, round);
    b.setInsertionPointAfter(loop);
    return make<math::CopySignOp>(loop.getResult(0), x);
  }

  /// exp(k log 2 + r) = 2^k * (1 + r + r^2/2 + ...)
  Value exp(Value x) {
    // Past these, the result is 0 or infinite anyway.
    Value clamped = select(Test::ULT, x, number(-800), number(-800), x);
    clamped = select(Test::OGT, clamped, number(800), number(800), clamped);
    Value k =
        make<math::RoundEvenOp>(times(clamped, number(std::numbers::log2e)));
    Value r = make<math::FmaOp>(k, number(-std::numbers::ln2), clamped);
    // What rounding log 2 to a double left out.
    r = make<math::FmaOp>(k, number(-2.3190468138462996e-17), r);
    Value series = number(1);
    for (int term = 13; term > 0; --term)
      series =
          make<math::FmaOp>(series, times(r, number(1.0 / term)), number(1));
    // In two steps, since 2^k alone may be out of range.
    Value first = make<math::FloorOp>(times(k, number(0.5)));
    series = times(series, twoTo(first));
    series = times(series, twoTo(make<arith::SubFOp>(k, first)));
    return select(Test::UNO, x, x, x, series);
  }

  /// log(2^k * m) = k log 2 + 2 (s + s^3/3 + ...), where s = (m - 1)/(m + 1).
  Value log(Value x) {
    constexpr double LeastNormal = 0x1p-1022;
    Value lift =
        select(Test::OLT, x, number(LeastNormal), number(64), number(0));
    Value normal = times(x, twoTo(lift));
    // Counting from sqrt(1/2) puts m within a factor of sqrt(2) of 1.
    Value bits = arith::BitcastOp::create(b, integerType(), normal);
    Value offset = integer(std::bit_cast<int64_t>(1 / std::numbers::sqrt2));
    Value k = make<arith::ShRSIOp>(make<arith::SubIOp>(bits, offset),
                                   integer(MantissaBits));
    Value m = arith::BitcastOp::create(
        b, type,
        make<arith::SubIOp>(bits,
                            make<arith::ShLIOp>(k, integer(MantissaBits))));
    Value below = make<arith::SubFOp>(m, number(1));
    Value s = over(below, plus(m, number(1)));
    Value series = number(0), square = times(s, s);
    for (int term = 23; term > 0; term -= 2)
      series = make<math::FmaOp>(series, square, number(2.0 / term));
    Value exponent =
        make<arith::SubFOp>(arith::SIToFPOp::create(b, type, k), lift);
    Value result = make<math::FmaOp>(exponent, number(std::numbers::ln2),
                                     times(series, s));
    result = select(Test::OEQ, x, number(0), number(-INFINITY), result);
    result = select(Test::OEQ, x, number(INFINITY), x, result);
    return select(Test::ULT, x, number(0), number(NAN), result);
  }

  /// In single precision, where MLIR's polynomial takes only normal numbers.
  Value subnormalLog(Value x) {
    constexpr double LeastNormal = 0x1p-126, Bits = 24;
    auto ifTiny = [&](double yes, double no) {
      return select(Test::OLT, x, number(LeastNormal), number(yes), number(no));
    };
    Value lifted = make<math::LogOp>(times(x, ifTiny(std::exp2(Bits), 1)));
    return plus(lifted, ifTiny(-Bits * std::numbers::ln2, 0));
  }

  /// x * (1 + x/2 + x^2/6 + ...) near 0, where exp(x) - 1 would cancel.
  Value expm1(Value x) {
    SmallVector<double> inverseFactorials{1};
    for (int term = 2; term <= (isDouble() ? 15 : 8); ++term)
      inverseFactorials.push_back(inverseFactorials.back() / term);
    Value near = times(x, polynomial(x, inverseFactorials));
    Value far = plus(make<math::ExpOp>(x), number(-1));
    return select(Test::OLT, make<math::AbsFOp>(x), number(0.5), near, far);
  }

  /// log(u) * x / (u - 1), where u = 1 + x, undoes the rounding of u.
  Value log1p(Value x) {
    Value one = number(1), u = plus(x, one), logarithm = make<math::LogOp>(u);
    Value y = times(logarithm, over(x, make<arith::SubFOp>(u, one)));
    y = select(Test::OEQ, u, number(INFINITY), u, y);
    return select(Test::OEQ, u, one, x, y);
  }

  /// m / (m + 2), where m = exp(2|x|) - 1, with its rounding undone likewise.
  Value tanh(Value x) {
    Value one = number(1), twice = times(make<math::AbsFOp>(x), number(2));
    Value u = make<math::ExpOp>(twice);
    Value m =
        times(make<arith::SubFOp>(u, one), over(twice, make<math::LogOp>(u)));
    m = select(Test::OEQ, u, one, twice, m);
    Value y = over(m, plus(m, number(2)));
    return make<math::CopySignOp>(select(Test::OGT, twice, number(40), one, y),
                                  x);
  }

  /// 2 / sqrt(pi) * exp(-x^2) * x * (1 + 2x^2/3 * (1 + 2x^2/5 * ...))
  Value erf(Value x) {
    Value square = times(x, x), series = number(1);
    for (int odd = 201; odd > 1; odd -= 2)
      series = make<math::FmaOp>(series, times(square, number(2.0 / odd)),
                                 number(1));
    Value bell = times(make<math::ExpOp>(make<arith::NegFOp>(square)),
                       number(2 * std::numbers::inv_sqrtpi));
    return select(Test::OGT, square, number(35),
                  make<math::CopySignOp>(number(1), x),
                  times(times(bell, series), x));
  }

  /// sin(x + quarters * pi/2), from the series about the nearest k * pi/2.
  Value sin(Value x, int quarters) {
    Value k = make<math::RoundEvenOp>(times(x, number(2 / std::numbers::pi)));
    Value r = x;
    // pi/2 as a sum of numbers of the type.
    constexpr std::array Doubles{0x1.921fb54442d18p0, 0x1.1a62633145c07p-54,
                                 -0x1.f1976b7ed8fbcp-110};
    constexpr std::array Floats{0x1.921fb6p0, -0x1.777a5cp-25, -0x1.ee59dap-50};
    for (double part : isDouble() ? Doubles : Floats)
      r = make<math::FmaOp>(k, number(-part), r);
    // Where k is too large to be exact, this still keeps the result in range.
    r = clamp(r, -1.5, 1.5);
    auto [sine, cosine] = sineAndCosine(r);
    Value half = times(plus(k, number(quarters)), number(0.5));
    Value y = ifWhole(half, sine, cosine);
    return ifWhole(times(make<math::FloorOp>(half), number(0.5)), y,
                   make<arith::NegFOp>(y));
  }

  /// The same on a CPU, which may lack fused multiply-adds and rounding.
  Value nearSin(Value x, int quarters) {
    // The first two parts of pi/2 are short, so their products are exact.
    constexpr std::array Parts{0x1.921fb544p0, 0x1.0b4611a6p-34,
                               0x1.3198a2e037073p-69};
    constexpr double Magic = 0x1.8p52, Far = 0x1p20;
    Value k, lost;
    Value r = inDoubles({x}, [&](ValueRange wide) {
      Value rounded = make<math::FmaOp>(wide[0], number(2 / std::numbers::pi),
                                        number(Magic));
      Value whole = plus(rounded, number(-Magic));
      k = arith::BitcastOp::create(b, integerType(), rounded);
      auto less = [&](Value from, int part) {
        return make<math::FmaOp>(whole, number(-Parts[part]), from);
      };
      Value exact = less(wide[0], 0), near = less(exact, 1);
      Value rest = less(near, 2);
      lost = plus(less(make<arith::SubFOp>(exact, near), 1),
                  less(make<arith::SubFOp>(near, rest), 2));
      return rest;
    });
    k = arith::TruncIOp::create(b, like(b.getI32Type()), k);
    k = make<arith::AddIOp>(k, constant(b.getI32IntegerAttr(quarters)));
    auto ifSet = [&](int32_t bit, Value yes, Value no) {
      Value mask = constant(b.getI32IntegerAttr(bit));
      return make<arith::SelectOp>(
          arith::CmpIOp::create(b, arith::CmpIPredicate::eq,
                                make<arith::AndIOp>(k, mask), mask),
          yes, no);
    };
    auto [sine, cosine] = sineAndCosine(r, isDouble() ? lost : Value());
    Value y = ifSet(1, cosine, sine);
    return unlessFar(
        make<math::AbsFOp>(x), number(Far), ifSet(2, make<arith::NegFOp>(y), y),
        [&] { return quarters ? make<math::CosOp>(x) : make<math::SinOp>(x); });
  }

  /// In single precision. A quotient of up to 24 bits makes every step exact.
  Value nearFmod(Value x, Value y) {
    Value size = make<math::AbsFOp>(x), divisor = make<math::AbsFOp>(y);
    Value rest = inDoubles({size, divisor}, [&](ValueRange wide) {
      Value whole = make<math::FloorOp>(over(wide[0], wide[1]));
      return make<arith::SubFOp>(wide[0], times(whole, wide[1]));
    });
    rest = select(Test::OLT, size, divisor, size, rest);
    return unlessFar(size, times(divisor, number(0x1p24)),
                     make<math::CopySignOp>(rest, x),
                     [&] { return make<arith::RemFOp>(x, y); });
  }

  /// In single precision, where the exponent would magnify the logarithm's
  /// error.
  Value singlePow(Value x, Value y) {
    return inDoubles({x, y}, [&](ValueRange wide) {
      Value power = exp(times(wide[1], log(make<math::AbsFOp>(wide[0]))));
      return withSigns(wide[0], wide[1], power);
    });
  }

  /// Of 32-bit integers, which no processor divides in vectors.
  Value quotient(Value x, Value y) {
    auto real = [&](Value whole) -> Value {
      return arith::SIToFPOp::create(b, like(b.getF64Type()), whole);
    };
    Value dividend = real(x);
    // The one quotient that overflows is never used.
    return arith::FPToSIOp::create(b, type, over(dividend, real(y)));
  }
  Value remainder(Value x, Value y) {
    return make<arith::SubIOp>(x, make<arith::MulIOp>(quotient(x, y), y));
  }

  /// c + r - r^3/3 + ..., about the nearest c of 0, pi/4 and pi/2.
  Value atan(Value x) {
    using std::numbers::pi, std::numbers::sqrt2;
    Value a = make<math::AbsFOp>(x);
    auto byRange = [&](Value small, Value middle, Value large) {
      middle = select(Test::OGT, a, number(sqrt2 + 1), large, middle);
      return select(Test::OGT, a, number(sqrt2 - 1), middle, small);
    };
    Value above = byRange(a, plus(a, number(-1)), number(-1));
    Value r = over(above, byRange(number(1), plus(a, number(1)), a));
    Value square = make<arith::NegFOp>(times(r, r)), series = number(0);
    for (int odd = isDouble() ? 41 : 19; odd > 0; odd -= 2)
      series = make<math::FmaOp>(series, square, number(1.0 / odd));
    Value centre = byRange(number(0), number(pi / 4), number(pi / 2));
    return make<math::CopySignOp>(make<math::FmaOp>(series, r, centre), x);
  }

  /// In single precision, to 2 ulp, and 0 below 2e-38:
  /// exp(k log 2 + r) = 2^(k - 1) * 2 (1 + r + ...), with a minimax polynomial.
  Value singleExp(Value x) {
    x = clamp(x, -87.3, 88.8);
    // Adding this rounds to a whole number, and leaves the exponent field of
    // 2^(k - 1) in the low bits.
    Value magic = number(0x1.8p23 + 126);
    Value rounded = make<math::FmaOp>(x, number(std::numbers::log2e), magic);
    Value k = make<arith::SubFOp>(rounded, magic);
    // The first part of log 2 is short, so that its product is exact.
    constexpr double Short = 0x1.63p-1;
    Value r = make<math::FmaOp>(k, number(-Short), x);
    r = make<math::FmaOp>(k, number(Short - std::numbers::ln2), r);
    Value exponent = make<arith::ShLIOp>(
        arith::BitcastOp::create(b, like(b.getI32Type()), rounded),
        constant(b.getI32IntegerAttr(23)));
    Value series = polynomial(r, {2, 1.999999404, 0.999982954, 0.333352744,
                                  0.0837961286, 0.0165805798});
    return times(series, arith::BitcastOp::create(b, type, exponent));
  }

  /// In single precision, to a relative 4e-7: x P(x^2) / Q(x^2), a minimax fit
  /// that passes 1 soon after erf rounds to it.
  Value singleErf(Value x) {
    x = clamp(x, -4.5, 4.5);
    Value square = times(x, x);
    Value p = polynomial(square, {1.12837911, 0.189720199, 0.051498726,
                                  0.00358118257, 0.000230382473});
    Value q =
        polynomial(square, {1, 0.501467586, 0.112800188, 0.0144267241,
                            0.00105382618, 2.31595641e-05, -1.12209889e-07});
    return clamp(make<arith::DivFOp>(times(x, p), q), -1, 1);
  }

  /// In single precision, to 2e-7, and to a relative 6e-5 up to 4: exp(x P(x)),
  /// a minimax fit. In double precision, 1 - erf(x) is close enough.
  Value erfc(Value x) {
    if (isDouble())
      return make<arith::SubFOp>(number(1), make<math::ErfOp>(x));
    Value size = make<math::AbsFOp>(x);
    size = select(Test::OGT, size, number(9.5), number(9.5), size);
    Value tail = make<math::ExpOp>(times(
        size,
        polynomial(size, {-1.12838197, -0.636572003, -0.103040591, 0.0198230129,
                          -0.000740109477, -0.000993681722, 0.000354403048,
                          -5.95980673e-05, 5.13837767e-06, -1.80117993e-07})));
    return select(Test::OLT, x, number(0), make<arith::SubFOp>(number(2), tail),
                  tail);
  }

private:
  /// x^y, given exp(y * log|x|).
  Value withSigns(Value x, Value y, Value power) {
    Value one = number(1), size = make<math::AbsFOp>(x);
    power = select(Test::OEQ, size, one, one, power);
    power = select(Test::OEQ, y, number(0), one, power);
    Value whole =
        ifWhole(times(y, number(0.5)), power, make<math::CopySignOp>(power, x));
    Value broken =
        select(Test::OEQ, size, number(INFINITY), power, number(NAN));
    broken = select(Test::OLT, x, number(0), broken, power);
    return ifWhole(y, whole, select(Test::OEQ, x, one, one, broken));
  }

  /// From their series, for an `r` within pi/4 of 0. Given what `r` has `lost`
  /// by rounding, they are right to the last place.
  std::pair<Value, Value> sineAndCosine(Value r, Value lost = {}) {
    SmallVector<double> odd{1}, even{1};
    for (int last = 2; last <= (isDouble() ? 18 : 10); last += 2) {
      even.push_back(-odd.back() / last);
      odd.push_back(even.back() / (last + 1));
    }
    odd.pop_back();
    Value square = times(r, r);
    if (!lost)
      return {times(r, polynomial(square, odd)), polynomial(square, even)};
    auto tail = [&](ArrayRef<double> series) {
      return times(square, polynomial(square, series.drop_front()));
    };
    Value sine = plus(r, make<math::FmaOp>(r, tail(odd), lost));
    Value drop = make<arith::SubFOp>(tail(even), times(r, lost));
    return {make<math::CopySignOp>(sine, r), plus(drop, number(1))};
  }

  /// What `body` makes of `operands` in double precision.
  Value inDoubles(ValueRange operands, function_ref<Value(ValueRange)> body) {
    if (isDouble())
      return body(operands);
    Type own = std::exchange(type, like(b.getF64Type()));
    Value result = body(llvm::map_to_vector(operands, [&](Value x) -> Value {
      return arith::ExtFOp::create(b, type, x);
    }));
    type = own;
    return arith::TruncFOp::create(b, type, result);
  }

  /// `near` in the lanes where `size` is below `limit`. The others get `exact`,
  /// which runs only if there are any.
  Value unlessFar(Value size, Value limit, Value near,
                  function_ref<Value()> exact) {
    Value isFar = arith::CmpFOp::create(b, Test::UGE, size, limit), any = isFar;
    if (isa<VectorType>(type))
      any = vector::ReductionOp::create(b, vector::CombiningKind::OR, any);
    auto branch = scf::IfOp::create(b, type, any, /*withElseRegion=*/true);
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToEnd(branch.thenBlock());
    scf::YieldOp::create(b, make<arith::SelectOp>(isFar, exact(), near));
    b.setInsertionPointToEnd(branch.elseBlock());
    scf::YieldOp::create(b, near);
    return branch.getResult(0);
  }

  /// The constant coefficient comes first.
  Value polynomial(Value x, ArrayRef<double> coefficients) {
    Value sum = number(coefficients.back());
    for (double coefficient : llvm::reverse(coefficients.drop_back()))
      sum = make<math::FmaOp>(sum, x, number(coefficient));
    return sum;
  }
  /// NaN passes through.
  Value clamp(Value x, double low, double high) {
    x = select(Test::OLT, x, number(low), number(low), x);
    return select(Test::OGT, x, number(high), number(high), x);
  }

  bool isDouble() const { return getElementTypeOrSelf(type).isF64(); }

  template <typename Op, typename... Operands>
  Value make(Operands... operands) {
    return Op::create(b, Value(operands)...);
  }
  Value plus(Value x, Value y) { return make<arith::AddFOp>(x, y); }
  Value over(Value x, Value y) { return make<arith::DivFOp>(x, y); }
  Value times(Value x, Value y) { return make<arith::MulFOp>(x, y); }
  Value select(Test test, Value x, Value y, Value yes, Value no) {
    return make<arith::SelectOp>(arith::CmpFOp::create(b, test, x, y), yes, no);
  }
  Value ifWhole(Value x, Value yes, Value no) {
    return select(Test::OEQ, make<math::FloorOp>(x), x, yes, no);
  }

  Value twoTo(Value k) {
    Value biased = make<arith::AddIOp>(
        arith::FPToSIOp::create(b, integerType(), k), integer(ExponentBias));
    return arith::BitcastOp::create(
        b, type, make<arith::ShLIOp>(biased, integer(MantissaBits)));
  }

  Type integerType() { return like(b.getI64Type()); }
  Type like(Type scalar) {
    auto vector = dyn_cast<VectorType>(type);
    return vector ? Type(vector.clone(scalar)) : scalar;
  }
  Value constant(TypedAttr scalar) {
    if (auto vector = dyn_cast<VectorType>(type))
      scalar = DenseElementsAttr::get(vector.clone(scalar.getType()),
                                      Attribute(scalar));
    return arith::ConstantOp::create(b, scalar);
  }
  Value number(double value) {
    return constant(b.getFloatAttr(getElementTypeOrSelf(type), value));
  }
  Value integer(int64_t value) { return constant(b.getI64IntegerAttr(value)); }

  ImplicitLocOpBuilder b;
  Type type;
};

enum class Precisions { Single, Double, Both };

/// Replaces each `Op` with what `method` makes of its operands and `extra`.
template <typename Op, typename Method, typename... Extra>
void expand(ModuleOp module, Precisions which, Method method, Extra... extra) {
  module.walk([&](Op op) {
    unsigned bits = getElementTypeOrSelf(op.getType()).getIntOrFloatBitWidth();
    if (which != Precisions::Both &&
        bits != (which == Precisions::Single ? 32 : 64))
      return;
    Expander expander(op);
    if constexpr (requires { op.getRhs(); })
      op.replaceAllUsesWith((expander.*method)(op.getLhs(), op.getRhs()));
    else
      op.replaceAllUsesWith((expander.*method)(op.getOperand(), extra...));
    op.erase();
  });
}

} // namespace

void expandFunctions(ModuleOp module, const Cpu *cpu) {
  using enum Precisions;
  // Each comes before those that it expands to.
  expand<math::ErfcOp>(module, Both, &Expander::erfc);
  expand<math::ExpM1Op>(module, Both, &Expander::expm1);
  expand<math::Log1pOp>(module, Both, &Expander::log1p);
  if (cpu && !cpu->flushes())
    expand<math::LogOp>(module, Single, &Expander::subnormalLog);
  if (!cpu) {
    expand<arith::RemFOp>(module, Both, &Expander::fmod);
    expand<math::SinOp>(module, Both, &Expander::sin, 0);
    expand<math::CosOp>(module, Both, &Expander::sin, 1);
    expand<math::PowFOp>(module, Both, &Expander::pow);
    expand<math::TanhOp>(module, Double, &Expander::tanh);
    expand<math::ErfOp>(module, Double, &Expander::erf);
    expand<math::ExpOp>(module, Double, &Expander::exp);
    expand<math::LogOp>(module, Double, &Expander::log);
  } else {
    expand<math::SinOp>(module, Both, &Expander::nearSin, 0);
    expand<math::CosOp>(module, Both, &Expander::nearSin, 1);
    expand<arith::DivSIOp>(module, Single, &Expander::quotient);
    expand<arith::RemSIOp>(module, Single, &Expander::remainder);
  }
  // Two doubles at a time would be no faster than the C library.
  if (cpu && cpu->vectorBytes > 16) {
    expand<arith::RemFOp>(module, Single, &Expander::nearFmod);
    expand<math::PowFOp>(module, Single, &Expander::singlePow);
  }
  expand<math::AtanOp>(module, Both, &Expander::atan);
  // Networks spend much time in these, and MLIR's polynomials take twice the
  // instructions.
  expand<math::ExpOp>(module, Single, &Expander::singleExp);
  expand<math::ErfOp>(module, Single, &Expander::singleErf);
}

} // namespace fusec::codegen
