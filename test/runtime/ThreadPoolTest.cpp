#include "ThreadPool.h"
#include "Process.h"

#include <chrono>
#include <gtest/gtest.h>
#include <random>
#include <thread>
#include <vector>

namespace fusec {
namespace {

using namespace std::chrono_literals;

template <typename Body>
void parallelFor(ThreadPool &pool, int64_t count, Body task) {
  auto call = [](void *closure, int64_t index, int64_t worker) {
    (*static_cast<Body *>(closure))(index, worker);
  };
  pool.parallelFor(call, &task, count);
}

void waitUntil(const std::atomic<int64_t> &counter, int64_t value) {
  while (counter < value)
    std::this_thread::yield();
}

class Stress : public testing::TestWithParam<int> {};

// The counters are not atomic, so ThreadSanitizer checks the pool's ordering.
TEST_P(Stress, RunsEachTaskOnceAndOneAtATimePerWorker) {
  ThreadPool pool;
  ASSERT_EQ(pool.start(GetParam()), 0);
  std::mt19937 generator(GetParam());
  std::vector<int> runs, busy(GetParam());
  for (int job = 0; job < 20'000; ++job) {
    if (job % 200 == 0) {
      // Catches the workers spinning, falling asleep, and asleep.
      pool.endRun();
      std::this_thread::sleep_for(generator() % 100 * 1us);
      pool.beginRun();
    }
    runs.assign(1 + generator() % 24, 0);
    parallelFor(pool, std::ssize(runs), [&](int64_t index, int64_t worker) {
      EXPECT_EQ(busy.at(worker)++, 0);
      if ((job + index) % 97 == 0)
        std::this_thread::yield();
      ++runs.at(index);
      --busy[worker];
    });
    ASSERT_EQ(runs, std::vector(runs.size(), 1)) << "job " << job;
  }
}

INSTANTIATE_TEST_SUITE_P(ThreadPool, Stress, testing::Values(1, 2, 3, 16));

TEST(ThreadPool, StartsEachWorkerOnItsOwnShare) {
  ThreadPool pool;
  ASSERT_EQ(pool.start(3), 0);
  std::this_thread::sleep_for(2ms);
  std::vector<int64_t> first(3, -1);
  std::atomic<int64_t> arrived = 0;
  parallelFor(pool, 12, [&](int64_t index, int64_t worker) {
    if (first[worker] < 0) {
      first[worker] = index;
      ++arrived;
    }
    waitUntil(arrived, 3);
  });
  EXPECT_EQ(first, (std::vector<int64_t>{0, 4, 8}));
}

TEST(ThreadPool, StealsFromAStalledWorker) {
  ThreadPool pool;
  ASSERT_EQ(pool.start(2), 0);
  for (int64_t stalled : {0, 5}) {
    std::atomic<int64_t> done = 0;
    parallelFor(pool, 10, [&](int64_t index, int64_t) {
      if (index == stalled)
        waitUntil(done, 9);
      ++done;
    });
    EXPECT_EQ(done, 10);
  }
}

TEST(ThreadPool, SleepsBetweenRuns) {
  ThreadPool pool;
  ASSERT_EQ(pool.start(4), 0);
  pool.beginRun();
  parallelFor(pool, 4, [](int64_t, int64_t) {});
  pool.endRun();
  double before = test::secondsOfCpu();
  std::this_thread::sleep_for(100ms);
  EXPECT_LT(test::secondsOfCpu() - before, 0.02);
}

} // namespace
} // namespace fusec
