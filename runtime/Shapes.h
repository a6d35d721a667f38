#ifndef FUSEC_RUNTIME_SHAPES_H
#define FUSEC_RUNTIME_SHAPES_H

#include "Model.h"
#include "Region.h"

#include <span>

namespace fusec {

/// The limit on a tensor, the workspace and a block, 1 TiB. It leaves the
/// artifact's size arithmetic a factor of 2^23 before that overflows.
constexpr int64_t MaxBytes = int64_t{1} << 40;

/// From the tensor's first byte to the end of its last, or -1 if that is
/// absurd. Only an image has a `pitch`.
int64_t byteSize(const FusecTensor &tensor, int64_t pitch = 0);

/// Whether it has the type, the rank and the fixed extents.
bool matches(const FusecTensor &tensor, const FusecTensorInfo &info);

/// All sizes of one run, worked out from the shapes of its inputs.
class Shapes {
public:
  /// Comes first, and does all of the allocation. `pitches` are the context's,
  /// for each port.
  [[nodiscard]] bool init(const FusecModel &model, const FusecVariant &variant,
                          int64_t threads, const int64_t *pitches);

  /// Checks the inputs against the model, and describes the outputs. A size
  /// with no bound within the limit is refused, unless the run `takesBlocks`:
  /// such an output's `size` is then SIZE_MAX.
  FusecStatus infer(std::span<const FusecTensor> inputs,
                    std::span<FusecOutput> outputs, bool takesBlocks,
                    FusecError *error);

  /// Describes those outputs as fusec_infer_outputs does.
  void markUnbounded(std::span<FusecOutput> outputs);

  /// Takes in the extents that a run has written to `extents()`.
  void settle(std::span<FusecOutput> outputs) const;

  /// The first `size` bytes of a port's `tensor`, if it lay at `data`.
  Region regionOf(size_t port, const FusecTensor &tensor, const void *data,
                  size_t size) const;
  /// The pitch that the kernels see. A device that copies an image may change
  /// it.
  int64_t &kernelPitch(size_t port) const;

  int64_t *extents() const { return outputDims.data(); }
  /// With the pitches after them.
  const int64_t *symbols() const { return symbolValues.data(); }
  size_t inputBytes(size_t input) const { return inputSizes[input]; }
  size_t workspaceBytes() const { return workspaceSize; }

private:
  FusecStatus checkCounts(size_t inputs, size_t outputs,
                          FusecError *error) const;
  FusecStatus checkInput(size_t index, const FusecTensor &input,
                         FusecError *error);
  FusecStatus bindSymbols(std::span<const FusecTensor> inputs,
                          FusecError *error);
  FusecStatus explainConflict(size_t index, int64_t axis, int64_t extent,
                              int64_t symbol, FusecError *error) const;
  FusecStatus prepare(std::span<const FusecTensor> inputs,
                      std::span<FusecOutput> outputs, bool takesBlocks,
                      FusecError *error);
  FusecStatus bindPitches(std::span<const FusecTensor> inputs,
                          std::span<FusecOutput> outputs, FusecError *error);

  const FusecModel *model = nullptr;
  const FusecVariant *variant = nullptr;
  int64_t threads = 1;
  const int64_t *pitches = nullptr;
  Array<int64_t> symbolValues;
  Array<size_t> symbolSources; ///< The input that gave each symbol its value.
  Array<int64_t> inputSizes;
  Array<int64_t> outputDims;
  int64_t workspaceSize = 0;
};

} // namespace fusec

#endif // FUSEC_RUNTIME_SHAPES_H
