#ifndef FUSEC_RUNTIME_THREADPOOL_H
#define FUSEC_RUNTIME_THREADPOOL_H

#include "Memory.h"
#include "fusec/abi.h"

#include <atomic>

namespace fusec {

/// Runs the kernels of one caller at a time, who takes part as worker 0.
///
/// Every task that the pool ever runs has its own ticket, and a job is the next
/// range of tickets, cut into one share per worker. Counters only rise, so
/// nothing is reset between jobs, and a worker that comes late to a job finds
/// its tickets taken. The caller therefore waits only for tasks that have
/// started, never for a thread.
class ThreadPool {
public:
  ThreadPool() = default;
  ThreadPool(const ThreadPool &) = delete;
  ThreadPool &operator=(const ThreadPool &) = delete;
  ~ThreadPool();

  /// Call it once. `count` includes the caller. Returns 0 or an errno value.
  int start(int64_t count);

  int64_t threads() const { return threadCount; }

  /// These bracket a run's jobs. Workers stay awake in between. While another
  /// run has the pool, beginRun returns false and does nothing.
  bool beginRun();
  void endRun();

  /// See FusecCall::parallel_for.
  void parallelFor(FusecTask task, void *closure, int64_t count) {
    if (count > 1 && threadCount > 1)
      return distribute(task, closure, count);
    for (int64_t index = 0; index < count; ++index)
      task(closure, index, 0);
  }

private:
  /// Two cache lines, since x86 prefetches them in pairs and some ARM cores
  /// have lines this long.
  static constexpr size_t Separation = 128;

  struct Job {
    FusecTask task;
    void *closure;
    int64_t begin, end; ///< Tickets.
  };

  struct alignas(Separation) Worker {
    /// All tickets of this worker's shares below this one are taken.
    std::atomic<int64_t> next = 0;
    /// How many tasks this worker has finished, from anyone's share. The caller
    /// reads it just after `next`, so they share a line.
    std::atomic<int64_t> finished = 0;
    ThreadPool *pool = nullptr;
    os::Thread thread;
  };

  int spawnWorkers();
  void distribute(FusecTask task, void *closure, int64_t count);
  void wakeWorkers();
  void serve(int64_t self);
  void avoidCaller(int64_t &lastMoveNs) const;
  bool awaitJob(int64_t lastEnd);
  void work(const Job &current, int64_t self);
  int64_t drainShare(const Job &current, int64_t owner, int64_t self);

  // Constant while workers exist.
  Array<Worker> workers;
  int64_t threadCount = 1;
  int64_t spawned = 0; ///< Workers 1 to `spawned` have a thread.
  unsigned forks = 0;  ///< Tells which process those threads are in.

  /// Zero, or one more than the fork generation of the process in which a run
  /// has the pool. A parent's run never ends in the child, so it does not
  /// count.
  alignas(Separation) std::atomic<unsigned> takenIn = 0;

  /// Written by the caller, and polled by idle workers.
  struct alignas(Separation) {
    std::atomic<FusecTask> task = nullptr;
    std::atomic<void *> closure = nullptr;
    std::atomic<int64_t> begin = 0, end = 0;
    std::atomic<int> callerCpu = -1;
    std::atomic<bool> inRun = false, stop = false;
  } posted;

  /// A worker makes it odd before it sleeps on it, and the caller makes it
  /// even by adding one, so it never returns to a value that was slept on.
  alignas(Separation) std::atomic<uint32_t> gate = 0;
};

} // namespace fusec

#endif // FUSEC_RUNTIME_THREADPOOL_H
