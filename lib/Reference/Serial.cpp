// The primitives that work along one axis in order.
#include "Arithmetic.h"
#include "Primitives.h"

#include <numeric>

namespace fusec::reference {
namespace {

/// The elements of a tensor that differ only in their position along an axis.
struct Line {
  Line(const HostTensor &tensor, size_t axis, ArrayRef<int64_t> at)
      : length(tensor.shape()[axis]) {
    Coordinates strides = stridesOf(tensor.shape());
    first = dot(at, strides);
    stride = strides[axis];
  }
  int64_t operator[](int64_t i) const { return first + i * stride; }

  int64_t length, first, stride;
};

template <typename T> class LineEvaluator {
  using Stored = Arithmetic<T>::Stored;

public:
  LineEvaluator(size_t axis, ArrayRef<HostTensor> operands,
                const HostTensor &result)
      : axis(axis), operands(operands), result(result),
        math(operands[0].element()), values(operands[0].values<Stored>()) {}

  llvm::Error run(Operation *op) {
    if (auto scatterOp = dyn_cast<ScatterOp>(op))
      return scatter(scatterOp.getCombiner());
    if (auto scanOp = dyn_cast<ScanOp>(op))
      scan(scanOp.getCombiner());
    else
      sort(cast<SortOp>(op).getDescending());
    return llvm::Error::success();
  }

private:
  llvm::Error scatter(std::optional<Combiner> combiner) {
    std::vector<int64_t> indices = operands[1].values<int64_t>();
    std::vector<Stored> updates = operands[2].values<Stored>();
    int64_t extent = result.shape()[axis];
    for (int64_t index : indices)
      if (!updates.empty() && (index < -extent || index >= extent))
        return indexOutOfRange(index, extent);
    forEachLine([&](ArrayRef<int64_t> at) {
      Line to(result, axis, at), picks(operands[1], axis, at),
          from(operands[2], axis, at);
      for (int64_t i = 0; i < from.length; ++i) {
        int64_t index = indices[picks[i]];
        Stored &element = values[to[index < 0 ? index + extent : index]];
        Stored update = updates[from[i]];
        element = combiner ? math.reduce(*combiner, element, update) : update;
      }
    });
    result.write(0, values);
    return llvm::Error::success();
  }

  void scan(Combiner combiner) {
    forEachLine([&](ArrayRef<int64_t> at) {
      Line line(result, axis, at);
      for (int64_t i = 1; i < line.length; ++i)
        values[line[i]] =
            math.reduce(combiner, values[line[i - 1]], values[line[i]]);
    });
    result.write(0, values);
  }

  void sort(bool descending) {
    std::vector<int64_t> positions(result.size()),
        order(operands[0].shape()[axis]);
    forEachLine([&](ArrayRef<int64_t> at) {
      Line from(operands[0], axis, at), to(result, axis, at);
      std::iota(order.begin(), order.end(), 0);
      auto precedes = [&](int64_t i, int64_t j) {
        Stored a = values[from[descending ? j : i]];
        Stored b = values[from[descending ? i : j]];
        return std::isnan(b) ? !std::isnan(a) : math.less(a, b);
      };
      llvm::sort(order, [&](int64_t i, int64_t j) {
        return precedes(i, j) || (!precedes(j, i) && i < j);
      });
      for (int64_t i = 0; i < to.length; ++i)
        positions[to[i]] = order[i];
    });
    result.write(0, positions);
  }

  template <typename Visitor> void forEachLine(Visitor visit) {
    Coordinates lines(result.shape());
    lines[axis] = 1;
    forEachPosition(lines, visit);
  }

  size_t axis;
  ArrayRef<HostTensor> operands;
  const HostTensor &result;
  Arithmetic<T> math;
  std::vector<Stored> values;
};

} // namespace

llvm::Error evaluateLines(Operation *op, size_t axis,
                          ArrayRef<HostTensor> operands,
                          const HostTensor &result) {
  if (isa<FloatType>(operands[0].element()))
    return LineEvaluator<double>(axis, operands, result).run(op);
  return LineEvaluator<uint64_t>(axis, operands, result).run(op);
}

} // namespace fusec::reference
