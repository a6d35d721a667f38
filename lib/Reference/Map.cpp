// Evaluates a map, one scalar op at a time over a run of positions.
#include "Primitives.h"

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

/// A run is `count` positions of `shape` in row-major order, from `first`. It
/// goes on across rows, which may be far too short to pay for the setup.
class RunEvaluator {
public:
  RunEvaluator(ArrayRef<int64_t> shape, int64_t first, int64_t count,
               const Symbols &symbols)
      : shape(shape), strides(stridesOf(shape)), first(first), count(count),
        symbols(symbols) {}

  /// `tensor` broadcasts to the shape.
  void load(Value scalar, const HostTensor &tensor) {
    if (tensor.shape() == shape)
      return loadWith(scalar, [&](auto values) { tensor.read(first, values); });
    Coordinates steps = stridesOf(tensor.shape());
    loadWith(scalar, [&](auto values) {
      for (int64_t i = 0, length = 0; i < count; i += length) {
        int64_t offset = 0;
        for (auto [axis, step] : llvm::enumerate(steps))
          offset += step ? coordinate(i, axis) * step : 0;
        length = std::min(count - i, shape.back() - (first + i) % shape.back());
        auto row = values.slice(i, length);
        tensor.read(offset, row.take_front(steps.back() ? length : 1));
        if (!steps.back())
          llvm::fill(row.drop_front(), row[0]);
      }
    });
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
    CASE(math::FmaOp, (double a, double b, double c), std::fma(a, b, c));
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
    CASE(math::ErfcOp, (double a), std::erfc(a));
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
    CASE(arith::ShRSIOp, (S a, S b), a >> std::min<U>(b, 63));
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
    CASE(QuantizeOp, (double x, double scale, int64_t zero),
         quantize(float(x / scale), zero));
    CASE(DequantizeOp, (int64_t x, double scale, int64_t zero),
         double(float(whole(x) - whole(zero))) * scale);
    CASE(LookupOp, (uint64_t x), cast<LookupOp>(op).getTable()[x]);
    CASE(arith::CmpFOp, (double a, double b),
         arith::applyCmpPredicate(cast<arith::CmpFOp>(op).getPredicate(),
                                  APFloat(a), APFloat(b)));
    CASE(arith::CmpIOp, (int64_t a, int64_t b),
         arith::applyCmpPredicate(cast<arith::CmpIOp>(op).getPredicate(),
                                  APInt(64, a), APInt(64, b)));
    if (auto dim = dyn_cast<DimOp>(op))
      return repeat(resolve(dim.getDims()[0], symbols));
    if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
      if (auto real = dyn_cast<FloatAttr>(constant.getValue()))
        return repeat(real.getValueAsDouble());
      return repeat(
          cast<IntegerAttr>(constant.getValue()).getValue().getSExtValue());
    }
    int64_t next = 0;
    CASE(IndexOp, (), coordinate(next++, cast<IndexOp>(op).getAxis()));
    if (isa<arith::BitcastOp>(op))
      return bitcast();
    if (isa<FloatType>(op->getResult(0).getType())) {
      CASE(arith::SelectOp, (int64_t c, double a, double b), c ? a : b);
    }
    CASE(arith::SelectOp, (int64_t c, int64_t a, int64_t b), c ? a : b);
    return false;
  }
#undef CASE

  int64_t coordinate(int64_t position, size_t axis) const {
    return strides[axis] ? (first + position) / strides[axis] % shape[axis] : 0;
  }

  /// `read` fills an array of doubles or of integers, as suits `scalar`.
  template <typename Reader> void loadWith(Value scalar, Reader read) {
    auto fill = [&](auto &values) {
      values.resize(count);
      read(MutableArrayRef(values));
    };
    Column &column = columns[scalar];
    isa<FloatType>(scalar.getType()) ? fill(column.reals)
                                     : fill(column.integers);
    signExtend(scalar);
  }

  /// Through memory, where a tensor of either type knows its own format.
  bool bitcast() {
    Value from = op->getOperand(0), to = op->getResult(0);
    HostTensor source({count}, from.getType()), target({count}, to.getType());
    store(from, source, 0);
    llvm::copy(source.bytes(), target.bytes().begin());
    loadWith(to, [&](auto values) { target.read(0, values); });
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

  /// A quantized value, which comes sign-extended, as the number that it is.
  int64_t whole(int64_t value) const {
    return op->hasAttr("is_unsigned")
               ? value & int64_t(llvm::maxUIntN(quantizedBits()))
               : value;
  }
  unsigned quantizedBits() const {
    return op->getOperand(2).getType().getIntOrFloatBitWidth();
  }

  int64_t quantize(double steps, int64_t zero) const {
    unsigned bits = quantizedBits();
    int64_t least =
        cast<QuantizeOp>(op).getIsUnsigned() ? 0 : llvm::minIntN(bits);
    double value = std::nearbyint(steps) + double(whole(zero));
    return int64_t(std::fmin(std::fmax(value, least),
                             double(least + llvm::maxUIntN(bits))));
  }

  bool repeat(auto value) {
    loadWith(op->getResult(0), [&](auto values) { llvm::fill(values, value); });
    return true;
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
    unsigned bits = scalar.getType().getIntOrFloatBitWidth();
    for (int64_t &value : columns[scalar].integers)
      value = llvm::SignExtend64(value, bits);
  }

  ArrayRef<int64_t> shape;
  Coordinates strides;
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

  int64_t size = results[0].size();
  for (int64_t first = 0; first < size; first += RunLength) {
    RunEvaluator run(results[0].shape(), first,
                     std::min(RunLength, size - first), symbols);
    for (auto [scalar, input] : llvm::zip(op.getBody().getArguments(), inputs))
      run.load(scalar, input);
    for (Operation &scalar : op.getBody().without_terminator())
      if (!run.run(&scalar))
        return llvm::createStringError("the interpreter does not know " +
                                       scalar.getName().getStringRef());
    for (auto [scalar, result] : llvm::zip(op.getYielded(), results))
      run.store(scalar, result, first);
  }
  return results;
}

} // namespace fusec::reference
