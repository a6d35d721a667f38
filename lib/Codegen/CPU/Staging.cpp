#include "Staging.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace fusec::codegen {
namespace {

/// Swaps the off-diagonal quarters of ever smaller squares.
void transpose(Emitter &e, Values &square) {
  auto size = int64_t(square.size());
  for (int64_t half = size / 2; half > 0; half /= 2) {
    SmallVector<int64_t, 16> low, high;
    for (int64_t lane : llvm::seq(size)) {
      low.push_back(lane & half ? size + lane - half : lane);
      high.push_back(low.back() + half);
    }
    for (int64_t row : llvm::seq(size)) {
      if (row & half)
        continue;
      Value upper = square[row], lower = square[row + half];
      square[row] = vector::ShuffleOp::create(e, upper, lower, low);
      square[row + half] = vector::ShuffleOp::create(e, upper, lower, high);
    }
  }
}

/// One square of stageRows, for a source whose columns are contiguous.
void stageSquare(Emitter &e, const Matrix &from, Lanes rows, Lanes columns,
                 Pointer to, Index pitch) {
  auto within = [](int64_t lane, Lanes lanes) {
    return min(lane, lanes.active - 1);
  };
  Values square;
  for (int64_t column : llvm::seq(columns.width))
    square.push_back(e.loadAs(
        to.element, from.from(0, within(column, columns)).first, rows));
  // The columns are more streams, and shorter, than the processor follows.
  if (rows.active.is(rows.width) && columns.active.is(columns.width))
    for (int64_t column : llvm::seq(columns.width))
      e.prefetch(from.from(0, columns.width + column).first);
  transpose(e, square);
  // Rows past the end land on the last one, which then overwrites them.
  int64_t count =
      rows.active.isConstant() ? rows.active.constant() : rows.width;
  for (int64_t row : llvm::reverse(llvm::seq(count)))
    e.store(square[row], to + within(row, rows) * pitch, rows.width);
}

} // namespace

void stageRows(Emitter &e, const Matrix &from, Index rows, Index columns,
               Pointer to, Index pitch, int64_t lanes) {
  if (from.rowStride.is(1) && !from.columnStride.is(1) && !columns.is(1))
    return e.forEachVector(0, columns, lanes, [&](Index column, Lanes across) {
      e.forEachVector(0, rows, lanes, [&](Index row, Lanes down) {
        Pointer corner = to + (row * pitch + column);
        stageSquare(e, from.from(row, column), down, across, corner, pitch);
      });
    });
  e.loop(0, rows, [&](Index row) {
    e.forEachVector(0, columns, lanes, [&](Index column, Lanes active) {
      Value value = e.loadAs(to.element, from.from(row, column).first, active,
                             from.columnStride);
      e.store(value, to + (row * pitch + column), lanes);
    });
  });
}

std::pair<Index, Index> StagedAxis::present() const {
  if (isWhole)
    return {0, extent};
  auto reaching = [&](Index position) {
    return min(ceilDiv(max(position - first, 0), step), extent);
  };
  Index begin = reaching(0);
  return {begin, reaching(available)};
}

void stage(Emitter &e, ArrayRef<StagedAxis> axes, Pointer to, Pointer from,
           int64_t lanes) {
  auto copy = [&](Index at, Lanes active) {
    Value value = e.loadAs(to.element, from + at, active);
    e.store(value, to + at, active);
  };
  if (axes.empty())
    return copy(0, {});
  const StagedAxis &axis = axes.front();
  Index stride = e.index(axis.stride);
  auto clear = [&](Index first, Index count) {
    Pointer start = to + first * stride;
    e.forEachVector(0, count * stride, lanes, [&](Index at, Lanes active) {
      Value zero = e.zero(to.element, lanes);
      e.store(zero, start + at, active);
    });
  };
  auto [begin, end] = axis.present();
  if (!axis.isWhole) {
    clear(0, begin);
    clear(end, axis.extent - end);
  }
  to = to + begin * stride;
  from = from + (axis.first + begin * axis.step) * e.index(axis.sourceStride);
  Dim sourceStep = axis.sourceStride * axis.step;

  if (axes.size() == 2 && axes[1].isWhole && isMultiple(axis.stride, lanes))
    return stageRows(e,
                     {from, e.index(sourceStep), e.index(axes[1].sourceStride)},
                     end - begin, axes[1].extent, to, stride, lanes);
  bool isContiguous =
      axis.stride == sourceStep &&
      llvm::all_of(axes.drop_front(), [](const StagedAxis &inner) {
        return inner.isWhole &&
               (inner.extent.is(1) || inner.stride == inner.sourceStride);
      });
  if (isContiguous)
    return e.forEachVector(0, (end - begin) * stride, lanes, copy);
  e.loop(0, end - begin, [&](Index i) {
    Pointer next = to + i * stride;
    stage(e, axes.drop_front(), next, from + i * e.index(sourceStep), lanes);
  });
}

} // namespace fusec::codegen
