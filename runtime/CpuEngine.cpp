#include "CpuEngine.h"

#include <cstring>

namespace fusec {
namespace {

/// Larger weights may be a table of which a run reads a few rows.
constexpr size_t MostPopulatedWeights = 32 << 20;

void populate(const FusecModel &model) {
  os::populate(model.cpuCode);
  std::span weights = model.cpuWeights.bytes();
  if (weights.size() <= MostPopulatedWeights)
    os::populate(weights);
}

size_t padded(size_t bytes) {
  return alignUp(bytes, FUSEC_WORKSPACE_ALIGNMENT);
}

void unmap(Region &block) {
  os::unmapPages({block.at(0), block.size});
  block = {};
}

/// Frees before it allocates, so that the two never take memory at once.
void *grow(Region &block, size_t bytes) {
  if (!block.data || bytes > block.size) {
    size_t spare = spareBytes(block.size, bytes);
    unmap(block);
    std::span pages = os::mapPages(bytes, spare);
    if (pages.empty() && spare)
      pages = os::mapPages(bytes);
    block = {pages.data(), pages.size()};
  }
  return block.at(0);
}

FusecStatus reserveCopy(Arena &copy, size_t bytes, FusecError *error) {
  if (!bytes || copy.reserve(bytes))
    return FUSEC_OK;
  return Failure(error, FUSEC_NO_RESOURCES)
         << "out of memory: the state needs " << bytes << " bytes";
}

} // namespace

FusecStatus CpuEngine::init(const FusecModel &model,
                            const FusecContextOptions &options,
                            FusecError *error) {
  variant = model.cpuVariant;
  weights = model.cpuWeights.bytes().data();
  size_t count = blocksKept(*model.artifact, *variant);
  size_t stateCount = statesOf(*model.artifact).size();
  if (!blocks.allocate(count) ||
      !inputData.allocate(model.artifact->input_count + stateCount) ||
      !outputData.allocate(model.artifact->output_count + stateCount))
    return outOfMemory(error);
  keptCount = count;
  if (FusecStatus failed = workers.init(options, error))
    return failed;
  populate(model);
  return FUSEC_OK;
}

FusecStatus CpuEngine::observe(FusecObserver callback, void *user,
                               FusecError *error) {
  if (callback && !reaches(*variant, variant->steps))
    return Failure(error, FUSEC_INCOMPATIBLE)
           << "the artifact does not describe its steps; compile it again";
  observer = callback;
  observerData = user;
  return FUSEC_OK;
}

void CpuEngine::afterStep(void *engine, int64_t index, int64_t operations,
                          int64_t bytes) {
  auto &self = *static_cast<CpuEngine *>(engine);
  FusecStep step =
      describeStep(*self.variant, index, operations, bytes, self.stepShape);
  step.start_ns = self.stepStartNs;
  step.end_ns = os::nowNs();
  self.observer(self.observerData, &step);
  self.stepStartNs = os::nowNs();
}

size_t CpuEngine::memoryNeeded(const Shapes &sizes,
                               std::span<const FusecOutput> outputs) {
  size_t total = padded(sizes.workspaceBytes());
  for (const FusecOutput &output : outputs)
    total += output.buffer ? 0 : padded(output.size);
  return total;
}

FusecStatus CpuEngine::borrow(std::span<std::byte> memory, FusecError *error) {
  if (reinterpret_cast<uintptr_t>(memory.data()) % FUSEC_WORKSPACE_ALIGNMENT)
    return Failure(error, FUSEC_BAD_ARGUMENT)
           << "the workspace is not aligned to " << FUSEC_WORKSPACE_ALIGNMENT
           << " bytes";
  borrowed = memory;
  for (Arena &arena : arenas)
    arena.release();
  releaseBlocks();
  return FUSEC_OK;
}

void CpuEngine::releaseBlocks() {
  for (size_t index = 0; index < keptCount; ++index)
    unmap(blocks[index]);
}

void *CpuEngine::allocate(int64_t block, int64_t bytes) {
  return requests->answer(block, bytes, [&](size_t index, size_t needed) {
    FusecOutput *output = requests->outputOf(block);
    void *memory =
        output && output->buffer ? output->buffer : grow(blocks[index], needed);
    if (output)
      output->tensor.data = memory;
    return memory;
  });
}

FusecStatus CpuEngine::reserve(size_t slot, size_t bytes, FusecError *error) {
  if (!borrowed.data()) {
    if (arenas[slot].reserve(bytes))
      return FUSEC_OK;
    return Failure(error, FUSEC_NO_RESOURCES)
           << "out of memory: a run with these shapes needs " << bytes
           << " bytes";
  }
  if (slot != 0)
    return Failure(error, FUSEC_BAD_ARGUMENT)
           << "a pending run has the workspace; call fusec_wait first";
  if (bytes > borrowed.size())
    return Failure(error, FUSEC_BAD_ARGUMENT)
           << "a run with these shapes needs a workspace of " << bytes
           << " bytes, but the context's has " << borrowed.size();
  return FUSEC_OK;
}

FusecStatus CpuEngine::placeOutputs(const Run &run, FusecError *error) {
  if (FusecStatus failed =
          reserve(run.slot, memoryNeeded(run.sizes, run.outputs), error))
    return failed;
  std::byte *next =
      memory(run.slot).data() + padded(run.sizes.workspaceBytes());
  for (size_t index = 0; index < run.outputs.size(); ++index) {
    FusecOutput &output = run.outputs[index];
    output.tensor.data = outputData[index] =
        output.buffer ? output.buffer : next;
    next += output.buffer ? 0 : padded(output.size);
  }
  return FUSEC_OK;
}

FusecStatus CpuEngine::reserveState(const Handover &handover,
                                    FusecError *error) {
  FusecStatus failed =
      reserveCopy(states[handover.from], handover.bytes, error);
  return failed ? failed
                : reserveCopy(states[handover.to], handover.bytes, error);
}

FusecStatus CpuEngine::placeStates(const Run &run, FusecError *error) {
  const Handover &handover = run.handover;
  if (FusecStatus failed = reserveState(handover, error))
    return failed;
  std::byte *old = states[handover.from].data();
  if (handover.clears)
    std::memset(old, 0, handover.bytes);
  run.locateStates(old, &inputData[run.inputs.size()]);
  run.locateStates(states[handover.to].data(), &outputData[run.outputs.size()]);
  return FUSEC_OK;
}

FusecStatus CpuEngine::moveState(const StateMemory::Move &move,
                                 FusecError *error) {
  if (FusecStatus failed = reserveCopy(states[move.copy], move.total, error))
    return failed;
  std::byte *part = states[move.copy].data() + move.offset;
  std::memcpy(move.into ? move.into : part, move.into ? part : move.from,
              move.size);
  return FUSEC_OK;
}

FusecStatus CpuEngine::execute(const Run &run, FusecError *error) {
  if (!run.takesBlocks)
    if (FusecStatus failed = placeOutputs(run, error))
      return failed;
  if (run.handover.bytes)
    if (FusecStatus failed = placeStates(run, error))
      return failed;
  for (size_t index = 0; index < run.inputs.size(); ++index)
    inputData[index] = const_cast<void *>(run.inputs[index].data);
  Workers::Shift shift(workers);
  Requests asked(run, outputData.data());
  requests = &asked;
  FusecCall call = {.struct_size = sizeof(FusecCall),
                    .symbols = run.sizes.symbols(),
                    .inputs = inputData.data(),
                    .outputs = outputData.data(),
                    .workspace = memory(run.slot).data(),
                    .threads = workers.threads(),
                    .parallel_for = Workers::Shift::parallelFor,
                    .pool = &shift,
                    .after_step = observer ? afterStep : nullptr,
                    .observer = this,
                    .output_dims = run.sizes.extents(),
                    .step_shape = &stepShape,
                    .allocator = this,
                    .seed = run.seed,
                    .proceed = Supervisor::proceed,
                    .supervisor = &run.supervisor};
  if (run.takesBlocks)
    call.allocate = [](void *engine, auto... rest) {
      return static_cast<CpuEngine *>(engine)->allocate(rest...);
    };
  if (observer)
    stepStartNs = os::nowNs();
  const char *problem = variant->run(&call, weights);
  if (FusecStatus failed = shift.check(error))
    return failed;
  if (problem)
    return asked.explain({error, asked.status()}, problem);
  run.sizes.settle(run.outputs);
  return FUSEC_OK;
}

} // namespace fusec
