// Matrix products and determinants.
#include "Matrices.h"

#include "Extents.h"
#include "Reductions.h"

#include <cmath>

namespace fusec::importer {
namespace {

/// NumPy's matmul, for operands with at least two axes.
Value multiply(Node &n, Value a, Value b, Value zero = {}) {
  Shape left = shapeOf(a), right = shapeOf(b);
  Dim columns = right.pop_back_val(), depth = right.pop_back_val();
  Dim leftDepth = left.pop_back_val(), rows = left.pop_back_val();
  n.requireEqual(leftDepth, depth,
                 "can't multiply {} by {}: {} columns don't match {} rows", a,
                 b, leftDepth, depth);
  if (leftDepth.isConstant())
    depth = leftDepth;
  Shape batch = n.broadcastShapes({left, right});
  auto operand = [&](Value value, Dim height, Dim width) {
    Shape shape =
        join({extentsOf(value, 0, rankOf(value) - 2), {height, width}});
    if (shape != shapeOf(value))
      value = n.reshape(value, shape);
    shape = join({batch, {height, width}});
    return n.raiseRank(n.conform(value, shape), std::ssize(shape));
  };
  a = operand(a, rows, depth);
  return n.contract(a, operand(b, depth, columns), zero);
}

Results matMul(Node &n) {
  return n.convert(matrixProduct(n, n["A"], n["B"]), elementOf(n["A"]));
}

Results gemm(Node &n) {
  n.ignore({"broadcast"});
  if (n.opset() < 29)
    n.requireRank("A", 2, 2);
  n.requireRank("B", 2, 2);
  double alpha = n.real("alpha", 1), beta = n.real("beta", 1);
  Type element = elementOf(n["A"]);
  auto matrix = [&](StringRef name, StringRef transposed) {
    // Half precision need not hold a gradient once it is scaled.
    Value x = alpha == 1 ? n[name] : n.widened(n[name]);
    Integers order = axesFrom(0, x);
    if (n.flag(transposed) && order.size() > 1)
      std::swap(order.end()[-2], order.back());
    return n.transpose(x, order);
  };
  auto scale = [&](Value x, double factor) {
    if (!element.isFloat() &&
        (factor != std::trunc(factor) || std::abs(factor) > INT32_MAX))
      fail("integer matrices need a whole alpha and beta");
    return factor == 1 ? x
                       : n.apply({x, n.scalar(factor, elementOf(x))},
                                 std::multiplies());
  };
  Value a = matrix("A", "transA"), b = matrix("B", "transB");
  Value y = scale(matrixProduct(n, a, b), alpha);
  if (n["C"] && beta != 0) {
    Value c = n.convert(n.broadcastable("C", shapeOf(y)), elementOf(y));
    y = n.apply({y, scale(c, beta)}, std::plus());
  }
  return n.convert(y, element);
}

/// Multiplies each row by every group's weights, and keeps the chosen results.
Results groupedMatMul(Node &n) {
  n.requireRank("input", 2, 2);
  n.requireRank("weights", 3, 3);
  n.requireRank("group_indices", 2, 2);
  Value w = n["weights"];
  if (n.flag("transB"))
    w = n.transpose(w, {0, 2, 1});
  Value all = multiply(n, n["input"], w);
  Shape shape = shapeOf(all);
  if (n["bias"]) {
    requireSameType(n, "bias", w);
    Value bias = n.shaped("bias", {shape[0], shape[2]});
    all = n.apply({all, withUnitAxis(n, n.widened(bias), 1)}, std::plus());
  }
  all = n.convert(all, elementOf(w));
  Value groups =
      n.shaped("group_indices", {shape[1], shapeOf(n["group_indices"])[1]});
  return n.transpose(gatherElements(n, all, n.transpose(groups, {1, 0}), 0),
                     {1, 0, 2});
}

/// Gaussian elimination with partial pivoting, with a few kernels for each row.
Results det(Node &n) {
  constexpr int64_t MaxRows = 64;
  n.requireRank("X", 2);
  Value x = n.widened(n["X"]);
  int64_t down = rankOf(x) - 2, across = down + 1;
  Shape batch = extentsOf(x, 0, down);
  Dim rows = shapeOf(x)[down];
  n.requireEqual(rows, shapeOf(x)[across], "the matrices {} are not square", x);
  if (!provablyAtMost(rows, MaxRows) || !rows.isConstant())
    failUnfixed(n, rows,
                phrase("the matrices {} must have a fixed size of at most {}",
                       x, MaxRows));
  x = n.reshape(x, join({batch, {rows, rows}}));
  Value result = filled(n, join({batch, {1, 1}}), 1, elementOf(x));
  for (int64_t rest = rows.constant() - 1; rest >= 0; --rest) {
    Value sizes = n.apply({sliceAlong(n, x, across, 0, 1)},
                          [](Scalar v) { return abs(v); });
    Value best = positionOf(n, Combiner::Max, sizes, down);
    auto isBest = [&](Scalar row) { return equal(n.index(down), row); };
    Value top = sumOf(n,
                      n.apply({x, best},
                              [&](Scalar v, Scalar row) {
                                return select(isBest(row), v, 0);
                              }),
                      down);
    Value pivot = sliceAlong(n, top, across, 0, 1);
    result = n.apply({result, pivot, best}, [](Scalar d, Scalar p, Scalar row) {
      return d * select(equal(row, 0), p, -p);
    });
    Value swapped = n.apply({x, sliceAlong(n, x, down, 0, 1), best},
                            [&](Scalar v, Scalar first, Scalar row) {
                              return select(isBest(row), first, v);
                            });
    Value below = sliceAlong(n, swapped, down, 1, rest);
    x = n.apply({sliceAlong(n, below, across, 1, rest),
                 sliceAlong(n, below, across, 0, 1),
                 sliceAlong(n, top, across, 1, rest), pivot},
                [](Scalar v, Scalar left, Scalar above, Scalar p) {
                  return select(equal(p, 0), v, v - left / p * above);
                });
  }
  return n.convert(n.reshape(result, batch), elementOf(n["X"]));
}

constexpr Operator Table[] = {
    {"Det", "float X", det},
    {"Einsum", "number Inputs...", einsum},
    {"Gemm", "number A B C?", gemm},
    {"GroupedMatMul", "float input weights, integer group_indices, float bias?",
     groupedMatMul},
    {"MatMul", "number A B", matMul},
};

} // namespace

Value matrixProduct(Node &n, Value a, Value b, Value zero) {
  if (rankOf(a) == 0 || rankOf(b) == 0)
    failToFit("can't multiply {} by {}: each must have at least 1 axis", a, b);
  // A vector is one row on the left, or one column on the right.
  bool isRow = rankOf(a) == 1, isColumn = rankOf(b) == 1;
  if (isRow)
    a = n.raiseRank(a, 2);
  if (isColumn)
    b = n.reshape(b, {shapeOf(b)[0], 1});
  Value y = multiply(n, a, b, zero);
  Shape shape = shapeOf(y);
  if (isRow)
    shape.erase(shape.end() - 2);
  if (isColumn)
    shape.pop_back();
  return n.reshape(y, shape);
}

ArrayRef<Operator> matrixOperators() { return Table; }

} // namespace fusec::importer
