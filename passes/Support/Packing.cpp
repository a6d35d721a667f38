#include "Packing.h"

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

Value packWeights(GraphBuilder &builder, Value weights, const Matrices &m,
                  PackingAttr packing) {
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
