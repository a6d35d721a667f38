#ifndef FUSEC_RUNTIME_SHAPES_H
#define FUSEC_RUNTIME_SHAPES_H

#include "Model.h"

#include <span>

namespace fusec {

/// All sizes of one run, worked out from the shapes of its inputs.
class Shapes {
public:
  /// Comes first, and does all of the allocation.
  [[nodiscard]] bool init(const FusecModel &model, const FusecVariant &variant,
                          int64_t threads);

  /// Checks the inputs against the model, and describes the outputs.
  FusecStatus infer(std::span<const FusecTensor> inputs,
                    std::span<FusecOutput> outputs, FusecError *error);

  /// Takes in the extents that a run has written to `extents()`.
  static void settle(std::span<FusecOutput> outputs);

  int64_t *extents() const { return outputDims.data(); }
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
  FusecStatus prepare(std::span<const FusecTensor> inputs,
                      std::span<FusecOutput> outputs, FusecError *error);

  const FusecModel *model = nullptr;
  const FusecVariant *variant = nullptr;
  int64_t threads = 1;
  Array<int64_t> symbolValues;
  Array<size_t> symbolSources; ///< The input that gave each symbol its value.
  Array<int64_t> inputSizes;
  Array<int64_t> outputDims;
  int64_t workspaceSize = 0;
};

} // namespace fusec

#endif // FUSEC_RUNTIME_SHAPES_H
