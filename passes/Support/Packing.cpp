#include "Packing.h"

#include "fusec/Graph/Scalar.h"

namespace fusec {

static Value pad(GraphBuilder &builder, Value value, size_t axis, Dim extent) {
  SmallVector<ViewAxis> axes = GraphBuilder::wholeAxes(value);
  axes[axis].extent = extent;
  return builder.view(value, axes,
                      builder.getZeroAttr(scalarType(elementOf(value))));
}

/// `value` with its last axis split into `extents`. The split passes through a
/// view if it can, so that the next view joins that one in a single copy.
static Value splitLastAxis(GraphBuilder &builder, Value value,
                           ArrayRef<Dim> extents) {
  auto split = [&](Value tensor, int64_t axis) {
    Shape shape = shapeOf(tensor);
    shape.insert(shape.erase(shape.begin() + axis), extents.begin(),
                 extents.end());
    return builder.reshape(tensor, shape);
  };
  int64_t last = rankOf(value) - 1;
  auto view = value.getDefiningOp<ViewOp>();
  if (!view || !view.keepsAxis(last) || view.getFill())
    return split(value, last);
  SmallVector<ViewAxis> axes = GraphBuilder::axesOf(view);
  int64_t stored = axes.pop_back_val().axis;
  for (ViewAxis &axis : axes)
    if (axis.axis > stored)
      axis.axis += int64_t(extents.size()) - 1;
  for (auto [offset, extent] : llvm::enumerate(extents))
    axes.push_back({stored + int64_t(offset), extent});
  return builder.view(split(view.getSource(), stored), axes);
}

/// Each pair of the rows of `matrix` as one.
static Value joinNibbles(GraphBuilder &builder, Value matrix) {
  Shape shape = shapeOf(matrix);
  shape[0] = floorDiv(shape[0], 2);
  auto rows = [&](int64_t first) {
    return builder.view(matrix, {{0, shape[0], first, 2}, {1, shape[1]}});
  };
  Type byte = elementOf(matrix);
  return builder.map(shape, byte, {rows(0), rows(1)}, [&](ValueRange x) {
    Scalar low = Scalar(builder, x[0], byte) & 15;
    return (low | Scalar(builder, x[1], byte).apply<arith::ShLIOp>(4)).value();
  });
}

/// As `cvt.rna.tf32` does: to the nearest, and a tie away from zero.
static Value roundToTf32(GraphBuilder &builder, Value weights) {
  constexpr int32_t LastPlace = 1 << 13;
  Type real = elementOf(weights);
  return builder.map(shapeOf(weights), real, weights, [&](ValueRange x) {
    Scalar weight(builder, x[0], real);
    Scalar bits =
        (weight.bitsAs(builder.getI32Type()) + LastPlace * 0.5) & -LastPlace;
    return select(unequal(weight, weight), NAN, bits.bitsAs(real)).value();
  });
}

Value sumWeights(GraphBuilder &builder, Value weights, const Matrices &m) {
  int64_t rows = m.isTransposed ? m.taps : 1;
  Shape shape = m.batch;
  shape.append({rows, m.taps / rows * m.channels(), m.groups * m.columns});
  Value terms =
      builder.convert(builder.reshape(weights, shape), builder.getI32Type());
  Value totals = builder.reduce(Combiner::Add, terms, rankOf(terms) - 2);
  shape.erase(shape.end() - 2);
  return builder.reshape(totals, shape);
}

Value packWeights(GraphBuilder &builder, Value weights, Matrices m,
                  PackingAttr packing) {
  if (packing.getTf32())
    weights = roundToTf32(builder, weights);
  if (packing.getNibbles()) {
    weights = joinNibbles(builder, weights);
    m.depthAxes = {shapeOf(weights)[0]};
  }
  if (packing.getJoined() > 1) {
    m.taps /= packing.getJoined();
    m.depthAxes = {m.channels() * packing.getJoined()};
    weights = builder.reshape(weights, {m.taps, m.channels(), m.columns});
  }
  size_t batch = m.batch.size();
  auto reshape = [&](Value value, ArrayRef<Dim> rest) {
    Shape shape = m.batch;
    llvm::append_range(shape, rest);
    return builder.reshape(value, shape);
  };
  int64_t width = packing.getWidth(), step = packing.getStep();
  Dim channels = roundUp(m.channels(), packing.getChannelUnit());
  Dim depth = roundUp(m.taps * channels, packing.getDepthUnit());
  Dim blocks = ceilDiv(m.columns, width);

  // Each reshape of a view would cost a copy where the weights are not
  // constant, so the taps stay axes of their own if they can.
  bool padsColumns = !isMultiple(m.columns, width);
  bool isFlat = padsColumns || step > 1 || depth != m.taps * channels;
  Value packed = weights;
  if (isFlat)
    packed = reshape(pad(builder, packed, rankOf(packed) - 2, channels),
                     {m.taps * channels, m.groups * m.columns});
  if (padsColumns)
    packed =
        pad(builder, reshape(packed, {m.taps * channels, m.groups, m.columns}),
            batch + 2, blocks * width);
  // A last axis of 1 would keep such a copy from taking vectors.
  Shape columns{m.groups, blocks}, rows{m.taps * channels};
  if (width > 1)
    columns.push_back(width);
  if (step > 1)
    rows = {floorDiv(rows[0], step), step};
  packed =
      padsColumns || step > 1
          ? reshape(packed, llvm::to_vector(llvm::concat<Dim>(rows, columns)))
          : splitLastAxis(builder, packed, columns);

  // The groups and blocks go outward, and a step's rows inward.
  auto order = llvm::to_vector(llvm::seq(rankOf(packed)));
  auto *groups = order.end() - columns.size();
  std::rotate(order.begin() + batch, groups, groups + 2);
  if (step > 1)
    std::swap(order.back(), order.end()[-2]);
  packed = builder.transpose(packed, order);
  if (step == 1)
    packed = pad(builder, packed, order.size() + 1 - columns.size(),
                 isFlat ? depth : channels);
  packed = reshape(packed, {m.groups, blocks, depth, width});
  return packing.getWinograd()
             ? transformForWinograd(builder, packed, packing.getWinograd())
             : packed;
}

} // namespace fusec
