// What the runtime's tests share. Their model is the one in affine.c.
#ifndef FUSEC_TEST_RUNTIME_SUPPORT_H
#define FUSEC_TEST_RUNTIME_SUPPORT_H

#include "Allocators.h"
#include "fusec/runtime.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <gtest/gtest.h>
#include <memory>
#include <random>
#include <string>
#include <vector>

extern "C" const FusecArtifact *fusec_affine_artifact();

namespace fusec::test {

struct Deleter {
  void operator()(FusecModel *model) const { fusec_model_free(model); }
  void operator()(FusecPool *pool) const { fusec_pool_free(pool); }
  void operator()(FusecContext *context) const { fusec_context_free(context); }
};
using ModelPointer = std::unique_ptr<FusecModel, Deleter>;
using PoolPointer = std::unique_ptr<FusecPool, Deleter>;
using ContextPointer = std::unique_ptr<FusecContext, Deleter>;

/// What a call returned.
struct Outcome {
  FusecStatus status = FUSEC_OK;
  FusecError error = {};

  testing::AssertionResult is(FusecStatus wanted,
                              std::string_view phrase = "") const {
    bool mentions =
        std::string_view(error.message).find(phrase) != std::string_view::npos;
    return testing::AssertionResult(status == wanted && mentions)
           << "status " << status << ": " << error.message;
  }
  testing::AssertionResult ok() const { return is(FUSEC_OK); }
};

template <typename Function, typename... Args>
Outcome attempt(Function call, Args... arguments) {
  Outcome result;
  result.status = call(arguments..., &result.error);
  return result;
}

inline ModelPointer
makeModel(const FusecArtifact *artifact = fusec_affine_artifact()) {
  FusecModel *model = nullptr;
  EXPECT_TRUE(attempt(fusec_model_from_artifact, artifact, &model).ok());
  return ModelPointer(model);
}

inline PoolPointer makePool(int64_t threads) {
  FusecPool *pool = nullptr;
  EXPECT_TRUE(attempt(fusec_pool_create, threads, &pool).ok());
  return PoolPointer(pool);
}

inline ContextPointer makeContext(const ModelPointer &model,
                                  FusecContextOptions options) {
  options.struct_size = sizeof options;
  FusecContext *context = nullptr;
  EXPECT_TRUE(
      attempt(fusec_context_create, model.get(), &options, &context).ok());
  return ContextPointer(context);
}

inline ContextPointer makeContext(const ModelPointer &model, int64_t threads) {
  return makeContext(model, {.threads = threads});
}

inline Outcome wait(const ContextPointer &context) {
  return attempt(fusec_wait, context.get());
}

/// A copy of the model's descriptor, for a test to change.
struct EditedArtifact {
  EditedArtifact() { artifact.variants = variants.data(); }
  EditedArtifact(const EditedArtifact &) = delete;

  FusecArtifact artifact = *fusec_affine_artifact();
  FusecVariant variant = *artifact.variants[0];
  std::array<const FusecVariant *, 2> variants = {&variant,
                                                  artifact.variants[0]};
};

/// Has `variant` pack its one weight, and triple it. Counts in `packCount`.
inline int packCount = 0;
inline void addPacking(FusecVariant &variant) {
  packCount = 0;
  variant.packed_size = 3 << 20;
  variant.pack_scratch_size = 5000;
  variant.pack = [](const void *weights, void *packed, void *scratch) {
    for (void *memory : {packed, scratch})
      EXPECT_EQ(std::bit_cast<uintptr_t>(memory) % FUSEC_WORKSPACE_ALIGNMENT,
                0U);
    std::memset(packed, 0xff, 3 << 20);
    std::memset(scratch, 0xff, 5000);
    *static_cast<float *>(packed) = 3 * *static_cast<const float *>(weights);
    ++packCount;
  };
}

/// The arguments of one run. The values are small integers, so sums are exact.
struct Problem {
  Problem(int64_t rows, int64_t cols)
      : xDims{rows, cols}, biasDims{rows, 1}, x(rows * cols), bias(rows) {
    std::mt19937 generator(rows * 1000 + cols);
    for (std::vector<float> *values : {&x, &bias})
      for (float &value : *values)
        value = static_cast<float>(generator() % 9 + 1);
  }
  Problem(const Problem &) = delete;

  Outcome run(const ContextPointer &context) {
    return attempt(fusec_run, context.get(), inputs.data(), 2, outputs.data(),
                   2);
  }

  Outcome start(const ContextPointer &context, void *stream = nullptr) {
    return attempt(fusec_start, context.get(), inputs.data(), 2, outputs.data(),
                   2, stream);
  }

  Outcome infer(const ContextPointer &context) {
    return attempt(fusec_infer_outputs, context.get(), inputs.data(), 2,
                   outputs.data(), 2);
  }

  /// Runs, and checks every result.
  testing::AssertionResult solve(const ContextPointer &context,
                                 float scale = 2) {
    if (auto result = run(context).ok(); !result)
      return result;
    return isSolved(scale);
  }

  testing::AssertionResult isSolved(float scale = 2) const {
    const auto *y = static_cast<const float *>(outputs[0].tensor.data);
    const auto *sums = static_cast<const float *>(outputs[1].tensor.data);
    // Only the tests of BlockArtifact set a bias to 0.
    int64_t rows = std::ranges::find(bias, 0.f) - bias.begin(), cols = xDims[1];
    if (outputs[0].tensor.dims[0] != rows)
      return testing::AssertionFailure() << "y has the wrong number of rows";
    for (int64_t row = 0; row < rows; ++row) {
      float sum = 0;
      for (int64_t at = row * cols; at < (row + 1) * cols; ++at) {
        if (y[at] != scale * x[at] + bias[row])
          return testing::AssertionFailure() << "y[" << at << "] is " << y[at];
        sum += y[at];
      }
      if (sums[row] != sum)
        return testing::AssertionFailure() << "sums[" << row << "] is wrong";
    }
    return testing::AssertionSuccess();
  }

  std::array<int64_t, 2> xDims, biasDims;
  std::vector<float> x, bias;
  std::array<FusecTensor, 2> inputs = {
      {{FUSEC_FLOAT32, 2, xDims.data(), x.data()},
       {FUSEC_FLOAT32, 2, biasDims.data(), bias.data()}}};
  std::array<FusecOutput, 2> outputs = {};
};

} // namespace fusec::test

#endif // FUSEC_TEST_RUNTIME_SUPPORT_H
