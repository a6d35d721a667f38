// Evaluates a map, one scalar op at a time over a run of positions.
#include "Primitives.h"

#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

namespace fusec::reference {
namespace {

constexpr int64_t RunLength = 4096;

/// A scalar's values over the run: floats rounded to their type, and integers
/// sign-extended from theirs.
struct Column {
  std::vector<double> reals;
  std::vector<int64_t> integers;
};

class RunEvaluator {
public:
  RunEvaluator(ArrayRef<int64_t> row, int64_t first, int64_t count,
               const Symbols &symbols)
      : row(row), first(first), count(count), symbols(symbols) {}

  /// `step` is 1, or 0 to repeat one element.
  void load(Value scalar, const HostTensor &tensor, int64_t offset,
            int64_t step) {
    auto loadAs = [&]<typename T>(std::vector<T> &values) {
      values.resize(step ? count : 1);
      tensor.read(offset, values);
      values.resize(count, T(values[0]));
    };
    Column &column = columns[scalar];
    isa<FloatType>(scalar.getType()) ? loadAs(column.reals)
                                     : loadAs(column.integers);
    signExtend(scalar);
  }

  void store(Value scalar, const HostTensor &tensor, int64_t offset) {
    const Column &column = columns[scalar];
    isa<FloatType>(scalar.getType()) ? tensor.write(offset, column.reals)
                                     : tensor.write(offset, column.integers);
  }

  /// False for an op that has no meaning here.
  bool run(Operation *scalar) {
    op = scalar;
    return runReal() || runInteger() || runMixed();
  }

private:
  // NOLINTBEGIN(bugprone-macro-parentheses)
#define CASE(Op, parameters, expression)                                       \
  if (isa<Op>(op))                                                             \
  return apply(std::function([&] parameters { return expression; }))
  // NOLINTEND(bugprone-macro-parentheses)

  bool runReal() {
    CASE(PReluOp, (double x, double a), x < 0 ? a * x : x);
    CASE(arith::AddFOp, (double a, double b), a + b);
    CASE(arith::SubFOp, (double a, double b), a - b);
    CASE(arith::MulFOp, (double a, double b), a * b);
    CASE(arith::DivFOp, (double a, double b), a / b);
    CASE(arith::RemFOp, (double a, double b), std::fmod(a, b));
    CASE(arith::NegFOp, (double a), -a);
    CASE(arith::MaximumFOp, (double a, double b), a < b || b != b ? b : a);
    CASE(arith::MinimumFOp, (double a, double b), b < a || b != b ? b : a);
    CASE(math::AbsFOp, (double a), std::abs(a));
    CASE(math::FloorOp, (double a), std::floor(a));
    CASE(math::CeilOp, (double a), std::ceil(a));
    CASE(math::RoundEvenOp, (double a), std::nearbyint(a));
    CASE(math::SqrtOp, (double a), std::sqrt(a));
    CASE(math::ExpOp, (double a), std::exp(a));
    CASE(math::ExpM1Op, (double a), std::expm1(a));
    CASE(math::LogOp, (double a), std::log(a));
    CASE(math::Log1pOp, (double a), std::log1p(a));
    CASE(math::TanhOp, (double a), std::tanh(a));
    CASE(math::ErfOp, (double a), std::erf(a));
    CASE(math::SinOp, (double a), std::sin(a));
    CASE(math::CosOp, (double a), std::cos(a));
    CASE(math::AtanOp, (double a), std::atan(a));
    CASE(math::PowFOp, (double a, double b), std::pow(a, b));
    return false;
  }

  // Division by zero, and overflowing division, are left to the importer to
  // rule out; here they only must not trap.
  bool runInteger() {
    using S = int64_t;
    using U = uint64_t;
    CASE(arith::AddIOp, (U a, U b), a + b);
    CASE(arith::SubIOp, (U a, U b), a - b);
    CASE(arith::MulIOp, (U a, U b), a * b);
    CASE(arith::DivUIOp, (U a, U b), b ? a / b : 0);
    CASE(arith::RemUIOp, (U a, U b), b ? a % b : 0);
    CASE(arith::DivSIOp, (S a, S b), b ? S(__int128_t(a) / b) : 0);
    CASE(arith::RemSIOp, (S a, S b), b ? S(__int128_t(a) % b) : 0);
    CASE(arith::AndIOp, (U a, U b), a & b);
    CASE(arith::OrIOp, (U a, U b), a | b);
    CASE(arith::XOrIOp, (U a, U b), a ^ b);
    CASE(arith::ShLIOp, (U a, U b), b < 64 ? a << b : 0);
    CASE(arith::ShRUIOp, (U a, U b), b < 64 ? a >> b : 0);
    CASE(arith::MaxSIOp, (S a, S b), std::max(a, b));
    CASE(arith::MinSIOp, (S a, S b), std::min(a, b));
    CASE(arith::MaxUIOp, (U a, U b), std::max(a, b));
    CASE(arith::MinUIOp, (U a, U b), std::min(a, b));
    CASE(math::AbsIOp, (S a), llvm::AbsoluteValue(a));
    return false;
  }

  bool runMixed() {
    CASE(arith::ExtFOp, (double a), a);
    CASE(arith::TruncFOp, (double a), a);
    CASE(arith::ExtSIOp, (int64_t a), a);
    CASE(arith::ExtUIOp, (uint64_t a), a);
    CASE(arith::TruncIOp, (int64_t a), a);
    CASE(arith::SIToFPOp, (int64_t a), double(a));
    CASE(arith::UIToFPOp, (uint64_t a), double(a));
    CASE(arith::FPToSIOp, (double a), truncate(a, false));
    CASE(arith::FPToUIOp, (double a), truncate(a, true));
    CASE(arith::CmpFOp, (double a, double b),
         arith::applyCmpPredicate(cast<arith::CmpFOp>(op).getPredicate(),
                                  APFloat(a), APFloat(b)));
    CASE(arith::CmpIOp, (int64_t a, int64_t b),
         arith::applyCmpPredicate(cast<arith::CmpIOp>(op).getPredicate(),
                                  APInt(64, a), APInt(64, b)));
    CASE(DimOp, (), resolve(cast<DimOp>(op).getDims()[0], symbols));
    if (auto index = dyn_cast<IndexOp>(op)) {
      int64_t next = first;
      size_t axis = index.getAxis();
      CASE(IndexOp, (), axis < row.size() ? row[axis] : next++);
    }
    if (isa<arith::BitcastOp>(op))
      return bitcast();
    if (isa<FloatType>(op->getResult(0).getType())) {
      CASE(arith::SelectOp, (int64_t c, double a, double b), c ? a : b);
      CASE(arith::ConstantOp, (), literal<FloatAttr>().getValueAsDouble());
    }
    CASE(arith::SelectOp, (int64_t c, int64_t a, int64_t b), c ? a : b);
    CASE(arith::ConstantOp, (),
         literal<IntegerAttr>().getValue().getSExtValue());
    return false;
  }
#undef CASE

  /// Through memory, where a tensor of either type knows its own format.
  bool bitcast() {
    Value from = op->getOperand(0), to = op->getResult(0);
    HostTensor source({count}, from.getType()), target({count}, to.getType());
    store(from, source, 0);
    llvm::copy(source.bytes(), target.bytes().begin());
    load(to, target, 0, 1);
    return true;
  }

  /// Saturates, and turns NaN into 0.
  uint64_t truncate(double value, bool isUnsigned) {
    APSInt result(op->getResult(0).getType().getIntOrFloatBitWidth(),
                  isUnsigned);
    bool isExact = false;
    APFloat(value).convertToInteger(result, APFloat::rmTowardZero, &isExact);
    return result.getZExtValue();
  }

  template <typename Attr> Attr literal() {
    return cast<Attr>(cast<arith::ConstantOp>(op).getValue());
  }

  /// A function from a position in the run to operand `index`, as a `T`.
  template <typename T> auto reader(size_t index) {
    Value value = op->getOperand(index);
    const Column &column = columns[value];
    if constexpr (std::is_same_v<T, double>) {
      return [data = column.reals.data()](int64_t i) { return data[i]; };
    } else {
      unsigned bits =
          std::is_signed_v<T> ? 64 : value.getType().getIntOrFloatBitWidth();
      return [data = column.integers.data(), mask = llvm::maxUIntN(bits)](
                 int64_t i) { return T(data[i] & mask); };
    }
  }

  template <typename Result, typename... Arguments>
  bool apply(std::function<Result(Arguments...)> function) {
    Value result = op->getResult(0);
    auto real = dyn_cast<FloatType>(result.getType());
    Column column;
    auto fill = [&](auto... operands) {
      for (int64_t i = 0; i < count; ++i) {
        if constexpr (std::is_same_v<Result, double>)
          column.reals.push_back(roundTo(real, function(operands(i)...)));
        else
          column.integers.push_back(int64_t(function(operands(i)...)));
      }
    };
    [&]<size_t... Index>(std::index_sequence<Index...>) {
      fill(reader<Arguments>(Index)...);
    }(std::index_sequence_for<Arguments...>());
    columns[result] = std::move(column);
    signExtend(result);
    return true;
  }

  void signExtend(Value scalar) {
    for (int64_t &value : columns[scalar].integers)
      value =
          llvm::SignExtend64(value, scalar.getType().getIntOrFloatBitWidth());
  }

  ArrayRef<int64_t> row;
  int64_t first, count;
  const Symbols &symbols;
  DenseMap<Value, Column> columns;
  Operation *op = nullptr;
};

} // namespace

llvm::Expected<SmallVector<HostTensor>>
evaluateMap(MapOp op, ArrayRef<HostTensor> inputs, const Symbols &symbols) {
  SmallVector<HostTensor> results;
  for (Value output : op.getOutputs())
    results.push_back(allocate(output, symbols));

  // A scalar is a row of one.
  auto padded = [](const Coordinates &values, int64_t fill) {
    return values.empty() ? Coordinates{fill} : values;
  };
  Coordinates shape = padded(Coordinates(results[0].shape()), 1);
  SmallVector<Coordinates> strides;
  for (const HostTensor &input : inputs)
    strides.push_back(padded(stridesOf(input.shape()), 0));

  Operation *unknown = nullptr;
  int64_t done = 0;
  forEachPosition(ArrayRef(shape).drop_back(), [&](ArrayRef<int64_t> row) {
    for (int64_t first = 0; first < shape.back() && !unknown;
         first += RunLength) {
      int64_t count = std::min(RunLength, shape.back() - first);
      RunEvaluator run(row, first, count, symbols);
      for (auto [scalar, input, stride] :
           llvm::zip(op.getBody().getArguments(), inputs, strides))
        run.load(scalar, input, dot(row, stride) + first * stride.back(),
                 stride.back());
      for (Operation &scalar : op.getBody().without_terminator())
        if (!run.run(&scalar)) {
          unknown = &scalar;
          return;
        }
      for (auto [scalar, result] : llvm::zip(op.getYielded(), results))
        run.store(scalar, result, done);
      done += count;
    }
  });
  if (unknown)
    return llvm::createStringError("the interpreter does not know " +
                                   unknown->getName().getStringRef());
  return results;
}

} // namespace fusec::reference
