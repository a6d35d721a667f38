// The rules of convolutions and pools.
#include "Rules.h"
#include "fusec/Graph/Scalar.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <cmath>

namespace fusec::gradients {
namespace {

Shape spatialShape(Value x) {
  return Shape(ArrayRef(shapeOf(x)).drop_front().drop_back());
}

/// The window that leads back from `y` to `x`, with its taps in reverse order.
Window transposed(Window window, Value x, Value y) {
  for (auto [axis, in, out] :
       llvm::zip(window, spatialShape(x), spatialShape(y))) {
    std::swap(axis.stride, axis.spread);
    axis.before = axis.span() - 1 - axis.before;
    axis.after = (in - 1) * axis.stride + axis.span() - axis.before -
                 ((out - 1) * axis.spread + 1);
  }
  return window;
}

/// From [taps..., C/groups, M] to [reversed taps..., M/groups, C].
Value transposeWeights(GraphBuilder &b, Value weights, int64_t groups) {
  Shape taps = shapeOf(weights);
  Dim width = floorDiv(taps.pop_back_val(), groups),
      depth = taps.pop_back_val();
  int64_t rank = std::ssize(taps);
  SmallVector<ViewAxis> axes;
  for (auto [axis, size] : llvm::enumerate(taps))
    axes.push_back({int64_t(axis), size, size - 1, size == 1 ? 1 : -1});
  axes.append({{rank + 2, width}, {rank + 1, groups}, {rank, depth}});
  Shape grouped = taps;
  grouped.append({depth, groups, width});
  taps.append({width, depth * groups});
  return b.reshape(b.view(b.reshape(weights, grouped), axes), taps);
}

/// The gradient of `x` in y = conv(x, weights).
Value convolveBack(GraphBuilder &b, Value dy, Value weights,
                   const Window &window, int64_t groups, Value x) {
  return b.conv(dy, transposeWeights(b, weights, groups),
                transposed(window, x, dy), groups, spatialShape(x));
}

/// What one tap of each of `extents` windows sees of `source`.
Value tapOf(GraphBuilder &b, Value source, const Window &window,
            ArrayRef<int64_t> tap, ArrayRef<Dim> extents, TypedAttr fill) {
  SmallVector<ViewAxis> axes = GraphBuilder::wholeAxes(source);
  for (auto [index, axis, k, extent] : llvm::enumerate(window, tap, extents))
    axes[index + 1] = {int64_t(index) + 1, extent,
                       k * axis.dilation - axis.before, axis.stride};
  return b.view(source, axes, fill);
}

SmallVector<SmallVector<int64_t>> tapsOf(WindowOp op) {
  SmallVector<int64_t> strides = computeStrides(op.getSizes());
  return llvm::map_to_vector(
      llvm::seq(computeProduct(op.getSizes())),
      [&](int64_t number) { return delinearize(number, strides); });
}

/// For each window of a max or min pool: the first tap that holds its result,
/// as the number of taps after it.
Value winningTaps(GraphBuilder &b, WindowOp op) {
  Type element = elementOf(op), integer = b.getI32Type();
  SmallVector<SmallVector<int64_t>> taps = tapsOf(op);
  Value winners = b.map(shapeOf(op), integer, {}, [&](ValueRange) {
    return arith::ConstantIntOp::create(b, integer, -1);
  });
  for (auto [number, tap] : llvm::enumerate(llvm::reverse(taps))) {
    Value seen = tapOf(b, op.getSource(), op.getWindow(), tap, spatialShape(op),
                       b.getFloatAttr(element, NAN));
    winners =
        b.map(shapeOf(op), integer, {seen, op, winners}, [&](ValueRange v) {
          Scalar wins = equal({b, v[0], element}, {b, v[1], element});
          return select(wins, double(number), {b, v[2], integer}).value();
        });
  }
  return winners;
}

} // namespace

Outcome differentiate(GraphBuilder &b, ConvOp op, Value dy) {
  Value x = op.getSource();
  Window window = op.getWindow();
  auto groups = int64_t(op.getGroups());
  Value dx = convolveBack(b, dy, op.getWeights(), window, groups, x);
  auto isOne = [](int64_t step) { return step == 1; };
  if (llvm::all_of(op.getSpreads(), isOne))
    return {{dx, b.correlate(x, dy, window, groups)}};
  if (!llvm::all_of(op.getStrides(), isOne))
    return std::nullopt;
  // A transposed convolution is an ordinary one from `dy` to `x`.
  Value back = b.correlate(dy, x, transposed(window, x, dy), groups);
  return {{dx, transposeWeights(b, back, groups)}};
}

Outcome differentiate(GraphBuilder &b, CorrelateOp op, Value dy) {
  Value x = op.getSource(), factors = op.getFactors();
  auto groups = int64_t(op.getGroups());
  return {{convolveBack(b, factors, dy, op.getWindow(), groups, x),
           b.conv(x, dy, op.getWindow(), groups, spatialShape(factors))}};
}

/// Each element sums `dy` over the windows that it counted in. Of equal
/// extremes only the first counts, as in PyTorch.
Outcome differentiate(GraphBuilder &b, WindowOp op, Value dy) {
  if (op.getCombiner() == Combiner::Mul)
    return std::nullopt;
  Value x = op.getSource();
  Window back = transposed(op.getWindow(), x, dy);
  SmallVector<int64_t> steps{1};
  llvm::append_range(steps, op.getStrides());
  steps.push_back(1);
  Value spread = spreadOut(b, dy, steps);
  Type element = elementOf(x);
  TypedAttr zero = b.getZeroAttr(element);

  if (op.getCombiner() == Combiner::Add) {
    Shape padded = spatialShape(x);
    Window unpadded;
    for (auto [axis, extent] : llvm::zip(back, padded)) {
      extent = extent + axis.span() - 1;
      unpadded.push_back({.size = axis.size, .dilation = axis.dilation});
    }
    SmallVector<int64_t> first(back.size(), 0);
    return {{b.window(Combiner::Add,
                      tapOf(b, spread, back, first, padded, zero), unpadded)}};
  }

  Type integer = b.getI32Type();
  Value winners = spreadOut(b, winningTaps(b, op), steps), dx = zerosLike(b, x);
  for (auto [number, tap] : llvm::enumerate(tapsOf(op))) {
    Value term = tapOf(b, spread, back, tap, spatialShape(x), zero);
    Value winner =
        tapOf(b, winners, back, tap, spatialShape(x), b.getZeroAttr(integer));
    dx = b.map(shapeOf(x), element, {dx, term, winner}, [&](ValueRange v) {
      Scalar won = equal({b, v[2], integer}, double(number));
      return (Scalar(b, v[0], element) + select(won, {b, v[1], element}, 0))
          .value();
    });
  }
  return {{dx}};
}

} // namespace fusec::gradients
