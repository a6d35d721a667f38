// The rules of the primitives that move, sum or multiply elements.
#include "Rules.h"
#include "fusec/Graph/Scalar.h"

namespace fusec::gradients {
namespace {

Value transposeMatrices(GraphBuilder &b, Value matrices) {
  auto order = llvm::to_vector(llvm::seq(rankOf(matrices)));
  std::swap(order.back(), order.end()[-2]);
  return b.transpose(matrices, order);
}

/// [batch..., M, K] as [batch * M, K].
Value stackRows(GraphBuilder &b, Value matrices) {
  Shape shape = shapeOf(matrices);
  Dim columns = shape.pop_back_val();
  return b.reshape(matrices, {product(shape), columns});
}

} // namespace

Value zerosLike(GraphBuilder &b, Value like) {
  return b.map(shapeOf(like), elementOf(like), {}, [&](ValueRange) {
    return arith::ConstantOp::create(b, b.getZeroAttr(elementOf(like)));
  });
}

Value sumTo(GraphBuilder &b, Value terms, ArrayRef<Dim> shape, Type element) {
  SmallVector<int64_t> axes;
  for (auto [axis, from, to] : llvm::enumerate(shapeOf(terms), shape))
    if (from != to)
      axes.push_back(int64_t(axis));
  if (!axes.empty())
    terms = b.reduce(Combiner::Add, b.convert(terms, widen(elementOf(terms))),
                     axes);
  return b.convert(terms, element);
}

Value spreadOut(GraphBuilder &b, Value source, ArrayRef<int64_t> steps) {
  // Each spread axis gets a neighbour, which is padded and then merged.
  Shape split, merged;
  SmallVector<ViewAxis> padded;
  auto add = [&](Dim extent, Dim paddedExtent) {
    padded.push_back({std::ssize(split), paddedExtent});
    split.push_back(extent);
  };
  for (auto [extent, step] : llvm::zip(shapeOf(source), steps)) {
    add(extent, extent);
    if (step != 1)
      add(1, step);
    merged.push_back(extent * step);
  }
  if (split.size() == merged.size())
    return source;
  return b.reshape(b.view(b.reshape(source, split), padded,
                          b.getZeroAttr(elementOf(source))),
                   merged);
}

/// Sums what the view repeats, and puts zeros for what it skips. With a step of
/// 1 or -1, source position `j` is then position `(j - start) * step`.
Outcome differentiate(GraphBuilder &b, ViewOp op, Value dy) {
  Shape source = shapeOf(op.getSource()), summed = shapeOf(dy);
  SmallVector<int64_t> steps;
  SmallVector<ViewAxis> inverse(source.size());
  for (auto [index, axis] : llvm::enumerate(GraphBuilder::axesOf(op))) {
    if (axis.step == 0)
      summed[index] = 1;
    int64_t step = summed[index] == 1 ? 1 : axis.step, sign = step < 0 ? -1 : 1;
    steps.push_back(step * sign);
    inverse[axis.axis] = {int64_t(index), source[axis.axis], -axis.start * sign,
                          sign};
  }
  Type element = elementOf(dy);
  Value spread = spreadOut(b, sumTo(b, dy, summed, element), steps);
  return {{b.view(spread, inverse, b.getZeroAttr(element))}};
}

Outcome differentiate(GraphBuilder &b, ReshapeOp op, Value dy) {
  return {{b.reshape(dy, shapeOf(op.getSource()))}};
}

Outcome differentiate(GraphBuilder &b, ConcatOp op, Value dy) {
  SmallVector<ViewAxis> axes = GraphBuilder::wholeAxes(dy);
  ViewAxis &part = axes[op.getAxis()];
  Gradients parts;
  for (Value input : op.getInputs()) {
    part.extent = shapeOf(input)[part.axis];
    parts.push_back(b.view(dy, axes));
    part.start = part.start + part.extent;
  }
  return parts;
}

/// Adds each element to the place that it was taken from. The axes from the
/// first that the indices affect to the last count as one.
Outcome differentiate(GraphBuilder &b, GatherOp op, Value dy) {
  Shape source = shapeOf(op.getSource()), result = shapeOf(dy), picks = result;
  ArrayRef<int64_t> axes = op.getAxes();
  auto comesAlong = [&](size_t from, size_t to) {
    return to < picks.size() && axes[from] == int64_t(to) &&
           llvm::all_of(
               op.getIndices(),
               [&](Value index) { return shapeOf(index)[to] == 1; });
  };
  size_t first = 0, end = source.size(), last = result.size() - 1;
  while (comesAlong(first, first))
    picks[first++] = 1;
  for (; comesAlong(end - 1, last); --end)
    picks[last--] = 1;

  Type i64 = b.getI64Type(), element = elementOf(dy);
  auto flatten = [&](ValueRange indices) {
    auto scalar = [&](Value value) { return Scalar(b, value, i64); };
    Scalar flat = 0;
    for (size_t axis : llvm::seq(first, end)) {
      Scalar extent = scalar(DimOp::create(b, i64, ArrayRef(source[axis])));
      bool isIndexed = axes[axis] == GatherOp::Indexed;
      Scalar at = scalar(isIndexed ? indices.front()
                                   : IndexOp::create(b, i64, axes[axis]));
      indices = indices.drop_front(isIndexed);
      flat = flat * extent + select(at < 0, at + extent, at);
    }
    return flat.value();
  };
  Value places = end == first + 1 ? op.getIndices()[0]
                                  : b.map(picks, i64, op.getIndices(), flatten);

  Shape rows = source;
  rows.erase(rows.begin() + first + 1, rows.begin() + end);
  rows[first] = product(ArrayRef(source).slice(first, end - first));
  Shape updates = rows, column(rows.size(), 1);
  updates[first] = column[first] = product(picks);
  Value terms = b.convert(b.reshape(dy, updates), widen(element));
  Value zeros =
      b.convert(zerosLike(b, b.reshape(op.getSource(), rows)), widen(element));
  Value sums = b.scatter(Combiner::Add, zeros, b.reshape(places, column), terms,
                         int64_t(first));
  return {{b.reshape(b.convert(sums, element), source)}};
}

/// The transform's matrix is symmetric, and its conjugate is the other way's.
Outcome differentiate(GraphBuilder &b, FourierOp op, Value dy) {
  SmallVector<ViewAxis> axes = GraphBuilder::wholeAxes(dy);
  axes.end()[-2].extent = op.getLength();
  return {
      {b.fourier(b.view(dy, axes, b.getZeroAttr(elementOf(dy))), op.getLength(),
                 shapeOf(op.getSource()).back(), !op.getInverse())}};
}

/// Only for the form that the rule of a gather builds.
Outcome differentiate(GraphBuilder &b, ScatterOp op, Value dy) {
  auto axis = int64_t(op.getAxis());
  Shape indices = shapeOf(op.getIndices());
  Dim count = shapeOf(op.getUpdates())[axis];
  if (op.getCombiner() != Combiner::Add || indices[axis] != count ||
      product(indices) != count)
    return std::nullopt;
  return {{dy, nullptr, b.gather(dy, b.reshape(op.getIndices(), count), axis)}};
}

/// Equal extremes share the gradient evenly.
Outcome differentiate(GraphBuilder &b, ReduceOp op, Value dy) {
  Value x = op.getSource();
  Shape shape = shapeOf(x);
  if (op.getCombiner() == Combiner::Add)
    return {{b.broadcast(dy, shape)}};
  if (op.getCombiner() == Combiner::Mul)
    return std::nullopt;
  Type element = elementOf(x), wide = widen(element);
  auto scalar = [&](Value v) { return Scalar(b, v, v.getType()); };
  Value hits = b.map(shape, wide, {x, op}, [&](ValueRange v) {
    return equal(scalar(v[0]), scalar(v[1])).to(wide).value();
  });
  Value count = b.reduce(Combiner::Add, hits, op.getAxes());
  return {{b.map(shape, element, {x, op, dy, count}, [&](ValueRange v) {
    Scalar share = (scalar(v[2]).to(wide) / scalar(v[3])).to(element);
    return select(equal(scalar(v[0]), scalar(v[1])), share, 0).value();
  })}};
}

/// dL = dY R', and dR = L' dY.
Outcome differentiate(GraphBuilder &b, ContractOp op, Value dy) {
  Value lhs = op.getLhs(), rhs = op.getRhs();
  auto productFor = [&](Value operand, Value left, Value right) {
    return sumTo(b, b.contract(left, right), shapeOf(operand), elementOf(dy));
  };
  Value dlhs = productFor(lhs, dy, transposeMatrices(b, rhs));
  Shape shape = shapeOf(rhs);
  if (product(ArrayRef(shape).drop_back(2)) != 1)
    return {{dlhs, productFor(rhs, transposeMatrices(b, lhs), dy)}};
  // One product also sums over a batch that shares R.
  Value rows = transposeMatrices(b, stackRows(b, lhs));
  return {{dlhs, b.reshape(b.contract(rows, stackRows(b, dy)), shape)}};
}

} // namespace fusec::gradients
