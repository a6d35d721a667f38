// State, images and cancelling on the simulated driver.
#include "Gpu.h"
#include "StreamArtifact.h"

namespace fusec::test {
namespace {

/// The parameter says whether the artifact has blocks.
class GpuStream : public Gpu, public testing::WithParamInterface<bool> {
protected:
  void SetUp() override {
    Gpu::SetUp();
    if (GetParam())
      stream.useBlocks();
    context = stream.open({.device = "cuda:0"});
  }

  void TearDown() override {
    context.reset();
    stream.models.clear();
    Gpu::TearDown();
  }

  StreamArtifact stream;
};
INSTANTIATE_TEST_SUITE_P(, GpuStream, testing::Bool());

TEST_P(GpuStream, KeepsItsState) { checkState(context); }
TEST_P(GpuStream, PassesStateBetweenPendingRuns) { checkPendingState(context); }
TEST_P(GpuStream, TakesCropsOnTheHost) { checkHostCrops(context); }

TEST_P(GpuStream, TakesCropsOnTheCard) {
  Application application;
  std::vector<uint8_t> frame = countingFrame();
  application.call(cuMemcpyHtoDAsync, application.memory, frame.data(),
                   frame.size(), nullptr);
  checkCrops(context, static_cast<uint8_t *>(application.memory), [&] {
    application.call(cuMemcpyDtoHAsync, frame.data(), application.memory,
                     frame.size(), nullptr);
    return frame;
  });
}

TEST_P(GpuStream, LeavesItsStateOnTheCard) {
  add(context, 1);
  auto count = [](const char *function, int64_t before = 0) {
    return ptxsimCallCount(function) - before;
  };
  int64_t uploads = count("cuMemcpyHtoDAsync"),
          allocations = count("cuMemAlloc");
  for (int run = 2; run <= 11; ++run)
    EXPECT_EQ(add(context, 1), run);
  EXPECT_EQ(count("cuMemcpyHtoDAsync", uploads), 10);
  EXPECT_EQ(count("cuMemAlloc", allocations), 0);
  EXPECT_EQ(count("cuMemcpyDtoDAsync"), 0);
  // One for each way round of the two copies.
  EXPECT_EQ(count("cuGraphInstantiateWithFlags"), GetParam() ? 0 : 2);
}

TEST_P(GpuStream, MovesItsStateToTheCpuAndBack) {
  ContextPointer cpu = stream.open();
  add(context, 5);
  ASSERT_TRUE(restore(cpu, save(context)).ok());
  EXPECT_EQ(add(cpu, 1), 6);
  ASSERT_TRUE(restore(context, save(cpu)).ok());
  EXPECT_EQ(add(context, 1), 7);
}

TEST_P(GpuStream, FailsARunThatFollowedOneWhichFailed) {
  for (int round = 0; round < 3; ++round) {
    Frame bad(255), follower(10), later(1);
    ASSERT_TRUE(bad.start(context).ok() && follower.start(context).ok());
    EXPECT_TRUE(wait(context).is(FUSEC_RUN_FAILED, "is 255"));
    ASSERT_TRUE(later.start(context).ok());
    EXPECT_TRUE(wait(context).is(FUSEC_RUN_FAILED, "the run before this one"));
    ASSERT_TRUE(wait(context).ok());
    EXPECT_EQ(later.result(), round + 1);
  }
}

TEST_P(GpuStream, KeepsItsStateThroughAnErrorAtEachDriverCall) {
  int sum = add(context, 1);
  for (int nth = 1, reached = 1; reached; ++nth) {
    int64_t start = ptxsimCallCount("*");
    ptxsimFail("*", nth, UnknownError);
    sum += Frame(1).run(context).ok() ? 1 : 0;
    reached = ptxsimCallCount("*") - start >= nth;
    ptxsimFail("none", 1, 0);
    EXPECT_EQ(add(context, 0), sum) << nth;
  }
}

TEST_P(GpuStream, StopsBeforeALaunchOrARecording) {
  bool refuses = false;
  auto decide = [&](double) { return refuses; };
  listen(context, decide);
  for (int run = 1; run <= 6; ++run) {
    int64_t launches = ptxsimCallCount("cuLaunchKernel");
    refuses = true;
    EXPECT_TRUE(Frame(9).run(context).is(FUSEC_CANCELLED, "was cancelled"));
    EXPECT_EQ(ptxsimCallCount("cuLaunchKernel"), launches);
    refuses = false;
    EXPECT_EQ(add(context, 1), run);
  }
}

TEST_P(GpuStream, StopsAnEndlessLoopAtARead) {
  stream.stops = [&](const FusecCall &call) {
    int64_t stopped = 0;
    for (int reads = 0; !stopped; ++reads) {
      if (reads == 5)
        fusec_context_cancel(context.get());
      uint8_t pixel = 0;
      call.read(call.launcher, &pixel, call.inputs[0], 1, &stopped);
    }
    return true;
  };
  EXPECT_TRUE(Frame(9).run(context).is(FUSEC_CANCELLED));
  stream.stops = nullptr;
  EXPECT_EQ(add(context, 1), 1);
}

} // namespace
} // namespace fusec::test
