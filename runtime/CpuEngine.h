#ifndef FUSEC_RUNTIME_CPUENGINE_H
#define FUSEC_RUNTIME_CPUENGINE_H

#include "Arena.h"
#include "Blocks.h"
#include "Workers.h"

namespace fusec {

/// Carries out a context's runs on the CPU.
class CpuEngine {
public:
  ~CpuEngine() { releaseBlocks(); }
  FusecStatus init(const FusecModel &model, const FusecContextOptions &options,
                   FusecError *error);

  /// The workspace, and then the outputs that have no buffer.
  static size_t memoryNeeded(const Shapes &sizes,
                             std::span<const FusecOutput> outputs);

  /// Has runs use `memory` instead of the arenas and blocks, unless its data is
  /// null.
  FusecStatus borrow(std::span<std::byte> memory, FusecError *error);
  bool borrows() const { return borrowed.data(); }

  /// Grow the memory for a run. `execute` does both too.
  FusecStatus reserve(size_t slot, size_t bytes, FusecError *error);
  FusecStatus reserveState(const Handover &handover, FusecError *error);

  FusecStatus execute(const Run &run, FusecError *error);

  FusecStatus moveState(const StateMemory::Move &move, FusecError *error);

  FusecStatus observe(FusecObserver callback, void *user, FusecError *error);

  int64_t threads() const { return workers.threads(); }
  Region hostMemory(size_t slot) const {
    return {memory(slot).data(), memory(slot).size()};
  }
  std::span<const Region> blockMemory() const {
    return {blocks.data(), keptCount};
  }

private:
  static void afterStep(void *engine, int64_t index, int64_t operations,
                        int64_t bytes);

  std::span<std::byte> memory(size_t slot) const {
    return borrowed.data()
               ? borrowed
               : std::span(arenas[slot].data(), arenas[slot].size());
  }
  FusecStatus placeOutputs(const Run &run, FusecError *error);
  FusecStatus placeStates(const Run &run, FusecError *error);
  void *allocate(int64_t block, int64_t bytes);
  void releaseBlocks();

  Workers workers;
  const FusecVariant *variant = nullptr;
  const void *weights = nullptr;
  Arena arenas[SlotCount], states[CopyCount];
  Array<Region> blocks; ///< Whole pages. A run uses these or an arena.
  size_t keptCount = 0;
  Requests *requests = nullptr; ///< During a run.
  std::span<std::byte> borrowed;
  Array<void *> inputData, outputData;
  FusecObserver observer = nullptr;
  void *observerData = nullptr;
  const int64_t *stepShape = nullptr;
  int64_t stepStartNs = 0;
};

} // namespace fusec

#endif // FUSEC_RUNTIME_CPUENGINE_H
