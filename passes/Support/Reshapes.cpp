#include "Reshapes.h"

namespace fusec {
namespace {

/// `extent` positions, `step` apart from `start`, of an axis of `whole`.
struct Slice {
  Dim whole, extent, start;
  int64_t step;
};

/// Two neighbouring axes as one, if their positions are evenly spaced.
std::optional<Slice> join(const Slice &outer, const Slice &inner) {
  Slice both{outer.whole * inner.whole, outer.extent * inner.extent,
             outer.start * inner.whole + inner.start, inner.step};
  Dim outerStep = inner.whole * outer.step;
  if (outer.extent == 1 || outerStep == inner.extent * inner.step)
    return both;
  if (inner.extent != 1 || !outerStep.isConstant())
    return std::nullopt;
  both.step = outerStep.constant();
  return both;
}

/// Takes an axis of `extent` off the inner end of `slice`.
std::optional<Slice> splitOff(Slice &slice, Dim extent) {
  if (slice.step == 0) {
    slice.extent = floorDiv(slice.extent, extent);
    return Slice{1, extent, 0, 0};
  }
  Slice outer{floorDiv(slice.whole, extent), floorDiv(slice.extent, extent),
              floorDiv(slice.start, extent), 1};
  if (slice.step != 1 || outer.whole * extent != slice.whole ||
      outer.start * extent != slice.start)
    return std::nullopt;
  slice = outer;
  return Slice{extent, extent, 0, 1};
}

/// One slice for each group, or fewer if they don't exist. An axis that `view`
/// cuts to one position joins the group after it, or else the last.
SmallVector<Slice> slicesOf(ViewOp view, ArrayRef<AxisGroup> groups) {
  Shape source = shapeOf(view.getSource());
  SmallVector<ViewAxis> axes = GraphBuilder::axesOf(view);
  SmallVector<Slice> slices;
  int64_t next = 0;
  for (const AxisGroup &group : groups) {
    int64_t end =
        &group == &groups.back() ? rankOf(view) : group.from.back() + 1;
    std::optional<Slice> slice = Slice{1, 1, 0, 1};
    for (; slice && next < end; ++next)
      slice = join(*slice, {source[next], axes[next].extent, axes[next].start,
                            axes[next].step});
    if (!slice)
      break;
    slices.push_back(*slice);
  }
  return slices;
}

} // namespace

SmallVector<AxisGroup> groupAxes(ArrayRef<Dim> from, ArrayRef<Dim> to) {
  auto wide = [](ArrayRef<Dim> shape) {
    return Axes(
        llvm::filter_to_vector(llvm::seq<int64_t>(shape.size()),
                               [&](int64_t a) { return shape[a] != 1; }));
  };
  Axes left = wide(from), right = wide(to);
  auto take = [&]() -> std::optional<AxisGroup> {
    for (auto *i = left.begin(); i != left.end(); ++i)
      for (auto *j = right.begin(); j != right.end(); ++j)
        if (product(from.slice(left[0], *i - left[0] + 1)) ==
            product(to.slice(right[0], *j - right[0] + 1))) {
          AxisGroup group{{left.begin(), i + 1}, {right.begin(), j + 1}};
          left.erase(left.begin(), i + 1);
          right.erase(right.begin(), j + 1);
          return group;
        }
    return std::nullopt;
  };
  SmallVector<AxisGroup> groups;
  while (std::optional<AxisGroup> group = take())
    groups.push_back(*group);
  if (!left.empty() || !right.empty() || product(from) == 0)
    groups.clear();
  return groups;
}

Value reshapeSlice(GraphBuilder &builder, Value source, ArrayRef<Dim> shape) {
  auto view = source.getDefiningOp<ViewOp>();
  if (!view || view.getFill() || !llvm::is_sorted(view.getAxes()) ||
      shapeOf(source) == shape)
    return builder.reshape(source, shape);
  SmallVector<AxisGroup> groups = groupAxes(shapeOf(source), shape);
  SmallVector<Slice> joined = slicesOf(view, groups);
  if (groups.empty() || joined.size() < groups.size())
    return builder.reshape(source, shape);

  SmallVector<Slice> slices(shape.size(), {1, 1, 0, 1});
  for (auto [group, slice] : llvm::zip(groups, joined)) {
    for (int64_t axis : llvm::reverse(ArrayRef(group.to).drop_front())) {
      std::optional<Slice> inner = splitOff(slice, shape[axis]);
      if (!inner)
        return builder.reshape(source, shape);
      slices[axis] = *inner;
    }
    slices[group.to[0]] = slice;
  }
  Shape whole;
  SmallVector<ViewAxis> axes;
  for (auto [axis, slice] : llvm::enumerate(slices)) {
    whole.push_back(slice.whole);
    axes.push_back({int64_t(axis), shape[axis], slice.start, slice.step});
  }
  return builder.view(builder.reshape(view.getSource(), whole), axes);
}

} // namespace fusec
