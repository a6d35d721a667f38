// A model that is compiled only to be run by the compiler itself.
#pragma once

#include "fusec/Driver/Compile.h"
#include "fusec/runtime.h"

namespace fusec {

/// No file is left behind. The caller frees the model.
llvm::Expected<FusecModel *> compileAndLoad(CompileOptions options);

class Trial {
public:
  /// `options` has one variant. `threads` is as in FusecContextOptions.
  static llvm::Expected<Trial> build(const CompileOptions &options,
                                     int64_t threads);

  const FusecArtifact &artifact() const {
    return *fusec_model_artifact(model.get());
  }
  llvm::Error observe(FusecObserver observer, void *user);
  /// The outputs last until the next run. Each run draws the random numbers of
  /// seed 0, as the interpreter does.
  llvm::Expected<std::vector<FusecOutput>> run(ArrayRef<FusecTensor> inputs);

private:
  std::unique_ptr<FusecModel, decltype(&fusec_model_free)> model{
      nullptr, fusec_model_free};
  std::unique_ptr<FusecContext, decltype(&fusec_context_free)> context{
      nullptr, fusec_context_free};
};

// Whether this machine can run code for that processor.
inline bool runsHere(const Cpu &cpu) {
  return fusec_host_supports(cpu.name.str().c_str());
}
bool runsHere(const Gpu &gpu);

} // namespace fusec
