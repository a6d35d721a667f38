// State, and images with a pitch.
#include "StreamArtifact.h"

#include <bitset>

namespace fusec::test {
namespace {

/// The parameter says whether the artifact has blocks.
class Stream : public testing::TestWithParam<bool> {
protected:
  void SetUp() override {
    if (GetParam())
      stream.useBlocks();
    context = stream.open();
  }

  StreamArtifact stream;
  ContextPointer context;
};
INSTANTIATE_TEST_SUITE_P(, Stream, testing::Bool());

TEST_P(Stream, KeepsItsState) { checkState(context); }
TEST_P(Stream, PassesStateBetweenPendingRuns) { checkPendingState(context); }
TEST_P(Stream, TakesCrops) { checkHostCrops(context); }

TEST_P(Stream, KeepsItsStateOutOfASharedWorkspace) {
  alignas(FUSEC_WORKSPACE_ALIGNMENT) std::byte memory[64];
  ContextPointer other = stream.open();
  EXPECT_EQ(add(context, 1), 1);
  for (FusecContext *each : {context.get(), other.get()})
    ASSERT_TRUE(
        attempt(fusec_context_set_workspace, each, memory, sizeof memory).ok());
  for (int run = 1; run < 4; ++run) {
    EXPECT_EQ(add(context, 1), 1 + run);
    EXPECT_EQ(add(other, 10), 10 * run);
  }
}

TEST_P(Stream, KeepsAPendingRunsStateWhenTheNextFails) {
  Frame first(4);
  ASSERT_TRUE(first.start(context).ok());
  EXPECT_TRUE(Frame(255).start(context).is(FUSEC_RUN_FAILED));
  EXPECT_TRUE(Frame(1, 4).start(context).is(FUSEC_BAD_INPUT, "reset"));
  ASSERT_TRUE(wait(context).ok());
  EXPECT_EQ(add(context, 1), 5);
}

TEST(State, SwapsTwoBuffers) {
  StreamArtifact stream;
  std::vector<const void *> old, next;
  stream.stops = [&](const FusecCall &call) {
    old.push_back(call.inputs[1]);
    next.push_back(call.outputs[1]);
    return false;
  };
  ContextPointer context = stream.open();
  for (int run = 1; run <= 4; ++run)
    EXPECT_EQ(add(context, 1), run);
  const void *a = old[0], *b = next[0];
  EXPECT_NE(a, b);
  EXPECT_EQ(old, (std::vector{a, b, a, b}));
  EXPECT_EQ(next, (std::vector{b, a, b, a}));
}

TEST(State, MayNotOutgrowItsShape) {
  StreamArtifact stream;
  stream.useBlocks();
  stream.extraStateBytes = 1;
  EXPECT_TRUE(Frame(1)
                  .run(stream.open())
                  .is(FUSEC_RUN_FAILED, "state 'sum' would outgrow"));
}

TEST(State, IsCheckedWhenItIsRestored) {
  StreamArtifact stream;
  ContextPointer source = stream.open(), context = stream.open();
  add(source, 40);
  add(context, 1, 2);
  const std::vector<std::byte> saved = save(source);
  ASSERT_EQ(saved.size(), 24 + 4 * 8 + 15U);
  auto refusal = [&](size_t at, uint8_t value) {
    std::vector<std::byte> changed = saved;
    changed.resize(std::max(changed.size(), at + 1));
    changed[at] = std::byte{value};
    return restore(context, changed);
  };
  EXPECT_TRUE(refusal(0, 0).is(FUSEC_BAD_ARGUMENT, "not a saved state"));
  EXPECT_TRUE(refusal(8, 2).is(FUSEC_BAD_ARGUMENT, "has version 2"));
  EXPECT_TRUE(refusal(24, 2).is(
      FUSEC_BAD_ARGUMENT,
      "'sum' would be uint8[2,3,5,1], but the model's is uint8[1,H,W,1]"));
  EXPECT_TRUE(refusal(32, 4).is(FUSEC_BAD_ARGUMENT, "cut short"));
  EXPECT_TRUE(refusal(39, 1).is(FUSEC_BAD_ARGUMENT, "over the limit"));
  EXPECT_TRUE(refusal(39, 128).is(FUSEC_BAD_ARGUMENT, "over the limit"));
  EXPECT_TRUE(refusal(saved.size(), 0).is(FUSEC_BAD_ARGUMENT, "too long"));
  for (size_t size = 0; size < saved.size(); ++size)
    EXPECT_TRUE(
        restore(context, std::span(saved).first(size)).is(FUSEC_BAD_ARGUMENT));
  EXPECT_EQ(add(context, 1, 2), 2);
  ASSERT_TRUE(restore(context, saved).ok());
  EXPECT_EQ(add(context, 1), 41);

  std::byte small[70];
  size_t size = 0;
  EXPECT_TRUE(
      attempt(fusec_context_save_state, source.get(), small, 70, &size)
          .is(FUSEC_BAD_ARGUMENT, "needs 71 bytes, but the buffer has 70"));
  stream.sum.name = "total";
  EXPECT_TRUE(
      restore(stream.open(), saved).is(FUSEC_BAD_ARGUMENT, "another model's"));
}

TEST(State, IsEmptyForAModelThatHasNone) {
  EditedArtifact old;
  old.artifact.struct_size = offsetof(FusecArtifact, state_count);
  old.artifact.state_count = -1;
  ModelPointer model = makeModel(&old.artifact);
  ContextPointer context = makeContext(model, 1);
  EXPECT_TRUE(Problem(2, 3).solve(context));
  EXPECT_TRUE(reset(context).ok() && restore(context, save(context)).ok());
  EXPECT_TRUE(Problem(4, 3).solve(context));
}

TEST(Pitch, IsChecked) {
  StreamArtifact stream;
  stream.in.struct_size = offsetof(FusecTensorInfo, pixel_format);
  EXPECT_TRUE(setPitch(stream.open(), "in", 8)
                  .is(FUSEC_BAD_ARGUMENT, "'in' is not an image"));
  stream.in.struct_size = sizeof stream.in;
  ContextPointer context = stream.open();
  EXPECT_TRUE(
      setPitch(context, "sum", 8).is(FUSEC_BAD_ARGUMENT, "no input or output"));
  EXPECT_TRUE(setPitch(context, nullptr, 8).is(FUSEC_BAD_ARGUMENT, "NULL"));
  EXPECT_TRUE(setPitch(context, "in", -16).is(FUSEC_BAD_ARGUMENT, "negative"));
  for (const char *name : {"in", "out"}) {
    ASSERT_TRUE(setPitch(context, name, 4).ok());
    EXPECT_TRUE(Frame(1).run(context).is(
        FUSEC_BAD_ARGUMENT, "rows of 5 bytes, but its pitch is 4"));
    ASSERT_TRUE(setPitch(context, name, size_t{1} << 40).ok());
    EXPECT_TRUE(Frame(1).run(context).is(FUSEC_BAD_INPUT, "limit of 1 TiB"));
    ASSERT_TRUE(setPitch(context, name, 5).ok());
  }
  EXPECT_EQ(add(context, 1), 1);
}

TEST(Pitch, RefusesExactlyTheImagesThatShareAByte) {
  StreamArtifact stream;
  ContextPointer context = stream.open();
  std::vector<uint8_t> memory(200);
  auto bytesOf = [](size_t first, size_t pitch) {
    std::bitset<200> bytes;
    for (size_t at = 0; at < 15; ++at)
      bytes.set(first + at / 5 * pitch + at % 5);
    return bytes;
  };
  for (size_t inPitch : {5, 9, 12, 23})
    for (size_t outPitch : {5, 10, 12})
      for (size_t to = 0; to < 120; ++to) {
        ASSERT_TRUE(setPitch(context, "in", inPitch).ok() &&
                    setPitch(context, "out", outPitch).ok());
        Frame frame(0);
        frame.input.data = &memory[50];
        frame.output = {&memory[to], 80};
        bool meet = (bytesOf(50, inPitch) & bytesOf(to, outPitch)).any();
        EXPECT_TRUE(meet ? frame.run(context).is(FUSEC_BAD_ARGUMENT, "overlaps")
                         : frame.run(context).ok())
            << inPitch << " " << outPitch << " " << to;
      }
}

TEST(Descriptor, OfImagesAndStateIsChecked) {
  auto load = [](auto change) {
    StreamArtifact stream;
    change(stream);
    FusecModel *model = nullptr;
    Outcome outcome =
        attempt(fusec_model_from_artifact, &stream.artifact, &model);
    fusec_model_free(model);
    return outcome;
  };
  static constexpr const char *Unknown[] = {nullptr, "H", "depth", nullptr};
  EXPECT_TRUE(load([](auto &s) {
                s.in.pixel_format = "nv12";
              }).is(FUSEC_INCOMPATIBLE, "format 'nv12'"));
  EXPECT_TRUE(load([](auto &s) {
                s.in.pixel_format = "rgb";
              }).is(FUSEC_BAD_ARTIFACT, "fit its format"));
  EXPECT_TRUE(load([](auto &s) {
                s.out.rank = 3;
              }).is(FUSEC_BAD_ARTIFACT, "fit its format"));
  EXPECT_TRUE(load([](auto &s) {
                s.out.type = FUSEC_INT8;
              }).is(FUSEC_BAD_ARTIFACT, "fit its format"));
  EXPECT_TRUE(load([](auto &s) {
                s.sum.pixel_format = "gray";
              }).is(FUSEC_BAD_ARTIFACT, "state is an image"));
  EXPECT_TRUE(load([](auto &s) {
                s.sum.dim_names = Unknown;
              }).is(FUSEC_BAD_ARTIFACT, "state's axis"));
  EXPECT_TRUE(
      load([](auto &s) { s.sum.type = 99; }).is(FUSEC_INCOMPATIBLE, "type 99"));
  EXPECT_TRUE(load([](auto &s) {
                s.artifact.states = nullptr;
              }).is(FUSEC_BAD_ARTIFACT, "list of states"));
  EXPECT_TRUE(load([](auto &s) {
                s.cpu.block_count = 1;
              }).is(FUSEC_BAD_ARTIFACT, "fewer blocks"));
}

} // namespace
} // namespace fusec::test
