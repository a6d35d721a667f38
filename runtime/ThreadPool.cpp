#include "ThreadPool.h"

#include "Clock.h"
#include "Processor.h"

#include <cerrno>
#include <climits>
#include <csignal>
#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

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
    spinPause();
    if (++polls % 64)
      return;
    int64_t now = nowNs();
    if (polls == 64)
      start = now;
    waited = now - start;
    if (waited > YieldAfterNs)
      sched_yield();
  }

  int64_t waitedNs() const { return waited; }

private:
  int64_t polls = 0, start = 0, waited = 0;
};

void futex(std::atomic<uint32_t> &word, int operation, uint32_t value) {
  syscall(SYS_futex, &word, operation, value, nullptr, nullptr, 0);
}

/// Rises in the child of each fork, which inherits pools but not their threads.
std::atomic<unsigned> forkCount = 0;

void countForks() {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once,
               [] { pthread_atfork(nullptr, nullptr, [] { ++forkCount; }); });
}

} // namespace

int ThreadPool::start(int64_t count) {
  if (count == 1)
    return 0;
  if (!workers.allocate(count))
    return ENOMEM;
  threadCount = count;
  countForks();
  return spawnWorkers();
}

ThreadPool::~ThreadPool() {
  if (forks != forkCount.load(Relaxed))
    return;
  posted.stop.store(true);
  wakeWorkers();
  for (int64_t index = 1; index <= spawned; ++index)
    pthread_join(workers[index].thread, nullptr);
}

int ThreadPool::spawnWorkers() {
  // Workers inherit this mask, so the application's signals go to its own
  // threads. Those that a thread brings on itself must stay open.
  sigset_t blocked, saved;
  sigfillset(&blocked);
  for (int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS, SIGPROF})
    sigdelset(&blocked, signal);
  pthread_sigmask(SIG_BLOCK, &blocked, &saved);

  auto main = [](void *argument) -> void * {
    auto *self = static_cast<Worker *>(argument);
    self->pool->serve(self - self->pool->workers.data());
    return nullptr;
  };
  int code = 0;
  forks = forkCount.load(Relaxed);
  for (spawned = 0; spawned + 1 < threadCount; ++spawned) {
    Worker &worker = workers[spawned + 1];
    worker.pool = this;
    code = pthread_create(&worker.thread, nullptr, main, &worker);
    if (code)
      break;
  }
  pthread_sigmask(SIG_SETMASK, &saved, nullptr);
  return code;
}

bool ThreadPool::beginRun() {
  unsigned process = forkCount.load(Relaxed);
  if (takenIn.exchange(process + 1, Acquire) == process + 1)
    return false;
  if (threadCount > 1 && forks != process) {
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
  posted.callerCpu.store(sched_getcpu(), Relaxed);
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
    futex(gate, FUTEX_WAKE_PRIVATE, INT_MAX);
  }
}

void ThreadPool::serve(int64_t self) {
  pthread_setname_np(pthread_self(), "fusec-worker");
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
  int cpu = sched_getcpu();
  if (cpu != posted.callerCpu.load(Relaxed) ||
      nowNs() - lastMoveNs < MoveEveryNs)
    return;
  leaveCpu(cpu, threadCount);
  lastMoveNs = nowNs();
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
      futex(gate, FUTEX_WAIT_PRIVATE, closed);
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
