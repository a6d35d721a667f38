#include "Packing.h"

#include "fusec/Graph/Winograd.h"
#include "fusec/Target/Gpu.h"

namespace fusec {

static Value padLastAxis(GraphBuilder &builder, Value value, int64_t unit) {
  SmallVector<ViewAxis> axes = GraphBuilder::wholeAxes(value);
  axes.back().extent = roundUp(axes.back().extent, unit);
  return builder.view(value, axes, builder.getZeroAttr(elementOf(value)));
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

/// G g G' for each block of `packed`, which is [1, blocks, 9 * channels,
/// width]. The row of G for a point p is (1, p, p*p) over the product of p's
/// distances to the other finite points.
static Value transformWeights(GraphBuilder &builder, Value packed,
                              const Winograd &winograd) {
  SmallVector<double> points{0};
  for (double p : winograd.pairs)
    points.append({p, -p});
  SmallVector<std::array<double, 3>> rows;
  for (double p : points) {
    double scale = 1;
    for (double q : points)
      scale *= p == q ? 1 : p - q;
    rows.push_back({1 / scale, p / scale, p * p / scale});
  }
  rows.push_back({0, 0, 1});

  std::vector<double> both;
  for (const auto &down : rows)
    for (const auto &across : rows)
      for (double a : down)
        for (double b : across)
          both.push_back(a * b);
  int64_t count = winograd.inputs() * winograd.inputs();
  Type single = builder.getF32Type();
  HostTensor matrix({1, count, 9}, single);
  matrix.write(0, both);

  Shape shape = shapeOf(packed);
  Dim channels = floorDiv(shape[2], 9);
  Value taps = builder.reshape(packed, {shape[1], 9, channels * shape[3]});
  // The output transform would magnify the roundings to half precision.
  if (elementOf(taps) != single)
    taps = builder.map(shapeOf(taps), single, taps, [&](ValueRange x) {
      return arith::ExtFOp::create(builder, single, x[0]);
    });
  shape[2] = channels * count;
  return builder.reshape(builder.contract(builder.constant(matrix), taps),
                         shape);
}

Value packWeights(GraphBuilder &builder, Value weights, Operation *anchor,
                  ScheduleAttr schedule) {
  auto conv = dyn_cast<ConvOp>(anchor);
  Algorithm algorithm = schedule.getAlgorithm();
  Shape shape = shapeOf(weights);
  Dim outputs = shape.pop_back_val(), channels = shape.pop_back_val();
  Dim taps = conv ? product(shape) : 1;

  if (algorithm == Algorithm::Narrow) {
    Value rows = builder.reshape(weights, {taps, channels, outputs});
    return padLastAxis(builder, builder.transpose(rows, {2, 0, 1}),
                       schedule.getLanes());
  }

  Shape batch = conv ? Shape() : shape;
  auto withBatch = [&](ArrayRef<Dim> rest) {
    Shape all = batch;
    llvm::append_range(all, rest);
    return all;
  };
  Dim depth = taps * channels, groups = conv ? int64_t(conv.getGroups()) : 1;
  if (algorithm == Algorithm::Shared || algorithm == Algorithm::Mma) {
    Value matrix = builder.reshape(weights, withBatch({depth, outputs}));
    auto order = llvm::to_vector(llvm::seq(rankOf(matrix)));
    std::swap(order.back(), order.end()[-2]);
    return padLastAxis(builder, builder.transpose(matrix, order),
                       Gpu::SliceBytes / byteWidth(elementOf(weights)));
  }

  // [batch..., depth..., groups, blocks, width], with depth then moved inward.
  Dim perGroup = floorDiv(outputs, groups);
  int64_t width = schedule.getColumns() * schedule.getLanes();
  Dim blocks = ceilDiv(perGroup, width);
  Value packed =
      isMultiple(perGroup, width)
          ? splitLastAxis(builder, weights, {groups, blocks, width})
          : builder.reshape(
                padLastAxis(builder,
                            builder.reshape(
                                weights, withBatch({depth, groups, perGroup})),
                            width),
                withBatch({depth, groups, blocks, width}));
  auto order = llvm::to_vector(llvm::seq(rankOf(packed)));
  std::rotate(order.begin() + batch.size(), order.end() - 3, order.end() - 1);
  packed = builder.reshape(builder.transpose(packed, order),
                           withBatch({groups, blocks, depth, width}));
  return isWinograd(algorithm)
             ? transformWeights(builder, packed, Winograd(algorithm))
             : packed;
}

} // namespace fusec
