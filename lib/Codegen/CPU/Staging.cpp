#include "Staging.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace fusec::codegen {
namespace {

/// More than these at once would cost more code than they save time.
constexpr int64_t MostPlanes = 4;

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
                 Pointer to, Index pitch, Pointer zero) {
  auto within = [](int64_t lane, Lanes lanes) {
    return min(lane, lanes.active - 1);
  };
  Values square;
  for (int64_t column : llvm::seq(columns.width))
    square.push_back(loadFactors(e, to.element,
                                 from.from(0, within(column, columns)).first,
                                 zero, rows));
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

/// Covers `count` elements of `to` with vectors. Bytes have no cheap masks, so
/// their last vector overlaps, or is narrower.
void coverRun(Emitter &e, Index count, int64_t lanes, bool hasBytes,
              function_ref<void(Index, Lanes)> body) {
  if (!hasBytes || e.hasFastMasks())
    return e.forEachVector(0, count, lanes, body);
  e.when(
      lanes <= count,
      [&] {
        e.loop(0, count, lanes,
               [&](Index at) { body(min(at, count - lanes), lanes); });
      },
      [&] { e.loop(0, count, [&](Index at) { body(at, {}); }); });
}

/// As many integers of `type` as take the room of `lanes` sums.
int64_t lanesOf(Type type, int64_t lanes) {
  return type.isFloat() ? lanes : lanes * 4 / byteWidth(type);
}

/// Fills the positions of `axis` that the source lacks, and returns the others.
/// `type` is that of the source's elements.
std::pair<Index, Index> pad(Emitter &e, const StagedAxis &axis, Pointer to,
                            Type type, int64_t lanes,
                            function_ref<Value(int64_t)> fill) {
  bool hasBytes = type.isInteger(8);
  Index stride = e.index(axis.stride);
  auto clear = [&](Index first, Index count) {
    Pointer start = to + first * stride;
    coverRun(e, count * stride, hasBytes ? lanesOf(to.element, lanes) : lanes,
             hasBytes, [&](Index at, Lanes active) {
               e.store(fill(active.width), start + at, active);
             });
  };
  auto [begin, end] = axis.present();
  if (!axis.isWhole) {
    clear(0, begin);
    clear(end, axis.extent - end);
  }
  return {begin, end};
}

/// Interleaves a few planes of `count` elements each.
void stagePlanes(Emitter &e, const Matrix &from, Index count, int64_t planes,
                 Pointer to, int64_t lanes, Pointer zero) {
  coverRun(e, count, lanes, /*hasBytes=*/true, [&](Index at, Lanes active) {
    Values parts;
    for (int64_t plane : llvm::seq(planes))
      parts.push_back(
          loadFactors(e, to.element, from.from(at, plane).first, zero, active));
    if (active.width == 1) {
      for (auto [plane, part] : llvm::enumerate(parts))
        e.store(part, to + (at * planes + int64_t(plane)));
      return;
    }
    Value all = parts[0];
    for (Value part : llvm::drop_begin(parts))
      all = e.shuffle(all, part,
                      llvm::to_vector(llvm::seq(widthOf(all) + lanes)));
    SmallVector<int64_t> picks;
    for (int64_t lane : llvm::seq(lanes * planes))
      picks.push_back(lane % planes * lanes + lane / planes);
    e.store(e.shuffle(all, all, picks), to + at * planes,
            {lanes * planes, active.active * planes});
  });
}

/// The source's position along the axes so far, and where its copy goes.
struct Part {
  Indices from;
  Pointer to;
};

/// A few planes go through one loop, in which they share their loads.
void stageTogether(Emitter &e, ArrayRef<StagedAxis> axes, ArrayRef<Part> parts,
                   int64_t lanes, Loader load, Combiner combiner) {
  const StagedAxis &axis = axes.front();
  Index begin, end;
  for (const Part &part : parts)
    std::tie(begin, end) =
        pad(e, axis, part.to, part.to.element, lanes, [&](int64_t width) {
          return identity(e, combiner, part.to.element, width);
        });
  auto partsAt = [&](Index i) {
    SmallVector<Part> inner(parts);
    for (auto &[from, to] : inner) {
      from.push_back(axis.first + i * axis.step);
      to = to + i * e.index(axis.stride);
    }
    return inner;
  };
  if (axes.size() == 1)
    return coverRun(
        e, end - begin, lanes, /*hasBytes=*/true, [&](Index i, Lanes active) {
          for (const auto &[from, to] : partsAt(begin + i))
            e.store(e.convert(load(from, active), to.element), to, active);
        });
  if (!axis.isWhole || !end.isConstant() || end.constant() > MostPlanes ||
      parts.size() > 1)
    return e.loop(begin, end, [&](Index i) {
      stageTogether(e, axes.drop_front(), partsAt(i), lanes, load, combiner);
    });
  SmallVector<Part> planes;
  for (int64_t plane : llvm::seq(end.constant()))
    planes.append(partsAt(plane));
  stageTogether(e, axes.drop_front(), planes, lanes, load, combiner);
}

} // namespace

void stageRun(Emitter &e, Pointer from, Index count, Pointer to, int64_t lanes,
              Pointer zero) {
  int64_t width = lanesOf(to.element, lanes);
  while (width > lanes && count.isConstant() && width > count.constant())
    width /= 2;
  coverRun(e, count, width, from.element.isInteger(8),
           [&](Index at, Lanes active) {
             Value value = loadFactors(e, to.element, from + at, zero, active);
             e.store(value, to + at, active);
           });
}

void stageRows(Emitter &e, const Matrix &from, Index rows, Index columns,
               Pointer to, Index pitch, int64_t lanes, Pointer zero) {
  if (from.rowStride.is(1) && !from.columnStride.is(1) && !columns.is(1))
    return e.forEachVector(0, columns, lanes, [&](Index column, Lanes across) {
      e.forEachVector(0, rows, lanes, [&](Index row, Lanes down) {
        Pointer corner = to + (row * pitch + column);
        stageSquare(e, from.from(row, column), down, across, corner, pitch,
                    zero);
      });
    });
  e.loop(0, rows, [&](Index row) {
    if (from.first.element.isInteger(8) && from.columnStride.is(1))
      return stageRun(e, from.from(row, 0).first, columns, to + row * pitch,
                      lanes, zero);
    e.forEachVector(0, columns, lanes, [&](Index column, Lanes active) {
      Value value = loadFactors(e, to.element, from.from(row, column).first,
                                zero, active, from.columnStride);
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
           int64_t lanes, Pointer zero) {
  if (axes.empty())
    return e.store(loadFactors(e, to.element, from, zero), to);
  bool hasBytes = from.element.isInteger(8);
  const StagedAxis &axis = axes.front();
  Index stride = e.index(axis.stride);
  auto [begin, end] = pad(e, axis, to, from.element, lanes, [&](int64_t width) {
    return paddingFactors(e, to.element, from.element, zero, width);
  });
  to = to + begin * stride;
  from = from + (axis.first + begin * axis.step) * e.index(axis.sourceStride);
  Dim sourceStep = axis.sourceStride * axis.step;

  bool isContiguous =
      axis.stride == sourceStep &&
      llvm::all_of(axes.drop_front(), [](const StagedAxis &inner) {
        return inner.isWhole &&
               (inner.extent.is(1) || inner.stride == inner.sourceStride);
      });
  if (axes.size() == 2 && axes[1].isWhole && !(hasBytes && isContiguous)) {
    Matrix rows{from, e.index(sourceStep), e.index(axes[1].sourceStride)};
    if (isMultiple(axis.stride, lanes))
      return stageRows(e, rows, end - begin, axes[1].extent, to, stride, lanes,
                       zero);
    if (hasBytes && sourceStep == 1 &&
        provablyAtMost(axis.stride, MostPlanes) &&
        axes[1].extent.is(axis.stride.constant()))
      return stagePlanes(e, rows, end - begin, axis.stride.constant(), to,
                         lanes, zero);
  }
  if (isContiguous)
    return stageRun(e, from, (end - begin) * stride, to, lanes, zero);
  e.loop(0, end - begin, [&](Index i) {
    Pointer next = to + i * stride;
    stage(e, axes.drop_front(), next, from + i * e.index(sourceStep), lanes,
          zero);
  });
}

void stage(Emitter &e, ArrayRef<StagedAxis> axes, Pointer to, int64_t lanes,
           Loader load, Combiner combiner) {
  stageTogether(e, axes, Part{{}, to}, lanes, load, combiner);
}

} // namespace fusec::codegen
