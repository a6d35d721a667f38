#include "CpuEngine.h"
#include "CudaEngine.h"
#include "Placement.h"

#include <cstring>

using namespace fusec;

/// Added to the seed for each run. It is odd, so no seed comes twice.
constexpr uint64_t SeedStep = 0xd1b54a32d192ed03;

struct FusecContext {
  FusecStatus init(const FusecModel &model, const FusecContextOptions &options,
                   FusecError *error) {
    artifact = model.artifact;
    if (FusecStatus failed = placement.choose(model, options.device, error))
      return failed;
    hasBlocks = blockCount(*placement.variant) > 0;
    int64_t threads = placement.program ? 1 : options.threads;
    for (Shapes &shapes : sizes)
      if (!shapes.init(model, *placement.variant, threads))
        return outOfMemory(error);
    if (!placement.program) {
      FusecStatus status = cpu.init(model, options, error);
      if (!status && !hasBlocks)
        reserveForSmallestShapes();
      return status;
    }
    gpu.reset(create<cuda::Engine>());
    return gpu ? gpu->init(*artifact, *placement.program, error)
               : outOfMemory(error);
  }

  /// Spares the first run its allocation, if it has every symbol at 1, as for a
  /// batch of one. That run reports any failure.
  void reserveForSmallestShapes() {
    size_t inputCount = artifact->input_count,
           outputCount = artifact->output_count;
    Array<FusecTensor> inputs;
    Array<FusecOutput> outputs;
    Array<int64_t> dims;
    size_t dimCount = 0;
    for (size_t index = 0; index < inputCount; ++index)
      dimCount += artifact->inputs[index]->rank;
    if (!inputs.allocate(inputCount) || !outputs.allocate(outputCount) ||
        !dims.allocate(dimCount))
      return;
    int64_t *next = dims.data();
    for (size_t index = 0; index < inputCount; ++index) {
      const FusecTensorInfo &info = *artifact->inputs[index];
      inputs[index] = {info.type, info.rank, next};
      for (int64_t axis = 0; axis < info.rank; ++axis)
        *next++ = info.dims[axis] < 0 ? 1 : info.dims[axis];
    }
    const Run run = {*artifact,
                     0,
                     sizes[0],
                     {inputs.data(), inputCount},
                     {outputs.data(), outputCount}};
    if (sizes[0].infer(run.inputs, run.outputs, /*takesBlocks=*/false,
                       nullptr) == FUSEC_OK)
      cpu.placeOutputs(run, nullptr);
  }

  FusecStatus infer(std::span<const FusecTensor> inputs,
                    std::span<FusecOutput> outputs, FusecError *error) {
    if (FusecStatus failed =
            sizes[SlotCount].infer(inputs, outputs, hasBlocks, error))
      return failed;
    sizes[SlotCount].markUnbounded(outputs);
    return FUSEC_OK;
  }

  FusecStatus workspaceSize(std::span<const FusecTensor> inputs,
                            std::span<FusecOutput> outputs, size_t *size,
                            FusecError *error) {
    if (!size)
      return Failure(error, FUSEC_BAD_ARGUMENT)
             << "the place for the size is NULL";
    if (FusecStatus failed = sizes[SlotCount].infer(
            inputs, outputs, /*takesBlocks=*/false, error))
      return failed;
    *size = CpuEngine::memoryNeeded(sizes[SlotCount], outputs);
    return FUSEC_OK;
  }

  FusecStatus setWorkspace(void *memory, size_t size, FusecError *error) {
    if (gpu && memory)
      return Failure(error, FUSEC_BAD_ARGUMENT)
             << "only the CPU can use your workspace, but the context is on "
             << placement.summary().device;
    if (pending)
      return Failure(error, FUSEC_BAD_ARGUMENT)
             << "a run is pending; call fusec_wait first";
    return cpu.borrow({static_cast<std::byte *>(memory), memory ? size : 0},
                      error);
  }

  FusecStatus start(std::span<const FusecTensor> inputs,
                    std::span<FusecOutput> outputs, void *stream,
                    FusecError *error) {
    if (pending == SlotCount)
      return Failure(error, FUSEC_BAD_ARGUMENT)
             << pending << " runs are pending; call fusec_wait first";
    // Runs that don't overlap all take slot 0, so no other needs memory.
    if (pending == 0)
      oldest = 0;
    size_t slot = (oldest + pending) % SlotCount;
    const Run run = {
        *artifact, slot,   sizes[slot], inputs,
        outputs,   stream, seed,        hasBlocks && !cpu.borrows()};
    Region perSlot[SlotCount];
    for (size_t index = 0; index < SlotCount; ++index)
      perSlot[index] = gpu ? gpu->hostMemory(index) : cpu.hostMemory(index);
    std::span<const Region> own = perSlot;
    if (!gpu && run.takesBlocks)
      own = cpu.blockMemory();

    if (FusecStatus failed =
            sizes[slot].infer(inputs, outputs, run.takesBlocks, error))
      return failed;
    if (FusecStatus failed = checkBuffers(run, own, error))
      return failed;
    // A run that fails counts too, since a GPU may learn of that only later.
    seed += SeedStep;
    FusecStatus status = gpu ? gpu->start(run, error) : cpu.execute(run, error);
    if (!status)
      ++pending;
    return status;
  }

  FusecStatus wait(FusecError *error) {
    if (pending == 0)
      return Failure(error, FUSEC_BAD_ARGUMENT) << "no run is pending";
    size_t slot = oldest;
    oldest = (oldest + 1) % SlotCount;
    --pending;
    return gpu ? gpu->finish(slot, error) : FUSEC_OK;
  }

  FusecStatus run(std::span<const FusecTensor> inputs,
                  std::span<FusecOutput> outputs, FusecError *error) {
    if (pending)
      return Failure(error, FUSEC_BAD_ARGUMENT)
             << "a run is pending; call fusec_wait first";
    FusecStatus failed = start(inputs, outputs, nullptr, error);
    return failed ? failed : wait(error);
  }

  FusecStatus observe(FusecObserver observer, void *user, FusecError *error) {
    if (gpu && observer)
      return Failure(error, FUSEC_BAD_ARGUMENT)
             << "only runs on the CPU can be observed, but the context is on "
             << placement.summary().device;
    return cpu.observe(observer, user, error);
  }

  CpuEngine cpu; ///< Idle if there is a `gpu`.
  Owned<cuda::Engine> gpu;
  Placement placement;
  const FusecArtifact *artifact = nullptr;
  Shapes sizes[SlotCount + 1]; ///< For each slot, and for `infer`.
  size_t oldest = 0, pending = 0;
  uint64_t seed = 0; ///< The next run's.
  bool hasBlocks = false;
  std::atomic<bool> busy = false;
};

namespace {

/// Checks the caller's options, and fills in the defaults.
FusecStatus readOptions(const FusecContextOptions *given,
                        FusecContextOptions &options, FusecError *error) {
  // An earlier header's options are shorter. A later one's may be longer, which
  // is fine while the fields that this runtime does not know keep their
  // defaults.
  constexpr int64_t Shortest = offsetof(FusecContextOptions, device);
  if (given) {
    if (given->struct_size < Shortest)
      return Failure(error, FUSEC_BAD_ARGUMENT)
             << "set the options' struct_size to sizeof(FusecContextOptions)";
    size_t known = std::min<size_t>(given->struct_size, sizeof options);
    const char *bytes = reinterpret_cast<const char *>(given);
    if (std::any_of(bytes + known, bytes + given->struct_size,
                    [](char byte) { return byte != 0; }))
      return Failure(error, FUSEC_BAD_ARGUMENT)
             << "the options set a field that needs a newer runtime";
    std::memcpy(&options, given, known);
  }
  return settleThreads(options, error);
}

/// Makes one call of the API, with the context to itself.
template <typename Body>
FusecStatus enter(FusecContext *context, std::span<const FusecTensor> inputs,
                  std::span<FusecOutput> outputs, FusecError *error,
                  Body body) {
  if (!context || (!inputs.empty() && !inputs.data()) ||
      (!outputs.empty() && !outputs.data()))
    return Failure(error, FUSEC_BAD_ARGUMENT)
           << "the context, the inputs or the outputs are NULL";
  if (context->busy.exchange(true, std::memory_order_acquire))
    return Failure(error, FUSEC_BAD_ARGUMENT)
           << "the context is in use; give each thread its own";
  FusecStatus status = body(inputs, outputs);
  context->busy.store(false, std::memory_order_release);
  return status;
}

} // namespace

FusecStatus fusec_context_create(const FusecModel *model,
                                 const FusecContextOptions *options,
                                 FusecContext **result, FusecError *error) {
  if (result)
    *result = nullptr;
  if (!model || !result)
    return Failure(error, FUSEC_BAD_ARGUMENT)
           << "the model or the place for the context is NULL";
  FusecContextOptions settings = {};
  if (FusecStatus failed = readOptions(options, settings, error))
    return failed;
  Owned<FusecContext> context(create<FusecContext>());
  if (!context)
    return outOfMemory(error);
  if (FusecStatus failed = context->init(*model, settings, error))
    return failed;
  *result = context.release();
  return FUSEC_OK;
}

void fusec_context_free(FusecContext *context) { Destroy()(context); }

int64_t fusec_context_threads(const FusecContext *context) {
  return context->cpu.threads();
}

const FusecPlacement *fusec_context_placement(const FusecContext *context) {
  return &context->placement.summary();
}

FusecStatus fusec_run(FusecContext *context, const FusecTensor *inputs,
                      size_t inputCount, FusecOutput *outputs,
                      size_t outputCount, FusecError *error) {
  return enter(context, {inputs, inputCount}, {outputs, outputCount}, error,
               [&](auto in, auto out) { return context->run(in, out, error); });
}

FusecStatus fusec_start(FusecContext *context, const FusecTensor *inputs,
                        size_t inputCount, FusecOutput *outputs,
                        size_t outputCount, void *stream, FusecError *error) {
  return enter(context, {inputs, inputCount}, {outputs, outputCount}, error,
               [&](auto in, auto out) {
                 return context->start(in, out, stream, error);
               });
}

FusecStatus fusec_wait(FusecContext *context, FusecError *error) {
  return enter(context, {}, {}, error,
               [&](auto, auto) { return context->wait(error); });
}

FusecStatus fusec_infer_outputs(FusecContext *context,
                                const FusecTensor *inputs, size_t inputCount,
                                FusecOutput *outputs, size_t outputCount,
                                FusecError *error) {
  return enter(
      context, {inputs, inputCount}, {outputs, outputCount}, error,
      [&](auto in, auto out) { return context->infer(in, out, error); });
}

FusecStatus fusec_workspace_size(FusecContext *context,
                                 const FusecTensor *inputs, size_t inputCount,
                                 FusecOutput *outputs, size_t outputCount,
                                 size_t *size, FusecError *error) {
  return enter(context, {inputs, inputCount}, {outputs, outputCount}, error,
               [&](auto in, auto out) {
                 return context->workspaceSize(in, out, size, error);
               });
}

FusecStatus fusec_context_set_workspace(FusecContext *context, void *memory,
                                        size_t size, FusecError *error) {
  return enter(context, {}, {}, error, [&](auto, auto) {
    return context->setWorkspace(memory, size, error);
  });
}

FusecStatus fusec_context_set_seed(FusecContext *context, uint64_t seed,
                                   FusecError *error) {
  return enter(context, {}, {}, error, [&](auto, auto) {
    context->seed = seed;
    return FUSEC_OK;
  });
}

FusecStatus fusec_context_observe(FusecContext *context, FusecObserver observer,
                                  void *user, FusecError *error) {
  return enter(context, {}, {}, error, [&](auto, auto) {
    return context->observe(observer, user, error);
  });
}
