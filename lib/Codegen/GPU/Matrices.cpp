#include "Matrices.h"

namespace fusec::codegen {

using Place = Operand::Place;
using Phase = PhasedAxis::Phase;

MatrixIndexer::MatrixIndexer(const Kernel &kernel, BlockAttr tile, Index number)
    : kernel(kernel), e(kernel.e), tile(tile), matrices(kernel.matrices()),
      isCorrelation(isa<CorrelateOp>(kernel.anchor)),
      outer(delinearize(number, e.indices(matrices.productAxes))) {
  if (auto conv = dyn_cast<ConvOp>(kernel.anchor))
    window = conv.getWindow();
  if (isCorrelation) {
    window = cast<CorrelateOp>(kernel.anchor).getWindow();
    outer.resize(window.size() + 1);
  }
  for (auto [a, axis] : llvm::enumerate(window))
    axes.emplace_back(axis, kernel.domain[a + 1]);
}

Index MatrixIndexer::hasRow(Index row) const {
  Dim rows = matrices.rows();
  return isMultiple(rows, tile.getRows()) ? 1 : row < e.index(rows);
}

Index MatrixIndexer::hasColumn(Index column) const {
  Dim columns = matrices.columns;
  return isMultiple(columns, tile.getColumns()) ? 1 : column < e.index(columns);
}

Index MatrixIndexer::hasStep(Index k, Dim depth) const {
  int64_t length =
      tile.getSlice() / byteWidth(elementOf(kernel.anchor->getOperand(0)));
  return isMultiple(depth, length) ? 1 : k < e.index(depth);
}

Place MatrixIndexer::atPixel(Indices pixel, Index exists) const {
  for (auto [a, axis] : llvm::enumerate(axes))
    pixel[a + 1] = pixel[a + 1] * axis.stride + e.index(axis.lowest) +
                   axis.lookup(outer[a + 1], &Phase::offset);
  Dim channels = (isCorrelation ? matrices.rowAxes : matrices.depthAxes).back();
  pixel.push_back(outer[0] * e.index(channels));
  return {pixel, exists};
}

Place MatrixIndexer::atTap(Indices tap, Index exists) const {
  for (auto [a, axis] : llvm::enumerate(axes)) {
    if (axis.spread() > 1)
      exists = exists & (tap[a] < axis.lookup(outer[a + 1], &Phase::taps));
    tap[a] = tap[a] * axis.sourceStep;
  }
  tap.insert(tap.begin(), 0);
  return {tap, exists};
}

Operand MatrixIndexer::pixels(const std::function<Index(Index)> &rowAt) const {
  Value source = kernel.anchor->getOperand(0);
  Shape shape = shapeOf(source);
  // A correlation's steps are pixels, which no vector spans.
  Operand operand{.tensor = source,
                  .axis = shape.size() - (isCorrelation ? 2 : 1),
                  .run = isCorrelation ? 1 : matrices.channels()};
  for (auto [a, axis] : llvm::enumerate(window))
    if (axis.spread > 1 || axis.isPadded())
      operand.limits.emplace_back(a + 1, shape[a + 1]);
  bool isMatrix = isa<ContractOp>(kernel.anchor);
  operand.row = [=, this](Index i) -> Place {
    Index row = rowAt(i);
    Indices at = delinearize(row, e.indices(matrices.rowAxes));
    if (!isMatrix)
      return isCorrelation ? atTap(at, hasRow(row)) : atPixel(at, hasRow(row));
    at.insert(at.begin(), outer.begin(), outer.end());
    at.push_back(0);
    return {at, hasRow(row)};
  };
  operand.step = [=, this](Index k) -> Place {
    Indices at = delinearize(k, e.indices(matrices.depthAxes));
    Index exists = hasStep(k, matrices.depth());
    if (!isMatrix)
      return isCorrelation ? atPixel(at, exists) : atTap(at, exists);
    at.insert(at.begin(), shape.size() - 1, 0);
    return {at, exists};
  };
  return operand;
}

Operand
MatrixIndexer::weights(const std::function<Index(Index)> &columnAt) const {
  Value tensor = kernel.anchor->getOperand(1);
  Shape shape = shapeOf(tensor);
  if (isCorrelation)
    return {.tensor = tensor,
            .row =
                [=, this](Index i) {
                  Place place{Indices(shape.size()), hasColumn(columnAt(i))};
                  place.at.back() =
                      outer[0] * e.index(matrices.columns) + columnAt(i);
                  return place;
                },
            .step =
                [this](Index k) {
                  Indices at = delinearize(k, e.indices(matrices.depthAxes));
                  at.push_back(0);
                  return Place{at, hasStep(k, matrices.depth())};
                },
            .axis = shape.size() - 2,
            .run = 1};

  // They are packed as [batch..., groups, columns, depth, 1].
  size_t axis = matrices.batch.size() + 2;
  Dim padded = kernel.op.getPacking().shapeFor(matrices)[axis];
  auto row = [=, this](Index i) {
    Indices at = outer;
    at.resize(axis - 1);
    at.append({columnAt(i), 0});
    return Place{at, hasColumn(at[axis - 1])};
  };
  auto step = [=, this](Index k) {
    Place place{Indices(axis + 1),
                hasStep(k, matrices.isTransposed ? matrices.depth() : padded)};
    place.at[axis] = k;
    if (!matrices.isTransposed)
      return place;
    Indices tap = delinearize(k, e.indices(matrices.depthAxes));
    Index depth;
    for (auto [a, phases] : llvm::enumerate(axes))
      depth = depth * e.index(shape[a]) +
              phases.lookup(outer[a + 1], &Phase::tap) +
              tap[a] * phases.tapStep;
    place.at[axis] = depth * e.index(matrices.channels()) + tap.back();
    place.exists = atTap(tap, place.exists).exists;
    return place;
  };
  return {.tensor = tensor,
          .row = row,
          .step = step,
          .axis = axis,
          .run = matrices.isTransposed ? matrices.channels() : padded};
}

Place MatrixIndexer::result(Index row, Index column) const {
  Index exists = hasRow(row) & hasColumn(column);
  row = select(hasRow(row), row, 0);
  column = select(hasColumn(column), column, 0);
  bool isGrouped = !isa<ContractOp>(kernel.anchor);
  Indices at(kernel.domain.size() - 1);
  std::optional<size_t> linear = kernel.pixelAxis();
  if (linear && !matrices.isTransposed && (isGrouped || outer.empty())) {
    at[*linear] = row;
  } else {
    at = isGrouped ? Indices() : outer;
    at.append(delinearize(row, e.indices(matrices.rowAxes)));
    for (auto [a, axis] : llvm::enumerate(axes))
      if (axis.spread() > 1) {
        Index place = at[a + 1] * axis.spread() + outer[a + 1];
        Index isInside = place < e.index(kernel.domain[a + 1]);
        at[a + 1] = select(isInside, place, 0);
        exists = exists & isInside;
      }
  }
  at.push_back(isGrouped ? outer[0] * e.index(matrices.columns) + column
                         : column);
  return {at, exists};
}

} // namespace fusec::codegen
