#include "Model.h"

#include "Failure.h"
#include "Processor.h"

#include <cstring>

using namespace fusec;

namespace {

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
    if (FusecStatus failed =
            checkTensors(artifact->inputs, artifact->input_count))
      return failed;
    if (FusecStatus failed =
            checkTensors(artifact->outputs, artifact->output_count))
      return failed;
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

  FusecStatus checkTensors(const FusecTensorInfo *const *tensors,
                           int64_t count) {
    for (const FusecTensorInfo *info : std::span(tensors, count)) {
      if (!reaches(*info, info->dim_names))
        return damaged("a tensor's descriptor is too short");
      if (!fusec_type_size(info->type))
        return Failure(error, FUSEC_INCOMPATIBLE)
               << origin << ": '" << info->name << "' has element type "
               << info->type << ", which needs a newer runtime";
      for (int64_t axis = 0; axis < info->rank; ++axis)
        if (info->dims[axis] < 0 && !info->dim_names[axis])
          return damaged("an axis has neither an extent nor a name");
    }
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
    if (!model.axisSymbols.allocate(
            totalRank(artifact.inputs, artifact.input_count)))
      return outOfMemory(error);
    std::span symbols(artifact.symbols, artifact.symbol_count);
    int64_t *next = model.axisSymbols.data();
    for (const auto *info : std::span(artifact.inputs, artifact.input_count))
      for (int64_t axis = 0; axis < info->rank; ++axis) {
        if (info->dims[axis] >= 0) {
          *next++ = -1;
          continue;
        }
        auto symbol = std::ranges::find_if(symbols, [&](const char *name) {
          return std::strcmp(name, info->dim_names[axis]) == 0;
        });
        if (symbol == symbols.end())
          return damaged("an input's axis names an unknown symbol");
        *next++ = symbol - symbols.begin();
      }
    for (int64_t symbol = 0; symbol < artifact.symbol_count; ++symbol)
      if (std::find(model.axisSymbols.data(), next, symbol) == next)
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
