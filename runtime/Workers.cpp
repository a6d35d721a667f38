#include "Workers.h"

#include "Failure.h"

#include <cstring>

namespace fusec {
namespace {

FusecStatus settleCount(int64_t &threads, FusecError *error) {
  if (threads == 0)
    threads = std::min<int64_t>(os::availableCpus(), FUSEC_MAX_THREADS);
  if (threads < 1 || threads > FUSEC_MAX_THREADS)
    return Failure(error, FUSEC_BAD_ARGUMENT)
           << "threads is " << threads << ", but must be from 1 to "
           << FUSEC_MAX_THREADS << ", or 0 for one on each CPU";
  return FUSEC_OK;
}

FusecStatus startPool(int64_t threads, Owned<FusecPool> &pool,
                      FusecError *error) {
  pool.reset(create<FusecPool>());
  if (!pool)
    return outOfMemory(error);
  if (int code = pool->threads.start(threads))
    return Failure(error, FUSEC_NO_RESOURCES)
           << "cannot start " << threads << " threads: " << std::strerror(code);
  return FUSEC_OK;
}

} // namespace

FusecStatus settleThreads(FusecContextOptions &options, FusecError *error) {
  if (options.pool && (options.threads || options.parallel_for))
    return Failure(error, FUSEC_BAD_ARGUMENT)
           << "the options give a pool, so they can't also set threads or "
              "parallel_for";
  if (options.parallel_for && !options.threads)
    return Failure(error, FUSEC_BAD_ARGUMENT)
           << "the options give a parallel_for, so they must set threads to "
              "the number of its workers";
  if (options.pool)
    options.threads = options.pool->threads.threads();
  return settleCount(options.threads, error);
}

FusecStatus Workers::init(const FusecContextOptions &options,
                          FusecError *error) {
  threadCount = options.threads;
  pool = options.pool;
  application = options.parallel_for;
  applicationData = options.parallel_for_user;
  if (pool || application || threadCount == 1)
    return FUSEC_OK;
  FusecStatus status = startPool(threadCount, ownPool, error);
  pool = ownPool.get();
  return status;
}

Workers::Shift::~Shift() {
  if (holdsPool)
    workers.pool->threads.endRun();
}

void Workers::Shift::parallelFor(void *shift, FusecTask task, void *closure,
                                 int64_t count) {
  auto &self = *static_cast<Shift *>(shift);
  if (count > 1 && self.workers.application)
    return self.delegate(task, closure, count);
  if (count > 1 && self.takePool())
    return self.workers.pool->threads.parallelFor(task, closure, count);
  for (int64_t index = 0; index < count; ++index)
    task(closure, index, 0);
}

/// A run that finds the pool taken works alone, and asks again at each kernel.
bool Workers::Shift::takePool() {
  if (!holdsPool && workers.pool)
    holdsPool = workers.pool->threads.beginRun();
  return holdsPool;
}

/// The application's code sees only its own floating-point mode, on any thread.
void Workers::Shift::delegate(FusecTask task, void *closure, int64_t count) {
  // Later kernels would take addresses from results that were never written.
  if (strayWorker.load(std::memory_order_relaxed))
    return;
  struct Job {
    Shift &shift;
    FusecTask task;
    void *closure;
  } job = {*this, task, closure};
  auto inKernelMode = [](void *argument, int64_t index, int64_t worker) {
    const Job &job = *static_cast<Job *>(argument);
    if (worker < 0 || worker >= job.shift.workers.threadCount)
      return job.shift.strayWorker.store(worker, std::memory_order_relaxed);
    FloatMode mode;
    job.task(job.closure, index, worker);
  };
  mode.suspend();
  workers.application(workers.applicationData, inKernelMode, &job, count);
  mode.resume();
}

FusecStatus Workers::Shift::check(FusecError *error) const {
  if (int64_t worker = strayWorker.load(std::memory_order_relaxed))
    return Failure(error, FUSEC_BAD_ARGUMENT)
           << "parallel_for gave a task to worker " << worker
           << ", but the context's workers are 0 to "
           << workers.threadCount - 1;
  return FUSEC_OK;
}

} // namespace fusec

using namespace fusec;

FusecStatus fusec_pool_create(int64_t threads, FusecPool **result,
                              FusecError *error) {
  if (!result)
    return Failure(error, FUSEC_BAD_ARGUMENT)
           << "the place for the pool is NULL";
  *result = nullptr;
  Owned<FusecPool> pool;
  if (FusecStatus failed = settleCount(threads, error))
    return failed;
  if (FusecStatus failed = startPool(threads, pool, error))
    return failed;
  *result = pool.release();
  return FUSEC_OK;
}

void fusec_pool_free(FusecPool *pool) { Destroy()(pool); }
