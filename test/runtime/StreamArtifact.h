// An artifact with two images and a state, all uint8 [1,H,W,1]:
//   sum' = sum + in    out = sum'
// A run fails at a pixel of 255, after it has written all of its results.
#ifndef FUSEC_TEST_RUNTIME_STREAMARTIFACT_H
#define FUSEC_TEST_RUNTIME_STREAMARTIFACT_H

#include "Support.h"

#include <functional>
#include <numeric>
#include <span>

namespace fusec::test {

/// Only one of these may exist at a time.
struct StreamArtifact {
  static constexpr int64_t Dims[] = {1, -1, -1, 1};
  static constexpr const char *Symbols[] = {"H", "W"};
  static constexpr const char *DimNames[] = {nullptr, "H", "W", nullptr};
  static constexpr const char *Kernels[] = {"add"};
  static constexpr const char *Failures[] = {"a pixel is 255"};
  /// A block for each row, and a thread for each pixel.
  static constexpr const char *Ptx = R"(.version 7.0
.target sm_75
.address_size 64
.visible .entry add(.param .u64 in, .param .u64 sum, .param .u64 out,
    .param .u64 next, .param .u64 inPitch, .param .u64 outPitch,
    .param .u64 width, .param .u64 failure) {
  .reg .pred %p<1>; .reg .b32 %r<2>; .reg .b64 %rd<10>;
  ld.param.u64 %rd0, [in];      ld.param.u64 %rd1, [sum];
  ld.param.u64 %rd2, [out];     ld.param.u64 %rd3, [next];
  ld.param.u64 %rd4, [inPitch]; ld.param.u64 %rd5, [outPitch];
  ld.param.u64 %rd6, [width];   ld.param.u64 %rd7, [failure];
  mov.u32 %r0, %ctaid.x;        cvt.u64.u32 %rd8, %r0;
  mov.u32 %r0, %tid.x;          cvt.u64.u32 %rd9, %r0;
  mad.lo.s64 %rd4, %rd4, %rd8, %rd9;
  mad.lo.s64 %rd5, %rd5, %rd8, %rd9;
  mad.lo.s64 %rd6, %rd6, %rd8, %rd9;
  add.s64 %rd0, %rd0, %rd4;     add.s64 %rd1, %rd1, %rd6;
  add.s64 %rd2, %rd2, %rd5;     add.s64 %rd3, %rd3, %rd6;
  ld.global.u8 %r0, [%rd0];     ld.global.u8 %r1, [%rd1];
  add.s32 %r1, %r1, %r0;
  st.global.u8 [%rd2], %r1;     st.global.u8 [%rd3], %r1;
  setp.eq.u32 %p0, %r0, 255;
  mov.u64 %rd0, 1;
  @%p0 st.global.u64 [%rd7], %rd0;
  ret;
})";

  StreamArtifact() {
    self = this;
    cpu.processor = fusec_host_processor();
    gpu.processor = "sm_75";
    gpu.ptx = Ptx;
    gpu.kernel_count = gpu.failure_count = 1;
    gpu.kernel_names = Kernels;
    gpu.failures = Failures;
  }
  StreamArtifact(const StreamArtifact &) = delete;

  void useBlocks() { cpu.block_count = gpu.block_count = 2; }

  /// A new context, of a model that lasts as long as this does.
  ContextPointer open(FusecContextOptions options = {.threads = 1,
                                                     .device = "cpu"}) {
    return makeContext(models.emplace_back(makeModel(&artifact)), options);
  }

  static const char *prepare(const int64_t *symbols, int64_t, int64_t *dims,
                             int64_t *bytes) {
    for (int axis = 0; axis < 8; ++axis)
      dims[axis] = DimNames[axis % 4] ? symbols[axis % 4 - 1] : 1;
    *bytes = 0;
    return nullptr;
  }

  static const char *run(const FusecCall *call, const void *) {
    int64_t height = call->symbols[0], width = call->symbols[1];
    int64_t inPitch = call->symbols[2], outPitch = call->symbols[3];
    auto *in = static_cast<const uint8_t *>(call->inputs[0]);
    auto *sum = static_cast<const uint8_t *>(call->inputs[1]);
    auto result = [&](int64_t index, int64_t bytes) {
      return static_cast<uint8_t *>(
          call->allocate ? call->allocate(call->allocator, index, bytes)
                         : call->outputs[index]);
    };
    uint8_t *out = result(0, height * width);
    uint8_t *next = result(1, height * width + self->extraStateBytes);
    if (call->allocate && (!out || !next))
      return "no memory";

    bool fails = false;
    if (call->launch) {
      int64_t *failure = call->failure;
      // NOLINTBEGIN(bugprone-multi-level-implicit-pointer-conversion)
      void *arguments[] = {&in,      &sum,      &out,   &next,
                           &inPitch, &outPitch, &width, &failure};
      // NOLINTEND(bugprone-multi-level-implicit-pointer-conversion)
      call->launch(call->launcher, 0, height, width, std::data(arguments));
    } else {
      for (int64_t y = 0; y < height; ++y)
        for (int64_t x = 0; x < width; ++x) {
          uint8_t pixel = in[y * inPitch + x];
          out[y * outPitch + x] = next[y * width + x] =
              sum[y * width + x] + pixel;
          fails |= pixel == 255;
        }
    }
    if (self->stops && self->stops(*call))
      return "stopped";
    return fails ? Failures[0] : nullptr;
  }

  static FusecTensorInfo describe(const char *name, const char *format) {
    return {
        sizeof(FusecTensorInfo), name, FUSEC_UINT8, 4, Dims, DimNames, format};
  }

  static inline StreamArtifact *self;
  FusecTensorInfo in = describe("in", "gray"), out = describe("out", "gray"),
                  sum = describe("sum", nullptr);
  const FusecTensorInfo *tensors[3] = {&in, &out, &sum};
  FusecVariant cpu = {sizeof cpu, nullptr, prepare, run, Dims, sizeof Dims},
               gpu = cpu;
  const FusecVariant *variants[2] = {&gpu, &cpu};
  FusecArtifact artifact = {.format_version = FUSEC_FORMAT_VERSION,
                            .struct_size = sizeof artifact,
                            .name = "stream",
                            .symbol_count = 2,
                            .symbols = Symbols,
                            .input_count = 1,
                            .inputs = &tensors[0],
                            .output_count = 1,
                            .outputs = &tensors[1],
                            .variant_count = 2,
                            .variants = variants,
                            .state_count = 1,
                            .states = &tensors[2]};
  std::vector<ModelPointer> models;
  int64_t extraStateBytes = 0;
  /// The rest of a run. It returns whether the run was told to stop.
  std::function<bool(const FusecCall &)> stops;
};

/// The arguments of one run, whose pixels are all the same.
struct Frame {
  explicit Frame(uint8_t pixel, int64_t height = 3, int64_t width = 5)
      : dims{1, height, width, 1}, pixels(height * width, pixel) {}
  Frame(const Frame &) = delete;

  Outcome run(const ContextPointer &context) {
    return attempt(fusec_run, context.get(), &input, 1, &output, 1);
  }
  Outcome start(const ContextPointer &context) {
    return attempt(fusec_start, context.get(), &input, 1, &output, 1, nullptr);
  }

  /// What every pixel of a dense result is, or -1.
  int result() const {
    std::span bytes(static_cast<const uint8_t *>(output.tensor.data),
                    output.size);
    return std::ranges::count(bytes, bytes[0]) == std::ssize(pixels) ? bytes[0]
                                                                     : -1;
  }

  std::array<int64_t, 4> dims;
  std::vector<uint8_t> pixels;
  FusecTensor input = {FUSEC_UINT8, 4, dims.data(), pixels.data()};
  FusecOutput output = {};
};

/// Adds `pixel` to the state, and returns the sum.
inline int add(const ContextPointer &context, uint8_t pixel,
               int64_t height = 3) {
  Frame frame(pixel, height);
  testing::AssertionResult ran = frame.run(context).ok();
  EXPECT_TRUE(ran);
  return ran ? frame.result() : -1;
}

inline std::vector<std::byte> save(const ContextPointer &context) {
  size_t size = 0;
  EXPECT_TRUE(
      attempt(fusec_context_save_state, context.get(), nullptr, 0, &size).ok());
  std::vector<std::byte> saved(size);
  EXPECT_TRUE(attempt(fusec_context_save_state, context.get(), saved.data(),
                      size, &size)
                  .ok());
  return saved;
}

inline Outcome restore(const ContextPointer &context,
                       std::span<const std::byte> saved) {
  return attempt(fusec_context_restore_state, context.get(), saved.data(),
                 saved.size());
}

inline Outcome reset(const ContextPointer &context) {
  return attempt(fusec_context_reset_state, context.get());
}

inline Outcome setPitch(const ContextPointer &context, const char *name,
                        size_t bytes) {
  return attempt(fusec_context_set_pitch, context.get(), name, bytes);
}

/// What every device must do with state.
inline void checkState(const ContextPointer &context) {
  EXPECT_TRUE(Frame(255, 9).run(context).is(FUSEC_RUN_FAILED, "is 255"));
  std::vector<std::byte> zeros = save(context);
  for (int run = 1; run < 8; ++run) {
    EXPECT_EQ(add(context, 2), 2 * run);
    if (run % 3 == 0) {
      EXPECT_TRUE(Frame(255).run(context).is(FUSEC_RUN_FAILED, "is 255"));
    }
  }
  EXPECT_TRUE(Frame(1, 4).run(context).is(
      FUSEC_BAD_INPUT, "state 'sum' is uint8[1,3,5,1], but these inputs need "
                       "uint8[1,4,5,1]; reset the state"));
  std::vector<std::byte> saved = save(context);
  EXPECT_EQ(add(context, 1), 15);
  EXPECT_TRUE(reset(context).ok());
  EXPECT_EQ(add(context, 7, 2000), 7);
  EXPECT_TRUE(restore(context, saved).ok());
  EXPECT_EQ(add(context, 3), 17);
  EXPECT_TRUE(restore(context, zeros).ok());
  EXPECT_TRUE(Frame(0, 0).run(context).ok());
  EXPECT_TRUE(restore(context, save(context)).ok());
  EXPECT_TRUE(reset(context).ok());
  EXPECT_EQ(add(context, 3, 1), 3);
}

inline void checkPendingState(const ContextPointer &context) {
  Frame one(1), ten(10);
  ASSERT_TRUE(one.start(context).ok());
  for (int round = 0; round < 5; ++round) {
    ASSERT_TRUE(ten.start(context).ok() && wait(context).ok());
    EXPECT_EQ(one.result(), 11 * round + 1);
    ASSERT_TRUE(one.start(context).ok() && wait(context).ok());
    EXPECT_EQ(ten.result(), 11 * round + 11);
  }
  EXPECT_TRUE(reset(context).is(FUSEC_BAD_ARGUMENT, "pending"));
  EXPECT_TRUE(restore(context, {}).is(FUSEC_BAD_ARGUMENT, "pending"));

  // Both have written their state by now.
  ASSERT_TRUE(ten.start(context).ok());
  fusec_context_cancel(context.get());
  EXPECT_TRUE(wait(context).is(FUSEC_CANCELLED, "was cancelled"));
  // A later run is spared, though one that was cancelled is still pending.
  ASSERT_TRUE(one.start(context).ok());
  EXPECT_TRUE(wait(context).is(FUSEC_CANCELLED));
  ASSERT_TRUE(wait(context).ok());
  EXPECT_EQ(one.result(), 56);

  ASSERT_TRUE(ten.start(context).ok());
  fusec_context_cancel(context.get());
  ASSERT_TRUE(one.start(context).ok());
  EXPECT_TRUE(wait(context).is(FUSEC_CANCELLED));
  ASSERT_TRUE(wait(context).ok());
  EXPECT_EQ(add(context, 0), 57);
}

/// Reads and writes crops of `frame`, which is 6 rows of 16 bytes. `fetch`
/// gives its bytes, which at first are 0, 1, 2 and so on.
template <typename Fetch>
void checkCrops(const ContextPointer &context, uint8_t *frame, Fetch fetch) {
  ASSERT_TRUE(setPitch(context, "in", 16).ok() &&
              setPitch(context, "out", 16).ok());
  std::vector<uint8_t> expected = fetch();
  for (auto [from, to] :
       {std::pair{0, 21}, {16, 59}, {3, 48}, {0, 48}, {0, 48}}) {
    Frame crop(0);
    crop.input.data = frame + from;
    crop.output = {frame + to, 2 * 16 + 5};
    ASSERT_TRUE(reset(context).ok());
    ASSERT_TRUE(crop.run(context).ok()) << from << " to " << to;
    EXPECT_EQ(crop.output.size, 37U);
    for (int y = 0; y < 3; ++y)
      std::copy_n(&expected[from + 16 * y], 5, &expected[to + 16 * y]);
    EXPECT_EQ(fetch(), expected) << from << " to " << to;
  }

  // Only the pitch differs from the last runs, and then the context holds it.
  Frame crop(0);
  crop.input.data = frame;
  crop.output = {frame + 48, 36};
  EXPECT_TRUE(crop.run(context).is(FUSEC_BAD_ARGUMENT,
                                   "needs 37 bytes, but its buffer has 36"));
  ASSERT_TRUE(setPitch(context, "out", 0).ok() && reset(context).ok());
  ASSERT_TRUE(crop.run(context).ok());
  for (int y = 0; y < 3; ++y)
    std::copy_n(&expected[16 * y], 5, &expected[48 + 5 * y]);
  EXPECT_EQ(fetch(), expected);

  crop.output = {};
  ASSERT_TRUE(setPitch(context, "out", 5000).ok() && reset(context).ok());
  ASSERT_TRUE(crop.run(context).ok());
  EXPECT_EQ(crop.output.size, 10'005U);
  auto *held = static_cast<const uint8_t *>(crop.output.tensor.data);
  for (int y = 0; y < 3; ++y)
    EXPECT_EQ(std::memcmp(held + 5000 * y, &expected[16 * y], 5), 0);
}

inline std::vector<uint8_t> countingFrame() {
  std::vector<uint8_t> frame(6 * 16);
  std::iota(frame.begin(), frame.end(), 0);
  return frame;
}

inline void checkHostCrops(const ContextPointer &context) {
  std::vector<uint8_t> frame = countingFrame();
  checkCrops(context, frame.data(), [&] { return frame; });
}

/// Has `listener(fraction)` hear of runs. It must outlive them.
template <typename Listener>
void listen(const ContextPointer &context, Listener &listener) {
  auto call = [](void *user, double fraction) -> int {
    return (*static_cast<Listener *>(user))(fraction);
  };
  EXPECT_TRUE(
      attempt(fusec_context_set_progress, context.get(), call, &listener).ok());
}

} // namespace fusec::test

#endif // FUSEC_TEST_RUNTIME_STREAMARTIFACT_H
