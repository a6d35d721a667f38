// Sizes that depend on data, and seeds, on the CPU.
#include "BlockArtifact.h"

namespace fusec::test {
namespace {

class Blocks : public testing::Test {
protected:
  Outcome measure(Problem &problem, size_t &size) {
    return attempt(fusec_workspace_size, context.get(), problem.inputs.data(),
                   2, problem.outputs.data(), 2, &size);
  }
  Outcome lend(void *start) {
    return attempt(fusec_context_set_workspace, context.get(), start,
                   sizeof memory);
  }

  alignas(FUSEC_WORKSPACE_ALIGNMENT) std::byte memory[512];
  BlockArtifact edited;
  ContextPointer context = makeContext(edited.model, 1);
};

TEST_F(Blocks, FollowTheData) { checkChangingSizes(context); }
TEST_F(Blocks, KeepPendingRunsApart) { checkPendingRuns(context); }
TEST_F(Blocks, GiveWayToABufferThatFits) { checkHostBuffers(context); }
TEST_F(Blocks, HaveALimit) { checkAbsurdRequests(edited, context); }

TEST_F(Blocks, ServeRunsWhoseBoundNoMemoryCouldHold) {
  for (int64_t bound : {int64_t{1} << 36, int64_t{1} << 50}) {
    edited.bound = bound;
    EXPECT_TRUE(Problem(2, 3).solve(context));
  }
}

TEST_F(Blocks, LeaveBoundsToInfer) {
  Problem problem(2, 3);
  auto inferred = [&](int64_t bound) {
    edited.bound = bound;
    EXPECT_TRUE(problem.infer(context).ok());
    const FusecOutput &y = problem.outputs[0];
    return std::array<int64_t, 3>{y.tensor.dims[0], y.tensor.dims[1],
                                  static_cast<int64_t>(y.size)};
  };
  using Answer = std::array<int64_t, 3>;
  EXPECT_EQ(inferred(1000), (Answer{1000, 3, 12000}));
  EXPECT_EQ(inferred(-1), (Answer{-1, 3, 0}));
  EXPECT_EQ(inferred(int64_t{1} << 50), (Answer{-1, -1, 0}));
}

TEST_F(Blocks, GiveWayToAWorkspaceIfAllIsBounded) {
  Problem problem(5, 3);
  problem.bias[2] = 0;
  edited.bound = 8;
  size_t size = 0;
  ASSERT_TRUE(measure(problem, size).ok());
  EXPECT_EQ(size, 64U + 128 + 64);
  ASSERT_TRUE(problem.solve(context));
  ASSERT_TRUE(lend(memory).ok());
  EXPECT_TRUE(problem.solve(context));
  EXPECT_EQ(problem.outputs[0].tensor.data, memory + 64);
  ASSERT_TRUE(lend(nullptr).ok());
  EXPECT_TRUE(problem.solve(context));
  EXPECT_NE(problem.outputs[0].tensor.data, memory + 64);
}

TEST_F(Blocks, AreTheOnlyMemoryForASizeWithNoBound) {
  Problem problem(2, 3);
  ASSERT_TRUE(lend(memory).ok());
  auto refuses = [&](FusecStatus status, const char *phrase) {
    size_t size = 0;
    for (const Outcome &outcome :
         {measure(problem, size), problem.run(context)}) {
      EXPECT_TRUE(outcome.is(status, phrase));
      EXPECT_TRUE(outcome.is(status, "--dim NAME=LOW..HIGH"));
    }
  };
  refuses(FUSEC_BAD_ARGUMENT, "output 'y' is float32[rows,cols]");
  edited.bound = int64_t{1} << 50;
  refuses(FUSEC_BAD_INPUT, "over the limit of 1 TiB");
  edited.bound = 2;
  edited.boundsWorkspace = false;
  refuses(FUSEC_BAD_ARGUMENT, "has no bound");
}

TEST(OlderVariant, HasNoBlocks) {
  EditedArtifact edited;
  edited.variant.block_count = 3;
  edited.variant.struct_size = offsetof(FusecVariant, block_count);
  ModelPointer model = makeModel(&edited.artifact);
  EXPECT_TRUE(Problem(2, 3).solve(makeContext(model, 1)));
}

TEST(Seed, MovesOnWithEachRun) {
  EditedArtifact edited;
  addRandomness(edited.variant);
  ModelPointer model = makeModel(&edited.artifact);
  checkSeeds(makeContext(model, 2));
}

} // namespace
} // namespace fusec::test
