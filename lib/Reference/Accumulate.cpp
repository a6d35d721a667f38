// The primitives that combine many elements into one.
#include "Arithmetic.h"
#include "Primitives.h"

#include "fusec/Graph/Dispatch.h"

namespace fusec::reference {
namespace {

template <typename T> class Accumulator {
  using Stored = Arithmetic<T>::Stored;

public:
  Accumulator(ArrayRef<HostTensor> operands, const HostTensor &result,
              const Symbols &symbols)
      : operands(operands), result(result), symbols(symbols),
        math(result.element()), first(operands.front().values<Stored>()),
        sums(result.size()) {}

  void compute(ReduceOp op) {
    llvm::fill(sums, math.identity(op.getCombiner()));
    Coordinates strides = stridesOf(result.shape());
    Combiner combiner = op.getCombiner();
    auto block = int64_t(op.getBlock().value_or(0));
    size_t cut = block ? op.getAxes()[0] : 0;
    int64_t blockStride = block ? std::exchange(strides[cut], 0) : 0;
    const Stored *next = first.data();
    forEachPosition(operands[0].shape(), [&](ArrayRef<int64_t> at) {
      Stored &sum =
          sums[dot(at, strides) + (block ? at[cut] / block * blockStride : 0)];
      sum = math.reduce(combiner, sum, *next++);
    });
  }

  void compute(WindowOp op) {
    Combiner combiner = op.getCombiner();
    llvm::fill(sums, math.identity(combiner));
    int64_t channels = result.shape().back();
    forEachTap(op.getWindow(), result, [&](int64_t to, int64_t from, int64_t) {
      for (int64_t c = 0; c < channels; ++c)
        sums[to + c] = math.combine(combiner, sums[to + c], first[from + c]);
    });
  }

  void compute(ConvOp op) {
    takeOffZero();
    std::vector<Stored> weights = operands[1].values<Stored>();
    int64_t depth = operands[1].shape().end()[-2];
    int64_t filters = result.shape().back();
    auto groups = int64_t(op.getGroups());
    int64_t width = filters / groups;
    forEachTap(op.getWindow(), result,
               [&](int64_t to, int64_t from, int64_t tap) {
                 for (int64_t g = 0; g < groups; ++g)
                   for (int64_t c = 0; c < depth; ++c)
                     addScaled(to + g * width, first[from + g * depth + c],
                               weights.data() + (tap * depth + c) * filters +
                                   g * width,
                               width);
               });
  }

  void compute(CorrelateOp op) {
    std::vector<Stored> factors = operands[1].values<Stored>();
    int64_t depth = result.shape().end()[-2], filters = result.shape().back();
    auto groups = int64_t(op.getGroups());
    int64_t width = filters / groups;
    forEachTap(op.getWindow(), operands[1],
               [&](int64_t at, int64_t from, int64_t tap) {
                 for (int64_t g = 0; g < groups; ++g)
                   for (int64_t c = 0; c < depth; ++c)
                     addScaled((tap * depth + c) * filters + g * width,
                               first[from + g * depth + c],
                               factors.data() + at + g * width, width);
               });
  }

  void compute(ContractOp) {
    takeOffZero();
    multiply(operands[1].values<Stored>(), stridesOf(operands[1].shape()));
  }

  void compute(AttendOp op) {
    int64_t keys = operands[0].shape().back();
    for (size_t start = 0; start < first.size(); start += keys) {
      auto row = MutableArrayRef(first).slice(start, keys);
      bool isHidden = llvm::all_of(
          row, [](double score) { return score == -double(INFINITY); });
      double peak = *llvm::max_element(row), total = 0;
      for (Stored &score : row)
        total += score = std::exp(score - peak);
      bool isCleared = (op.getClearsHidden() && isHidden) ||
                       (op.getClearsNan() && std::isnan(total));
      for (Stored &weight : row)
        weight = isCleared ? 0 : weight / total;
    }
    multiply(operands[1].values<Stored>(), stridesOf(operands[1].shape()));
  }

  void compute(ScaledContractOp op) {
    std::vector<double> scales = operands[2].values<double>();
    std::vector<int64_t> weights = operands[1].values<int64_t>(),
                         zeros = operands[3].values<int64_t>();
    Coordinates scaleStrides = stridesOf(operands[2].shape()),
                zeroStrides = stridesOf(operands[3].shape());
    std::vector<Stored> rhs;
    forEachPosition(operands[1].shape(), [&](ArrayRef<int64_t> at) {
      std::array block{at[0] / int64_t(op.getBlock()), at[1]};
      int64_t steps = weights[rhs.size()] - zeros[dot(block, zeroStrides)];
      rhs.push_back(Stored(double(steps) * scales[dot(block, scaleStrides)]));
    });
    multiply(rhs, Coordinates(result.shape().size()));
  }

  void run(Operation *op) {
    AllOps::dispatch(op, [&](auto primitive) -> decltype(compute(primitive)) {
      compute(primitive);
    });
    result.write(0, sums);
  }

private:
  void takeOffZero() {
    if (operands.size() < 3)
      return;
    Stored zero = operands[2].values<Stored>()[0];
    for (Stored &factor : first)
      factor -= zero;
  }

  void multiply(ArrayRef<Stored> rhs, ArrayRef<int64_t> rhsStrides) {
    Coordinates lhsStrides = stridesOf(operands[0].shape());
    int64_t depth = operands[0].shape().back(), width = result.shape().back();
    int64_t to = 0;
    forEachPosition(result.shape().drop_back(), [&](ArrayRef<int64_t> row) {
      int64_t a = dot(row, lhsStrides), b = dot(row.drop_back(), rhsStrides);
      for (int64_t k = 0; k < depth; ++k)
        addScaled(to, first[a + k], rhs.data() + b + k * width, width);
      to += width;
    });
  }

  /// Calls `visit(offset in output, source offset, tap)` for each tap of each
  /// pixel of `output` that meets a pixel of the source.
  template <typename Visitor>
  void forEachTap(const Window &window, const HostTensor &output,
                  Visitor visit) {
    ArrayRef<int64_t> source = operands[0].shape();
    Coordinates strides = stridesOf(source), sizes, before;
    for (const WindowAxis &axis : window) {
      sizes.push_back(axis.size);
      before.push_back(resolve(axis.before, symbols));
    }
    int64_t to = 0;
    forEachPosition(output.shape().drop_back(), [&](ArrayRef<int64_t> pixel) {
      int64_t tap = -1;
      forEachPosition(sizes, [&](ArrayRef<int64_t> k) {
        ++tap;
        int64_t from = pixel[0] * strides[0];
        for (auto [a, axis] : llvm::enumerate(window)) {
          int64_t at =
              pixel[a + 1] * axis.stride + k[a] * axis.dilation - before[a];
          if (at < 0 || at % axis.spread || at / axis.spread >= source[a + 1])
            return;
          from += at / axis.spread * strides[a + 1];
        }
        visit(to, from, tap);
      });
      to += output.shape().back();
    });
  }

  void addScaled(int64_t to, T scale, const Stored *row, int64_t count) {
    for (int64_t i = 0; i < count; ++i)
      sums[to + i] = Stored(T(sums[to + i]) + scale * T(row[i]));
  }

  ArrayRef<HostTensor> operands;
  const HostTensor &result;
  const Symbols &symbols;
  Arithmetic<T> math;
  std::vector<Stored> first, sums;
};

} // namespace

void accumulate(Operation *op, ArrayRef<HostTensor> operands,
                const HostTensor &result, const Symbols &symbols) {
  if (isa<FloatType>(result.element()))
    Accumulator<double>(operands, result, symbols).run(op);
  else
    Accumulator<uint64_t>(operands, result, symbols).run(op);
}

} // namespace fusec::reference
