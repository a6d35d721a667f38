// Threads that a context does not own: a shared pool, and the application's.
#include "Process.h"
#include "Support.h"

#include <atomic>
#include <cfenv>
#include <thread>

namespace fusec::test {
namespace {

bool roundsUp() {
  volatile float one = 1, sum = one + 1e-10F;
  return sum > 1;
}

TEST(SharedPool, ServesContextsWithoutMoreThreads) {
  ModelPointer model = makeModel();
  PoolPointer pool = makePool(3);
  auto before = threadsOfProcess();
  ContextPointer contexts[] = {makeContext(model, {.pool = pool.get()}),
                               makeContext(model, {.pool = pool.get()})};
  for (const ContextPointer &context : contexts) {
    EXPECT_EQ(fusec_context_threads(context.get()), 3);
    EXPECT_TRUE(Problem(50, 40).solve(context));
  }
  // Those of earlier tests may still have been leaving.
  EXPECT_LE(threadsOfProcess(), before);
}

TEST(SharedPool, LendsItsThreadsToEachRunInTurn) {
  static std::atomic<int> arrived;
  EditedArtifact edited;
  // It ends only if two threads take part.
  edited.variant.run = [](const FusecCall *call, const void *) -> const char * {
    auto task = [](void *, int64_t, int64_t) {
      for (++arrived; arrived % 2;)
        std::this_thread::yield();
    };
    call->parallel_for(call->pool, task, nullptr, 2);
    return nullptr;
  };
  ModelPointer model = makeModel(&edited.artifact);
  PoolPointer pool = makePool(2);
  arrived = 0;
  for (int run = 0; run < 3; ++run)
    EXPECT_TRUE(
        Problem(2, 3).run(makeContext(model, {.pool = pool.get()})).ok());
  EXPECT_EQ(arrived, 6);
}

TEST(SharedPool, LetsARunGoOnWhileAnotherHasIt) {
  ModelPointer model = makeModel();
  PoolPointer pool = makePool(2);
  ContextPointer outer = makeContext(model, {.pool = pool.get()}),
                 inner = makeContext(model, {.pool = pool.get()});
  auto runInner = [](void *context, const FusecStep *) {
    EXPECT_TRUE(Problem(9, 5).solve(*static_cast<ContextPointer *>(context)));
  };
  ASSERT_TRUE(
      attempt(fusec_context_observe, outer.get(), runInner, &inner).ok());
  EXPECT_TRUE(Problem(20, 7).solve(outer));
}

TEST(SharedPool, ServesEightCallersAtOnce) {
  ModelPointer model = makeModel();
  PoolPointer pool = makePool(3);
  std::vector<std::jthread> callers;
  callers.reserve(8);
  for (int caller = 0; caller < 8; ++caller)
    callers.emplace_back([&, caller] {
      ContextPointer own = makeContext(model, {.pool = pool.get()});
      for (int step = 0; step < 100; ++step)
        ASSERT_TRUE(Problem((caller + step) % 30, 14 + step).solve(own));
    });
}

/// Three new threads for each kernel. `user` counts the kernels.
void onNewThreads(void *user, FusecTask task, void *closure, int64_t count) {
  ++*static_cast<int *>(user);
  EXPECT_TRUE(roundsUp()) << "this is the application's code";
  std::jthread workers[3];
  for (int64_t worker = 0; worker < 3; ++worker)
    workers[worker] = std::jthread([=] {
      std::fesetround(FE_UPWARD); // On Windows it is not inherited.
      for (int64_t index = worker; index < count; index += 3)
        task(closure, index, worker);
      EXPECT_TRUE(roundsUp()) << "a task left its mode behind";
    });
}

TEST(ParallelFor, RunsTheKernelsAndKeepsItsFloatMode) {
  static std::atomic<int> inKernelMode;
  EditedArtifact edited;
  ModelPointer model = makeModel(&edited.artifact);
  int kernels = 0;
  auto before = threadsOfProcess();
  ContextPointer context = makeContext(model, {.threads = 3,
                                               .parallel_for = onNewThreads,
                                               .parallel_for_user = &kernels});
  EXPECT_LE(threadsOfProcess(), before);

  std::fesetround(FE_UPWARD);
  EXPECT_TRUE(Problem(40, 30).solve(context));
  EXPECT_EQ(kernels, 2);
  inKernelMode = 0;
  edited.variant.run = [](const FusecCall *call, const void *) -> const char * {
    auto task = [](void *, int64_t, int64_t) { inKernelMode += !roundsUp(); };
    call->parallel_for(call->pool, task, nullptr, 5);
    task(nullptr, 0, 0);
    return nullptr;
  };
  EXPECT_TRUE(Problem(2, 3).run(context).ok());
  EXPECT_EQ(inKernelMode, 6);
  EXPECT_TRUE(roundsUp());
  std::fesetround(FE_TONEAREST);
}

TEST(ParallelFor, MustNameAWorkerThatHasScratch) {
  auto asWorker = [](void *user, FusecTask task, void *closure, int64_t count) {
    for (int64_t index = 0; index < count; ++index)
      task(closure, index, *static_cast<int64_t *>(user));
  };
  int64_t worker = 2;
  ModelPointer model = makeModel();
  ContextPointer context = makeContext(
      model,
      {.threads = 2, .parallel_for = asWorker, .parallel_for_user = &worker});
  Problem call(4, 5);
  EXPECT_TRUE(call.run(context).is(FUSEC_BAD_ARGUMENT, "worker 2, but"));
  worker = -1;
  EXPECT_TRUE(call.run(context).is(FUSEC_BAD_ARGUMENT, "are 0 to 1"));
  worker = 1;
  EXPECT_TRUE(call.solve(context));
}

TEST(ParallelFor, ExcludesOtherWaysToGetThreads) {
  ModelPointer model = makeModel();
  PoolPointer pool = makePool(1);
  auto refuses = [&](FusecContextOptions options, std::string_view phrase) {
    options.struct_size = sizeof options;
    FusecContext *context = nullptr;
    return attempt(fusec_context_create, model.get(), &options, &context)
        .is(FUSEC_BAD_ARGUMENT, phrase);
  };
  EXPECT_TRUE(refuses({.parallel_for = onNewThreads}, "must set threads"));
  EXPECT_TRUE(refuses({.threads = 1, .pool = pool.get()}, "give a pool"));
  EXPECT_TRUE(refuses({.pool = pool.get(), .parallel_for = onNewThreads},
                      "give a pool"));
  FusecPool *none = pool.get();
  EXPECT_TRUE(
      attempt(fusec_pool_create, -1, &none).is(FUSEC_BAD_ARGUMENT, "is -1"));
  EXPECT_EQ(none, nullptr);
  EXPECT_EQ(fusec_pool_create(1, nullptr, nullptr), FUSEC_BAD_ARGUMENT);
}

} // namespace
} // namespace fusec::test
