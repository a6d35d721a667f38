#include "fusec/Trial/Trial.h"

#include "fusec/Driver/Files.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"

namespace fusec {

static llvm::Error toError(FusecStatus status, const FusecError &error) {
  return status ? llvm::createStringError(Twine(error.message))
                : llvm::Error::success();
}

llvm::Expected<FusecModel *> compileAndLoad(CompileOptions options) {
  std::string folder;
  if (llvm::Error error = createTemporaryFolder().moveInto(folder))
    return error;
  // A loaded library outlives its file.
  llvm::scope_exit cleanUp(
      [&] { std::ignore = llvm::sys::fs::remove_directories(folder); });
  options.folder = folder;
  options.isStatic = false;
  // Another system's kernels are this one's.
  options.system = &System::usualFor(options.system->triple().getArch());
  options.stage = Stage::Artifact;
  if (llvm::Error error = compile(options, llvm::nulls()).takeError())
    return error;
  FusecError error;
  FusecModel *model = nullptr;
  if (FusecStatus status = fusec_model_load(folder.c_str(), &model, &error))
    return toError(status, error);
  return model;
}

llvm::Expected<Trial> Trial::build(const CompileOptions &options,
                                   int64_t threads) {
  llvm::Expected<FusecModel *> model = compileAndLoad(options);
  if (!model)
    return model.takeError();
  Trial trial;
  trial.model.reset(*model);
  FusecError error;
  FusecContext *context = nullptr;
  FusecContextOptions settings{.struct_size = sizeof settings,
                               .threads = threads,
                               .device = options.gpus.empty() ? "cpu" : "cuda"};
  if (FusecStatus status =
          fusec_context_create(*model, &settings, &context, &error))
    return toError(status, error);
  trial.context.reset(context);
  return trial;
}

llvm::Error Trial::observe(FusecObserver observer, void *user) {
  FusecError error;
  return toError(fusec_context_observe(context.get(), observer, user, &error),
                 error);
}

llvm::Expected<std::vector<FusecOutput>>
Trial::run(ArrayRef<FusecTensor> inputs) {
  FusecError error;
  std::vector<FusecOutput> outputs(artifact().output_count);
  if (FusecStatus status = fusec_context_set_seed(context.get(), 0, &error))
    return toError(status, error);
  if (FusecStatus status =
          fusec_run(context.get(), inputs.data(), inputs.size(), outputs.data(),
                    outputs.size(), &error))
    return toError(status, error);
  return outputs;
}

bool runsHere(const Gpu &gpu) {
  int64_t has = 0;
  return fusec_cuda_capability(0, &has, nullptr) == FUSEC_OK &&
         has >= gpu.capability;
}

} // namespace fusec
