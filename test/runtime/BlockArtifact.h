// affine.c's model with a size that depends on data: it keeps only the rows
// before the first whose bias is 0.
#ifndef FUSEC_TEST_RUNTIME_BLOCKARTIFACT_H
#define FUSEC_TEST_RUNTIME_BLOCKARTIFACT_H

#include "Support.h"

namespace fusec::test {

/// Wraps the artifact's last variant, the CPU's, or its first. Only one of
/// these may exist at a time.
struct BlockArtifact : EditedArtifact {
  explicit BlockArtifact(bool onGpu = false)
      : plain(*fusec_affine_artifact()
                   ->variants[onGpu ? 0 : artifact.variant_count - 1]) {
    self = this;
    artifact.variant_count = 1;
    variant = plain;
    if (onGpu)
      variant.processor = "sm_80";
    variant.prepare = prepare;
    variant.run = run;
    variant.block_count = 3;
    model = makeModel(&artifact);
  }

  static const char *prepare(const int64_t *symbols, int64_t threads,
                             int64_t *dims, int64_t *bytes) {
    const std::array<int64_t, 2> most = {self->bound, symbols[1]};
    const char *problem =
        self->plain.prepare(most.data(), threads, dims, bytes);
    *bytes = self->bound < 0 || !self->boundsWorkspace ? -1 : *bytes;
    return problem;
  }

  static const char *run(const FusecCall *given, const void *weights) {
    FusecCall call = *given;
    int64_t rows = 0, cols = call.symbols[1], stopped = 0;
    for (float bias = 0; rows < call.symbols[0]; ++rows) {
      const float *next = static_cast<const float *>(call.inputs[1]) + rows;
      if (call.read)
        call.read(call.launcher, &bias, next, sizeof bias, &stopped);
      if (stopped)
        return "stopped";
      if ((call.read ? bias : *next) == 0)
        break;
    }
    call.output_dims[0] = call.output_dims[2] = rows;
    const std::array<int64_t, 2> symbols = {rows, cols};
    call.symbols = symbols.data();
    if (!call.allocate)
      return self->plain.run(&call, weights);

    std::array<int64_t, 3> dims, bytes = {4 * rows * cols, 4 * rows};
    self->plain.prepare(call.symbols, call.threads, dims.data(), &bytes[2]);
    bytes[2] += self->extraBytes;
    std::array<void *, 3> blocks;
    for (size_t block = 0; block < blocks.size(); ++block) {
      blocks[block] = call.allocate(call.allocator, block, bytes[block]);
      if (!blocks[block])
        return "Affine 'a': no memory";
    }
    call.outputs = blocks.data();
    call.workspace = blocks[2];
    return self->plain.run(&call, weights);
  }

  static inline BlockArtifact *self;
  const FusecVariant &plain;
  ModelPointer model;
  int64_t bound = -1; ///< Of the rows.
  bool boundsWorkspace = true;
  int64_t extraBytes = 0; ///< For the last block.
};

/// Has `variant` note in `seeds` each seed that it is given.
inline std::vector<uint64_t> seeds;
inline void addRandomness(FusecVariant &variant) {
  static decltype(variant.run) plain;
  plain = variant.run;
  seeds.clear();
  variant.is_random = 1;
  variant.run = [](const FusecCall *call, const void *weights) {
    seeds.push_back(call->seed);
    return plain(call, weights);
  };
}

/// What every device must do with blocks.
inline void checkChangingSizes(const ContextPointer &context) {
  for (int kept : {3, 0, 39, 1, 0, 20}) {
    Problem problem(40, 30);
    problem.bias[kept] = 0;
    EXPECT_TRUE(problem.solve(context)) << kept;
    EXPECT_EQ(problem.outputs[0].size, kept * 30 * sizeof(float));
  }
  EXPECT_TRUE(Problem(4, 0).solve(context));
}

inline void checkPendingRuns(const ContextPointer &context) {
  std::unique_ptr<Problem> previous;
  for (int run = 0; run < 12; ++run) {
    auto next = std::make_unique<Problem>(1 + run * run, 40);
    ASSERT_TRUE(next->start(context).ok());
    if (previous) {
      ASSERT_TRUE(wait(context).ok());
      EXPECT_TRUE(previous->isSolved());
    }
    previous = std::move(next);
  }
  ASSERT_TRUE(wait(context).ok());
  EXPECT_TRUE(previous->isSolved());

  Problem fedBack(1, 1);
  fedBack.inputs[1].data = previous->outputs[1].tensor.data;
  EXPECT_TRUE(fedBack.run(context).is(FUSEC_BAD_ARGUMENT, "context's memory"));
}

inline void checkHostBuffers(const ContextPointer &context) {
  Problem problem(5, 3);
  std::vector<float> y(7, -1);
  problem.outputs[0] = {y.data(), 6 * sizeof(float)};
  EXPECT_TRUE(problem.run(context).is(
      FUSEC_BAD_ARGUMENT, "'y' needs 60 bytes, but its buffer has 24"));
  problem.bias[2] = 0;
  EXPECT_TRUE(problem.solve(context));
  EXPECT_EQ(problem.outputs[0].tensor.data, y.data());
  EXPECT_EQ(y.back(), -1);
  problem.outputs[0].buffer = problem.x.data();
  EXPECT_TRUE(problem.run(context).is(FUSEC_BAD_ARGUMENT, "overlaps input"));
}

inline void checkAbsurdRequests(BlockArtifact &edited,
                                const ContextPointer &context) {
  Problem problem(1, 1);
  edited.extraBytes = int64_t{1} << 40;
  EXPECT_TRUE(problem.run(context).is(
      FUSEC_NO_RESOURCES, "Affine 'a': no memory; it needs 1099511627780 "
                          "bytes, more than the limit of 1 TiB"));
  edited.extraBytes = -100;
  EXPECT_TRUE(problem.run(context).is(FUSEC_NO_RESOURCES, "needs more than"));
  edited.extraBytes = 0;
  EXPECT_TRUE(problem.solve(context));
}

inline void checkSeeds(const ContextPointer &context) {
  constexpr uint64_t Step = 0xd1b54a32d192ed03;
  Problem problem(2, 3);
  for (int run = 0; run < 3; ++run)
    EXPECT_TRUE(problem.solve(context));
  EXPECT_TRUE(attempt(fusec_context_set_seed, context.get(), 7).ok());
  EXPECT_TRUE(problem.solve(context));
  EXPECT_FALSE(Problem(1, 13).run(context).ok()); // It never began.
  EXPECT_TRUE(problem.solve(context));
  EXPECT_EQ(seeds, (std::vector<uint64_t>{0, Step, 2 * Step, 7, 7 + Step}));
}

} // namespace fusec::test

#endif // FUSEC_TEST_RUNTIME_BLOCKARTIFACT_H
