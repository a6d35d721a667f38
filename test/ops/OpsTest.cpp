// That each field of each config arrives. test_ops.py tests the graphs.
#include "fusec/Ops/Ops.h"

#include <gtest/gtest.h>
#include <thread>

namespace {

using namespace fusec::ops; // NOLINT(google-build-using-namespace)
using Floats = std::vector<float>;

TEST(Ops, RunsTheManualsExample) {
#include "Example.inc"
  EXPECT_FLOAT_EQ(y[0], -6);
  EXPECT_FLOAT_EQ(y[65 * 16], -13.5);
}

TEST(Ops, ConvolvesDepthwise) {
  // Padded, the two rows are 0 1 2 3 4 and 0 5 6 7 8.
  Floats x = {1, 2, 3, 4, 5, 6, 7, 8}, filter = {1, -1, 10, -2}, bias = {0, 1};
  Floats y(4);
  depthwise_conv2d({.x = {x.data(), {1, 2, 1, 4}},
                    .filter = {filter.data(), {1, 2, 2, 1}},
                    .y = {y.data(), {1, 2, 1, 2}},
                    .strides = {1, 2},
                    .dilations = {1, 2},
                    .padding = Padding::Explicit,
                    .pads = {0, 0, 1, 0},
                    .data_format = DataFormat::NCHW,
                    .bias = {{bias.data(), {2}}},
                    .activation = Activation::LeakyRelu,
                    .leakyrelu_alpha = 2});
  EXPECT_EQ(y, (Floats{20, 42, -22, -42}));
}

TEST(Ops, MultipliesTransposedMatrices) {
  Floats a = {1, 2}, b = {1, 1, -3, 1, 5, 5}, y(3);
  for (const char *device : {"cpu", "reference"}) {
    y.assign(3, -1);
    matmul({.a = {a.data(), {2, 1}},
            .b = {b.data(), {3, 2}},
            .y = {y.data(), {1, 3}},
            .transpose_a = true,
            .transpose_b = true,
            .activation = Activation::Relu6,
            .execution = {.device = device, .threads = 2}});
    EXPECT_EQ(y, (Floats{3, 0, 6}));
  }
}

TEST(Ops, RunsPreluAndItsBackwardFromSeveralThreads) {
  auto work = [] {
    Floats x = {-2, 0, -4, 3}, weights = {0.5, 2}, dy = {1, 2, 3, 4};
    Floats y(4), dx(4), dweights(2);
    prelu({{x.data(), {2, 2}}, {weights.data(), {2}}, {y.data(), {2, 2}}});
    prelu_backward({.x = {x.data(), {2, 2}},
                    .weights = {weights.data(), {2}},
                    .dy = {dy.data(), {2, 2}},
                    .dx = {dx.data(), {2, 2}},
                    .dweights = {dweights.data(), {2}}});
    EXPECT_EQ(y, (Floats{-1, 0, -2, 3}));
    EXPECT_EQ(dx, (Floats{0.5, 4, 1.5, 4}));
    EXPECT_EQ(dweights, (Floats{-14, 0}));
  };
  std::jthread first(work), second(work), third(work);
}

TEST(Ops, NamesTheWrongField) {
  Floats x(4), weights(4), y(4);
  auto complaint = [&](auto spoil) -> std::string {
    PreluConfig config{
        {x.data(), {2, 2}}, {weights.data(), {2}}, {y.data(), {2, 2}}};
    spoil(config);
    try {
      prelu(config);
    } catch (const std::invalid_argument &error) {
      return error.what();
    }
    return "";
  };
  EXPECT_EQ(complaint([](auto &c) { c.weights.shape = {3}; }),
            "weights is [3], which does not broadcast to x, [2,2]");
  EXPECT_EQ(complaint([](auto &c) { c.weights.type = FUSEC_FLOAT16; }),
            "weights is float16, but must be float32, as x is");
  EXPECT_EQ(complaint([](auto &c) { c.y.shape = {4}; }),
            "y is float32 [4], but must be float32 [2,2]");
  EXPECT_EQ(complaint([](auto &c) { c.x.data = nullptr; }), "x has no data");
  EXPECT_TRUE(complaint([](auto &c) {
                c.execution.device = "tpu";
              }).starts_with("device is 'tpu'"));
}

} // namespace
