#ifndef FUSEC_RUNTIME_WORKERS_H
#define FUSEC_RUNTIME_WORKERS_H

#include "Processor.h"
#include "ThreadPool.h"
#include "fusec/runtime.h"

struct FusecPool {
  fusec::ThreadPool threads;
};

namespace fusec {

/// Checks the options that concern threads, and fills in their number.
FusecStatus settleThreads(FusecContextOptions &options, FusecError *error);

/// Who runs a context's tasks: a pool of its own, a shared one, or the
/// application.
class Workers {
public:
  /// `options` have been settled.
  FusecStatus init(const FusecContextOptions &options, FusecError *error);

  int64_t threads() const { return threadCount; }

  /// One run's use of the workers. While it lives, its thread is in the
  /// kernels' floating-point mode.
  class Shift {
  public:
    explicit Shift(const Workers &workers) : workers(workers) {}
    ~Shift();

    /// FusecCall::parallel_for, with a Shift as its `pool`.
    static void parallelFor(void *shift, FusecTask task, void *closure,
                            int64_t count);

    /// Fails if the application named a worker that has no scratch memory.
    FusecStatus check(FusecError *error) const;

  private:
    bool takePool();
    void delegate(FusecTask task, void *closure, int64_t count);

    const Workers &workers;
    FloatMode mode;
    bool holdsPool = false;
    std::atomic<int64_t> strayWorker = 0;
  };

private:
  int64_t threadCount = 1;
  Owned<FusecPool> ownPool;
  FusecPool *pool = nullptr;
  FusecParallelFor application = nullptr;
  void *applicationData = nullptr;
};

} // namespace fusec

#endif // FUSEC_RUNTIME_WORKERS_H
