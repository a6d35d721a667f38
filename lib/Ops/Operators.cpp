#include "Operators.h"

#include "fusec/Graph/Scalar.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace fusec::ops {
namespace {

namespace json = llvm::json;
using Order = SmallVector<int64_t>;

/// Keeps a window's span, a product of two numbers, from overflowing.
constexpr int64_t MaxStep = 1 << 24;

//===----------------------------------------------------------------------===//
// Bias and activation
//===----------------------------------------------------------------------===//

Scalar activate(StringRef activation, Scalar x, double alpha) {
  if (activation == "relu")
    return relu(x);
  if (activation == "relu6")
    return select(x <= 0, 0, select(x >= 6, 6, x));
  if (activation == "elu")
    return elu(x, 1);
  if (activation == "leakyrelu")
    return x.apply<PReluOp>(alpha);
  return sigmoid(x);
}

/// The caller sees axis `order[a]` of `product` as axis `a`.
Forward addEpilogue(Arguments &call, Value product, ArrayRef<int64_t> order) {
  Shape shape = applyPermutation(shapeOf(product), order);
  auto operand = [&](StringRef name) {
    Value value = call.broadcastable(name, shape, "the output");
    return value ? call.transpose(value, invertPermutationVector(order))
                 : value;
  };
  // In any layout, a vector of biases runs along the channels.
  Value bias = call.optionalTensor("bias");
  bias = bias && rankOf(bias) == 1
             ? call.broadcastable("bias", shapeOf(product).back(),
                                  "the output's channels")
             : operand("bias");
  Value z = bias ? call.map<arith::AddFOp>(product, bias) : product;

  StringRef activation = call.choice("activation", Activations);
  double alpha = call.real("leakyrelu_alpha", 0.2);
  Value slopes = operand("prelu_weights");
  // Broadcasting and the rule for biases would disagree without a word.
  if (Value given = call.optionalTensor("prelu_weights");
      given && rankOf(given) == 1 && !llvm::is_sorted(order) &&
      shapeOf(given)[0] != 1 && shapeOf(given)[0] == shape[1])
    fail("prelu_weights is {0}, which in NCHW may mean the channels, "
         "[{1},1,1], or the width, [1,{1}]",
         show(given), shape[1].str());
  if (!slopes && activation == "prelu")
    fail("prelu_weights is missing, and the activation is prelu");
  if (slopes && activation != "prelu")
    fail("prelu_weights is given, but the activation is {0}", activation);
  if (activation == "linear")
    return {call.transpose(z, order), nullptr};

  Type element = elementOf(z);
  Value y = slopes
                ? call.map<PReluOp>(z, slopes)
                : call.map(shapeOf(z), element, z, [&](ValueRange v) {
                    Scalar x = Scalar(call, v[0], element).widened();
                    return activate(activation, x, alpha).to(element).value();
                  });
  return {call.transpose(y, order), z};
}

//===----------------------------------------------------------------------===//
// Convolutions
//===----------------------------------------------------------------------===//

/// For each letter of `wanted`, its place in `format`.
Order placesOf(StringRef wanted, StringRef format) {
  return llvm::map_to_vector(
      wanted, [&](char axis) { return int64_t(format.find(axis)); });
}

/// The entries for height and width, of one entry for both, of two, or of one
/// for each axis of `format`. Empty unless the others of those are `neutral`.
template <typename T>
std::vector<T> spatialEntries(std::vector<T> all, StringRef format,
                              const T &neutral) {
  if (all.size() == 1 || all.size() == 2)
    return {all.front(), all.back()};
  Order at = placesOf("NHWC", format);
  if (all.size() != 4 || all[at[0]] != neutral || all[at[3]] != neutral)
    return {};
  return {all[at[1]], all[at[2]]};
}

auto isWithin(int64_t least) {
  return [least](int64_t n) { return least <= n && n <= MaxStep; };
}

std::vector<int64_t> readSteps(Arguments &call, StringRef name,
                               StringRef format) {
  json::Value value = call.option(name, 1);
  json::Path::Root root;
  std::vector<int64_t> steps;
  if (!fromJSON(value.getAsArray() ? value : json::Array{value}, steps, root))
    steps.clear();
  steps = spatialEntries<int64_t>(steps, format, 1);
  if (steps.empty() || !llvm::all_of(steps, isWithin(1)))
    fail("{0} is {1}, but must be a positive integer, or two, or four with 1 "
         "for the batch and the channels",
         name, value);
  return steps;
}

/// SAME pads so that there are ceil(extent / stride) windows, and puts an odd
/// pixel last.
void readPadding(Arguments &call, StringRef format, Value x, Window &window) {
  json::Value value = call.option("padding", "VALID");
  if (value == "VALID")
    return;
  if (value == "SAME") {
    for (auto [index, axis] : llvm::enumerate(window)) {
      Dim extent = shapeOf(x)[index + 1];
      Dim reach =
          (ceilDiv(extent, axis.stride) - 1) * axis.stride + axis.span();
      axis.before = floorDiv(max(reach - extent, 0), 2);
      axis.after = max(reach - extent, 0) - axis.before;
    }
    return;
  }
  using Pair = std::vector<int64_t>;
  json::Path::Root root;
  std::vector<Pair> pairs;
  if (std::optional<int64_t> all = value.getAsInteger())
    pairs = {{*all, *all}};
  else if (!fromJSON(value, pairs, root) || pairs.size() == 1)
    pairs.clear();
  pairs = spatialEntries<Pair>(pairs, format, {0, 0});
  if (pairs.empty() || !llvm::all_of(pairs, [](const Pair &pair) {
        return pair.size() == 2 && llvm::all_of(pair, isWithin(0));
      }))
    fail("padding is {0}, but must be SAME, VALID, a number of pixels, [[top, "
         "bottom], [left, right]], or four pairs with [0, 0] for the batch and "
         "the channels",
         value);
  for (auto [axis, pair] : llvm::zip(window, pairs)) {
    axis.before = pair[0];
    axis.after = pair[1];
  }
}

Forward convolution(Arguments &call, bool isDepthwise) {
  static constexpr StringRef Formats[] = {"NHWC", "NCHW"};
  static constexpr StringRef FilterFormats[] = {"HWIO", "OIHW", "OHWI"};
  StringRef format = call.choice("data_format", Formats);
  Value given = call.tensor("x", 4, 4), filter = call.tensor("filter", 4, 4);
  Value x = call.transpose(given, placesOf("NHWC", format));
  Value weights =
      isDepthwise
          ? filter
          : call.transpose(
                filter,
                placesOf("HWIO", call.choice("filter_format", FilterFormats)));
  Shape taps = shapeOf(weights);
  if (product(taps) == 0)
    fail("filter is {0}, but must not be empty", show(filter));
  int64_t channels = shapeOf(x)[3].constant(), depth = taps[2].constant();
  int64_t groups = isDepthwise ? channels : channels / depth;
  if (isDepthwise ? depth != channels : !groups || channels % depth != 0)
    fail("filter is {0}, for {1} input channels, but x is {2}, with {3}",
         show(filter), depth, show(given), channels);
  if (isDepthwise)
    weights = call.reshape(weights, {taps[0], taps[1], 1, taps[2] * taps[3]});
  else if (!isMultiple(taps[3], groups))
    fail("filter is {0}, whose {1} output channels don't split into the {2} "
         "groups that x, {3}, has",
         show(filter), taps[3].constant(), groups, show(given));

  std::vector<int64_t> strides = readSteps(call, "strides", format);
  Window window;
  for (auto [size, stride, dilation] :
       llvm::zip(taps, strides, readSteps(call, "dilations", format)))
    window.push_back({size.constant(), stride, dilation});
  readPadding(call, format, x, window);
  for (auto [index, axis] : llvm::enumerate(window))
    if (axis.outputExtent(shapeOf(x)[index + 1]).constant() < 1)
      fail("x is {0}, which with its padding is smaller than the {1}x{2} "
           "pixels that filter spans",
           show(given), window[0].span(), window[1].span());
  return addEpilogue(
      call, call.convert(call.conv(x, weights, window, groups), elementOf(x)),
      placesOf(format, "NHWC"));
}

//===----------------------------------------------------------------------===//
// The others
//===----------------------------------------------------------------------===//

Forward matmul(Arguments &call) {
  Value a = call.tensor("a", 2, INT64_MAX), b = call.tensor("b", 2, INT64_MAX);
  int64_t rank = std::max(rankOf(a), rankOf(b));
  auto order = llvm::to_vector(llvm::seq(rank)), swapped = order;
  std::swap(swapped[rank - 1], swapped[rank - 2]);
  auto matrices = [&](Value given, StringRef transposes) {
    return call.transpose(call.raiseRank(given, rank),
                          call.flag(transposes) ? swapped : order);
  };
  Value lhs = matrices(a, "transpose_a"), rhs = matrices(b, "transpose_b");
  Shape left = shapeOf(lhs), right = shapeOf(rhs);
  if (left[rank - 1] != right[rank - 2])
    fail(
        "b is {0}, which gives {1} rows, but a is {2}, which gives {3} columns",
        show(b), right[rank - 2].str(), show(a), left[rank - 1].str());
  for (auto [m, n] : llvm::drop_end(llvm::zip(left, right), 2))
    if (m != n && m != 1 && n != 1)
      fail("b is {0}, whose batch does not broadcast with that of a, {1}",
           show(b), show(a));
  return addEpilogue(call, call.convert(call.contract(lhs, rhs), elementOf(a)),
                     order);
}

Forward prelu(Arguments &call) {
  Value x = call.tensor("x");
  call.tensor("weights");
  return {call.map<PReluOp>(x, call.broadcastable("weights", shapeOf(x), "x")),
          nullptr};
}

} // namespace

Forward buildOperator(StringRef name, Arguments &call) {
  if (name == "conv2d" || name == "depthwise_conv2d")
    return convolution(call, name != "conv2d");
  if (name == "matmul")
    return matmul(call);
  if (name != "prelu")
    fail("operator is '{0}', but must be conv2d, depthwise_conv2d, matmul or "
         "prelu",
         name);
  return prelu(call);
}

} // namespace fusec::ops
