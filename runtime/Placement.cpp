#include "Placement.h"

#include "DeviceName.h"
#include "Processor.h"

#include <span>

namespace fusec {
namespace {

/// The highest variant that the card can run, or null.
const FusecVariant *bestVariant(const FusecArtifact &artifact, int capability) {
  const FusecVariant *best = nullptr;
  int highest = 0;
  for (auto *variant : std::span(artifact.variants, artifact.variant_count)) {
    int needed = cuda::capabilityNeeded(*variant);
    if (needed > highest && needed <= capability) {
      best = variant;
      highest = needed;
    }
  }
  return best;
}

} // namespace

FusecStatus Placement::choose(const FusecModel &model, const char *request,
                              FusecError *error) {
  std::optional<DeviceName> wanted =
      DeviceName::parse(request ? request : "auto");
  if (!wanted)
    return Failure(error, FUSEC_BAD_ARGUMENT)
           << "the device is '" << request
           << "', but must be auto, cpu, cuda or cuda:N";
  bool automatic = wanted->kind == DeviceName::Auto;
  if (wanted->kind == DeviceName::Cpu || (automatic && !model.hasGpuCode)) {
    Failure(&reason, FUSEC_OK)
        << (automatic ? "the artifact has no code for cuda" : "as requested");
    return takeCpu(model, error);
  }

  FusecStatus status = takeGpu(model, wanted->card);
  if (status == FUSEC_OK)
    return Failure(&reason, FUSEC_OK)
           << (automatic ? "the artifact has code for it" : "as requested");
  // A card that is full or broken is an error even for "auto": speed should not
  // depend on what else happened to be running.
  view.fell_back = automatic && model.cpuVariant &&
                   (status == FUSEC_NO_DEVICE || status == FUSEC_INCOMPATIBLE);
  if (view.fell_back)
    return takeCpu(model, error);
  return Failure(error, status)
         << "cannot use " << device.message << ": " << reason.message
         << (automatic && !model.cpuVariant
                 ? "; and the artifact has no code for this CPU"
                 : "");
}

FusecStatus Placement::takeCpu(const FusecModel &model, FusecError *error) {
  variant = model.cpuVariant;
  if (!variant)
    return explainNoVariant(Failure(error, FUSEC_INCOMPATIBLE), *model.artifact,
                            "this CPU", hostProcessor());
  view = {"cpu", "CPU", variant->processor, reason.message, view.fell_back};
  return FUSEC_OK;
}

/// Describes a failure in `reason`.
FusecStatus Placement::takeGpu(const FusecModel &model, int64_t index) {
  Failure(&device, FUSEC_OK) << "cuda:" << index;
  if (!model.hasGpuCode)
    return Failure(&reason, FUSEC_INCOMPATIBLE)
           << "the artifact has no code for cuda; compile the model with "
              "--target cuda";
  cuda::Card card = {};
  if (FusecStatus failed = cuda::findCard(index, card, &reason))
    return failed;
  variant = bestVariant(*model.artifact, card.capability);
  if (!variant) {
    FusecError processor;
    Failure(&processor, FUSEC_OK) << "sm_" << card.capability;
    return explainNoVariant(Failure(&reason, FUSEC_INCOMPATIBLE)
                                << "the card is too old: ",
                            *model.artifact, card.name, processor.message);
  }
  if (FusecStatus failed =
          model.programs.findOrLoad(card, *variant, program, &reason))
    return failed;
  view = {device.message, program->card.name, variant->processor,
          reason.message};
  return FUSEC_OK;
}

} // namespace fusec
