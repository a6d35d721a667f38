// The runtime on the simulated driver. Its objects are linked in, so the tests
// can make driver calls through it, and watch those that it makes.
#include "BlockArtifact.h"
#include "Fork.h"
#include "Gpu.h"

#include <cmath>
#include <cstring>
#include <dlfcn.h>
#include <thread>
#include <utility>

namespace fusec::test {
namespace {

constexpr int CaptureGlobal = 0, CaptureThreadLocal = 1;

int exchangeCaptureMode(int mode) {
  EXPECT_EQ(cuThreadExchangeStreamCaptureMode.address(&mode), 0);
  return mode;
}

TEST_F(Gpu, RunsChangingShapes) {
  for (auto [rows, cols] :
       {std::pair{2, 3}, {0, 4}, {4, 0}, {40, 30}, {1, 1}, {0, 4}, {2, 3}})
    EXPECT_TRUE(Problem(rows, cols).solve(context)) << rows << "x" << cols;
  EXPECT_TRUE(Problem(1, 13).run(context).is(FUSEC_BAD_INPUT, "not be 13"));
}

TEST_F(Gpu, FillsHostBuffersAndRefusesItsOwn) {
  Problem problem(2, 3);
  std::vector<float> y(6);
  problem.outputs[0] = {y.data(), sizeof(float) * y.size()};
  ASSERT_TRUE(problem.solve(context));
  EXPECT_EQ(problem.outputs[0].tensor.data, y.data());
  problem.inputs[1].data = problem.outputs[1].tensor.data;
  EXPECT_TRUE(problem.run(context).is(FUSEC_BAD_ARGUMENT, "context's memory"));
}

TEST_F(Gpu, UploadsOncePerModelAndCard) {
  auto uploads = [] {
    return std::pair<int64_t, int64_t>(ptxsimCallCount("cuModuleLoadDataEx"),
                                       ptxsimCallCount("cuMemcpyHtoDAsync_v2"));
  };
  context.reset();
  ASSERT_TRUE(open(model, "auto", context).ok());
  EXPECT_EQ(uploads(), std::pair(1L, 1L));

  std::vector<std::jthread> threads;
  std::array<ContextPointer, 4> contexts;
  threads.reserve(contexts.size());
  for (ContextPointer &each : contexts)
    threads.emplace_back(
        [&] { EXPECT_TRUE(open(model, "cuda:1", each).ok()); });
  threads.clear();
  EXPECT_EQ(uploads(), std::pair(2L, 2L));
  EXPECT_STREQ(fusec_context_placement(context.get())->processor, "sm_75");
  EXPECT_STREQ(fusec_context_placement(contexts[0].get())->processor, "sm_90");

  for (ContextPointer &each : contexts)
    threads.emplace_back([&] {
      for (int run = 0; run < 9; ++run)
        EXPECT_TRUE(Problem(1 + run % 3, 5).solve(each));
    });
  threads.clear();
  EXPECT_EQ(uploads(), std::pair(2L, 2L + 4 * 9 * 2)); // Two inputs a run.
}

TEST_F(Gpu, PacksOnTheHostBeforeItUploads) {
  EditedArtifact edited;
  edited.artifact.variant_count = 1;
  edited.variant.processor = "sm_80";
  addPacking(edited.variant);
  ModelPointer packing = makeModel(&edited.artifact);
  ContextPointer first, second;
  int64_t size = std::exchange(edited.variant.packed_size, int64_t{1} << 60);
  EXPECT_TRUE(open(packing, "auto", first).is(FUSEC_NO_RESOURCES, "weights"));
  edited.variant.packed_size = size;
  for (ContextPointer *each : {&first, &second}) {
    ASSERT_TRUE(open(packing, "cuda:0", *each).ok());
    EXPECT_TRUE(Problem(2, 3).solve(*each, 6));
  }
  EXPECT_EQ(packCount, 1);
}

TEST_F(Gpu, ReplaysAGraphFromTheSecondRun) {
  Problem problem(3, 4);
  for (int run = 0; run < 10; ++run) {
    problem.x[0] = static_cast<float>(run);
    ASSERT_TRUE(problem.solve(context));
  }
  EXPECT_EQ(ptxsimCallCount("cuLaunchKernel"), 4); // Launched, then recorded.
  EXPECT_EQ(ptxsimCallCount("cuGraphInstantiateWithFlags"), 1);
  EXPECT_EQ(ptxsimCallCount("cuGraphLaunch"), 9);
  // The weights, the workspace and the staging memory.
  EXPECT_EQ(ptxsimCallCount("cuMemAlloc_v2"), 3);
}

TEST_F(Gpu, KeepsABoundedNumberOfGraphs) {
  ASSERT_TRUE(Problem(50, 2).solve(context));
  int64_t before = ptxsimLiveObjects();
  for (int run = 0; run < 100; ++run)
    ASSERT_TRUE(Problem(1 + run / 2, 2).solve(context));
  EXPECT_EQ(ptxsimLiveObjects(), before + 16);
}

TEST_F(Gpu, ReportsAKernelsFailureOnce) {
  Problem good(2, 3), bad(2, 3);
  bad.bias[1] = NAN;
  for (int run = 0; run < 2; ++run) {
    ASSERT_TRUE(bad.start(context).ok());
    ASSERT_TRUE(good.start(context).ok());
    EXPECT_TRUE(wait(context).is(FUSEC_RUN_FAILED, "the bias is NaN"));
    EXPECT_TRUE(wait(context).ok());
    EXPECT_TRUE(good.isSolved());
    EXPECT_TRUE(good.solve(context));
  }
}

TEST_F(Gpu, UsesDeviceMemoryInTheCallersStreamOrder) {
  Application application;
  for (Handle stream : {application.stream, Handle()})
    for (size_t offset : {0, 0, 0, 16, 4, 4, 4, 0}) {
      Problem problem(3, 4);
      problem.x[1] = static_cast<float>(ptxsimCallCount("cuEventRecord"));
      application.moveToCard(problem, stream, offset);
      int64_t copies = ptxsimCallCount("cuMemcpyDtoDAsync_v2");
      ASSERT_TRUE(problem.start(context, stream).ok());
      application.fetch(problem, stream);
      ASSERT_TRUE(wait(context).ok());
      EXPECT_TRUE(problem.isSolved());
      EXPECT_EQ(ptxsimCallCount("cuMemcpyDtoDAsync_v2") - copies,
                offset % 16 ? 2 : 0);
    }
}

TEST_F(Gpu, LeavesTheCurrentContextAsItWas) {
  auto current = [] {
    Handle handle = nullptr;
    EXPECT_EQ(cuCtxGetCurrent.address(&handle), 0);
    return handle;
  };
  EXPECT_TRUE(Problem(2, 3).solve(context));
  EXPECT_EQ(current(), nullptr);

  Application other(1);
  Problem problem(2, 3);
  EXPECT_TRUE(problem.solve(context));
  other.moveToCard(problem, other.stream);
  EXPECT_TRUE(problem.run(context).is(FUSEC_BAD_ARGUMENT, "'x' is on cuda:1"));
  context.reset();
  model.reset();
  EXPECT_EQ(current(), other.context);
}

TEST_F(Gpu, RefusesAStreamUnderCapture) {
  Application application;
  Handle graph = nullptr;
  application.call(cuStreamBeginCapture, application.stream, CaptureRelaxed);
  EXPECT_TRUE(Problem(2, 3)
                  .start(context, application.stream)
                  .is(FUSEC_BAD_ARGUMENT, "being captured"));
  application.call(cuStreamEndCapture, application.stream, &graph);
  application.call(cuGraphDestroy, graph);
}

TEST_F(Gpu, LeavesACaptureOfTheApplicationIntact) {
  auto wholeLife = [](const char *device) {
    ModelPointer model = makeModel();
    ContextPointer context;
    ASSERT_TRUE(open(model, device, context).ok());
    for (int rows : {1, 1, 1, 4})
      EXPECT_TRUE(Problem(rows, 3).solve(context));
  };
  Application application;
  // The second card's primary context is made and destroyed meanwhile.
  for (const char *device : {"cuda:0", "cuda:1"})
    for (bool isOwnThread : {false, true}) {
      Handle graph = nullptr;
      application.call(cuStreamBeginCapture, application.stream, CaptureGlobal);
      isOwnThread ? wholeLife(device) : std::thread(wholeLife, device).join();
      application.call(cuStreamEndCapture, application.stream, &graph);
      application.call(cuGraphDestroy, graph);
    }

  exchangeCaptureMode(CaptureThreadLocal);
  wholeLife("cuda:0");
  EXPECT_EQ(exchangeCaptureMode(CaptureGlobal), CaptureThreadLocal);
}

TEST_F(Gpu, RefusesTheDefaultStreamWhileItWouldBreakACapture) {
  Application application;
  Problem onCard(2, 3);
  application.moveToCard(onCard, nullptr);
  Handle blocking = nullptr, graph = nullptr;
  application.call(cuStreamCreate, &blocking, 0);
  application.call(cuStreamBeginCapture, blocking, CaptureRelaxed);
  EXPECT_TRUE(onCard.run(context).is(FUSEC_DEVICE_FAILED, "capturing"));
  EXPECT_TRUE(Problem(2, 3).solve(context));
  application.call.always(cuStreamEndCapture, blocking, &graph);
  application.call.release(cuGraphDestroy, graph);
  application.call.release(cuStreamDestroy, blocking);
}

/// The simulator does only the work that is waited for. So if waiting for an
/// upload leaves the earlier run's kernels undone, it did not depend on them.
TEST_F(Gpu, UploadsTheNextRunBeforeThisOneEnds) {
  Application application;
  Problem first(4, 5), second(4, 5);
  second.x[0] = 100;
  ASSERT_TRUE(first.start(context, application.stream).ok());

  static auto *copy = cuMemcpyHtoDAsync.address;
  static auto *query = reinterpret_cast<Result (*)(Handle)>(
      dlsym(RTLD_DEFAULT, "cuStreamQuery"));
  static Handle kernels;
  static int uploads, overlaps;
  kernels = application.stream;
  uploads = overlaps = 0;
  cuMemcpyHtoDAsync.address = [](Address to, const void *from, size_t size,
                                 Handle stream) {
    Result result = copy(to, from, size, stream);
    EXPECT_EQ(cuStreamSynchronize.address(stream), 0);
    overlaps += ++uploads == 2 && query(kernels) != 0;
    return result;
  };
  EXPECT_TRUE(second.start(context, application.stream).ok());
  cuMemcpyHtoDAsync.address = copy;
  EXPECT_EQ(overlaps, 1);
  EXPECT_TRUE(wait(context).ok() && wait(context).ok());
  EXPECT_TRUE(first.isSolved() && second.isSolved());
}

/// The simulator reads pinned memory only when the run is waited for.
TEST_F(Gpu, UsesPinnedMemoryInPlaceOnlyIfAsked) {
  Application application;
  for (bool isAsked : {false, true}) {
    FusecContextOptions options = {.struct_size = sizeof options,
                                   .device = "cuda:0",
                                   .pinned_in_place = isAsked};
    FusecContext *created = nullptr;
    ASSERT_TRUE(
        attempt(fusec_context_create, model.get(), &options, &created).ok());
    context.reset(created);
    Problem problem(4, 5);
    auto *x = static_cast<float *>(application.pinned);
    std::ranges::copy(problem.x, x);
    problem.inputs[0].data = x;
    problem.outputs[0] = {x + problem.x.size(), problem.x.size() * sizeof *x};
    ASSERT_TRUE(problem.start(context, nullptr).ok());
    x[0] += 100;
    ASSERT_TRUE(wait(context).ok());
    if (isAsked)
      problem.x[0] = x[0];
    EXPECT_TRUE(problem.isSolved());
  }
}

TEST_F(Gpu, OrdersTheKernelsOfRunsOnDifferentStreams) {
  Application application;
  Problem first(3, 4), second(3, 4);
  application.moveToCard(first, application.stream);
  second.outputs[1] = {static_cast<std::byte *>(application.memory) + 256, 12};
  ASSERT_TRUE(first.start(context, application.stream).ok());
  ASSERT_TRUE(second.start(context, nullptr).ok());
  application.fetch(first, nullptr);
  ASSERT_TRUE(wait(context).ok());
  EXPECT_TRUE(first.isSolved());
}

TEST_F(Gpu, PipelinesRunsOfGrowingAndRepeatedShapes) {
  std::unique_ptr<Problem> previous;
  for (int run = 0; run < 24; ++run) {
    auto next = std::make_unique<Problem>(1 + run / 6, 7);
    next->x[0] = static_cast<float>(run);
    ASSERT_TRUE(next->start(context).ok());
    if (previous) {
      ASSERT_TRUE(wait(context).ok());
      EXPECT_TRUE(previous->isSolved());
    }
    previous = std::move(next);
  }
  // One run is still pending when the context is freed.
}

TEST_F(Gpu, GivesEachRunItsSeedAndReplaysNone) {
  EditedArtifact edited;
  addRandomness(edited.variant);
  edited.artifact.variant_count = 1;
  ModelPointer random = makeModel(&edited.artifact);
  checkSeeds(makeContext(random, {.device = "cuda:1"}));
  EXPECT_EQ(ptxsimCallCount("cuGraphLaunch"), 0);
}

class GpuBlocks : public Gpu {
protected:
  void SetUp() override {
    Gpu::SetUp();
    context.reset();
    model = std::move(edited.model);
    ASSERT_TRUE(open(model, "cuda:0", context).ok());
  }

  BlockArtifact edited{/*onGpu=*/true};
};

TEST_F(GpuBlocks, FollowTheDataAndThenStay) {
  auto allocations = [] {
    return ptxsimCallCount("cuMemAlloc") + ptxsimCallCount("cuMemHostAlloc");
  };
  checkChangingSizes(context);
  int64_t before = allocations();
  checkChangingSizes(context);
  EXPECT_EQ(allocations(), before);
  EXPECT_EQ(ptxsimCallCount("cuGraphLaunch"), 0);
}

TEST_F(GpuBlocks, KeepPendingRunsApart) { checkPendingRuns(context); }
TEST_F(GpuBlocks, GiveWayToABufferThatFits) { checkHostBuffers(context); }
TEST_F(GpuBlocks, HaveALimit) { checkAbsurdRequests(edited, context); }

TEST_F(GpuBlocks, GiveWayToDeviceMemory) {
  Application application;
  for (size_t offset : {0, 4}) {
    Problem problem(5, 4);
    problem.bias[3] = 0;
    application.moveToCard(problem, application.stream, offset);
    int64_t copies = ptxsimCallCount("cuMemcpyDtoDAsync");
    ASSERT_TRUE(problem.start(context, application.stream).ok());
    application.fetch(problem, application.stream);
    ASSERT_TRUE(wait(context).ok());
    EXPECT_TRUE(problem.isSolved());
    EXPECT_EQ(ptxsimCallCount("cuMemcpyDtoDAsync") - copies, offset ? 2 : 0);
  }
}

TEST_F(GpuBlocks, NameTheTensorThatTheCardCannotHold) {
  Problem problem(2, 3);
  ASSERT_TRUE(problem.solve(context));
  edited.extraBytes = 1000;
  ptxsimFail("cuMemAlloc", 1, OutOfMemory);
  EXPECT_TRUE(problem.run(context).is(
      FUSEC_NO_RESOURCES, "Affine 'a': no memory; it needs 1024 bytes"));
  ASSERT_TRUE(problem.solve(context));
  edited.extraBytes = 1100;
  ptxsimFail("cuMemAlloc", 1, OutOfMemory); // It then does without a spare.
  EXPECT_TRUE(problem.solve(context));
}

TEST_F(GpuBlocks, SurviveAnErrorAtEachDriverCall) {
  Problem problem(2, 3), larger(30, 30);
  for (int nth = 1, reached = 1; reached; ++nth) {
    SCOPED_TRACE(nth);
    ASSERT_TRUE(open(model, "cuda:0", context).ok() && problem.solve(context));
    int64_t start = ptxsimCallCount("*");
    ptxsimFail("*", nth, UnknownError);
    Outcome outcome = larger.run(context);
    reached = ptxsimCallCount("*") - start >= nth;
    ptxsimFail("none", 1, 0);
    EXPECT_TRUE(outcome.is(reached ? FUSEC_DEVICE_FAILED : FUSEC_OK));
    EXPECT_TRUE(larger.solve(context));
  }
}

TEST_F(Gpu, ExplainsARefusedPlacement) {
  auto refusal = [](const EditedArtifact &edited, const char *device) {
    ModelPointer model = makeModel(&edited.artifact);
    ContextPointer context;
    return open(model, device, context);
  };
  EditedArtifact gpuOnly;
  gpuOnly.artifact.variant_count = 1;
  EXPECT_TRUE(refusal(gpuOnly, "cuda:1").ok());
  EXPECT_TRUE(refusal(gpuOnly, "cuda:2").is(FUSEC_NO_DEVICE, "sees 2 GPUs"));
  EXPECT_TRUE(refusal(gpuOnly, "cuda").is(FUSEC_INCOMPATIBLE, "too old"));
  EXPECT_TRUE(refusal(gpuOnly, "auto").is(FUSEC_INCOMPATIBLE, "this CPU"));
  EXPECT_TRUE(refusal(gpuOnly, "cpu").is(FUSEC_INCOMPATIBLE, "sm_90"));
  for (const char *device : {"", "gpu", "cuda:", "cuda:-1", "cuda:1x"})
    EXPECT_TRUE(refusal(gpuOnly, device).is(FUSEC_BAD_ARGUMENT, "must be"));

  ptxsimFail("cuModuleLoadDataEx", 1, UnsupportedPtxVersion);
  EXPECT_TRUE(refusal(gpuOnly, "cuda:1").is(FUSEC_NO_DEVICE, "too old for"));
  ptxsimFail("cuInit", 1, StubLibrary);
  EXPECT_TRUE(refusal(gpuOnly, "cuda:1").is(FUSEC_NO_DEVICE, "stub"));
  ptxsimFail("cuMemAlloc_v2", 1, OutOfMemory);
  EXPECT_TRUE(refusal(gpuOnly, "cuda:1").is(FUSEC_NO_RESOURCES, "weights"));
  gpuOnly.variant.ptx = ".version 7.0\nnonsense";
  EXPECT_TRUE(refusal(gpuOnly, "cuda:1").is(FUSEC_DEVICE_FAILED, "PTX"));
  gpuOnly.variant.struct_size = offsetof(FusecVariant, ptx);
  FusecModel *none = nullptr;
  EXPECT_TRUE(attempt(fusec_model_from_artifact, &gpuOnly.artifact, &none)
                  .is(FUSEC_BAD_ARTIFACT, "too short"));
}

TEST_F(Gpu, StaysOffTheCardInTheChildOfAFork) {
  ModelPointer loading = makeModel();
  static auto *retain = cuDevicePrimaryCtxRetain.address;
  cuDevicePrimaryCtxRetain.address = [](Handle *context, Device device) {
    ParkedThread::park();
    return retain(context, device);
  };
  ParkedThread loader([&] { makeContext(loading, {.device = "cuda"}); });
  cuDevicePrimaryCtxRetain.address = retain;
  EXPECT_TRUE(holdsInChild([&] {
    ContextPointer own;
    return open(loading, "cuda", own).is(FUSEC_NO_DEVICE, "child of a fork") &&
           Problem(2, 3).solve(own = makeContext(loading, 1)) &&
           fusec_context_placement(own.get())->fell_back;
  }));
}

/// Goes through everything that calls the driver, and counts the failures. Each
/// step that fails is tried again, and must then work.
int exercise(Application &application, const ModelPointer &model,
             ContextPointer &context) {
  int failures = 0;
  auto insist = [&](auto step) {
    Outcome first = step();
    if (first.ok())
      return;
    ++failures;
    EXPECT_STRNE(first.error.message, "");
    EXPECT_TRUE(step().ok()) << "after: " << first.error.message;
  };
  insist([&] { return open(model, "cuda", context); });
  for (int rows : {1, 1, 1, 4}) {
    Problem problem(rows, 3);
    insist([&] { return problem.run(context); });
    EXPECT_TRUE(problem.isSolved());
  }
  Problem first(4, 3), second(5, 3);
  first.outputs[0] = {static_cast<float *>(application.memory) + 1, 48};
  insist([&] { return first.start(context, application.stream); });
  insist([&] { return second.start(context); });
  failures += !wait(context).ok();
  if (!wait(context).ok()) {
    ++failures;
    EXPECT_TRUE(second.run(context).ok());
  }
  EXPECT_TRUE(second.isSolved());
  return failures;
}

TEST_F(Gpu, SurvivesAnErrorAtEachDriverCall) {
  context.reset();
  model.reset();
  Application application;
  const int64_t objects = ptxsimLiveObjects();
  for (Result code : {OutOfMemory, UnknownError})
    for (int nth = 1, reached = 1; reached; ++nth) {
      SCOPED_TRACE(nth);
      // Without a current context, the runtime has to set and restore one.
      application.call(cuCtxSetCurrent, nullptr);
      model = makeModel();
      int64_t start = ptxsimCallCount("*");
      ptxsimFail("*", nth, code);
      int failures = exercise(application, model, context);
      EXPECT_EQ(failures, ptxsimCallCount("*") - start >= nth);
      context.reset();
      model.reset();
      reached = ptxsimCallCount("*") - start >= nth;
      ptxsimFail("none", 1, 0);

      Handle current = nullptr;
      application.call(cuCtxGetCurrent, &current);
      application.call(cuCtxSetCurrent, application.context);
      ASSERT_EQ(current, nullptr);
      ASSERT_EQ(exchangeCaptureMode(CaptureGlobal), CaptureGlobal);
      ASSERT_EQ(ptxsimLiveObjects(), objects);
    }
}

} // namespace
} // namespace fusec::test
