#include "Shapes.h"

#include "Failure.h"
#include "Processor.h"

namespace fusec {
namespace {

constexpr const char *HowToBound =
    "; bound each size that depends on data with --dim NAME=LOW..HIGH, under "
    "the name that the compiler's summary prints";

int64_t rowBytes(const FusecTensor &image) {
  return image.dims[2] * image.dims[3];
}

} // namespace

// An empty axis does not excuse the others, since strides multiply them without
// it.
int64_t byteSize(const FusecTensor &tensor, int64_t pitch) {
  auto bytes = static_cast<int64_t>(fusec_type_size(tensor.type));
  bool empty = false;
  for (int64_t extent : std::span(tensor.dims, tensor.rank)) {
    if (extent == 0)
      empty = true;
    else if (extent < 0 || extent > MaxBytes / bytes)
      return -1;
    else
      bytes *= extent;
  }
  if (empty || !pitch)
    return empty ? 0 : bytes;
  int64_t row = rowBytes(tensor), gaps = bytes / row - 1;
  return gaps > (MaxBytes - row) / pitch ? -1 : gaps * pitch + row;
}

bool matches(const FusecTensor &tensor, const FusecTensorInfo &info) {
  if (tensor.type != info.type || tensor.rank != info.rank)
    return false;
  for (int64_t axis = 0; axis < info.rank; ++axis)
    if (info.dims[axis] >= 0 && tensor.dims[axis] != info.dims[axis])
      return false;
  return true;
}

bool Shapes::init(const FusecModel &model, const FusecVariant &variant,
                  int64_t threads, const int64_t *pitches) {
  this->pitches = pitches;
  this->variant = &variant;
  this->model = &model;
  this->threads = threads;
  const FusecArtifact &artifact = *model.artifact;
  return symbolValues.allocate(symbolsAndPitches(artifact)) &&
         symbolSources.allocate(artifact.symbol_count) &&
         inputSizes.allocate(artifact.input_count) &&
         outputDims.allocate(totalRank(outputsOf(artifact)) +
                             totalRank(statesOf(artifact)));
}

FusecStatus Shapes::infer(std::span<const FusecTensor> inputs,
                          std::span<FusecOutput> outputs, bool takesBlocks,
                          FusecError *error) {
  if (FusecStatus failed = checkCounts(inputs.size(), outputs.size(), error))
    return failed;
  for (size_t index = 0; index < inputs.size(); ++index)
    if (FusecStatus failed = checkInput(index, inputs[index], error))
      return failed;
  if (FusecStatus failed = bindSymbols(inputs, error))
    return failed;
  if (FusecStatus failed = prepare(inputs, outputs, takesBlocks, error))
    return failed;
  return bindPitches(inputs, outputs, error);
}

void Shapes::markUnbounded(std::span<FusecOutput> outputs) {
  int64_t *dims = outputDims.data();
  for (size_t index = 0; index < outputs.size(); ++index) {
    const FusecTensorInfo &info = *model->artifact->outputs[index];
    if (outputs[index].size == SIZE_MAX) {
      outputs[index].size = 0;
      // A bound that no buffer can meet is as good as none.
      if (!std::count(dims, dims + info.rank, -1))
        std::copy_n(info.dims, info.rank, dims);
    }
    dims += info.rank;
  }
}

void Shapes::settle(std::span<FusecOutput> outputs) const {
  const int64_t *pitch = pitches + model->artifact->input_count;
  for (FusecOutput &output : outputs)
    output.size = byteSize(output.tensor, *pitch++);
}

Region Shapes::regionOf(size_t port, const FusecTensor &tensor,
                        const void *data, size_t size) const {
  if (!pitches[port] || pitches[port] == rowBytes(tensor))
    return {data, size};
  return {data, size, static_cast<size_t>(rowBytes(tensor)),
          static_cast<size_t>(pitches[port])};
}

int64_t &Shapes::kernelPitch(size_t port) const {
  const FusecArtifact &artifact = *model->artifact;
  return symbolValues[artifact.symbol_count + imagesBefore(artifact, port)];
}

FusecStatus Shapes::checkCounts(size_t inputs, size_t outputs,
                                FusecError *error) const {
  auto check = [&](const char *noun, const FusecTensorInfo *const *tensors,
                   int64_t count, size_t given,
                   FusecStatus status) -> FusecStatus {
    if (given == static_cast<size_t>(count))
      return FUSEC_OK;
    Failure message(error, status);
    message << "the model has " << count << noun << (count == 1 ? "" : "s")
            << ", but the call has " << given;
    for (int64_t index = 0; index < count; ++index)
      message << (index ? ", '" : "; expected '") << tensors[index]->name
              << "'";
    return message;
  };
  const FusecArtifact &artifact = *model->artifact;
  if (FusecStatus failed = check(" input", artifact.inputs,
                                 artifact.input_count, inputs, FUSEC_BAD_INPUT))
    return failed;
  return check(" output", artifact.outputs, artifact.output_count, outputs,
               FUSEC_BAD_ARGUMENT);
}

FusecStatus Shapes::checkInput(size_t index, const FusecTensor &input,
                               FusecError *error) {
  const FusecTensorInfo &info = *model->artifact->inputs[index];
  if (input.rank < 0 || (input.rank > 0 && !input.dims))
    return Failure(error, FUSEC_BAD_ARGUMENT)
           << "input '" << info.name << "' has a negative rank or NULL dims";
  if (!matches(input, info))
    return Failure(error, FUSEC_BAD_INPUT)
           << "input '" << info.name << "' is " << input
           << ", but the model takes " << info;
  inputSizes[index] = byteSize(input, pitches[index]);
  if (inputSizes[index] < 0)
    return Failure(error, FUSEC_BAD_INPUT)
           << "input '" << info.name << "' is " << input
           << ", whose size is negative or over the limit of 1 TiB";
  return FUSEC_OK;
}

FusecStatus Shapes::bindSymbols(std::span<const FusecTensor> inputs,
                                FusecError *error) {
  const FusecArtifact &artifact = *model->artifact;
  std::fill_n(symbolValues.data(), artifact.symbol_count, -1);
  const int64_t *nextAxis = model->axisSymbols.data();
  for (size_t index = 0; index < inputs.size(); ++index)
    for (int64_t axis = 0; axis < inputs[index].rank; ++axis) {
      int64_t extent = inputs[index].dims[axis], symbol = *nextAxis++;
      if (symbol < 0 || symbolValues[symbol] == extent)
        continue;
      if (symbolValues[symbol] >= 0)
        return explainConflict(index, axis, extent, symbol, error);
      symbolValues[symbol] = extent;
      symbolSources[symbol] = index;
    }
  return FUSEC_OK;
}

/// Models often put one name on axes that need not agree.
FusecStatus Shapes::explainConflict(size_t index, int64_t axis, int64_t extent,
                                    int64_t symbol, FusecError *error) const {
  const FusecArtifact &artifact = *model->artifact;
  const FusecTensorInfo &info = *artifact.inputs[index];
  Failure message(error, FUSEC_BAD_INPUT);
  message << "dimension '" << artifact.symbols[symbol] << "' is "
          << symbolValues[symbol] << " in input '"
          << artifact.inputs[symbolSources[symbol]]->name << "', but "
          << extent;
  if (symbolSources[symbol] == index)
    message << " on its axis " << axis;
  else
    message << " in input '" << info.name << "'";
  message << "; if they may differ, compile with --shape " << info.name;
  for (int64_t each = 0; each < info.rank; ++each) {
    message << (each ? "," : "=");
    if (info.dims[each] >= 0)
      message << info.dims[each];
    else
      message << info.dim_names[each];
    // Each renaming adds a symbol, so the next hint has another name.
    if (each == axis)
      message << "_" << artifact.symbol_count + 1;
  }
  return message;
}

FusecStatus Shapes::prepare(std::span<const FusecTensor> inputs,
                            std::span<FusecOutput> outputs, bool takesBlocks,
                            FusecError *error) {
  const FusecArtifact &artifact = *model->artifact;
  auto withInputs = [&](Failure message) -> FusecStatus {
    for (size_t index = 0; index < inputs.size(); ++index)
      message << (index ? ", '" : "; input '") << artifact.inputs[index]->name
              << "' is " << inputs[index];
    return message;
  };

  auto tooLarge = [&](Failure message) {
    message << "over the limit of 1 TiB";
    return withInputs(blockCount(*variant) ? message << HowToBound : message);
  };
  auto unbounded = [&] {
    return Failure(error, FUSEC_BAD_ARGUMENT)
           << "a workspace of yours can't hold a size that has no bound"
           << HowToBound;
  };

  // An extent may be a rounded product, which the kernels compute again.
  FloatMode mode;
  if (const char *refusal = variant->prepare(symbolValues.data(), threads,
                                             outputDims.data(), &workspaceSize))
    return withInputs(Failure(error, FUSEC_BAD_INPUT) << refusal);
  const int64_t *dims = outputDims.data();
  for (size_t index = 0; index < outputs.size(); ++index) {
    const FusecTensorInfo &info = *artifact.outputs[index];
    FusecTensor tensor = {info.type, info.rank, dims, nullptr};
    int64_t bytes = byteSize(tensor, pitches[inputs.size() + index]);
    if (bytes < 0 && !takesBlocks) {
      if (blockCount(*variant) && std::count(dims, dims + info.rank, -1))
        return unbounded() << "; output '" << info.name << "' is " << info;
      return tooLarge(Failure(error, FUSEC_BAD_INPUT)
                      << "output '" << info.name << "' would be " << tensor
                      << ", ");
    }
    outputs[index].tensor = tensor;
    outputs[index].size = bytes;
    dims += info.rank;
  }
  if (takesBlocks)
    workspaceSize = 0;
  if (workspaceSize < 0 && blockCount(*variant))
    return unbounded();
  if (workspaceSize < 0 || workspaceSize > MaxBytes)
    return tooLarge(Failure(error, FUSEC_BAD_INPUT)
                    << "the workspace would be ");
  return FUSEC_OK;
}

FusecStatus Shapes::bindPitches(std::span<const FusecTensor> inputs,
                                std::span<FusecOutput> outputs,
                                FusecError *error) {
  const FusecArtifact &artifact = *model->artifact;
  int64_t *next = symbolValues.data() + artifact.symbol_count;
  for (size_t port = 0; port < portCount(artifact); ++port) {
    const FusecTensorInfo &info = portOf(artifact, port);
    if (!isImage(info))
      continue;
    bool isInput = port < inputs.size();
    const FusecTensor &image =
        isInput ? inputs[port] : outputs[port - inputs.size()].tensor;
    int64_t pitch = pitches[port], row = rowBytes(image);
    if (pitch && pitch < row)
      return Failure(error, FUSEC_BAD_ARGUMENT)
             << (isInput ? "input '" : "output '") << info.name << "' is "
             << image << ", with rows of " << row << " bytes, but its pitch is "
             << pitch;
    *next++ = pitch ? pitch : row;
  }
  return FUSEC_OK;
}

} // namespace fusec
