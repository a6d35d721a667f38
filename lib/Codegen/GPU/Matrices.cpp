#include "Matrices.h"

namespace fusec::codegen {

MatrixIndexer::MatrixIndexer(const Kernel &kernel, const Matrices &matrices,
                             Index number)
    : kernel(kernel), e(kernel.e), matrices(matrices),
      correlation(dyn_cast<CorrelateOp>(kernel.anchor)),
      source(shapeOf(kernel.anchor->getOperand(0))),
      weights(shapeOf(kernel.anchor->getOperand(1))),
      outer(delinearize(number, e.indices(matrices.productAxes))) {
  if (auto conv = dyn_cast<ConvOp>(kernel.anchor))
    for (auto [a, axis] : llvm::enumerate(conv.getWindow()))
      isTransposed |=
          axes.emplace_back(axis, kernel.domain[a + 1]).spread() > 1;
}

Element MatrixIndexer::left(const Indices &at, Index exists) const {
  const Access &input = kernel.operand(0);
  return {input.at(at), exists, input.pixels ? at : Indices()};
}

Element MatrixIndexer::pixel(Index row, Index k) const {
  Index exists = row < e.index(matrices.rows());
  exists = exists & (k < e.index(matrices.depth()));
  Indices at = delinearize(row, e.indices(matrices.rowAxes));
  Indices tap = delinearize(k, e.indices(matrices.depthAxes));
  if (correlation)
    return tapped(at, tap, exists);
  if (axes.empty()) {
    at.insert(at.begin(), outer.begin(), outer.end());
    at.push_back(tap.back());
    return left(at, exists);
  }

  Window window = cast<ConvOp>(kernel.anchor).getWindow();
  for (auto [a, axis] : llvm::enumerate(axes)) {
    Index phase = outer[a + 1], &place = at[a + 1];
    place = place * axis.stride + e.index(axis.lowest);
    place = place + axis.lookup(phase, &PhasedAxis::Phase::offset);
    place = place + tap[a] * axis.sourceStep;
    if (axis.spread() > 1)
      exists = exists & (tap[a] < axis.lookup(phase, &PhasedAxis::Phase::taps));
    if (axis.spread() > 1 || window[a].isPadded())
      for (Index test : {0 <= place, place < e.index(source[a + 1])})
        exists = exists & test;
  }
  at.push_back(outer[0] * e.index(matrices.depthAxes.back()) + tap.back());
  return left(at, exists);
}

/// What a correlation's `tap`, which ends with a channel, meets at `pixel`.
Element MatrixIndexer::tapped(Indices tap, Indices pixel, Index exists) const {
  for (auto [a, axis] : llvm::enumerate(CorrelateOp(correlation).getWindow())) {
    Index &place = pixel[a + 1];
    place = e.tapAt(axis, place, tap[a]);
    if (axis.isPadded())
      for (Index test : {0 <= place, place < e.index(source[a + 1])})
        exists = exists & test;
  }
  pixel.push_back(outer[0] * e.index(matrices.rowAxes.back()) + tap.back());
  return left(pixel, exists);
}

Element MatrixIndexer::weight(Index column, Index k) const {
  Index exists = column < e.index(matrices.columns);
  if (correlation) {
    Indices at = delinearize(k, e.indices(matrices.depthAxes));
    at.push_back(outer[0] * e.index(matrices.columns) + column);
    exists = exists & (k < e.index(matrices.depth()));
    return {kernel.operand(1).at(at), exists};
  }
  auto packed = [&](Index row) {
    // A position of the batch and the one group, or else a group.
    Indices at = outer;
    at.resize(matrices.batch.size() + 1);
    at.append({column, row});
    return kernel.operand(1).at(at);
  };
  if (!isTransposed) {
    Dim padded = kernel.op.getPacking().shapeFor(matrices).end()[-2];
    return {packed(k), exists & (k < e.index(padded))};
  }
  exists = exists & (k < e.index(matrices.depth()));
  Indices tap = delinearize(k, e.indices(matrices.depthAxes));
  Index depth;
  for (auto [a, axis] : llvm::enumerate(axes)) {
    exists =
        exists & (tap[a] < axis.lookup(outer[a + 1], &PhasedAxis::Phase::taps));
    depth = depth * e.index(weights[a]);
    depth = depth + axis.lookup(outer[a + 1], &PhasedAxis::Phase::tap);
    depth = depth + tap[a] * axis.tapStep;
  }
  return {packed(depth * e.index(matrices.channels()) + tap.back()), exists};
}

bool MatrixIndexer::pixelsAreVectors(int64_t width) const {
  Dim channels = matrices.depthAxes.back();
  return !correlation && !kernel.operand(0).pixels &&
         isMultiple(channels, width) && kernel.operand(0).alignsVectors(width);
}

bool MatrixIndexer::weightsAreVectors(int64_t width) const {
  Dim channels = matrices.depthAxes.back();
  return !correlation && (!isTransposed || isMultiple(channels, width));
}

bool MatrixIndexer::pixelsArePlanar() const {
  bool channelsAreNear = kernel.operand(0).stride(source.size() - 1) == 1;
  return correlation ? channelsAreNear : !channelsAreNear;
}

std::pair<Indices, Index> MatrixIndexer::result(Index row, Index column) const {
  Index exists = row < e.index(matrices.rows());
  bool isGrouped = !isa<ContractOp>(kernel.anchor);
  Indices at(kernel.domain.size() - 1);
  std::optional<size_t> linear = kernel.pixelAxis();
  if (linear && !isTransposed && (isGrouped || outer.empty())) {
    at[*linear] = row;
  } else {
    at = isGrouped ? Indices() : outer;
    at.append(delinearize(row, e.indices(matrices.rowAxes)));
    for (auto [a, axis] : llvm::enumerate(axes)) {
      at[a + 1] = at[a + 1] * axis.spread() + outer[a + 1];
      if (axis.spread() > 1)
        exists = exists & (at[a + 1] < e.index(kernel.domain[a + 1]));
    }
  }
  at.push_back(isGrouped ? outer[0] * e.index(matrices.columns) + column
                         : column);
  return {at, exists};
}

} // namespace fusec::codegen
