#include "Run.h"

namespace fusec {
namespace {

FusecStatus checkRegion(const char *role, const FusecTensorInfo &info,
                        Region bytes, std::span<const Region> own,
                        FusecError *error) {
  const char *problem = nullptr;
  if (!bytes.size)
    return FUSEC_OK;
  if (!bytes.data)
    problem = "has NULL data";
  else if (bytes.begin() % fusec_type_size(info.type))
    problem = "is not aligned for its elements";
  else if (std::ranges::any_of(
               own, [&](Region held) { return held.overlaps(bytes); }))
    problem = "lies in the context's memory, which this run overwrites; "
              "to feed an output back, give it a buffer of your own";
  else
    return FUSEC_OK;
  return Failure(error, FUSEC_BAD_ARGUMENT)
         << role << " '" << info.name << "' " << problem;
}

} // namespace

Region Run::input(size_t index) const {
  return sizes.regionOf(index, inputs[index], inputs[index].data,
                        sizes.inputBytes(index));
}

Region Run::room(size_t index) const {
  const FusecOutput &output = outputs[index];
  if (!output.buffer)
    return {};
  return sizes.regionOf(inputs.size() + index, output.tensor, output.buffer,
                        std::min(output.size, output.buffer_size));
}

void Run::locateStates(std::byte *copy, void **addresses) const {
  for (size_t index = 0; index < stateCount(); ++index)
    addresses[index] = copy + state.offsetOf(index);
}

FusecStatus checkBuffers(const Run &run, std::span<const Region> own,
                         FusecError *error) {
  const FusecArtifact &artifact = run.artifact;
  const auto &inputs = run.inputs;
  const auto &outputs = run.outputs;
  for (size_t index = 0; index < inputs.size(); ++index)
    if (FusecStatus failed = checkRegion("input", *artifact.inputs[index],
                                         run.input(index), own, error))
      return failed;
  for (size_t index = 0; index < outputs.size(); ++index) {
    const FusecTensorInfo &info = *artifact.outputs[index];
    const FusecOutput &output = outputs[index];
    Region bytes = run.room(index);
    auto refuse = [&] {
      return Failure(error, FUSEC_BAD_ARGUMENT)
             << "output '" << info.name << "' ";
    };
    // With blocks, only an image's size is known before the run.
    if ((!run.takesBlocks || isImage(info)) && output.buffer &&
        output.size > output.buffer_size)
      return refuse() << "is " << output.tensor << " and needs " << output.size
                      << " bytes, but its buffer has " << output.buffer_size;
    if (FusecStatus failed = checkRegion("output", info, bytes, own, error))
      return failed;
    for (size_t other = 0; other < inputs.size(); ++other)
      if (bytes.overlaps(run.input(other)))
        return refuse() << "overlaps input '" << artifact.inputs[other]->name
                        << "'";
    for (size_t other = 0; other < index; ++other)
      if (bytes.overlaps(run.room(other)))
        return refuse() << "overlaps output '" << artifact.outputs[other]->name
                        << "'";
  }
  return FUSEC_OK;
}

} // namespace fusec
