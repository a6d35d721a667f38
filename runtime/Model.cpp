#include "Model.h"

#include "Failure.h"
#include "Processor.h"

#include <cstring>
#include <string_view>

using namespace fusec;

namespace {

/// 0 for a format that this runtime does not know.
int64_t channelsOf(std::string_view format) {
  if (format == "gray")
    return 1;
  if (format == "rgb" || format == "bgr")
    return 3;
  return format == "rgba" || format == "bgra" ? 4 : 0;
}

/// Checks an artifact's descriptor and fills in a model from it.
class ModelBuilder {
public:
  /// `origin` starts each message.
  ModelBuilder(FusecModel &model, const char *origin, FusecError *error)
      : model(model), origin(origin), error(error) {}

  FusecStatus build(const FusecArtifact *artifact) {
    if (!artifact)
      return damaged("it has no descriptor");
    if (FusecStatus failed =
            checkFormatVersion(origin, artifact->format_version, error))
      return failed;
    if (!reaches(*artifact, artifact->variants))
      return damaged("its descriptor is too short");
    model.artifact = artifact;
    if (reaches(*artifact, artifact->states) && artifact->state_count &&
        (artifact->state_count < 0 || !artifact->states))
      return damaged("its list of states is missing");
    for (Tensors tensors :
         {inputsOf(*artifact), outputsOf(*artifact), statesOf(*artifact)})
      if (FusecStatus failed = checkTensors(tensors))
        return failed;
    if (std::ranges::any_of(statesOf(*artifact),
                            [](auto *info) { return isImage(*info); }))
      return damaged("a state is an image");
    if (FusecStatus failed = checkVariants())
      return failed;
    if (FusecStatus failed = resolveSymbols())
      return failed;
    return model.cpuVariant ? model.cpuWeights.init(*model.cpuVariant, error)
                            : FUSEC_OK;
  }

private:
  FusecStatus damaged(const char *reason) {
    return Failure(error, FUSEC_BAD_ARTIFACT)
           << origin << ": the artifact is damaged: " << reason;
  }

  FusecStatus checkTensors(Tensors tensors) {
    for (const FusecTensorInfo *info : tensors) {
      if (!reaches(*info, info->dim_names))
        return damaged("a tensor's descriptor is too short");
      if (!fusec_type_size(info->type))
        return Failure(error, FUSEC_INCOMPATIBLE)
               << origin << ": '" << info->name << "' has element type "
               << info->type << ", which needs a newer runtime";
      for (int64_t axis = 0; axis < info->rank; ++axis)
        if (info->dims[axis] < 0 && !info->dim_names[axis])
          return damaged("an axis has neither an extent nor a name");
      if (FusecStatus failed = isImage(*info) ? checkImage(*info) : FUSEC_OK)
        return failed;
    }
    return FUSEC_OK;
  }

  FusecStatus checkImage(const FusecTensorInfo &info) {
    int64_t channels = channelsOf(info.pixel_format);
    if (!channels)
      return Failure(error, FUSEC_INCOMPATIBLE)
             << origin << ": '" << info.name << "' has pixel format '"
             << info.pixel_format << "', which needs a newer runtime";
    if (info.type != FUSEC_UINT8 || info.rank != 4 || info.dims[3] != channels)
      return damaged("an image's type or shape does not fit its format");
    return FUSEC_OK;
  }

  FusecStatus checkVariants() {
    std::span variants(model.artifact->variants, model.artifact->variant_count);
    if (variants.empty())
      return damaged("it has no code");
    for (const FusecVariant *variant : variants) {
      if (!reaches(*variant, variant->weights) ||
          (cuda::capabilityNeeded(*variant) &&
           !reaches(*variant, variant->failures)))
        return damaged("a variant's descriptor is too short");
      if (int64_t blocks = blockCount(*variant);
          blocks && blocks < model.artifact->output_count +
                                 std::ssize(statesOf(*model.artifact)))
        return damaged("a variant has fewer blocks than outputs and states");
      if (cuda::capabilityNeeded(*variant))
        model.hasGpuCode = true;
      else if (!model.cpuVariant && hostSupports(variant->processor))
        model.cpuVariant = variant;
    }
    if (model.cpuVariant)
      model.cpuCode = os::segmentAround(
          reinterpret_cast<const void *>(model.cpuVariant->run));
    if (model.cpuVariant || model.hasGpuCode)
      return FUSEC_OK;
    return explainNoVariant(Failure(error, FUSEC_INCOMPATIBLE)
                                << origin << ": ",
                            *model.artifact, "this machine", hostProcessor());
  }

  FusecStatus resolveSymbols() {
    const FusecArtifact &artifact = *model.artifact;
    int64_t inputRank = totalRank(inputsOf(artifact));
    if (!model.axisSymbols.allocate(inputRank + totalRank(statesOf(artifact))))
      return outOfMemory(error);
    std::span symbols(artifact.symbols, artifact.symbol_count);
    int64_t *first = model.axisSymbols.data(), *next = first;
    model.stateSymbols = first + inputRank;
    for (Tensors tensors : {inputsOf(artifact), statesOf(artifact)})
      for (const FusecTensorInfo *info : tensors)
        for (int64_t axis = 0; axis < info->rank; ++axis) {
          if (info->dims[axis] >= 0) {
            *next++ = -1;
            continue;
          }
          auto symbol = std::ranges::find_if(symbols, [&](const char *name) {
            return std::strcmp(name, info->dim_names[axis]) == 0;
          });
          if (symbol == symbols.end())
            return damaged(next < model.stateSymbols
                               ? "an input's axis names an unknown symbol"
                               : "a state's axis names an unknown symbol");
          *next++ = symbol - symbols.begin();
        }
    for (int64_t symbol = 0; symbol < artifact.symbol_count; ++symbol)
      if (!std::count(first, first + inputRank, symbol))
        return damaged("a symbol belongs to no input");
    return FUSEC_OK;
  }

  FusecModel &model;
  const char *origin;
  FusecError *error;
};

/// Makes a model from whichever of `path` and `artifact` is given.
FusecStatus createModel(const char *path, const FusecArtifact *artifact,
                        FusecModel **result, FusecError *error) {
  if (result)
    *result = nullptr;
  if (!result || (!path && !artifact))
    return Failure(error, FUSEC_BAD_ARGUMENT)
           << "the artifact or the place for the model is NULL";
  Owned<FusecModel> model(create<FusecModel>());
  if (!model)
    return outOfMemory(error);
  if (path) {
    if (FusecStatus failed = model->file.open(path, error))
      return failed;
    artifact = model->file.artifact();
  }
  ModelBuilder builder(*model, path ? path : "linked-in model", error);
  if (FusecStatus failed = builder.build(artifact))
    return failed;
  *result = model.release();
  return FUSEC_OK;
}

} // namespace

FusecStatus fusec::explainNoVariant(Failure message,
                                    const FusecArtifact &artifact,
                                    const char *what, const char *processor) {
  message << "the artifact needs processor ";
  for (int64_t index = 0; index < artifact.variant_count; ++index)
    message << (index ? " or " : "") << artifact.variants[index]->processor;
  return message << ", but " << what << " is " << processor
                 << "; compile the model for " << what;
}

FusecStatus fusec_model_load(const char *path, FusecModel **model,
                             FusecError *error) {
  return createModel(path, nullptr, model, error);
}

FusecStatus fusec_model_from_artifact(const FusecArtifact *artifact,
                                      FusecModel **model, FusecError *error) {
  return createModel(nullptr, artifact, model, error);
}

const char *fusec_host_processor() { return hostProcessor(); }
int fusec_host_supports(const char *name) { return name && hostSupports(name); }

void fusec_model_free(FusecModel *model) { Destroy()(model); }

const FusecArtifact *fusec_model_artifact(const FusecModel *model) {
  return model->artifact;
}
