#include "Cache.h"

#include "Arguments.h"
#include "fusec/Ops/Call.h"
#include "fusec/Trial/Trial.h"
#include "runtime/DeviceName.h"

#include "llvm/ADT/ScopeExit.h"

#include <map>
#include <mutex>

namespace fusec::ops {
namespace {

/// Calls a function of the runtime, whose last argument takes its error.
template <typename Function, typename... Values>
void check(Function function, Values... values) {
  FusecError error;
  if (function(values..., &error) != FUSEC_OK)
    throw std::runtime_error(error.message);
}

/// What to compile for `device`: null for the CPU.
const Gpu *chooseGpu(StringRef device) {
  auto name = DeviceName::parse(device == "reference" ? "cpu" : device);
  if (!name)
    fail("device is '{0}', but must be auto, cpu, cuda, cuda:N or reference",
         device);
  if (name->kind == DeviceName::Cpu)
    return nullptr;
  int64_t capability = 0;
  FusecError error{"the card is too old"};
  if (fusec_cuda_capability(name->card, &capability, &error) == FUSEC_OK)
    for (const Gpu &gpu : Gpu::all())
      if (gpu.capability <= capability)
        return &gpu;
  if (name->kind == DeviceName::Auto)
    return nullptr;
  throw std::runtime_error("cannot use " + device.str() + ": " + error.message);
}

FusecModel *compileCall(const std::string &description, StringRef device) {
  const Cpu *host = Cpu::named(fusec_host_processor());
  CompileOptions options{.name = "operator_call",
                         .system = &System::usualFor(host->architecture)};
  if (const Gpu *gpu = chooseGpu(device))
    options.gpus = {gpu};
  // With auto, the driver may yet turn out unable to compile PTX.
  if (options.gpus.empty() || device == "auto")
    options.cpus = {host};
  if (device == "reference")
    options.pipeline.level = Optimization::Reference;
  bool isRefused = false;
  options.build = [&](MLIRContext &context) {
    auto module = buildCall(context, description);
    isRefused = !module;
    return module;
  };
  llvm::Expected<FusecModel *> model = compileAndLoad(options);
  if (model)
    return *model;
  if (isRefused)
    throw std::invalid_argument(toString(model.takeError()));
  throw std::runtime_error(toString(model.takeError()));
}

/// Nothing in it is ever freed, since a thread may still be running at exit.
class Cache {
public:
  struct Entry {
    FusecModel *model = nullptr;
    /// By number of threads. A run takes one and returns it.
    std::map<int64_t, std::vector<FusecContext *>> idle;
  };

  Entry &find(const std::string &description, const std::string &device) {
    std::unique_lock lock(mutex);
    if (auto found = entries.find({description, device});
        found != entries.end())
      return found->second;
    lock.unlock();
    // lld links one file at a time. Calls that are compiled go on meanwhile.
    std::lock_guard alone(compiling);
    FusecModel *model = entries.contains({description, device})
                            ? nullptr
                            : compileCall(description, device);
    lock.lock();
    return entries.try_emplace({description, device}, model).first->second;
  }

  FusecContext *take(Entry &entry, const std::string &device, int64_t threads) {
    std::lock_guard lock(mutex);
    if (std::vector<FusecContext *> &idle = entry.idle[threads];
        !idle.empty()) {
      FusecContext *context = idle.back();
      idle.pop_back();
      return context;
    }
    FusecPool *&pool = pools[threads];
    if (!pool)
      check(fusec_pool_create, threads, &pool);
    FusecContextOptions options = {
        .struct_size = sizeof options,
        .device = device == "reference" ? "cpu" : device.c_str(),
        .pool = pool};
    FusecContext *context = nullptr;
    check(fusec_context_create, entry.model, &options, &context);
    return context;
  }

  void giveBack(Entry &entry, int64_t threads, FusecContext *context) {
    std::lock_guard lock(mutex);
    entry.idle[threads].push_back(context);
  }

private:
  std::mutex mutex, compiling;
  std::map<std::pair<std::string, std::string>, Entry> entries;
  std::map<int64_t, FusecPool *> pools;
};

FusecOutput placeOf(const NamedOutput &output, const FusecTensorInfo &result) {
  const Output &tensor = output.tensor;
  Shape given(ArrayRef(tensor.shape)),
      shape(ArrayRef(result.dims, result.rank));
  if (given != shape || tensor.type != result.type)
    fail("{0} is {1} {2}, but must be {3} {4}", output.name,
         fusec_type_name(tensor.type), toString(given),
         fusec_type_name(result.type), toString(shape));
  requireData(output.name, tensor);
  return {tensor.data,
          size_t(product(shape).constant()) * fusec_type_size(result.type)};
}

} // namespace

void runCached(const std::string &description, const Execution &execution,
               ArrayRef<FusecTensor> inputs, ArrayRef<NamedOutput> outputs) {
  if (execution.threads < 0 || execution.threads > FUSEC_MAX_THREADS)
    fail("threads is {0}, but must be from 0 to {1}", execution.threads,
         FUSEC_MAX_THREADS);
  std::string device = execution.device;
  if (const char *preset = getenv("FUSEC_DEVICE"); device.empty())
    device = preset && *preset ? preset : "cpu";

  static Cache &cache = *new Cache;
  Cache::Entry &entry = cache.find(description, device);
  const FusecArtifact &artifact = *fusec_model_artifact(entry.model);
  SmallVector<FusecOutput, 2> places;
  for (auto [index, output] : llvm::enumerate(outputs))
    places.push_back(placeOf(output, *artifact.outputs[index]));
  FusecContext *context = cache.take(entry, device, execution.threads);
  llvm::scope_exit done(
      [&] { cache.giveBack(entry, execution.threads, context); });
  check(fusec_run, context, inputs.data(), inputs.size(), places.data(),
        places.size());
}

} // namespace fusec::ops
