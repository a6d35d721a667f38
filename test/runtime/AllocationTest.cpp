// When the runtime allocates, and what it does if it can't.
#include "BlockArtifact.h"
#include "StreamArtifact.h"

#if !FUSEC_SANITIZED

#include <sys/mman.h>
#include <unistd.h>

namespace fusec::test {
namespace {

TEST(Allocation, StopsOnceShapesHaveBeenSeen) {
  ModelPointer model = makeModel();
  ContextPointer context = makeContext(model, 3);
  // Little memory, a large output, and a large workspace.
  Problem calls[] = {{2, 3}, {600, 500}, {1, 200'000}};
  int64_t before = requests;
  for (Problem &call : calls)
    ASSERT_EQ(call.run(context).status, FUSEC_OK);
  ASSERT_GT(requests, before) << "the stand-ins are not in use";

  before = requests;
  auto ignore = [](void *, const FusecStep *) {};
  ASSERT_EQ(fusec_context_observe(context.get(), ignore, nullptr, nullptr),
            FUSEC_OK);
  for (int round = 0; round < 10; ++round)
    for (Problem &call : calls)
      ASSERT_EQ(call.run(context).status, FUSEC_OK);
  EXPECT_EQ(requests, before);
}

TEST(Allocation, IsOverBeforeTheFirstRunIfShapesAreFixed) {
  static constexpr int64_t Dims[] = {1000};
  const FusecTensorInfo info = {sizeof info, "y", FUSEC_FLOAT32, 1, Dims};
  const FusecTensorInfo *infos = &info;
  EditedArtifact edited;
  edited.artifact.symbol_count = edited.artifact.input_count = 0;
  edited.artifact.output_count = 1;
  edited.artifact.outputs = &infos;
  edited.variant.prepare = [](const int64_t *, int64_t, int64_t *dims,
                              int64_t *bytes) -> const char * {
    dims[0] = Dims[0];
    *bytes = 100'000;
    return nullptr;
  };
  edited.variant.run = [](const FusecCall *, const void *) -> const char * {
    return nullptr;
  };
  ModelPointer model = makeModel(&edited.artifact);
  ContextPointer context = makeContext(model, 1);
  FusecOutput output = {};
  int64_t before = requests;
  EXPECT_EQ(fusec_run(context.get(), nullptr, 0, &output, 1, nullptr),
            FUSEC_OK);
  EXPECT_EQ(requests, before);
}

TEST(Allocation, NeverHappensInTheApplicationsWorkspace) {
  alignas(FUSEC_WORKSPACE_ALIGNMENT) static std::byte memory[2 << 20];
  ModelPointer model = makeModel();
  ContextPointer context = makeContext(model, 3);
  Problem fits(600, 500), tooLarge(600, 1000);
  int64_t before = requests;
  EXPECT_EQ(fusec_context_set_workspace(context.get(), memory, sizeof memory,
                                        nullptr),
            FUSEC_OK);
  EXPECT_EQ(fits.run(context).status, FUSEC_OK);
  EXPECT_EQ(tooLarge.run(context).status, FUSEC_BAD_ARGUMENT);
  EXPECT_EQ(requests, before);
}

TEST(Allocation, OfStateEndsWithAStreamsFirstRun) {
  StreamArtifact stream;
  ContextPointer context = stream.open();
  auto ignore = [](double) { return 0; };
  listen(context, ignore);
  Frame smallest(1, 1, 1), frame(1, 300, 300);
  int64_t before = requests;
  EXPECT_EQ(smallest.run(context).status, FUSEC_OK);
  EXPECT_EQ(requests, before);
  ASSERT_TRUE(reset(context).ok() && frame.run(context).ok());
  std::vector<std::byte> saved = save(context);
  before = requests;
  for (int run = 0; run < 20; ++run) {
    EXPECT_EQ(frame.run(context).status, FUSEC_OK);
    if (run % 5 == 2) {
      EXPECT_EQ((run % 2 ? reset(context) : restore(context, saved)).status,
                FUSEC_OK);
    }
  }
  EXPECT_EQ(requests, before);
}

TEST(Allocation, OfStateMayFail) {
  StreamArtifact stream;
  ContextPointer large = stream.open(), context = stream.open();
  add(large, 9, 5000);
  add(context, 1);
  std::vector<std::byte> saved = save(large);
  refuseAt = requests.load();
  EXPECT_TRUE(
      restore(context, saved).is(FUSEC_NO_RESOURCES, "the state needs"));
  EXPECT_EQ(add(context, 1), 2);
}

TEST(Allocation, FailingToGrowKeepsTheArena) {
  ModelPointer model = makeModel();
  ContextPointer context = makeContext(model, 1);
  Problem small(2, 3), large(600, 500);
  ASSERT_TRUE(small.solve(context));
  refuseAt = requests.load();
  EXPECT_TRUE(large.run(context).is(FUSEC_NO_RESOURCES, "1204480 bytes"));
  int64_t before = requests;
  EXPECT_EQ(small.run(context).status, FUSEC_OK);
  EXPECT_EQ(requests, before);
  EXPECT_TRUE(large.solve(context));
}

TEST(Allocation, OfBlocksIsRareWhileSizesCreepAndThenStops) {
  BlockArtifact edited;
  ContextPointer context = makeContext(edited.model, 1);
  Problem call(400, 1024);
  auto sweep = [&] {
    int64_t before = requests;
    for (float &bias : call.bias) {
      bias = 0;
      EXPECT_EQ(call.run(context).status, FUSEC_OK);
      bias = 1;
    }
    return requests - before;
  };
  EXPECT_LE(sweep(), 20); // Each run needs another page.
  EXPECT_EQ(sweep(), 0);
}

TEST(Allocation, LeavesABlocksSpareUntouched) {
  BlockArtifact edited;
  ContextPointer context = makeContext(edited.model, 1);
  constexpr size_t RowBytes = 4096;
  ASSERT_TRUE(Problem(192, RowBytes / 4).solve(context));
  Problem larger(208, RowBytes / 4);
  ASSERT_TRUE(larger.solve(context));
  auto *y = static_cast<const std::byte *>(larger.outputs[0].tensor.data);
  std::vector<unsigned char> resident(80 * RowBytes / getpagesize());
  ASSERT_EQ(mincore(const_cast<std::byte *>(y) + 208 * RowBytes, 80 * RowBytes,
                    resident.data()),
            0);
  EXPECT_EQ(std::ranges::count(resident, 1), 0);
}

TEST(Allocation, OfABlockMayFail) {
  BlockArtifact edited;
  ContextPointer context = makeContext(edited.model, 1);
  Problem call(600, 100), larger(700, 100);
  refuseAt = requests.load();
  EXPECT_TRUE(call.run(context).is(
      FUSEC_NO_RESOURCES, "Affine 'a': no memory; it needs 240000 bytes"));
  EXPECT_TRUE(call.solve(context));
  refuseAt = requests.load(); // It then does without a spare.
  EXPECT_TRUE(larger.solve(context));
}

TEST(Allocation, MayFailAnywhere) {
  Problem call(2, 3);
  int failures = 0;
  for (int nth = 0; nth < 60; ++nth) {
    FusecModel *model = nullptr;
    FusecContext *context = nullptr;
    FusecContextOptions options = {sizeof options, 3};
    refuseAt = requests + nth;
    Outcome result =
        attempt(fusec_model_from_artifact, fusec_affine_artifact(), &model);
    ModelPointer ownedModel(model);
    if (model)
      result = attempt(fusec_context_create, model, &options, &context);
    if (context)
      result = call.run(ContextPointer(context));
    refuseAt = -1;
    if (result.status != FUSEC_OK) {
      EXPECT_TRUE(result.is(FUSEC_NO_RESOURCES, " "));
      ++failures;
    }
  }
  EXPECT_GE(failures, 10);
}

} // namespace
} // namespace fusec::test

#endif
