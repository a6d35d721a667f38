// Cancel and progress.
#include "StreamArtifact.h"

#include <atomic>
#include <cfenv>
#include <csignal>
#include <thread>
#include <utility>

namespace fusec::test {
namespace {

bool proceed(const FusecCall &call, int64_t done, int64_t left = -1) {
  return call.proceed(call.supervisor, done, left) == 0;
}

class Cancel : public testing::Test {
protected:
  /// Has runs loop until they are stopped, far beyond their estimate.
  void loopForever() {
    stream.stops = [&](const FusecCall &call) {
      for (proceed(call, 0, 100); proceed(call, 1); ++iterations)
        call.parallel_for(
            call.pool, [](void *, int64_t, int64_t) {}, nullptr, 3);
      return true;
    };
  }

  /// The fractions of a run that makes these calls of `proceed`.
  std::vector<double> report(std::vector<std::pair<int64_t, int64_t>> calls) {
    stream.stops = [&](const FusecCall &call) {
      return !std::ranges::all_of(calls, [&](auto work) {
        return proceed(call, work.first, work.second);
      });
    };
    std::vector<double> fractions;
    auto note = [&](double fraction) {
      return fractions.push_back(fraction), 0;
    };
    listen(context, note);
    add(context, 0);
    // Time alone may repeat one.
    fractions.erase(std::ranges::unique(fractions).begin(), fractions.end());
    return fractions;
  }

  StreamArtifact stream;
  ContextPointer context = stream.open();
  std::atomic<int64_t> iterations = 0;
};

TEST_F(Cancel, ComesFromAnotherThreadWithAnyWorkers) {
  PoolPointer pool = makePool(2);
  auto inTurn = [](void *, FusecTask task, void *closure, int64_t count) {
    for (int64_t index = 0; index < count; ++index)
      task(closure, index, index % 2);
  };
  for (FusecContextOptions options : {FusecContextOptions{.threads = 2},
                                      {.pool = pool.get()},
                                      {.threads = 2, .parallel_for = inTurn}}) {
    options.device = "cpu";
    ContextPointer own = stream.open(options);
    for (int round = 1; round <= 5; ++round) {
      loopForever();
      iterations = 0;
      std::thread canceller([&] {
        while (iterations < round)
          std::this_thread::yield();
        fusec_context_cancel(own.get());
      });
      EXPECT_TRUE(Frame(50).run(own).is(FUSEC_CANCELLED, "was cancelled"));
      canceller.join();
      stream.stops = nullptr;
      EXPECT_EQ(add(own, 1), round);
    }
  }
}

TEST_F(Cancel, ComesFromASignalHandlerAndStopsOnlyItsContext) {
  static FusecContext *target;
  target = context.get();
  stream.stops = [](const FusecCall &call) {
    std::signal(SIGINT, [](int) { fusec_context_cancel(target); });
    std::raise(SIGINT);
    return !proceed(call, 1);
  };
  EXPECT_TRUE(Frame(1).run(context).is(FUSEC_CANCELLED));
  EXPECT_EQ(add(stream.open(), 1), 1);
  std::signal(SIGINT, SIG_DFL);
}

TEST_F(Cancel, NeverStopsALaterRun) {
  stream.stops = [](const FusecCall &call) { return !proceed(call, 0, 1); };
  fusec_context_cancel(nullptr);
  for (int run = 1; run < 4; ++run) {
    fusec_context_cancel(context.get());
    EXPECT_EQ(add(context, 1), run);
  }
}

TEST_F(Cancel, DiscardsARunThatNeverAsks) {
  stream.stops = [&](const FusecCall &) {
    return fusec_context_cancel(context.get()), false;
  };
  EXPECT_TRUE(Frame(9).run(context).is(FUSEC_CANCELLED));
  stream.stops = nullptr;
  EXPECT_EQ(add(context, 1), 1);
}

TEST_F(Cancel, ComesFromTheCallbackOfARunThatNoLongerGains) {
  loopForever();
  double last = 0;
  int repeats = 0;
  auto stopWhenStuck = [&](double fraction) {
    EXPECT_TRUE(fraction >= last && static_cast<float>(fraction) < 1)
        << fraction;
    repeats += std::exchange(last, fraction) == fraction && fraction > 0.99;
    return repeats == 3;
  };
  listen(context, stopWhenStuck);
  EXPECT_TRUE(Frame(9).run(context).is(FUSEC_CANCELLED));
  EXPECT_EQ(repeats, 3);
}

TEST_F(Cancel, ComesFromTheLastCallback) {
  bool refuses = true;
  auto refuseOnce = [&](double) { return std::exchange(refuses, false); };
  listen(context, refuseOnce);
  Frame first(1), second(2), third(4);
  ASSERT_TRUE(first.start(context).ok() && second.start(context).ok());
  EXPECT_TRUE(wait(context).is(FUSEC_CANCELLED));
  ASSERT_TRUE(third.start(context).ok());
  EXPECT_TRUE(wait(context).is(FUSEC_RUN_FAILED, "the run before this one"));
  EXPECT_TRUE(wait(context).ok());
  EXPECT_EQ(add(context, 0), 4);
}

using Progress = Cancel;

TEST_F(Progress, FollowsTheEstimates) {
  EXPECT_EQ(report({{0, 8}, {2, -1}, {3, 100}, {50, -1}}),
            (std::vector<double>{0, 0.25, 0.625, 0.8125, 1}));
  EXPECT_EQ(report({{0, 0}, {0, -1}}), (std::vector<double>{0, 1}));
  EXPECT_EQ(report({}), std::vector<double>{1});
}

TEST_F(Progress, ComesOnceForEachGain) {
  std::vector<std::pair<int64_t, int64_t>> calls(100'001, {1, -1});
  calls[0] = {0, 100'000};
  std::vector<double> fractions = report(calls);
  EXPECT_LT(fractions.size(), 2000U);
  for (size_t index = 1; index < fractions.size(); ++index)
    EXPECT_NEAR(fractions[index] - fractions[index - 1], 0.00055, 0.00055);
}

TEST_F(Progress, DoesNotReachOneInARunThatFails) {
  stream.stops = [](const FusecCall &call) {
    return !proceed(call, 0, 1) || !proceed(call, 1);
  };
  double last = -1;
  auto note = [&](double fraction) { return last = fraction, 0; };
  listen(context, note);
  EXPECT_TRUE(Frame(255).run(context).is(FUSEC_RUN_FAILED));
  EXPECT_TRUE(last > 0.9 && last < 1) << last;
}

TEST_F(Progress, RunsInTheApplicationsFloatMode) {
  auto isApplications = [] {
    volatile float tiny = 1e-38F, one = 1;
    return tiny / 4 != 0 && one + tiny > 1;
  };
  stream.stops = [&](const FusecCall &call) {
    return !proceed(call, 0, 1) || isApplications();
  };
  int calls = 0;
  auto check = [&](double) {
    ++calls;
    return !isApplications() ||
           !reset(context).is(FUSEC_BAD_ARGUMENT, "in use");
  };
  listen(context, check);
  std::fesetround(FE_UPWARD);
  EXPECT_EQ(add(context, 1), 1);
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(calls, 2);
}

} // namespace
} // namespace fusec::test
