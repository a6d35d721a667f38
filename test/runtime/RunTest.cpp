#include "Support.h"

#include <atomic>
#include <bit>
#include <cfenv>
#include <cmath>
#include <thread>

namespace fusec::test {
namespace {

class Running : public testing::Test {
protected:
  void TearDown() override {
    edited.variant = *edited.variants[1];
    EXPECT_TRUE(Problem(4, 5).solve(context)) << "the context was damaged";
  }

  EditedArtifact edited;
  ModelPointer model = makeModel(&edited.artifact);
  ContextPointer context = makeContext(model, 2);
  Problem call{2, 3};
};

TEST_F(Running, ServesChangingShapes) {
  for (auto [rows, cols] :
       {std::pair{1, 1}, {300, 1000}, {7, 3}, {0, 5}, {5, 0}, {0, 0}}) {
    Problem sized(rows, cols);
    ASSERT_TRUE(sized.solve(context));
    const FusecTensor &y = sized.outputs[0].tensor;
    EXPECT_EQ(std::vector(y.dims, y.dims + y.rank),
              (std::vector<int64_t>{rows, cols}));
    EXPECT_EQ(sized.outputs[0].size, rows * cols * sizeof(float));
  }
}

TEST_F(Running, WritesIntoTheCallersBuffers) {
  call.inputs[0].data = nullptr;
  ASSERT_TRUE(call.infer(context).ok());
  ASSERT_EQ(call.outputs[0].size, 24U);
  call.inputs[0].data = call.x.data();

  std::vector<float> y(7, -1);
  call.outputs[0] = {y.data(), 24};
  ASSERT_TRUE(call.solve(context));
  EXPECT_EQ(call.outputs[0].tensor.data, y.data());
  EXPECT_EQ(y[6], -1);
}

TEST_F(Running, RefusesUnusableBuffers) {
  auto refuses = [&](const char *phrase) {
    return call.run(context).is(FUSEC_BAD_ARGUMENT, phrase);
  };
  alignas(float) char bytes[64];
  call.outputs[0] = {bytes, 20};
  EXPECT_TRUE(refuses("needs 24 bytes, but its buffer has 20"));
  call.outputs[0] = {bytes + 1, 24};
  EXPECT_TRUE(refuses("output 'y' is not aligned"));
  call.outputs[0] = {call.x.data(), 24};
  EXPECT_TRUE(refuses("output 'y' overlaps input 'x'"));
  call.outputs = {{{bytes, 24}, {bytes + 20, 8}}};
  EXPECT_TRUE(refuses("output 'sums' overlaps output 'y'"));
  call.outputs[1].buffer = bytes + 24;
  EXPECT_TRUE(call.solve(context));
  call.inputs[0].data = nullptr;
  EXPECT_TRUE(refuses("input 'x' has NULL data"));
  call.inputs[0].dims = nullptr;
  EXPECT_TRUE(refuses("NULL dims"));
}

TEST_F(Running, RefusesItsOwnOutputAsAnInput) {
  ASSERT_TRUE(call.solve(context));
  call.inputs[0].data = call.outputs[0].tensor.data;
  EXPECT_TRUE(call.run(context).is(FUSEC_BAD_ARGUMENT, "context's memory"));
}

TEST_F(Running, RefusesWrongCounts) {
  auto with = [&](size_t inputs, size_t outputs) {
    return attempt(fusec_run, context.get(), call.inputs.data(), inputs,
                   call.outputs.data(), outputs);
  };
  EXPECT_TRUE(with(1, 2).is(
      FUSEC_BAD_INPUT, "2 inputs, but the call has 1; expected 'x', 'bias'"));
  EXPECT_TRUE(with(2, 1).is(FUSEC_BAD_ARGUMENT, "2 outputs"));
}

TEST_F(Running, RefusesWrongTypesAndShapes) {
  auto refuses = [&](const char *phrase) {
    return call.run(context).is(FUSEC_BAD_INPUT, phrase);
  };
  call.biasDims[0] = 4;
  EXPECT_TRUE(refuses("'rows' is 2 in input 'x', but 4 in input 'bias'; if "
                      "they may differ, compile with --shape bias=rows_3,1"));
  call.biasDims = {2, 2};
  EXPECT_TRUE(refuses("float32[2,2], but the model takes float32[rows,1]"));
  call.inputs[0].rank = 1;
  EXPECT_TRUE(refuses("input 'x' is float32[2], but"));
  call.inputs[0] = {FUSEC_INT32, 2, call.xDims.data(), call.x.data()};
  EXPECT_TRUE(refuses("input 'x' is int32[2,3], but"));
}

TEST_F(Running, PassesOnTheArtifactsMessages) {
  EXPECT_TRUE(Problem(2, 13).run(context).is(
      FUSEC_BAD_INPUT,
      "cols must not be 13; input 'x' is float32[2,13], 'bias' is"));
  call.bias[1] = NAN;
  EXPECT_TRUE(call.run(context).is(FUSEC_RUN_FAILED, "the bias is NaN"));
}

TEST_F(Running, RefusesAbsurdInputs) {
  constexpr int64_t Huge = int64_t{1} << 32;
  for (std::array<int64_t, 2> dims :
       {std::array{Huge, Huge}, {0, INT64_MAX}, {2, -1}}) {
    call.xDims = dims;
    EXPECT_TRUE(call.run(context).is(FUSEC_BAD_INPUT, "limit of 1 TiB"));
  }
}

TEST_F(Running, RefusesAbsurdOutputsAndWorkspaces) {
  static int64_t extent, workspace;
  edited.variant.prepare = [](const int64_t *, int64_t, int64_t *dims,
                              int64_t *bytes) -> const char * {
    std::fill_n(dims, 3, extent);
    *bytes = workspace;
    return nullptr;
  };
  extent = int64_t{1} << 32;
  EXPECT_TRUE(call.run(context).is(FUSEC_BAD_INPUT, "output 'y' would be"));
  extent = 1;
  for (int64_t bytes : {INT64_MAX, INT64_MIN}) {
    workspace = bytes;
    EXPECT_TRUE(call.run(context).is(FUSEC_BAD_INPUT, "workspace would be"));
  }
}

TEST_F(Running, RefusesASecondCallAtOnce) {
  static const ContextPointer *shared;
  static Outcome inner;
  shared = &context;
  edited.variant.run = [](const FusecCall *, const void *) -> const char * {
    std::thread([] { inner = Problem(1, 1).run(*shared); }).join();
    return nullptr;
  };
  EXPECT_TRUE(call.run(context).ok());
  EXPECT_TRUE(inner.is(FUSEC_BAD_ARGUMENT, "in use"));
}

bool flushesSubnormals() {
  volatile float tiny = 1e-40F, small = 1e-20F;
  volatile float fromSubnormal = tiny * 1e20F, toSubnormal = small * small;
  return fromSubnormal == 0 && std::bit_cast<int32_t>(+toSubnormal) == 0;
}

TEST_F(Running, SetsTheFloatModeOnEveryThreadAndRestoresIt) {
  static std::atomic<int> arrived, correct;
  arrived = correct = 0;
  edited.variant.run = [](const FusecCall *call, const void *) -> const char * {
    auto task = [](void *, int64_t, int64_t) {
      volatile float one = 1, sum = one + 1e-10F;
      correct += flushesSubnormals() && sum == 1;
      // Keeps this thread from taking the other task too.
      for (++arrived; arrived < 2;)
        std::this_thread::yield();
    };
    call->parallel_for(call->pool, task, nullptr, 2);
    return nullptr;
  };
  std::fesetround(FE_UPWARD);
  EXPECT_TRUE(call.run(makeContext(model, 2)).ok());
  volatile float one = 1, sum = one + 1e-10F;
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(correct, 2);
  EXPECT_GT(+sum, 1);
  EXPECT_FALSE(flushesSubnormals());
}

TEST_F(Running, SharesAModelAmongThreads) {
  std::vector<std::jthread> callers(8);
  for (int seed = 0; std::jthread &caller : callers)
    caller = std::jthread([this, seed = seed++] {
      ContextPointer own = makeContext(model, 1 + seed % 3);
      std::mt19937 generator(seed);
      for (int step = 0; step < 100; ++step) {
        int64_t rows = generator() % 40, cols = 14 + generator() % 200;
        ASSERT_TRUE(Problem(rows, cols).solve(own));
      }
    });
}

TEST_F(Running, KeepsTwoPendingRunsApart) {
  ContextPointer cpu = makeContext(model, 1);
  Problem first(2, 3), second(40, 50), third(1, 1);
  EXPECT_TRUE(wait(cpu).is(FUSEC_BAD_ARGUMENT, "no run is pending"));
  ASSERT_TRUE(first.start(cpu).ok());
  EXPECT_TRUE(third.run(cpu).is(FUSEC_BAD_ARGUMENT, "fusec_wait first"));
  ASSERT_TRUE(second.start(cpu).ok());
  EXPECT_TRUE(third.start(cpu).is(FUSEC_BAD_ARGUMENT, "2 runs are pending"));
  EXPECT_TRUE(third.infer(cpu).ok());
  EXPECT_TRUE(wait(cpu).ok() && wait(cpu).ok());
  EXPECT_TRUE(first.isSolved() && second.isSolved());
  EXPECT_EQ(first.outputs[0].tensor.dims[1], 3);
  EXPECT_TRUE(third.solve(cpu));
}

TEST_F(Running, ChecksItsOptions) {
  struct Later {
    FusecContextOptions known;
    int64_t added;
  };
  auto create = [&](Later options) {
    FusecContext *created = nullptr;
    Outcome result =
        attempt(fusec_context_create, model.get(), &options.known, &created);
    fusec_context_free(created);
    return result;
  };
  EXPECT_TRUE(create({{0, 1}}).is(FUSEC_BAD_ARGUMENT, "struct_size"));
  EXPECT_TRUE(create({{16, -1}}).is(FUSEC_BAD_ARGUMENT, "threads is -1"));
  EXPECT_TRUE(create({{16, 1025}}).is(FUSEC_BAD_ARGUMENT, "from 1 to 1024"));
  EXPECT_TRUE(create({{sizeof(Later), 1}, 0}).ok());
  EXPECT_TRUE(create({{sizeof(Later), 1}, 1}).is(FUSEC_BAD_ARGUMENT, "newer"));
}

TEST_F(Running, RefusesNulls) {
  FusecModel *noModel = nullptr;
  for (FusecStatus status :
       {fusec_model_load(nullptr, &noModel, nullptr),
        fusec_model_from_artifact(&edited.artifact, nullptr, nullptr),
        fusec_context_create(model.get(), nullptr, nullptr, nullptr),
        fusec_run(nullptr, nullptr, 0, nullptr, 0, nullptr),
        fusec_run(context.get(), nullptr, 2, nullptr, 2, nullptr)})
    EXPECT_EQ(status, FUSEC_BAD_ARGUMENT);
}

} // namespace
} // namespace fusec::test
