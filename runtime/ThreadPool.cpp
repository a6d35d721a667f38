#include "ThreadPool.h"

#include "Processor.h"
#include "system/Cpu.h"

#include <cerrno>

namespace fusec {
namespace {

constexpr auto Relaxed = std::memory_order_relaxed;
constexpr auto Acquire = std::memory_order_acquire;
constexpr auto Release = std::memory_order_release;

/// After this long, a waiting thread offers its CPU between polls, in case the
/// thread that it waits for has none.
constexpr int64_t YieldAfterNs = 50'000;
/// How long an idle worker stays awake during a run, and after one. The latter
/// bridges the gap to a run that follows at once.
constexpr int64_t AwakeInRunNs = 1'000'000;
constexpr int64_t AwakeAfterRunNs = 50'000;
/// How often a worker may try to leave the caller's CPU.
constexpr int64_t MoveEveryNs = 1'000'000;

/// Paces a polling loop, and times it without slowing short waits.
class Spinner {
public:
  void pause() {
    cpu::pause();
    if (++polls % 64)
      return;
    int64_t now = os::nowNs();
    if (polls == 64)
      start = now;
    waited = now - start;
    if (waited > YieldAfterNs)
      os::yield();
  }

  int64_t waitedNs() const { return waited; }

private:
  int64_t polls = 0, start = 0, waited = 0;
};

} // namespace

int ThreadPool::start(int64_t count) {
  forks = os::forkGeneration();
  if (count == 1)
    return 0;
  if (!workers.allocate(count))
    return ENOMEM;
  threadCount = count;
  return spawnWorkers();
}

ThreadPool::~ThreadPool() {
  // The child of a fork inherits pools, but not their threads.
  if (forks != os::forkGeneration())
    return;
  posted.stop.store(true);
  wakeWorkers();
  for (int64_t index = 1; index <= spawned; ++index)
    workers[index].thread.join();
}

int ThreadPool::spawnWorkers() {
  auto body = [](void *argument) {
    auto *self = static_cast<Worker *>(argument);
    self->pool->serve(self - self->pool->workers.data());
  };
  for (spawned = 0; spawned + 1 < threadCount; ++spawned) {
    Worker &worker = workers[spawned + 1];
    worker.pool = this;
    worker.thread = {body, &worker};
    if (int code = worker.thread.start())
      return code;
  }
  return 0;
}

bool ThreadPool::beginRun() {
  unsigned process = os::forkGeneration();
  if (takenIn.exchange(process + 1, Acquire) == process + 1)
    return false;
  if (threadCount > 1 && forks != process) {
    forks = process;
    // The fork may have come in the middle of a job.
    posted.begin = posted.end = 0;
    for (int64_t index = 0; index < threadCount; ++index)
      workers[index].next = workers[index].finished = 0;
    // A failure only costs speed: the shares of missing workers get stolen.
    spawnWorkers();
  }
  return true;
}

void ThreadPool::endRun() {
  posted.inRun.store(false, Relaxed);
  takenIn.store(0, Release);
}

void ThreadPool::distribute(FusecTask task, void *closure, int64_t count) {
  int64_t begin = posted.end.load(Relaxed), end = begin + count;
  posted.inRun.store(true, Relaxed);
  posted.callerCpu.store(os::currentCpu(), Relaxed);
  posted.task.store(task, Release);
  posted.closure.store(closure, Release);
  posted.begin.store(begin, Release);
  posted.end.store(end); // Ordered before the load of Gate; see awaitJob.
  wakeWorkers();
  work({task, closure, begin, end}, 0);

  for (Spinner spin;; spin.pause()) {
    int64_t finished = 0;
    for (int64_t index = 0; index < threadCount; ++index)
      finished += workers[index].finished.load(Acquire);
    if (finished == end)
      return;
  }
}

void ThreadPool::wakeWorkers() {
  if (gate.load() & 1) {
    gate.fetch_add(1);
    os::wakeAll(gate);
  }
}

void ThreadPool::serve(int64_t self) {
  FloatMode mode;
  int64_t lastMoveNs = 0;
  for (Job current = {}; awaitJob(current.end);) {
    avoidCaller(lastMoveNs);
    // The other fields may already belong to a later job than End does. Then
    // End's job is over: its range is empty or its tickets are all taken.
    current.end = posted.end.load(Acquire);
    current.begin = posted.begin.load(Acquire);
    current.task = posted.task.load(Acquire);
    current.closure = posted.closure.load(Acquire);
    if (current.begin < current.end)
      work(current, self);
  }
}

/// Linux may wake a worker on the CPU of its waker and leave it there, although
/// another is idle. Two threads then run no faster than one.
void ThreadPool::avoidCaller(int64_t &lastMoveNs) const {
  int current = os::currentCpu();
  if (current < 0 || current != posted.callerCpu.load(Relaxed) ||
      os::nowNs() - lastMoveNs < MoveEveryNs)
    return;
  os::leaveCpu(current, threadCount);
  lastMoveNs = os::nowNs();
}

/// Returns false when the pool is stopping.
bool ThreadPool::awaitJob(int64_t lastEnd) {
  auto hasNews = [&] {
    return posted.end.load() != lastEnd || posted.stop.load();
  };
  int64_t sleepAtNs = AwakeAfterRunNs;
  for (Spinner spin; !hasNews(); spin.pause()) {
    if (posted.inRun.load(Relaxed))
      sleepAtNs = std::min(spin.waitedNs() + AwakeAfterRunNs, AwakeInRunNs);
    if (spin.waitedNs() < sleepAtNs)
      continue;
    // Either this thread sees the news, or the caller sees the odd gate.
    uint32_t closed = gate.fetch_or(1) | 1;
    if (!hasNews())
      os::sleepIf(gate, closed);
  }
  return !posted.stop.load(Relaxed);
}

void ThreadPool::work(const Job &current, int64_t self) {
  std::atomic<int64_t> &finished = workers[self].finished;
  int64_t owner = self;
  do {
    if (int64_t count = drainShare(current, owner, self))
      finished.store(finished.load(Relaxed) + count, Release);
    owner = owner + 1 == threadCount ? 0 : owner + 1;
  } while (owner != self && posted.end.load(Relaxed) == current.end);
}

/// Runs the untaken tasks of one worker's share, and returns their number.
int64_t ThreadPool::drainShare(const Job &current, int64_t owner,
                               int64_t self) {
  // Rounding up gives the caller, who starts first, the largest share.
  auto shareStart = [&](int64_t index) {
    int64_t tasks = current.end - current.begin;
    return current.begin + (index * tasks + threadCount - 1) / threadCount;
  };
  int64_t first = shareStart(owner), limit = shareStart(owner + 1);
  if (first == limit)
    return 0;
  std::atomic<int64_t> &next = workers[owner].next;
  int64_t count = 0;
  for (int64_t seen = next.load(Relaxed); seen < limit;) {
    int64_t ticket = std::max(seen, first);
    if (!next.compare_exchange_weak(seen, ticket + 1, Relaxed))
      continue;
    current.task(current.closure, ticket - current.begin, self);
    seen = ticket + 1;
    ++count;
  }
  return count;
}

} // namespace fusec
