#ifndef FUSEC_RUNTIME_CUDALAUNCHER_H
#define FUSEC_RUNTIME_CUDALAUNCHER_H

#include "CudaObserver.h"

namespace fusec::cuda {

/// Queues a run's kernels, as a CUDA graph where that pays.
///
/// A graph fixes its shapes and addresses, and costs several runs' launches to
/// make. So the first run of its kind is launched kernel by kernel, the second
/// is recorded, and a caller whose shapes never repeat never pays. Nor is a
/// run recorded whose launches depend on what it reads back from the GPU, on
/// its blocks or on its seed, or that is observed.
class Launcher {
public:
  [[nodiscard]] bool init(const FusecArtifact &artifact,
                          const Program &program);

  /// `spare` is a stream to record on, since not every `stream` allows it.
  /// Returns why the variant's host code stopped, unless a kernel is to blame.
  const char *launch(Calls &call, const FusecCall &arguments, Handle stream,
                     Handle spare);

  void release(Calls &call);

  Observer observer;

private:
  static constexpr size_t Capacity = 16;

  struct Entry {
    uint64_t lastUse = 0; ///< Zero for a vacant entry.
    bool isRepeatable = false;
    Handle graph = nullptr;
  };

  uint64_t *keyOf(size_t entry) const { return &keys[entry * keySize]; }
  Entry &find(Calls &call, const FusecCall &arguments);
  const char *launchEach(Calls &call, FusecCall arguments, Handle stream,
                         Handle spare, bool &isRepeatable);
  void record(Calls &call, const FusecCall &arguments, Handle stream,
              Entry &entry);

  const FusecArtifact *artifact = nullptr;
  const Program *program = nullptr;
  Entry entries[Capacity];
  /// All that the launches depend on, for each entry and then for this run.
  Array<uint64_t> keys;
  size_t keySize = 0, symbolCount = 0;
  uint64_t clock = 0;
};

} // namespace fusec::cuda

#endif // FUSEC_RUNTIME_CUDALAUNCHER_H
