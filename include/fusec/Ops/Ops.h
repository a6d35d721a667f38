// Single fused operators. Link with the CMake target `fusec_ops`.
//
// A call compiles its kernels the first time that it sees its shapes, type and
// options, and the process keeps them. Any number of threads may call at once.
// A wrong argument throws std::invalid_argument, whose text starts with the
// field's name; any other failure throws std::runtime_error.
#pragma once

#include "fusec/abi.h"

#include <array>
#include <optional>
#include <string>
#include <vector>

namespace fusec::ops {

/// A dense, row-major tensor in the caller's memory, on the host or on the GPU
/// that the call runs on. All of a call's have one floating-point type.
template <typename Pointer> struct Tensor {
  Pointer data = nullptr;
  std::vector<int64_t> shape;
  FusecType type = FUSEC_FLOAT32;
};
using Input = Tensor<const void *>;
/// It has the result's shape, and overlaps no other tensor.
using Output = Tensor<void *>;

enum class Activation { Linear, Relu, Relu6, Elu, LeakyRelu, Sigmoid, Prelu };
enum class DataFormat { NHWC, NCHW };
enum class Padding {
  /// None.
  Valid,
  /// So that the output has ceil(extent / stride) pixels. An odd one goes last.
  Same,
  /// As `pads` says.
  Explicit
};

struct Execution {
  /// "cpu", "cuda", "cuda:N", "auto", or "reference" for plain loops on the
  /// CPU. By default, FUSEC_DEVICE, or else "cpu".
  std::string device;
  /// On the CPU. By default, one for each core.
  int64_t threads = 0;
};

/// y = activation(conv(x, filter) + bias), with tf.nn.conv2d's conventions.
struct Conv2dConfig {
  /// In `data_format`.
  Input x;
  /// [height, width, inputs, outputs]. If `x` has several times that many
  /// channels, they form groups. For depthwise_conv2d: [height, width,
  /// channels, multiplier].
  Input filter;
  /// In `data_format`.
  Output y;
  /// Along the height and the width.
  std::array<int64_t, 2> strides = {1, 1}, dilations = {1, 1};
  Padding padding = Padding::Valid;
  /// Top, bottom, left and right. Only with Padding::Explicit.
  std::array<int64_t, 4> pads = {};
  DataFormat data_format = DataFormat::NHWC;
  /// One for each output channel, or of a shape that broadcasts to `y`.
  std::optional<Input> bias;
  Activation activation = Activation::Linear;
  /// The slopes of Activation::Prelu, of a shape that broadcasts to `y`.
  std::optional<Input> prelu_weights;
  /// The slope of Activation::LeakyRelu.
  double leakyrelu_alpha = 0.2;
  Execution execution;
};

/// y = activation(a b + bias).
struct MatmulConfig {
  /// [batch..., M, K] and [batch..., K, N]. The batches broadcast.
  Input a, b;
  /// [batch..., M, N].
  Output y;
  /// Whether the last two axes of `a`, or of `b`, are given swapped.
  bool transpose_a = false, transpose_b = false;
  /// These four are as in Conv2dConfig.
  std::optional<Input> bias;
  Activation activation = Activation::Linear;
  std::optional<Input> prelu_weights;
  double leakyrelu_alpha = 0.2;
  Execution execution;
};

/// y = x < 0 ? weights * x : x.
struct PreluConfig {
  Input x;
  /// Of a shape that broadcasts to `x`.
  Input weights;
  /// Of the shape of `x`.
  Output y;
  Execution execution;
};

/// PReLU's gradients, in one sweep.
struct PreluBackwardConfig {
  /// As in PreluConfig.
  Input x, weights;
  /// The gradient of `y`.
  Input dy;
  /// x > 0 ? dy : weights * dy.
  Output dx;
  /// Of the shape of `weights`: the sums of x * dy over x <= 0, taken in at
  /// least f32, and in the same order on any number of threads.
  Output dweights;
  Execution execution;
};

void conv2d(const Conv2dConfig &config);
void depthwise_conv2d(const Conv2dConfig &config);
void matmul(const MatmulConfig &config);
void prelu(const PreluConfig &config);
void prelu_backward(const PreluBackwardConfig &config);

} // namespace fusec::ops
