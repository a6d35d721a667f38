// Writes each config as the description of a call, which Call.h documents.
#include "fusec/Ops/Ops.h"

#include "Cache.h"
#include "Operators.h"

#include "llvm/Support/JSON.h"

#include <cmath>

namespace fusec::ops {
namespace {

namespace json = llvm::json;

struct Call {
  const char *name;
  std::vector<std::pair<const char *, const Input *>> inputs;
  json::Object options;
  json::Array gradients;

  template <typename Config> void addEpilogue(const Config &config) {
    auto activation = size_t(config.activation);
    if (activation >= std::size(Activations))
      throw std::invalid_argument("activation is not an Activation");
    if (!std::isfinite(config.leakyrelu_alpha))
      throw std::invalid_argument("leakyrelu_alpha must be a finite number");
    options["activation"] = Activations[activation];
    options["leakyrelu_alpha"] = config.leakyrelu_alpha;
    if (config.bias)
      inputs.emplace_back("bias", &*config.bias);
    if (config.prelu_weights)
      inputs.emplace_back("prelu_weights", &*config.prelu_weights);
  }

  void run(llvm::ArrayRef<NamedOutput> outputs, const Execution &execution) {
    json::Array tensors;
    std::vector<FusecTensor> given;
    for (auto [tensor, input] : inputs) {
      requireData(tensor, *input);
      tensors.push_back(json::Object{{"name", tensor},
                                     {"type", fusec_type_name(input->type)},
                                     {"shape", input->shape}});
      given.push_back({input->type, std::ssize(input->shape),
                       input->shape.data(), input->data});
    }
    json::Value description = json::Object{{"operator", name},
                                           {"tensors", std::move(tensors)},
                                           {"options", std::move(options)},
                                           {"gradients", std::move(gradients)}};
    runCached(llvm::formatv("{0}", description), execution, given, outputs);
  }
};

void convolve(const char *name, const Conv2dConfig &config) {
  Call call{name, {{"x", &config.x}, {"filter", &config.filter}}};
  call.options = json::Object{
      {"strides", json::Array(config.strides)},
      {"dilations", json::Array(config.dilations)},
      {"padding", config.padding == Padding::Same ? "SAME" : "VALID"},
      {"data_format",
       config.data_format == DataFormat::NCHW ? "NCHW" : "NHWC"}};
  auto [top, bottom, left, right] = config.pads;
  if (config.padding == Padding::Explicit)
    call.options["padding"] = {json::Array{top, bottom},
                               json::Array{left, right}};
  else if (top || bottom || left || right)
    throw std::invalid_argument("pads is set, but padding is not Explicit");
  call.addEpilogue(config);
  call.run({{"y", config.y}}, config.execution);
}

} // namespace

void conv2d(const Conv2dConfig &config) { convolve("conv2d", config); }

void depthwise_conv2d(const Conv2dConfig &config) {
  convolve("depthwise_conv2d", config);
}

void matmul(const MatmulConfig &config) {
  Call call{"matmul", {{"a", &config.a}, {"b", &config.b}}};
  call.options = json::Object{{"transpose_a", config.transpose_a},
                              {"transpose_b", config.transpose_b}};
  call.addEpilogue(config);
  call.run({{"y", config.y}}, config.execution);
}

void prelu(const PreluConfig &config) {
  Call call{"prelu", {{"x", &config.x}, {"weights", &config.weights}}};
  call.run({{"y", config.y}}, config.execution);
}

void prelu_backward(const PreluBackwardConfig &config) {
  Call call{
      "prelu",
      {{"x", &config.x}, {"weights", &config.weights}, {"dy", &config.dy}}};
  json::Array seeds;
  seeds.push_back(json::Array{"y", "dy"});
  call.gradients.push_back(
      json::Object{{"seeds", std::move(seeds)}, {"inputs", {"x", "weights"}}});
  call.run({{"dx", config.dx}, {"dweights", config.dweights}},
           config.execution);
}

} // namespace fusec::ops
