#include "Matrices.h"

#include "fusec/Target/Gpu.h"

namespace fusec::codegen {

Matrices::Matrices(Operation *anchor) {
  Shape result = shapeOf(anchor->getResult(0)),
        weights = shapeOf(anchor->getOperand(1));
  columns = result.pop_back_val();
  if (auto correlation = dyn_cast<CorrelateOp>(anchor)) {
    productAxes = {int64_t(correlation.getGroups())};
    columns = floorDiv(columns, productAxes[0]);
    rowAxes = result;
    depthAxes.assign(ArrayRef(weights).drop_back());
    return;
  }
  if (auto conv = dyn_cast<ConvOp>(anchor)) {
    productAxes = {int64_t(conv.getGroups())};
    columns = floorDiv(columns, productAxes[0]);
    rowAxes = {result[0]};
    for (auto [a, window] : llvm::enumerate(conv.getWindow())) {
      const PhasedAxis &axis = axes.emplace_back(window, result[a + 1]);
      productAxes.push_back(axis.spread());
      rowAxes.push_back(axis.steps);
      depthAxes.push_back(llvm::divideCeilSigned(window.size, axis.tapStep));
      isTransposed |= axis.spread() > 1;
    }
  } else {
    // With one matrix of weights, all pixels are rows of one product.
    ArrayRef<Dim> batch = ArrayRef(weights).drop_back(2);
    size_t split = product(batch) == 1 ? 0 : batch.size();
    productAxes.assign(result.begin(), result.begin() + split);
    rowAxes.assign(result.begin() + split, result.end());
  }
  depthAxes.push_back(weights.end()[-2]);
}

MatrixIndexer::MatrixIndexer(const Kernel &kernel, const Matrices &matrices,
                             Index number)
    : kernel(kernel), e(kernel.e), matrices(matrices),
      correlation(dyn_cast<CorrelateOp>(kernel.anchor)),
      source(shapeOf(kernel.anchor->getOperand(0))),
      weights(shapeOf(kernel.anchor->getOperand(1))),
      outer(delinearize(number, e.indices(matrices.productAxes))) {}

Element MatrixIndexer::pixel(Index row, Index k) const {
  Index exists = row < e.index(matrices.rows());
  exists = exists & (k < e.index(matrices.depth()));
  Indices at = delinearize(row, e.indices(matrices.rowAxes));
  Indices tap = delinearize(k, e.indices(matrices.depthAxes));
  if (correlation)
    return tapped(at, tap, exists);
  if (matrices.axes.empty()) {
    at.insert(at.begin(), outer.begin(), outer.end());
    at.push_back(tap.back());
    return {kernel.operand(0).at(at), exists};
  }

  Window window = cast<ConvOp>(kernel.anchor).getWindow();
  for (auto [a, axis] : llvm::enumerate(matrices.axes)) {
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
  return {kernel.operand(0).at(at), exists};
}

/// What a correlation's `tap`, which ends with a channel, meets at `pixel`.
Element MatrixIndexer::tapped(Indices tap, Indices pixel, Index exists) const {
  for (auto [a, axis] : llvm::enumerate(CorrelateOp(correlation).getWindow())) {
    Index &place = pixel[a + 1];
    place = place * axis.stride - e.index(axis.before);
    place = place + tap[a] * axis.dilation;
    if (axis.isPadded())
      for (Index test : {0 <= place, place < e.index(source[a + 1])})
        exists = exists & test;
  }
  pixel.push_back(outer[0] * e.index(matrices.rowAxes.back()) + tap.back());
  return {kernel.operand(0).at(pixel), exists};
}

Element MatrixIndexer::weight(Index column, Index k) const {
  Index exists = column < e.index(matrices.columns);
  if (correlation) {
    Indices at = delinearize(k, e.indices(matrices.depthAxes));
    at.push_back(outer[0] * e.index(matrices.columns) + column);
    exists = exists & (k < e.index(matrices.depth()));
    return {kernel.operand(1).at(at), exists};
  }
  const Access &packed = kernel.operand(1);
  int64_t slice = Gpu::SliceBytes / byteWidth(packed.at({}).element);
  if (matrices.axes.empty()) {
    Indices at = outer;
    at.resize(weights.size() - 2);
    at.append({column, k});
    return {packed.at(at),
            exists & (k < e.index(roundUp(matrices.depth(), slice)))};
  }

  column = outer[0] * e.index(matrices.columns) + column;
  if (!matrices.isTransposed)
    return {packed.at({column, k}),
            exists & (k < e.index(roundUp(matrices.depth(), slice)))};
  exists = exists & (k < e.index(matrices.depth()));
  Indices tap = delinearize(k, e.indices(matrices.depthAxes));
  Index depth;
  for (auto [a, axis] : llvm::enumerate(matrices.axes)) {
    exists =
        exists & (tap[a] < axis.lookup(outer[a + 1], &PhasedAxis::Phase::taps));
    depth = depth * e.index(weights[a]);
    depth = depth + axis.lookup(outer[a + 1], &PhasedAxis::Phase::tap);
    depth = depth + tap[a] * axis.tapStep;
  }
  return {packed.at({column,
                     depth * e.index(matrices.depthAxes.back()) + tap.back()}),
          exists};
}

bool MatrixIndexer::pixelsAreVectors(int64_t width) const {
  Dim channels = matrices.depthAxes.back();
  return !correlation && isMultiple(channels, width) &&
         kernel.operand(0).alignsVectors(width);
}

bool MatrixIndexer::weightsAreVectors(int64_t width) const {
  Dim channels = matrices.depthAxes.back();
  return !correlation &&
         (!matrices.isTransposed || isMultiple(channels, width));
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
  if (linear && !matrices.isTransposed && (isGrouped || outer.empty())) {
    at[*linear] = row;
  } else {
    at = isGrouped ? Indices() : outer;
    at.append(delinearize(row, e.indices(matrices.rowAxes)));
    for (auto [a, axis] : llvm::enumerate(matrices.axes)) {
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
