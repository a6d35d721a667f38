#include "Blocks.h"

namespace fusec {

/// A variant asks only for an image's pixels. Its shape never depends on data.
int64_t Requests::withGaps(size_t block, int64_t bytes) const {
  const FusecOutput *output = outputOf(block);
  if (!output || !isImage(*run.artifact.outputs[block]))
    return bytes;
  return byteSize(output->tensor,
                  run.sizes.kernelPitch(run.inputs.size() + block));
}

bool Requests::fits(size_t block, size_t bytes) const {
  if (isState(block))
    return bytes <= run.state.bytesOf(block - run.outputs.size());
  const FusecOutput *output = outputOf(block);
  return !output || !output->buffer || bytes <= output->buffer_size;
}

FusecStatus Requests::status() const {
  if (run.supervisor.isCancelled())
    return FUSEC_CANCELLED;
  if (refusedBlock < 0 || isState(refusedBlock))
    return FUSEC_RUN_FAILED;
  return fits(refusedBlock, refusedBytes) ? FUSEC_NO_RESOURCES
                                          : FUSEC_BAD_ARGUMENT;
}

FusecStatus Requests::explain(Failure message, const char *problem) const {
  if (FusecStatus(message) == FUSEC_CANCELLED)
    return message << CancelMessage;
  if (refusedBlock < 0)
    return message << problem;
  if (isState(refusedBlock))
    return message
           << "state '"
           << run.artifact.states[refusedBlock - run.outputs.size()]->name
           << "' would outgrow its shape";
  if (!fits(refusedBlock, refusedBytes))
    return message << "output '" << run.artifact.outputs[refusedBlock]->name
                   << "' needs " << refusedBytes
                   << " bytes, but its buffer has "
                   << run.outputs[refusedBlock].buffer_size;
  message << problem << "; it needs ";
  if (refusedBytes >= 0)
    message << refusedBytes << " bytes";
  if (refusedBytes < 0 || refusedBytes > MaxBytes)
    message << (refusedBytes < 0 ? "" : ", ") << "more than the limit of 1 TiB";
  return message;
}

} // namespace fusec
