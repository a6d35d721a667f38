// Reductions, global pools, running totals and TopK.
#include "Reductions.h"

#include "Extents.h"
#include "Loops.h"

namespace fusec::importer {
namespace {

using Reduction = Value (*)(Node &, Value, Axes);

template <Combiner Kind> Value combine(Node &n, Value x, Axes axes) {
  return axes.empty() ? x : n.reduce(Kind, x, axes);
}

/// Applies `function` to integers too, by way of doubles.
Value applyReal(Node &n, Value x, Scalar (*function)(Scalar)) {
  return n.apply({x}, [&](Scalar v) {
    return function(v.to(realType(v.type()))).to(v.type());
  });
}

Value sumOfSquares(Node &n, Value x, Axes axes) {
  return sumOf(n, n.apply({x}, [](Scalar v) { return v * v; }), axes);
}

Value logSum(Node &n, Value x, Axes axes) {
  return applyReal(n, sumOf(n, x, axes), log);
}

/// m + log(sum(exp(x - m))), where m is the maximum if that is finite.
Value logSumExp(Node &n, Value x, Axes axes) {
  if (!elementOf(x).isFloat())
    x = n.convert(x, n.getF64Type());
  Value peak = n.apply({maxOf(n, x, axes)}, [](Scalar m) {
    return select(abs(m) < INFINITY, m, 0);
  });
  Value powers =
      n.apply({x, peak}, [](Scalar v, Scalar m) { return exp(v - m); });
  return n.apply({sumOf(n, powers, axes), peak},
                 [](Scalar sum, Scalar m) { return log(sum) + m; });
}

/// Half-precision sums would overflow, so they are taken in f32.
Value reduceWidened(Node &n, Reduction reduction, Value x, Axes axes) {
  Type element = elementOf(x);
  Type wide = element.isInteger(1) ? n.getI8Type() : widen(element);
  Value y = reduction(n, n.convert(x, wide), axes);
  // The maximum of no bytes is negative, and must be false.
  return element.isInteger(1) ? n.apply({y}, [](Scalar v) { return v > 0; })
                              : n.convert(y, element);
}

Value applyKeepDims(Node &n, Value y, Axes axes) {
  if (n.flag("keepdims", true))
    return y;
  Shape kept;
  for (auto [axis, extent] : llvm::enumerate(shapeOf(y)))
    if (!llvm::is_contained(axes, int64_t(axis)))
      kept.push_back(extent);
  return n.reshape(y, kept);
}

template <Reduction Kind> Results reduce(Node &n) {
  Value x = n["data"];
  Integers axes = n.has("axes") ? n.axes("axes", rankOf(x)) : Integers();
  if (!n.flag("noop_with_empty_axes") && axes.empty())
    axes = axesFrom(0, x);
  return applyKeepDims(n, reduceWidened(n, Kind, x, axes), axes);
}

template <Reduction Kind> Results globalPool(Node &n) {
  n.requireRank("X", 3);
  Value x = n.channelsLast(n["X"]);
  Integers axes = axesFrom(1, x);
  axes.pop_back();
  return n.channelsFirst(reduceWidened(n, Kind, x, axes));
}

Value lpNorm(Node &n, Value x, Axes axes) {
  return lpNormOf(n, x, [&](Value powers) { return sumOf(n, powers, axes); });
}

template <Combiner Kind> Results argExtreme(Node &n) {
  Value x = n["data"];
  int64_t axis = n.axis(rankOf(x), 0);
  n.requireAtMost(1, shapeOf(x)[axis], "axis {} of {} is empty", axis, x);
  return applyKeepDims(
      n, positionOf(n, Kind, x, axis, n.flag("select_last_index")), axis);
}

template <Combiner Kind> Results cumulative(Node &n) {
  Value x = n.widened(n["x"]);
  int64_t axis = n.axis(rankOf(x));
  bool backwards = n.flag("reverse");
  if (backwards)
    x = reversedAlong(n, x, axis);
  if (n.flag("exclusive"))
    x = paddedAlong(n, x, axis, -1, shapeOf(x)[axis], Kind == Combiner::Mul);
  Value y = n.convert(n.scan(Kind, x, axis), elementOf(n["x"]));
  return backwards ? reversedAlong(n, y, axis) : y;
}

/// A loop, since no one shift keeps the exponentials of every prefix in range.
Results logCumSumExp(Node &n) {
  Value x = n.widened(n["X"]);
  int64_t axis = n.axis(rankOf(x), 0);
  Shape shape = shapeOf(x), slice = shape;
  slice[axis] = 1;
  Iteration all =
      buildLoop(n,
                {.limit = shape[axis],
                 .initial = {filled(n, slice, -INFINITY, elementOf(x))}},
                [&](Dim step, ArrayRef<Value> last) {
                  Value total =
                      n.apply({last[0], sliceAlong(n, x, axis, step, 1)},
                              [](Scalar a, Scalar b) {
                                // Equal infinities have no difference.
                                Scalar gap = select(equal(a, b), 0, abs(a - b));
                                return maximum(a, b) + log1p(exp(-gap));
                              });
                  return Iteration{{total}, {total}};
                });
  Value y = all.stacked[0];
  Integers order = axesFrom(0, y);
  std::swap(order[0], order[axis + 1]);
  return n.convert(n.reshape(n.transpose(y, order), shape), elementOf(n["X"]));
}

Results topK(Node &n) {
  n.ignore({"sorted"}); // Any order will do if it is 0.
  Value x = n["X"];
  int64_t axis = n.axis(rankOf(x), -1);
  Dim count = n["K"] ? toExtents(n, scalarInput(n, "K"),
                                 {"K", "top", shapeOf(x)[axis]})[0]
                     : scalarDim(n, n.opset() < 10 ? "k" : "K");
  n.requireAtMost(0, count, "K is {}, which is negative", count);
  n.requireAtMost(count, shapeOf(x)[axis],
                  "axis {} of {} has fewer than {} elements", axis, x, count);
  Value order = n.sort(x, axis, count, n.flag("largest", true));
  return {gatherElements(n, x, order, axis), order};
}

constexpr StringRef Numbers = "number data, integer axes?";
constexpr StringRef Any = "any data, integer axes?";

constexpr Operator Table[] = {
    {"ArgMax", "number data", argExtreme<Combiner::Max>},
    {"ArgMin", "number data", argExtreme<Combiner::Min>},
    {"CumProd", "number x, integer axis", cumulative<Combiner::Mul>},
    {"CumSum", "number x, integer axis", cumulative<Combiner::Add>},
    {"GlobalAveragePool", "float X", globalPool<meanOf>},
    {"GlobalLpPool", "float X", globalPool<lpNorm>},
    {"GlobalMaxPool", "float X", globalPool<maxOf>},
    {"LogCumSumExp", "float X", logCumSumExp},
    {"ReduceL1", Numbers, reduce<l1NormOf>},
    {"ReduceL2", Numbers, reduce<l2NormOf>},
    {"ReduceLogSum", Numbers, reduce<logSum>},
    {"ReduceLogSumExp", Numbers, reduce<logSumExp>},
    {"ReduceMax", Any, reduce<maxOf>},
    {"ReduceMean", Numbers, reduce<meanOf>},
    {"ReduceMin", Any, reduce<combine<Combiner::Min>>},
    {"ReduceProd", Numbers, reduce<combine<Combiner::Mul>>},
    {"ReduceSum", Numbers, reduce<sumOf>},
    {"ReduceSumSquare", Numbers, reduce<sumOfSquares>},
    {"TopK", "number X, integer K?", topK},
};

} // namespace

Value sumOf(Node &n, Value x, Axes axes) {
  return combine<Combiner::Add>(n, x, axes);
}

Value maxOf(Node &n, Value x, Axes axes) {
  return combine<Combiner::Max>(n, x, axes);
}

Value meanOf(Node &n, Value x, Axes axes) {
  Dim count = 1;
  for (int64_t axis : axes)
    count = count * shapeOf(x)[axis];
  return n.apply({sumOf(n, x, axes)}, [&](Scalar sum) {
    return sum / n.extent(count).to(sum.type());
  });
}

Value l1NormOf(Node &n, Value x, Axes axes) {
  return sumOf(n, n.apply({x}, [](Scalar v) { return abs(v); }), axes);
}

Value l2NormOf(Node &n, Value x, Axes axes) {
  // The select gives a norm of 0 a gradient of 0, instead of NaN.
  return applyReal(n, sumOfSquares(n, x, axes), [](Scalar sum) {
    return select(equal(sum, 0), 0, sqrt(sum));
  });
}

Value lpNormOf(Node &n, Value x, function_ref<Value(Value)> sum) {
  int64_t p = n.integer("p", 2);
  if (p < 1)
    fail("p is {}, but must be positive", p);
  Value powers = n.apply({x}, [&](Scalar v) {
    return p == 1 ? abs(v) : p == 2 ? v * v : pow(abs(v), double(p));
  });
  return n.apply({sum(powers)}, [&](Scalar v) {
    return p == 1 ? v : p == 2 ? sqrt(v) : pow(v, 1 / double(p));
  });
}

Value positionOf(Node &n, Combiner extreme, Value x, int64_t axis, bool last) {
  Value candidates =
      n.apply({x, n.reduce(extreme, x, axis)}, [&](Scalar v, Scalar best) {
        Scalar miss = n.extent(last ? 0 : shapeOf(x)[axis]);
        Scalar here = n.index(axis), isNaN = unequal(v, v);
        return select(equal(v, best) | isNaN, here, miss);
      });
  return n.reduce(last ? Combiner::Max : Combiner::Min, candidates, axis);
}

Value softmaxOf(Node &n, Value x, Axes axes, Type element) {
  Value powers = n.apply({x, maxOf(n, x, axes)},
                         [](Scalar v, Scalar m) { return exp(v - m); });
  // The sum is at least 1, so its reciprocal is safe.
  Value scale =
      n.apply({sumOf(n, powers, axes)}, [](Scalar sum) { return 1 / sum; });
  return n.apply({powers, scale},
                 [&](Scalar v, Scalar s) { return (v * s).to(element); });
}

Value logSoftmaxOf(Node &n, Value x, Axes axes, Type element) {
  // Each peak adds exactly 1 to the sum. Counted apart, those don't drown the
  // small terms that a confident answer's logarithm consists of.
  Value peak = maxOf(n, x, axes);
  Value ones = n.apply(
      {x, peak}, [](Scalar v, Scalar m) { return equal(v, m).to(v.type()); });
  Value rest = n.apply({x, peak, ones}, [](Scalar v, Scalar m, Scalar one) {
    return exp(v - m) - one;
  });
  Value logs = n.apply(
      {sumOf(n, rest, axes), sumOf(n, ones, axes)},
      [](Scalar sum, Scalar peaks) { return log1p(sum + (peaks - 1)); });
  return n.apply({x, peak, logs}, [&](Scalar v, Scalar m, Scalar logSum) {
    return (v - m - logSum).to(element);
  });
}

ArrayRef<Operator> reductionOperators() { return Table; }

} // namespace fusec::importer
