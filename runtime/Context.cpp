#include "CpuEngine.h"
#include "CudaEngine.h"
#include "Placement.h"
#include "system/MayHaveCuda.h"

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
    if (!pitches.allocate(portCount(*artifact)) ||
        !state.init(model, {this, moveState}))
      return outOfMemory(error);
    for (Shapes &shapes : sizes)
      if (!shapes.init(model, *placement.variant, threads, pitches.data()))
        return outOfMemory(error);
    if (!placement.program) {
      FusecStatus status = cpu.init(model, options, error);
      if (!status)
        reserveForSmallestShapes();
      return status;
    }
    card.reset(create<cuda::Engine>());
    return gpu() ? gpu()->init(*artifact, *placement.program, options, error)
                 : outOfMemory(error);
  }

  cuda::Engine *gpu() const { return os::MayHaveCuda ? card.get() : nullptr; }

  static FusecStatus moveState(void *context, const StateMemory::Move &move,
                               FusecError *error) {
    auto &self = *static_cast<FusecContext *>(context);
    return self.gpu() ? self.gpu()->moveState(move, error)
                      : self.cpu.moveState(move, error);
  }

  /// Spares the first run its allocation, if it has every symbol at 1, as for a
  /// batch of one. That run reports any failure.
  void reserveForSmallestShapes() {
    size_t inputCount = artifact->input_count,
           outputCount = artifact->output_count;
    Array<FusecTensor> inputs;
    Array<FusecOutput> outputs;
    Array<int64_t> dims;
    if (!inputs.allocate(inputCount) || !outputs.allocate(outputCount) ||
        !dims.allocate(totalRank(inputsOf(*artifact))))
      return;
    std::fill_n(dims.data(), artifact->symbol_count, 1);
    if (Handover first; state.plan(dims.data(), first, nullptr) == FUSEC_OK)
      cpu.reserveState(first, nullptr);

    int64_t *next = dims.data();
    for (size_t index = 0; index < inputCount; ++index) {
      const FusecTensorInfo &info = *artifact->inputs[index];
      inputs[index] = {info.type, info.rank, next};
      for (int64_t axis = 0; axis < info.rank; ++axis)
        *next++ = info.dims[axis] < 0 ? 1 : info.dims[axis];
    }
    std::span held(outputs.data(), outputCount);
    if (!hasBlocks &&
        sizes[0].infer({inputs.data(), inputCount}, held,
                       /*takesBlocks=*/false, nullptr) == FUSEC_OK)
      cpu.reserve(0, CpuEngine::memoryNeeded(sizes[0], held), nullptr);
  }

  FusecStatus checkIdle(FusecError *error) const {
    if (pending)
      return Failure(error, FUSEC_BAD_ARGUMENT)
             << "a run is pending; call fusec_wait first";
    return FUSEC_OK;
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
    if (gpu() && memory)
      return Failure(error, FUSEC_BAD_ARGUMENT)
             << "only the CPU can use your workspace, but the context is on "
             << placement.summary().device;
    if (FusecStatus failed = checkIdle(error))
      return failed;
    return cpu.borrow({static_cast<std::byte *>(memory), memory ? size : 0},
                      error);
  }

  FusecStatus setPitch(const char *name, size_t bytes, FusecError *error) {
    Failure refusal(error, FUSEC_BAD_ARGUMENT);
    if (!name)
      return refusal << "the image's name is NULL";
    if (bytes > MaxBytes)
      return refusal << "the pitch of '" << name
                     << "' is negative or over the limit of 1 TiB";
    bool isKnown = false, isSet = false;
    for (size_t port = 0; port < portCount(*artifact); ++port) {
      const FusecTensorInfo &info = portOf(*artifact, port);
      if (std::strcmp(info.name, name) != 0)
        continue;
      isKnown = true;
      isSet |= isImage(info);
      pitches[port] = isImage(info) ? static_cast<int64_t>(bytes) : 0;
    }
    if (isSet)
      return FUSEC_OK;
    return refusal << "'" << name
                   << (isKnown ? "' is not an image; compile it with --image"
                               : "' is no input or output of the model");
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
    supervisors[slot] = Supervisor(orders);
    // A cancel must not reach this run through the state of an earlier one.
    if (pending && supervisors[oldest].isCancelled())
      abandonState();
    const Run run = {.artifact = *artifact,
                     .slot = slot,
                     .sizes = sizes[slot],
                     .inputs = inputs,
                     .outputs = outputs,
                     .stream = stream,
                     .seed = seed,
                     .takesBlocks = hasBlocks && !cpu.borrows(),
                     .state = state,
                     .handover = handovers[slot],
                     .supervisor = supervisors[slot]};
    Region perSlot[SlotCount];
    for (size_t index = 0; index < SlotCount; ++index)
      perSlot[index] = gpu() ? gpu()->hostMemory(index) : cpu.hostMemory(index);
    std::span<const Region> own = perSlot;
    if (!gpu() && run.takesBlocks)
      own = cpu.blockMemory();

    if (FusecStatus failed =
            sizes[slot].infer(inputs, outputs, run.takesBlocks, error))
      return failed;
    if (FusecStatus failed = checkBuffers(run, own, error))
      return failed;
    if (FusecStatus failed =
            state.plan(sizes[slot].symbols(), handovers[slot], error))
      return failed;
    // A run that fails counts too, since a GPU may learn of that only later.
    seed += SeedStep;
    if (FusecStatus failed =
            gpu() ? gpu()->start(run, error) : cpu.execute(run, error))
      return failed;
    state.follow(handovers[slot]);
    ++pending;
    return FUSEC_OK;
  }

  /// Discards the state that the pending runs have written.
  void abandonState() {
    state.rollBack();
    for (Handover &handover : handovers)
      handover.isStale = handover.bytes > 0;
  }

  FusecStatus wait(FusecError *error) {
    if (pending == 0)
      return Failure(error, FUSEC_BAD_ARGUMENT) << "no run is pending";
    size_t slot = oldest;
    oldest = (oldest + 1) % SlotCount;
    --pending;
    bool isStale = handovers[slot].isStale;
    FusecStatus status = gpu() ? gpu()->finish(slot, error) : FUSEC_OK;
    if (!status && isStale && !supervisors[slot].isCancelled())
      return Failure(error, FUSEC_RUN_FAILED)
             << "the run before this one failed, and left it no state";
    if (!status)
      status = supervisors[slot].conclude(error);
    if (!status)
      state.commit(handovers[slot]);
    else if (!isStale)
      abandonState();
    return status;
  }

  FusecStatus run(std::span<const FusecTensor> inputs,
                  std::span<FusecOutput> outputs, FusecError *error) {
    if (FusecStatus failed = checkIdle(error))
      return failed;
    FusecStatus failed = start(inputs, outputs, nullptr, error);
    return failed ? failed : wait(error);
  }

  FusecStatus observe(FusecObserver observer, void *user, FusecError *error) {
    return gpu() ? gpu()->observe(observer, user, error)
                 : cpu.observe(observer, user, error);
  }

  CpuEngine cpu; ///< Idle if there is a `card`.
  Owned<cuda::Engine> card;
  Placement placement;
  const FusecArtifact *artifact = nullptr;
  Shapes sizes[SlotCount + 1]; ///< For each slot, and for `infer`.
  Array<int64_t> pitches;      ///< For each port, or 0 where it is dense.
  State state;
  Handover handovers[SlotCount];
  Orders orders;
  Supervisor supervisors[SlotCount];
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

FusecStatus fusec_context_set_pitch(FusecContext *context, const char *name,
                                    size_t bytes, FusecError *error) {
  return enter(context, {}, {}, error, [&](auto, auto) {
    return context->setPitch(name, bytes, error);
  });
}

FusecStatus fusec_context_reset_state(FusecContext *context,
                                      FusecError *error) {
  return enter(context, {}, {}, error, [&](auto, auto) {
    FusecStatus status = context->checkIdle(error);
    if (!status)
      context->state.reset();
    return status;
  });
}

FusecStatus fusec_context_save_state(FusecContext *context, void *buffer,
                                     size_t capacity, size_t *size,
                                     FusecError *error) {
  return enter(context, {}, {}, error, [&](auto, auto) -> FusecStatus {
    if (!size)
      return Failure(error, FUSEC_BAD_ARGUMENT)
             << "the place for the size is NULL";
    if (FusecStatus failed = context->checkIdle(error))
      return failed;
    return context->state.save(static_cast<std::byte *>(buffer), capacity,
                               *size, error);
  });
}

FusecStatus fusec_context_restore_state(FusecContext *context,
                                        const void *buffer, size_t size,
                                        FusecError *error) {
  return enter(context, {}, {}, error, [&](auto, auto) {
    if (FusecStatus failed = context->checkIdle(error))
      return failed;
    return context->state.restore(
        {static_cast<const std::byte *>(buffer), buffer ? size : 0}, error);
  });
}

void fusec_context_cancel(FusecContext *context) {
  if (context)
    context->orders.cancels.fetch_add(1, std::memory_order_relaxed);
}

FusecStatus fusec_context_set_progress(FusecContext *context,
                                       FusecProgress progress, void *user,
                                       FusecError *error) {
  return enter(context, {}, {}, error, [&](auto, auto) {
    context->orders.progress = progress;
    context->orders.user = user;
    return FUSEC_OK;
  });
}

FusecStatus fusec_context_observe(FusecContext *context, FusecObserver observer,
                                  void *user, FusecError *error) {
  return enter(context, {}, {}, error, [&](auto, auto) {
    return context->observe(observer, user, error);
  });
}
