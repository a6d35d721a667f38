// A workspace that the application owns.
#include "Support.h"

namespace fusec::test {
namespace {

class Workspace : public testing::Test {
protected:
  size_t needed(Problem &problem) {
    size_t size = 0;
    EXPECT_TRUE(attempt(fusec_workspace_size, context.get(),
                        problem.inputs.data(), 2, problem.outputs.data(), 2,
                        &size)
                    .ok());
    return size;
  }
  static Outcome lend(const ContextPointer &to, void *data, size_t size) {
    return attempt(fusec_context_set_workspace, to.get(), data, size);
  }

  ModelPointer model = makeModel();
  ContextPointer context = makeContext(model, 2);
  Problem call{3, 16};
  alignas(FUSEC_WORKSPACE_ALIGNMENT) std::byte memory[1024] = {};
};

TEST_F(Workspace, HoldsScratchAndOutputsWithoutABuffer) {
  // Two rows of scratch, y, and the sums rounded up.
  ASSERT_EQ(needed(call), 128 + 192 + 64);
  ASSERT_TRUE(lend(context, memory, 384).ok());
  EXPECT_TRUE(call.solve(context));
  EXPECT_EQ(call.outputs[0].tensor.data, memory + 128);

  float y[48];
  call.outputs[0] = {y, sizeof y};
  EXPECT_EQ(needed(call), 128 + 64);
}

TEST_F(Workspace, NeverGrowsUntilItIsTakenBack) {
  ASSERT_TRUE(lend(context, memory, needed(call) - 1).ok());
  EXPECT_TRUE(call.run(context).is(
      FUSEC_BAD_ARGUMENT, "workspace of 384 bytes, but the context's has 383"));
  EXPECT_TRUE(Problem(1, 4).solve(context));
  ASSERT_TRUE(lend(context, nullptr, 0).ok());
  EXPECT_TRUE(call.solve(context));
}

TEST_F(Workspace, IsSharedButNotWithARunsOwnTensors) {
  ContextPointer other = makeContext(model, 1);
  ASSERT_TRUE(lend(context, memory, sizeof memory).ok());
  ASSERT_TRUE(lend(other, memory, sizeof memory).ok());
  EXPECT_TRUE(call.solve(other));
  EXPECT_TRUE(call.solve(context));
  call.inputs[0].data = call.outputs[0].tensor.data;
  EXPECT_TRUE(call.run(other).is(FUSEC_BAD_ARGUMENT, "this run overwrites"));
}

TEST_F(Workspace, ServesOnePendingRun) {
  ASSERT_TRUE(lend(context, memory, sizeof memory).ok());
  ASSERT_TRUE(call.start(context).ok());
  EXPECT_TRUE(Problem(1, 4).start(context).is(FUSEC_BAD_ARGUMENT, "pending"));
  EXPECT_TRUE(lend(context, nullptr, 0).is(FUSEC_BAD_ARGUMENT, "pending"));
  EXPECT_TRUE(wait(context).ok());
  EXPECT_TRUE(call.isSolved());
}

TEST_F(Workspace, MustBeAligned) {
  EXPECT_TRUE(lend(context, memory + 16, 512).is(FUSEC_BAD_ARGUMENT, "to 64"));
  EXPECT_TRUE(call.solve(context));
}

} // namespace
} // namespace fusec::test
