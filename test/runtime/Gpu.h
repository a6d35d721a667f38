// What the tests on the simulated driver share.
#ifndef FUSEC_TEST_RUNTIME_GPU_H
#define FUSEC_TEST_RUNTIME_GPU_H

#include "CudaDriver.h"
#include "Support.h"
#include "ptxsim.h"

#include <cstring>

namespace fusec::test {

using namespace cuda;

constexpr Result UnknownError = 999;

inline Outcome open(const ModelPointer &model, const char *device,
                    ContextPointer &context) {
  FusecContextOptions options = {sizeof options, 0, device};
  FusecContext *created = nullptr;
  Outcome result =
      attempt(fusec_context_create, model.get(), &options, &created);
  context.reset(created);
  return result;
}

class Gpu : public testing::Test {
protected:
  void SetUp() override {
    setenv("PTXSIM_DEVICES", "80,90", 1);
    ptxsimReset();
    model = makeModel();
    ASSERT_TRUE(open(model, "cuda:0", context).ok());
  }

  void TearDown() override {
    context.reset();
    model.reset();
    EXPECT_EQ(ptxsimLiveObjects(), 0);
  }

  ModelPointer model;
  ContextPointer context;
};

/// An application that uses CUDA itself.
class Application {
public:
  explicit Application(Device device = 0) : device(device) {
    call(cuDevicePrimaryCtxRetain, &context, device);
    call(cuCtxSetCurrent, context);
    call(cuStreamCreate, &stream, StreamNonBlocking);
    call(cuMemAlloc, &memory, Size);
    call(cuMemHostAlloc, &pinned, Size, 0);
  }

  ~Application() {
    call(cuMemFreeHost, pinned);
    call(cuMemFree, memory);
    call(cuStreamDestroy, stream);
    call(cuCtxSetCurrent, nullptr);
    call(cuDevicePrimaryCtxRelease, device);
    EXPECT_EQ(call.status(), FUSEC_OK) << error.message;
  }

  /// Queues a copy of `x` to the card, and points `x` and `y` there.
  void moveToCard(Problem &problem, Handle order, size_t offset = 0) {
    size_t bytes = problem.x.size() * sizeof(float);
    std::byte *x = static_cast<std::byte *>(memory) + offset;
    std::memcpy(pinned, problem.x.data(), bytes);
    call(cuMemcpyHtoDAsync, x, pinned, bytes, order);
    problem.inputs[0].data = x;
    problem.outputs[0] = {x + Size / 2, bytes};
  }

  /// Brings `y` back, waiting for nothing but the stream.
  void fetch(Problem &problem, Handle order) {
    FusecOutput &y = problem.outputs[0];
    call(cuMemcpyDtoHAsync, pinned, y.buffer, y.size, order);
    call(cuStreamSynchronize, order);
    y.tensor.data = pinned;
  }

  static constexpr size_t Size = 1024;
  FusecError error = {};
  Calls call{&error};
  Device device;
  Handle context = nullptr, stream = nullptr;
  void *memory = nullptr, *pinned = nullptr;
};

} // namespace fusec::test

#endif // FUSEC_TEST_RUNTIME_GPU_H
