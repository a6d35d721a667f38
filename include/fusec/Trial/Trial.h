// A model that is compiled only to be run by the compiler itself.
#pragma once

#include "fusec/Driver/Compile.h"
#include "fusec/runtime.h"

namespace fusec {

class Trial {
public:
  /// `options` has one variant. No file is left behind. `threads` is as in
  /// FusecContextOptions.
  static llvm::Expected<Trial> build(CompileOptions options, int64_t threads);

  const FusecArtifact &artifact() const {
    return *fusec_model_artifact(model.get());
  }
  llvm::Error observe(FusecObserver observer, void *user);
  /// The outputs last until the next run.
  llvm::Expected<std::vector<FusecOutput>> run(ArrayRef<FusecTensor> inputs);

private:
  std::unique_ptr<FusecModel, decltype(&fusec_model_free)> model{
      nullptr, fusec_model_free};
  std::unique_ptr<FusecContext, decltype(&fusec_context_free)> context{
      nullptr, fusec_context_free};
};

// Whether this machine can run code for that processor.
bool runsHere(const Cpu &cpu);
bool runsHere(const Gpu &gpu);

} // namespace fusec
