// runtime.hpp.
#include "BlockArtifact.h"
#include "StreamArtifact.h"
#include "fusec/runtime.hpp"

namespace fusec::test {
namespace {

static_assert(typeOf<float>() == FUSEC_FLOAT32 &&
              typeOf<double>() == FUSEC_FLOAT64 &&
              typeOf<bool>() == FUSEC_BOOL && typeOf<int8_t>() == FUSEC_INT8 &&
              typeOf<uint16_t>() == FUSEC_UINT16 &&
              typeOf<int32_t>() == FUSEC_INT32 &&
              typeOf<long long>() == FUSEC_INT64);

template <typename Action> std::string messageOf(Action action) {
  try {
    action();
  } catch (const Error &error) {
    return std::to_string(error.status()) + ": " + error.what();
  }
  return "";
}

std::vector<float> copy(const Tensor &tensor) {
  std::span values = tensor.values<float>();
  return {values.begin(), values.end()};
}

class Cpp : public testing::Test {
protected:
  const std::vector<float> x = {1, 2, 3, 4, 5, 6};
  const float bias[2] = {10, 20};
  Model model{fusec_affine_artifact()};
  Context context{model, {.threads = 2}};
};

TEST_F(Cpp, RunsSpans) {
  EXPECT_STREQ(model.inputs()[1]->name, "bias");
  std::span outputs = context.run({{x, {2, 3}}, {bias, {2, 1}}});
  ASSERT_EQ(outputs.size(), model.outputs().size());
  EXPECT_EQ(outputs[0].shape(), Shape({2, 3}));
  EXPECT_EQ(copy(outputs[1]), std::vector<float>({42, 90}));

  // One context's result is another's input.
  const std::vector<int64_t> column = {2, 1};
  const Tensor inputs[] = {outputs[0], {bias, column}};
  EXPECT_EQ(copy(Context(model).run(inputs)[1]),
            std::vector<float>({114, 240}));
}

TEST_F(Cpp, UsesTheApplicationsMemory) {
  const std::vector<Tensor> inputs = {{x, {2, 3}}, {bias, {2, 1}}};
  std::vector<float> sums(2);
  alignas(FUSEC_WORKSPACE_ALIGNMENT) std::byte memory[128];
  ASSERT_EQ(context.workspaceSize(inputs, {{}, sums}), sizeof memory);
  context.setWorkspace(memory);
  EXPECT_EQ(context.run(inputs, {{}, sums})[0].bytes().data(), memory + 64);
  EXPECT_EQ(sums, std::vector<float>({42, 90}));
  std::vector<float> empty;
  EXPECT_THROW(context.run(inputs, {{}, empty}), Error);
}

TEST_F(Cpp, KeepsItsModelAndPoolAlive) {
  for (const char *library :
       {"/libtwice" LIBRARY_SUFFIX, "/libthrice" LIBRARY_SUFFIX})
    context = Context(Model(std::string(TEST_LIBRARIES) + library),
                      {.pool = Pool(2)});
  EXPECT_STREQ(context.placement().device, "cpu");
  EXPECT_EQ(copy(context.run({{x, {2, 3}}, {bias, {2, 1}}})[1]),
            std::vector<float>({48, 105}));
}

TEST_F(Cpp, ThrowsWithTheCause) {
  EXPECT_EQ(messageOf([] { Model missing("no such file"); }),
            "3: no such file: No such file or directory");
  EXPECT_EQ(messageOf([&] { Tensor tooFew(x, {2, 4}); }),
            "2: a tensor has 24 bytes, but its shape needs 32");
  EXPECT_EQ(messageOf([&] { Tensor(x, {6}).values<int32_t>(); }),
            "1: the tensor holds float32, not int32");
  EXPECT_EQ(
      messageOf([&] { context.run({{x, {6}}, {bias, {2, 1}}}); }),
      "2: input 'x' is float32[6], but the model takes float32[rows,cols]");
  EXPECT_EQ(messageOf([&] { context.run({}, {{}, {}, {}}); }),
            "1: there are more buffers than outputs");
}

TEST_F(Cpp, SeedsARunWhoseSizeFollowsItsData) {
  BlockArtifact edited;
  addRandomness(edited.variant);
  Context context(Model(&edited.artifact), {.threads = 1});
  const std::vector<float> x = {1, 2, 3}, bias = {10, 20, 0};
  context.setSeed(7);
  std::span<const Tensor> outputs = context.run({{x, {3, 1}}, {bias, {3, 1}}});
  EXPECT_EQ(outputs[0].shape(), (Shape{2, 1}));
  EXPECT_EQ(outputs[0].values<float>().back(), 24);
  EXPECT_EQ(seeds, std::vector<uint64_t>{7});
}

class CppStream : public testing::Test {
protected:
  int add(uint8_t value) {
    return context.run({{std::array{value}, {1, 1, 1, 1}}})[0]
        .values<uint8_t>()[0];
  }

  StreamArtifact stream;
  Context context{Model(&stream.artifact), {.threads = 1, .device = "cpu"}};
};

TEST_F(CppStream, TakesCrops) {
  std::vector<uint8_t> frame = countingFrame(), large(8);
  const Tensor crop = {std::span(frame).subspan(17), {1, 2, 2, 1}, 16};
  const Tensor &result = context.run({crop}, {{large, 5}})[0];
  EXPECT_EQ(large, (std::vector<uint8_t>{17, 18, 0, 0, 0, 33, 34, 0}));
  EXPECT_EQ(result.pitch(), 5U);
  EXPECT_EQ(result.bytes().size(), 7U);
  // A pitch lasts for one run.
  EXPECT_TRUE(std::ranges::equal(
      context.run({{frame, {1, 2, 2, 1}, 0}})[0].values<uint8_t>(),
      std::array{17, 19, 35, 37}));
  EXPECT_EQ(messageOf([&] { Tensor tooTall(frame, {1, 7, 2, 1}, 16); }),
            "2: an image has 96 bytes, but its shape and pitch need 98");
}

TEST_F(CppStream, SavesAndRestoresState) {
  add(5);
  std::vector<std::byte> saved = context.saveState();
  context.resetState();
  EXPECT_EQ(add(1), 1);
  context.restoreState(saved);
  EXPECT_EQ(add(1), 6);
}

TEST_F(CppStream, StopsAtACancelOrAnException) {
  context.setProgress([&](double) { context.cancel(); });
  EXPECT_THROW(add(1), Cancelled);
  context.setProgress([](double) { throw std::domain_error("mine"); });
  EXPECT_THROW(add(2), std::domain_error);
  EXPECT_EQ(messageOf([&] { add(255); }), "6: a pixel is 255");
  context.setProgress(nullptr);
  EXPECT_EQ(add(4), 4);
}

} // namespace
} // namespace fusec::test
