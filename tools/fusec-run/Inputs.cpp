#include "Inputs.h"

#include "fusec/runtime.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <filesystem>
#include <random>

namespace fusec {
namespace {

using TensorList = std::span<const FusecTensorInfo *const>;

std::string listNames(TensorList inputs) {
  std::string text;
  for (const FusecTensorInfo *info : inputs)
    text += (text.empty() ? "'" : ", '") + std::string(info->name) + "'";
  return text.empty() ? "no inputs" : text;
}

[[noreturn]] void unknownInput(const std::string &name, TensorList inputs) {
  throw std::runtime_error("the model has no input '" + name + "'; it takes " +
                           listNames(inputs));
}

/// Each input's file, or nothing. Unnamed files go to the inputs that are left.
std::vector<std::optional<std::string>>
assignFiles(TensorList inputs, const std::vector<std::string> &arguments) {
  std::vector<std::optional<std::string>> files(inputs.size());
  std::vector<std::string> unnamed;
  for (const std::string &argument : arguments) {
    // Both a name and a path may contain '='.
    auto named = std::ranges::find_if(inputs, [&](const FusecTensorInfo *info) {
      return argument.starts_with(std::string(info->name) + '=');
    });
    if (named != inputs.end()) {
      std::string name = (*named)->name;
      std::optional<std::string> &file = files[named - inputs.begin()];
      if (file)
        throw std::runtime_error("input '" + name + "' is given twice");
      file = argument.substr(name.size() + 1);
      continue;
    }
    size_t equals = argument.find('=');
    if (equals != std::string::npos &&
        !std::filesystem::exists(toPath(argument)))
      unknownInput(argument.substr(0, equals), inputs);
    unnamed.push_back(argument);
  }
  for (const std::string &path : unnamed) {
    auto free = std::ranges::find_if(files, [](auto &file) { return !file; });
    if (free == files.end())
      throw std::runtime_error("too many inputs: the model takes " +
                               listNames(inputs));
    *free = path;
  }
  return files;
}

HostArray readInput(const FusecTensorInfo &info, const std::string &path) {
  std::string error;
  std::optional<HostArray> array = readNpy(path, error);
  if (!array)
    throw std::runtime_error(error);
  if (std::string wanted = fusec_type_name(info.type); array->type != info.type)
    throw std::runtime_error(path + " holds " + fusec_type_name(array->type) +
                             ", but input '" + info.name + "' is " + wanted +
                             "\n  help: convert the array with .astype('" +
                             wanted + "') before saving it");
  return std::move(*array);
}

/// The declared shape, with the values that other inputs gave its symbols.
std::vector<int64_t>
impliedShape(const FusecTensorInfo &info,
             const std::map<std::string, int64_t> &symbols) {
  std::vector<int64_t> shape(info.dims, info.dims + info.rank);
  std::string pattern;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] < 0 && symbols.contains(info.dim_names[axis]))
      shape[axis] = symbols.at(info.dim_names[axis]);
    pattern += axis ? "x" : "";
    pattern += shape[axis] < 0 ? "<" + std::string(info.dim_names[axis]) + ">"
                               : std::to_string(shape[axis]);
  }
  if (std::ranges::any_of(shape, [](int64_t extent) { return extent < 0; }))
    throw std::runtime_error("input '" + std::string(info.name) +
                             "' has symbolic axes; pass --shape " + info.name +
                             "=" + pattern);
  return shape;
}

/// Only for zero and for values in float16's normal range.
uint16_t truncateToFloat16(float value) {
  auto bits = std::bit_cast<uint32_t>(value);
  uint32_t magnitude = (bits & 0x7fffffff) >> 13, rebias = (127 - 15) << 10;
  return value == 0 ? 0 : (bits >> 16 & 0x8000) | (magnitude - rebias);
}

/// The bits of one element.
uint64_t randomElement(FusecType type, std::mt19937 &generator) {
  // Multiples of 2^-14, so that none is subnormal in any type.
  float value = static_cast<float>(generator() >> 17) * 0x1p-14F - 1;
  switch (type) {
  case FUSEC_FLOAT64:
    return std::bit_cast<uint64_t>(static_cast<double>(value));
  case FUSEC_FLOAT32:
    return std::bit_cast<uint32_t>(value);
  case FUSEC_BFLOAT16:
    return std::bit_cast<uint32_t>(value) >> 16;
  case FUSEC_FLOAT16:
    return truncateToFloat16(value);
  default:
    return value < 0 ? 0 : 1;
  }
}

} // namespace

std::vector<HostArray> gatherInputs(const FusecArtifact &artifact,
                                    const RunOptions &options) {
  TensorList inputs(artifact.inputs, artifact.input_count);
  for (const auto &entry : options.shapes)
    if (std::ranges::find(inputs, entry.first, &FusecTensorInfo::name) ==
        inputs.end())
      unknownInput(entry.first, inputs);

  auto files = assignFiles(inputs, options.inputs);
  std::vector<HostArray> arrays(inputs.size());
  std::vector<size_t> unshaped;
  std::map<std::string, int64_t> symbols;
  for (size_t index = 0; index < inputs.size(); ++index) {
    const FusecTensorInfo &info = *inputs[index];
    const std::string name = info.name;
    const std::optional<std::string> &file = files[index];
    HostArray &array = arrays[index];
    array.type = static_cast<FusecType>(info.type);
    if (file && options.shapes.contains(name))
      throw UsageError("input '" + name + "' has both a file and --shape");
    if (file)
      array = readInput(info, *file);
    else if (!options.drawsInputs())
      throw std::runtime_error(
          "input '" + name +
          "' is missing; pass it with -i, or --bench for random data");
    else if (options.shapes.contains(name))
      array.shape = options.shapes.at(name);
    else
      unshaped.push_back(index);
    for (int64_t axis = 0;
         axis < std::min<int64_t>(info.rank, std::ssize(array.shape)); ++axis)
      if (info.dims[axis] < 0)
        symbols.emplace(info.dim_names[axis], array.shape[axis]);
  }
  for (size_t index : unshaped)
    arrays[index].shape = impliedShape(*inputs[index], symbols);
  return arrays;
}

void fillRandomly(std::span<HostArray> arrays) {
  std::mt19937 generator; // NOLINT(bugprone-random-generator-seed)
  for (HostArray &array : arrays) {
    if (!array.data.empty())
      continue;
    size_t size = fusec_type_size(array.type), bytes = size;
    for (int64_t extent : array.shape)
      bytes *= extent;
    array.data.resize(bytes);
    for (size_t at = 0; at < bytes; at += size) {
      uint64_t bits = randomElement(array.type, generator);
      std::memcpy(&array.data[at], &bits, size);
    }
  }
}

} // namespace fusec
