#include "CudaEngine.h"

#include <cstring>

namespace fusec::cuda {
namespace {

/// As cuMemAlloc aligns, so that a tensor starts on a cache line.
constexpr size_t StagingAlignment = 256;

/// The kernels' indices have 32 bits, and a pitch must not take them further.
constexpr size_t MostPitchedBytes = 1 << 30;

} // namespace

template <typename Copy> void Engine::Transfer::forEachRow(Copy copy) const {
  size_t step = callers.pitch ? callers.row : size;
  for (size_t index = 0; index * step < size; ++index)
    copy(callers.at(index * callers.pitch), index * step, step);
}

FusecStatus Engine::init(const FusecArtifact &artifact, const Program &program,
                         const FusecContextOptions &options,
                         FusecError *error) {
  usesPinnedInPlace = options.pinned_in_place;
  this->artifact = &artifact;
  this->program = &program;
  size_t tensors = portCount(artifact), stateCount = statesOf(artifact).size();
  size_t count = blocksKept(artifact, *program.variant);
  if (!launcher.init(artifact, program) ||
      !inputData.allocate(artifact.input_count + stateCount) ||
      !outputData.allocate(artifact.output_count + stateCount) ||
      !blocks.allocate(count))
    return outOfMemory(error);
  keptCount = count;
  Scope call(program.context, error);
  for (Slot &slot : slots) {
    if (!slot.transfers.allocate(tensors))
      return outOfMemory(error);
    call(cuStreamCreate, &slot.stream, StreamNonBlocking);
    for (Handle *event : {&slot.uploaded, &slot.computed, &slot.done})
      call(cuEventCreate, event, EventWithoutTiming);
  }
  if (sharedBytesOf(*program.variant)) {
    reserve(call, counters, FUSEC_DEVICE_COUNTERS * sizeof(uint32_t),
            /*pinned=*/false);
    call(cuMemsetD8Async, counters.data, 0, counters.size, slots[0].stream);
    call(cuStreamSynchronize, slots[0].stream);
  }
  return call.leave();
}

Engine::~Engine() {
  Scope call(program->context, nullptr);
  for (Slot &slot : slots)
    drain(call, slot);
  launcher.release(call);
  call.release(cuMemFree, workspace.data);
  call.release(cuMemFree, counters.data);
  for (Block &copy : states)
    call.release(cuMemFree, copy.data);
  for (size_t index = 0; index < keptCount; ++index)
    call.release(cuMemFree, blocks[index].data);
  for (Slot &slot : slots) {
    call.release(cuMemFree, slot.staging.data);
    call.release(cuMemFreeHost, slot.pinned.data);
    for (Handle *event : {&slot.uploaded, &slot.computed, &slot.done})
      call.release(cuEventDestroy, *event);
    call.release(cuStreamDestroy, slot.stream);
  }
}

FusecStatus Engine::start(const Run &run, FusecError *error) {
  Slot &slot = slots[run.slot];
  Scope call(program->context, error);
  drain(call, slot); // Its last wait may have failed.
  bool usesCallersMemory = plan(call, run);
  placeStates(call, run);
  // The default stream holds up the whole application, so it is used only where
  // the caller could tell.
  Handle stream = run.stream || usesCallersMemory ? run.stream : slot.stream;
  // This also fails for the default stream, if using it would ruin a capture.
  int capturing = 0;
  if (stream != slot.stream && call(cuStreamIsCapturing, stream, &capturing) &&
      capturing)
    call.fail(FUSEC_BAD_ARGUMENT) << "the stream is being captured into a "
                                     "graph, which fusec does not support";
  if (!call.ok())
    return call.leave();

  copyIn(call, slot, stream);
  compute(call, run, stream);
  placeOutputs(call, run);
  copyOut(call, slot, stream);
  slot.inFlight = call(cuEventRecord, slot.done, stream);
  if (!call.leave())
    return FUSEC_OK;

  Scope abandon(program->context, nullptr);
  abandon.always(cuStreamSynchronize, slot.stream);
  abandon.always(cuStreamSynchronize, stream);
  return call.status();
}

FusecStatus Engine::finish(size_t index, FusecError *error) {
  Slot &slot = slots[index];
  Scope call(program->context, error);
  drain(call, slot);
  if (FusecStatus failed = call.leave())
    return failed;

  const FusecVariant &variant = *program->variant;
  int64_t failure =
      variant.failure_count ? *static_cast<int64_t *>(slot.pinned.data) : 0;
  if (failure)
    return Failure(error, FUSEC_RUN_FAILED)
           << (failure > 0 && failure <= variant.failure_count
                   ? variant.failures[failure - 1]
                   : "a kernel failed, and gave no reason");
  for (const Transfer &output : outputsOf(slot))
    if (output.route == Transfer::Pinned && output.callers.data &&
        !output.isDirect)
      output.forEachRow([&](void *row, size_t offset, size_t size) {
        std::memcpy(row, slot.pinned.at(output.offset + offset), size);
      });
  return FUSEC_OK;
}

FusecStatus Engine::moveState(const StateMemory::Move &move,
                              FusecError *error) {
  Scope call(program->context, error);
  for (Slot &slot : slots)
    drain(call, slot); // Its last wait may have failed.
  Block &copy = states[move.copy];
  Handle stream = slots[0].stream;
  reserve(call, copy, move.total, /*pinned=*/false);
  if (call.ok() && move.size && move.into)
    call(cuMemcpyDtoHAsync, move.into, copy.at(move.offset), move.size, stream);
  else if (call.ok() && move.size)
    call(cuMemcpyHtoDAsync, copy.at(move.offset), move.from, move.size, stream);
  call.always(cuStreamSynchronize, stream);
  return call.leave();
}

std::span<Engine::Transfer> Engine::inputsOf(const Slot &slot) const {
  return {slot.transfers.data(), static_cast<size_t>(artifact->input_count)};
}

std::span<Engine::Transfer> Engine::outputsOf(const Slot &slot) const {
  return {slot.transfers.data() + artifact->input_count,
          static_cast<size_t>(artifact->output_count)};
}

unsigned Engine::memoryTypeOf(Calls &call, const void *address,
                              const char *name) const {
  // For memory that the driver has never seen, this succeeds with zeros.
  unsigned type = 0;
  int device = 0, attributes[] = {PointerMemoryType, PointerDevice};
  void *values[] = {&type, &device};
  call(cuPointerGetAttributes, 2, attributes, values, address);
  if (type == DeviceMemory && device != program->card.index)
    call.fail(FUSEC_BAD_ARGUMENT)
        << "'" << name << "' is on cuda:" << device
        << ", but the context is on cuda:" << program->card.index;
  return type;
}

Engine::Transfer Engine::route(Calls &call, const Run &run, size_t port,
                               Region bytes) const {
  if (bytes.size == 0)
    return {Transfer::InPlace};
  Transfer transfer = {Transfer::InPlace, bytes, bytes.size};
  unsigned type =
      bytes.data ? memoryTypeOf(call, bytes.data, portOf(*artifact, port).name)
                 : 0;
  transfer.isDirect = usesPinnedInPlace && type == HostMemory &&
                      (!bytes.pitch || bytes.pitch == bytes.row);
  if (type != DeviceMemory)
    transfer.route = Transfer::Pinned;
  else if (bytes.begin() % FUSEC_DEVICE_ALIGNMENT ||
           (bytes.pitch && bytes.size > MostPitchedBytes))
    transfer.route = Transfer::Realigned;
  if (transfer.route != Transfer::InPlace && bytes.pitch) {
    transfer.size = bytes.rowCount() * bytes.row;
    run.sizes.kernelPitch(port) = static_cast<int64_t>(bytes.row);
  }
  return transfer;
}

/// Routes each tensor and finds it room. Returns whether any is on the card.
bool Engine::plan(Calls &call, const Run &run) {
  Slot &slot = slots[run.slot];
  bool anyOnCard = false;
  size_t inputCount = run.inputs.size();
  for (size_t port = 0; port < portCount(*artifact); ++port) {
    Region bytes =
        port < inputCount ? run.input(port) : run.room(port - inputCount);
    if (port >= inputCount && !bytes.data)
      bytes.size = run.outputs[port - inputCount].size;
    Transfer &tensor = slot.transfers[port] = route(call, run, port, bytes);
    anyOnCard |= bytes.size && tensor.route != Transfer::Pinned;
    if (port >= inputCount && run.takesBlocks)
      tensor.size = 0; // Until the run asks for its block.
  }
  size_t end = layOut(outputsOf(slot), layOut(inputsOf(slot), sizeof(int64_t)));

  if (run.sizes.workspaceBytes() > workspace.size)
    for (Slot &other : slots)
      drain(call, other);
  reserve(call, workspace, run.sizes.workspaceBytes(), /*pinned=*/false);
  reserve(call, slot.staging, end, /*pinned=*/false);
  reserve(call, slot.pinned, end, /*pinned=*/true);
  if (!call.ok())
    return false;
  for (size_t port = 0; port < portCount(*artifact); ++port) {
    Transfer &tensor = slot.transfers[port];
    tensor.onCard = tensor.route == Transfer::InPlace && tensor.size
                        ? tensor.callers.at(0)
                        : slot.staging.at(tensor.offset);
    (port < inputCount ? inputData[port] : outputData[port - inputCount]) =
        tensor.onCard;
  }
  return anyOnCard;
}

void Engine::placeStates(Calls &call, const Run &run) {
  const Handover &handover = run.handover;
  for (Block *copy : {&states[handover.from], &states[handover.to]}) {
    // A run that was cancelled may still be using it.
    if (copy->data && handover.bytes > copy->size)
      for (Slot &other : slots)
        drain(call, other);
    reserve(call, *copy, handover.bytes, /*pinned=*/false);
  }
  if (!call.ok())
    return;
  run.locateStates(states[handover.from].at(0), &inputData[run.inputs.size()]);
  run.locateStates(states[handover.to].at(0), &outputData[run.outputs.size()]);
}

/// Gives offsets from `end` on to those that are copied. Returns the new end.
size_t Engine::layOut(std::span<Transfer> transfers, size_t end) {
  for (Transfer &transfer : transfers)
    if (transfer.route != Transfer::InPlace) {
      transfer.offset = alignUp(end, StagingAlignment);
      end = transfer.offset + transfer.size;
    }
  return end;
}

/// Frees before it allocates, since the card may not have room for both. It
/// does without `spare` if it must. Reporting the result is up to the caller.
Result Engine::grow(Calls &call, Block &block, size_t size, size_t spare,
                    bool pinned) {
  call.release(pinned ? cuMemFreeHost : cuMemFree, block.data);
  block.size = 0;
  if (!call.ok())
    return {};
  Result result = pinned ? cuMemHostAlloc.address(&block.data, size + spare, 0)
                         : cuMemAlloc.address(&block.data, size + spare);
  block = result ? Block{} : Block{block.data, size + spare};
  return result == OutOfMemory && spare ? grow(call, block, size, 0, pinned)
                                        : result;
}

void Engine::reserve(Calls &call, Block &block, size_t size, bool pinned,
                     size_t spare) {
  if (!call.ok() || size <= block.size)
    return;
  if (Result result = grow(call, block, size, spare, pinned))
    call.report(pinned ? cuMemHostAlloc.name : cuMemAlloc.name, result)
        << "; a run with these shapes needs a block of " << size << " bytes";
}

void *Engine::allocate(Calls &call, const Run &run, Requests &requests,
                       Handle stream, int64_t block, int64_t bytes) {
  return requests.answer(
      block, bytes, [&](size_t index, size_t needed) -> void * {
        Transfer *output = requests.outputOf(block)
                               ? &outputsOf(slots[run.slot])[block]
                               : nullptr;
        if (output)
          output->size = needed;
        if (output && output->route == Transfer::InPlace &&
            output->callers.data)
          return output->callers.at(0);
        Block &kept = blocks[index];
        size_t size = std::max<size_t>(needed, 1);
        // The stream has this run's kernels, and waits for the other slot's.
        if (size > kept.size &&
            (!kept.data || call(cuStreamSynchronize, stream))) {
          Result result = grow(call, kept, size, spareBytes(kept.size, size),
                               /*pinned=*/false);
          if (result && result != OutOfMemory)
            call.report(cuMemAlloc.name, result);
        }
        if (output)
          output->onCard = kept.at(0);
        return call.ok() ? kept.data : nullptr;
      });
}

void Engine::copyIn(Calls &call, const Slot &slot, Handle stream) const {
  bool uploads = false;
  for (const Transfer &input : inputsOf(slot)) {
    if (input.route == Transfer::Realigned)
      input.forEachRow([&](const void *row, size_t offset, size_t size) {
        call(cuMemcpyDtoDAsync, input.onCard + offset, row, size, stream);
      });
    if (input.route != Transfer::Pinned)
      continue;
    std::byte *pinned =
        input.isDirect ? input.callers.at(0) : slot.pinned.at(input.offset);
    if (!input.isDirect)
      input.forEachRow([&](const void *row, size_t offset, size_t size) {
        std::memcpy(pinned + offset, row, size);
      });
    uploads |=
        call(cuMemcpyHtoDAsync, input.onCard, pinned, input.size, slot.stream);
  }
  if (uploads && stream != slot.stream) {
    call(cuEventRecord, slot.uploaded, slot.stream);
    call(cuStreamWaitEvent, stream, slot.uploaded, 0);
  }
  if (program->variant->failure_count)
    call(cuMemsetD8Async, slot.staging.data, 0, sizeof(int64_t), stream);
}

void Engine::compute(Calls &call, const Run &run, Handle stream) {
  const Slot &slot = slots[run.slot];
  for (const Slot &other : slots)
    if (other.inFlight)
      call(cuStreamWaitEvent, stream, other.computed, 0);
  if (const Handover &handover = run.handover;
      handover.clears && handover.bytes)
    call(cuMemsetD8Async, states[handover.from].data, 0, handover.bytes,
         stream);
  Requests requests(run, outputData.data());
  auto take = [&](int64_t block, int64_t bytes) {
    return allocate(call, run, requests, stream, block, bytes);
  };
  FusecCall arguments = {.struct_size = sizeof(FusecCall),
                         .symbols = run.sizes.symbols(),
                         .inputs = inputData.data(),
                         .outputs = outputData.data(),
                         .workspace = workspace.data,
                         .threads = 1,
                         .failure = static_cast<int64_t *>(slot.staging.data),
                         .output_dims = run.sizes.extents(),
                         .allocator = &take,
                         .seed = run.seed,
                         .proceed = Supervisor::proceed,
                         .supervisor = &run.supervisor,
                         .counters = static_cast<uint32_t *>(counters.data)};
  if (run.takesBlocks)
    arguments.allocate = [](void *allocator, auto... rest) {
      return (*static_cast<decltype(take) *>(allocator))(rest...);
    };
  if (const char *problem =
          launcher.launch(call, arguments, stream, slot.stream))
    requests.explain(call.fail(requests.status()), problem);
  call(cuEventRecord, slot.computed, stream);
}

/// Takes in the outputs' true sizes, and gives them room in pinned memory.
void Engine::placeOutputs(Calls &call, const Run &run) {
  Slot &slot = slots[run.slot];
  run.sizes.settle(run.outputs);
  // A run that a kernel's failure has stopped leaves bounds behind.
  for (size_t index = 0; Transfer &output : outputsOf(slot)) {
    const FusecOutput &given = run.outputs[index++];
    output.size = std::min<size_t>(output.size, output.callers.pitch
                                                    ? byteSize(given.tensor)
                                                    : given.size);
  }
  if (run.takesBlocks) {
    size_t end =
        layOut(outputsOf(slot), layOut(inputsOf(slot), sizeof(int64_t)));
    // The inputs must have left it first.
    if (end > slot.pinned.size && call(cuStreamSynchronize, slot.stream))
      reserve(call, slot.pinned, end, /*pinned=*/true,
              spareBytes(slot.pinned.size, end));
  }
  if (!call.ok())
    return;
  for (size_t index = 0; FusecOutput &output : run.outputs) {
    size_t offset = outputsOf(slot)[index++].offset;
    output.tensor.data = output.buffer ? output.buffer : slot.pinned.at(offset);
  }
}

void Engine::copyOut(Calls &call, const Slot &slot, Handle stream) const {
  for (const Transfer &output : outputsOf(slot)) {
    if (output.size == 0)
      continue;
    if (output.route == Transfer::Realigned)
      output.forEachRow([&](const void *row, size_t offset, size_t size) {
        call(cuMemcpyDtoDAsync, row, output.onCard + offset, size, stream);
      });
    if (output.route == Transfer::Pinned)
      call(cuMemcpyDtoHAsync,
           output.isDirect ? output.callers.at(0)
                           : slot.pinned.at(output.offset),
           output.onCard, output.size, stream);
  }
  if (program->variant->failure_count)
    call(cuMemcpyDtoHAsync, slot.pinned.data, slot.staging.data,
         sizeof(int64_t), stream);
}

/// Returns when the GPU has finished with the slot.
void Engine::drain(Calls &call, Slot &slot) {
  if (slot.inFlight && call.always(cuEventSynchronize, slot.done))
    slot.inFlight = false;
}

} // namespace fusec::cuda
