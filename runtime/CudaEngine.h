#ifndef FUSEC_RUNTIME_CUDAENGINE_H
#define FUSEC_RUNTIME_CUDAENGINE_H

#include "Blocks.h"
#include "CudaLauncher.h"

namespace fusec::cuda {

/// Carries out a context's runs on a GPU.
///
/// A run is copies in, kernels, copies out. Each slot has its own stream and
/// staging memory, so its copies overlap the other slot's kernels. The kernels
/// take turns, since they share the workspace or the blocks.
class Engine {
public:
  ~Engine();
  FusecStatus init(const FusecArtifact &artifact, const Program &program,
                   const FusecContextOptions &options, FusecError *error);
  FusecStatus observe(FusecObserver observer, void *user, FusecError *error) {
    return launcher.observer.set(*program, observer, user, error);
  }

  /// Nothing of a run that fails to start is left on the GPU.
  FusecStatus start(const Run &run, FusecError *error);
  FusecStatus finish(size_t index, FusecError *error);

  FusecStatus moveState(const StateMemory::Move &move, FusecError *error);

  Region hostMemory(size_t slot) const {
    return {slots[slot].pinned.data, slots[slot].pinned.size};
  }

private:
  /// Memory that only grows.
  struct Block {
    std::byte *at(size_t offset) const {
      return static_cast<std::byte *>(data) + offset;
    }
    void *data = nullptr;
    size_t size = 0;
  };

  /// How a tensor gets between the caller's memory and the kernels.
  struct Transfer {
    /// Calls `copy(callers, offset, size)` for each dense piece.
    template <typename Copy> void forEachRow(Copy copy) const;

    enum { InPlace, Pinned, Realigned } route;
    Region callers; ///< Its data is null for an output that the context holds.
    size_t size;    ///< On the card, where a copied image has no gaps.
    size_t offset; ///< In the slot's `pinned`, and in `staging` if it is there.
    std::byte *onCard; ///< Where the kernels find it.
    /// Whether the caller's memory is pinned, and stands in for the slot's.
    bool isDirect;
  };

  struct Slot {
    Handle stream = nullptr;
    Handle uploaded = nullptr, computed = nullptr, done = nullptr; ///< Events.
    bool inFlight = false;
    /// Each starts with FusecCall::failure's word.
    Block staging, pinned;
    Array<Transfer> transfers; ///< The inputs', then the outputs'.
  };

  std::span<Transfer> inputsOf(const Slot &slot) const;
  std::span<Transfer> outputsOf(const Slot &slot) const;
  /// HostMemory if it is pinned, DeviceMemory, or 0.
  unsigned memoryTypeOf(Calls &call, const void *address,
                        const char *name) const;
  Transfer route(Calls &call, const Run &run, size_t port, Region bytes) const;
  bool plan(Calls &call, const Run &run);
  void placeStates(Calls &call, const Run &run);
  static size_t layOut(std::span<Transfer> transfers, size_t end);
  static Result grow(Calls &call, Block &block, size_t size, size_t spare,
                     bool pinned);
  static void reserve(Calls &call, Block &block, size_t size, bool pinned,
                      size_t spare = 0);
  void *allocate(Calls &call, const Run &run, Requests &requests, Handle stream,
                 int64_t block, int64_t bytes);
  void placeOutputs(Calls &call, const Run &run);
  void copyIn(Calls &call, const Slot &slot, Handle stream) const;
  void compute(Calls &call, const Run &run, Handle stream);
  void copyOut(Calls &call, const Slot &slot, Handle stream) const;
  static void drain(Calls &call, Slot &slot);

  const FusecArtifact *artifact = nullptr;
  const Program *program = nullptr;
  Launcher launcher;
  bool usesPinnedInPlace = false;
  Block workspace, counters, states[CopyCount];
  Array<Block> blocks;
  size_t keptCount = 0;
  Slot slots[SlotCount];
  /// Each transfer's `onCard`, and then each state's address.
  Array<void *> inputData, outputData;
};

} // namespace fusec::cuda

#endif // FUSEC_RUNTIME_CUDAENGINE_H
