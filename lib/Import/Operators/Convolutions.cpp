// Convolutions: plain, transposed and deformable.
#include "Extents.h"
#include "Sampling.h"
#include "Windows.h"

namespace fusec::importer {
namespace {

/// Checks the weights against the input and the attributes, and gives their
/// extents.
Integers weightExtents(Node &n, Value x, Value w) {
  if (rankOf(x) < 3 || rankOf(w) != rankOf(x))
    failToFit(
        "input {} and weights {} must have the same number of axes, and at "
        "least 3",
        x, w);
  if (!isStatic(shapeOf(w)))
    failUnfixed(n, shapeOf(w),
                phrase("the weights are {}, but must have a fixed shape", w));
  Integers extents(cast<ShapedType>(w.getType()).getShape());
  ArrayRef<int64_t> kernel = ArrayRef(extents).drop_front(2);
  if (llvm::is_contained(extents, 0))
    fail("the weights {} are empty", extents);
  if (n.has("kernel_shape") && ArrayRef(n.integers("kernel_shape")) != kernel)
    fail("kernel_shape {} contradicts the weights {}",
         n.integers("kernel_shape"), extents);
  return extents;
}

/// The number of groups, which must divide the weights' first axis.
int64_t groupCount(Node &n, Value w) {
  int64_t groups = n.integer("group", 1);
  int64_t count = shapeOf(w)[0].constant();
  if (groups < 1 || count % groups != 0)
    fail("group is {}, but must be a divisor of {}, the first extent of the "
         "weights {}",
         groups, count, w);
  return groups;
}

Value withChannels(Node &n, Value x, Value w, Dim channels, int64_t groups) {
  Shape shape = shapeOf(x);
  n.requireEqual(shape[1], channels,
                 "input {} does not have the {} channels that weights {} take "
                 "with group = {}",
                 x, channels, w, groups);
  return std::exchange(shape[1], channels) == channels ? x
                                                       : n.reshape(x, shape);
}

/// The node's result, from the channels-last `sums` over `x`. Half precision
/// need not hold those before their bias is added.
Value addBias(Node &n, Value sums, Value x) {
  bool isFloat = elementOf(x).isFloat();
  if (n["B"]) {
    requireSameType(n, "B", isFloat ? x : sums);
    Value bias = n.widened(n.shaped("B", {shapeOf(sums).back()}));
    sums = n.apply({sums, bias}, std::plus());
  }
  return n.channelsFirst(isFloat ? n.convert(sums, elementOf(x)) : sums);
}

/// `filters` are the node's weights `w`, as [taps..., C/groups, M].
Value convolve(Node &n, Value x, Value w, Value filters, const Window &window,
               Value zero = {}, bool isApproximate = false) {
  int64_t groups = groupCount(n, w);
  x = withChannels(n, x, w, shapeOf(filters).end()[-2] * groups, groups);
  requireFit(n, x, window);
  Value sums = n.conv(n.channelsLast(x), filters, window, groups, {}, zero);
  sums.getDefiningOp<ConvOp>().setApproximate(isApproximate);
  return addBias(n, sums, x);
}

/// From [C, M/groups, taps...] to [reversed taps..., C/groups, M].
Value flipWeights(Node &n, ArrayRef<int64_t> extents, int64_t groups) {
  Dim depth = extents[0] / groups, width = extents[1];
  Shape taps(extents.drop_front(2)), grouped = {groups, depth, width};
  grouped.append(taps);
  SmallVector<ViewAxis> axes;
  for (auto [axis, size] : llvm::enumerate(taps))
    axes.push_back({int64_t(axis) + 3, size, size - 1, size == 1 ? 1 : -1});
  axes.append({{1, depth}, {0, groups}, {2, width}});
  taps.append({depth, width * groups});
  return n.reshape(n.view(n.reshape(n["W"], grouped), axes), taps);
}

/// A convolution over the input, spread out by the strides. The node's pads
/// crop the result.
Results convTranspose(Node &n) {
  Integers extents = weightExtents(n, n["X"], n["W"]);
  Shape spatial = spatialShape(n["X"]);
  Window window = declaredWindow(n, ArrayRef(extents).drop_front(2));
  Integers extra = perAxis(n, "output_padding", spatial.size(), 0);
  StringRef mode = autoPad(n);
  Integers wanted =
      n.has("output_shape") ? n.integers("output_shape") : Integers();
  if (wanted.size() == spatial.size() + 2) // Some exporters include N and C.
    wanted.erase(wanted.begin(), wanted.begin() + 2);
  else if (!wanted.empty())
    wanted = perAxis(n, "output_shape", spatial.size(), 1);

  for (auto [index, axis, extent] : llvm::enumerate(window, spatial)) {
    n.requireAtMost(1, extent, "input {} is empty", n["X"]);
    if (wanted.empty() && mode != "NOTSET" && axis.isPadded())
      fail("pads {} contradict auto_pad {}", n.integers("pads"), mode);
    if (!wanted.empty() || mode.starts_with("SAME")) {
      Dim full = (extent - 1) * axis.stride + axis.span() + extra[index];
      Dim total =
          full - (wanted.empty() ? extent * axis.stride : wanted[index]);
      axis.before = padBefore(n.guards().max(total, 0), mode);
      axis.after = total - axis.before;
    }
    axis.before = axis.span() - 1 - axis.before;
    axis.after = axis.span() - 1 - axis.after + extra[index];
    axis.spread = std::exchange(axis.stride, 1);
  }
  Value filters = flipWeights(n, extents, groupCount(n, n["W"]));
  return convolve(n, n["X"], n["W"], filters, window);
}

/// Samples the input at each tap of each pixel, as [N, spatial..., taps, C],
/// and convolves those taps.
Results deformConv(Node &n) {
  Value x = n["X"], w = n["W"];
  Integers extents = weightExtents(n, x, w);
  Window window = declaredWindow(n, ArrayRef(extents).drop_front(2));
  int64_t groups = groupCount(n, w), channels = extents[1] * groups;
  x = withChannels(n, x, w, channels, groups);
  requireFit(n, x, window);
  int64_t sets = positiveInteger(n, "offset_group", 1), rank = rankOf(x) - 2;
  Dim batch = shapeOf(x)[0], members = divideEvenly(n, x, 1, sets);
  Shape kernel = spatialShape(w), outputs = outputExtents(x, window);
  Dim taps = product(kernel);
  // From [N, sets * taps * parts, spatial...] to [N, spatial..., taps, sets,
  // parts].
  auto perTap = [&](StringRef name, Dim parts) {
    Value all =
        n.reshape(n.shaped(name, join({{batch, sets * taps * parts}, outputs})),
                  join({{batch, sets, taps, parts}, outputs}));
    Integers order = axesFrom(4, all);
    order.insert(order.begin(), 0);
    order.append({2, 1, 3});
    return n.transpose(all, order);
  };

  Value offsets = perTap("offset", rank);
  SmallVector<Value> places;
  for (int64_t a = 0; a < rank; ++a) {
    Value starts = n.generate({taps, 1, 1}, [&] {
      Scalar later = n.extent(product(ArrayRef(kernel).drop_front(a + 1)));
      return n.index(0) / later % n.extent(kernel[a]);
    });
    places.push_back(n.apply({sliceAlong(n, offsets, rank + 3, a, 1), starts},
                             [&](Scalar offset, Scalar tap) {
                               offset = offset.widened();
                               Scalar at = tapPosition(n, window[a],
                                                       n.index(1 + a), tap);
                               return at.to(offset.type()) + offset;
                             }));
  }
  Integers axes(rank + 1, GatherOp::Indexed);
  axes[0] = 0;
  axes.append({rank + 2, rank + 3});
  Value pixels = n.reshape(n.channelsLast(x),
                           join({batch, spatialShape(x), {sets, members}}));
  Value samples = sample(n, pixels, places, axes, {});
  if (n["mask"])
    samples = n.apply({samples, perTap("mask", 1)}, std::multiplies());
  // They have the range of the input that they stand for.
  allowRounding(samples);

  Window row(rank);
  row.back() = {.size = taps.constant(), .stride = taps.constant()};
  Shape line = join({batch, outputs, Dim(channels)}), filter(rank - 1, 1);
  line[rank] = line[rank] * taps;
  filter.append({taps, extents[1], extents[0]});
  Value filters =
      n.transpose(n.reshape(w, {extents[0], extents[1], taps}), {2, 1, 0});
  return addBias(n,
                 n.conv(n.reshape(samples, line), n.reshape(filters, filter),
                        row, groups, outputs),
                 x);
}

/// A depthwise convolution along time, after the last samples of the call
/// before.
Results causalConvWithState(Node &n) {
  n.requireRank("input", 3, 3);
  Value x = n["input"], w = n["weight"];
  Integers extents = weightExtents(n, x, w);
  int64_t channels = extents[0];
  w = n.shaped("weight", {channels, 1, extents[2]});
  x = withChannels(n, x, w, channels, channels);
  WindowAxis axis{.size = extents[2],
                  .dilation = positiveInteger(n, "dilation", 1)};
  Dim length = shapeOf(x)[2], kept = axis.span() - 1;
  Shape state = {shapeOf(x)[0], channels, kept};
  Value all =
      n["past_state"]
          ? n.concat({n.reshape(n.shaped("past_state", state), state), x}, 2)
          : paddedAlong(n, x, 2, -kept, kept + length);
  Value y =
      n.conv(n.channelsLast(all), n.transpose(w, {2, 1, 0}), {axis}, channels);
  if (n["bias"])
    y = n.apply({y, n.widened(n.shaped("bias", {channels}))}, std::plus());
  if (n.choice("activation", {"none", "silu", "swish"}) != "none")
    y = n.apply({y}, [](Scalar v) { return v * sigmoid(v); });
  return {n.channelsFirst(n.convert(y, elementOf(x))),
          sliceAlong(n, all, 2, length, kept)};
}

constexpr Operator Table[] = {
    {"CausalConvWithState", "float input weight bias? past_state?",
     causalConvWithState},
    {"Conv", "float X W B?",
     [](Node &n) { return Results(convolution(n, n["X"], n["W"])); }},
    {"ConvTranspose", "float X W B?", convTranspose},
    {"DeformConv", "float X W offset B? mask?", deformConv},
};

} // namespace

Value convolution(Node &n, Value x, Value w, Value zero, bool isApproximate) {
  Integers extents = weightExtents(n, x, w);
  Window window = paddedWindow(n, x, ArrayRef(extents).drop_front(2));
  Integers order = axesFrom(2, w);
  order.append({1, 0});
  return convolve(n, x, w, n.transpose(w, order), window, zero, isApproximate);
}

ArrayRef<Operator> convolutionOperators() { return Table; }

} // namespace fusec::importer
