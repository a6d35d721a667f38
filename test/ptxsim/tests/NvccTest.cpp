// Validates the simulator against PTX that nvcc compiled.
#include "Fixture.h"

#include <numeric>
#include <random>

namespace ptxsim {
namespace {

class Textbook : public Simulator {
  void SetUp() override {
    Simulator::SetUp();
#ifdef TEXTBOOK_PTX
    ASSERT_EQ(load(readFile(TEXTBOOK_PTX)), Success) << log;
#else
    GTEST_SKIP() << "the build found no nvcc";
#endif
  }
};

class Cooperating : public Simulator {
  void SetUp() override {
    Simulator::SetUp();
#ifdef COOPERATING_PTX
    ASSERT_EQ(load(readFile(COOPERATING_PTX)), Success) << log;
#else
    GTEST_SKIP() << "the build found no nvcc";
#endif
  }
};

class Cute : public Simulator {
  void SetUp() override {
    Simulator::SetUp();
#ifdef CUTE_PTX
    ASSERT_EQ(load(readFile(CUTE_PTX)), Success) << log;
#else
    GTEST_SKIP() << "the build found no nvcc, or no CuTe headers";
#endif
  }
};

/// Small, so that every product and sum is exact in every format.
std::vector<float> randomIntegers(size_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<float> values(count);
  for (float &value : values)
    value = int(random() % 31) - 15;
  return values;
}

TEST_F(Textbook, CountsSectors) {
  DevicePointer in = upload(std::vector<float>(2048)), out = allocate(128);
  struct Case {
    int stride, offset, bytes, sectors;
  };
  for (Case c : {Case{1, 0, 128, 4},
                 {1, 1, 128, 5},
                 {2, 0, 128, 8},
                 {3, 0, 128, 12},
                 {8, 0, 128, 32},
                 {33, 0, 128, 32},
                 {0, 0, 4, 1},
                 {-1, 31, 128, 4}}) {
    SCOPED_TRACE(concat("stride ", c.stride, ", offset ", c.offset));
    EXPECT_OK(launch("strided", {}, in, out, c.stride, c.offset));
    EXPECT_EQ(counter("loadBytes"), c.bytes);
    EXPECT_EQ(counter("loadSectors"), c.sectors);
    EXPECT_EQ(counter("storeBytes"), 128);
    EXPECT_EQ(counter("storeSectors"), 4);
  }
}

TEST_F(Textbook, CountsBankConflicts) {
  DevicePointer in = upload(std::vector<float>(32 * 33 * 4)),
                out = allocate(512);
  // Each of the size / 4 phases is gcd(stride, lanes in a phase)-way.
  for (int size : {4, 8, 16})
    for (int stride = 0; stride <= 33; ++stride) {
      EXPECT_OK(launch(concat("banks", size).c_str(), {}, in, out, stride));
      EXPECT_EQ(counter("bankConflicts"),
                stride ? size / 4 * (std::gcd(stride, 128 / size) - 1) : 0)
          << size << " bytes, stride " << stride;
    }
  // Two halves of one word do not conflict.
  for (auto [stride, conflicts] : {std::pair{1, 0}, {2, 0}, {4, 1}, {32, 15}}) {
    EXPECT_OK(launch("banks2", {}, in, out, stride));
    EXPECT_EQ(counter("bankConflicts"), conflicts);
  }
}

TEST_F(Textbook, PaddingCuresATranspose) {
  std::vector<float> values = randomIntegers(1024, 1), expected(1024);
  for (int i = 0; i < 1024; ++i)
    expected[i] = values[i % 32 * 32 + i / 32];
  for (unsigned pitch : {32, 33}) {
    DevicePointer out = allocate(4096);
    EXPECT_OK(launch("transpose",
                     {.block = {32, 32}, .sharedBytes = 128 * pitch},
                     upload(values), out, pitch));
    EXPECT_EQ(download<float>(out, 1024), expected);
    EXPECT_EQ(counter("bankConflicts"), pitch == 32 ? 32 * 31 : 0);
  }
}

TEST_F(Textbook, Shuffles) {
  DevicePointer out = allocate(512);
  EXPECT_OK(launch("shuffles", {}, out));
  std::vector<int> got = download<int>(out, 128);
  for (int lane = 0; lane < 32; ++lane) {
    EXPECT_EQ(got[lane], lane % 8 >= 3 ? lane - 3 : lane);
    EXPECT_EQ(got[32 + lane], lane % 16 < 13 ? lane + 3 : lane);
    EXPECT_EQ(got[64 + lane], lane ^ 5);
    EXPECT_EQ(got[96 + lane], lane / 4 * 4 + 2);
  }
}

TEST_F(Textbook, LanesMeetAfterALoop) {
  DevicePointer out = allocate(400);
  EXPECT_OK(launch("collatz", {.block = {100, 1}}, out));
  std::vector<int> steps = download<int>(out, 100);
  EXPECT_THAT((std::vector{steps[0], steps[5], steps[26], steps[96]}),
              testing::ElementsAre(0, 8, 111, 118));
  EXPECT_EQ(counter("storeSectors"), 13);
}

TEST_F(Textbook, TiledGemm) {
  constexpr int n = 256;
  std::vector<float> a = randomIntegers(n * n, 1), b = randomIntegers(n * n, 2),
                     expected(n * n);
  for (int k = 0; k < n; ++k)
    for (int i = 0; i < n; ++i)
      for (int j = 0; j < n; ++j)
        expected[i * n + j] += a[k * n + i] * b[k * n + j];
  DevicePointer c = allocate(4 * n * n);
  EXPECT_OK(launch("sgemm", {{n / 64, n / 64}, {256, 1}}, upload(a), upload(b),
                   c, n));
  EXPECT_EQ(download<float>(c, n * n), expected);
  EXPECT_EQ(counter("loadBytes"), 2 * 4 * n * n * (n / 64));
  EXPECT_EQ(counter("loadSectors") * 32, counter("loadBytes"));
  EXPECT_EQ(counter("bankConflicts"), 0);
}

TEST_F(Cooperating, TheLastBlockFindsItsTurnAndClearsTheCounter) {
  DevicePointer counter = upload<int>({0}), parts = allocate(20),
                out = allocate(8);
  for (auto [order, last] : {std::pair("forwards", 4), {"backwards", 0}}) {
    configure("PTXSIM_BLOCK_ORDER", order);
    EXPECT_OK(launch("lastBlockSums", {.grid = {5, 1}, .block = {1, 1}},
                     counter, parts, out));
    EXPECT_THAT(download<int>(out, 2), testing::ElementsAre(12345, last));
    EXPECT_THAT(download<int>(counter, 1), testing::ElementsAre(0));
  }
  unsetenv("PTXSIM_BLOCK_ORDER");
}

TEST_F(Cooperating, LanesThatShareAnAddressTakeTurns) {
  DevicePointer most = upload<int>({-9, 100}), before = allocate(128);
  EXPECT_OK(launch("greatest", {}, most, before));
  EXPECT_THAT(download<int>(most, 2), testing::ElementsAre(7, 100));
  EXPECT_THAT(download<int>(before, 3), testing::ElementsAre(-9, 100, 7));
}

TEST_F(Cooperating, MuchSharedMemoryMustBeAskedFor) {
  constexpr int maxDynamicShared = 8, bytes = 200 << 10;
  DevicePointer out = allocate(128);
  Handle function = 0;
  EXPECT_OK(cuModuleGetFunction(&function, module, "lastWord"));
  EXPECT_EQ(launch("lastWord", {.sharedBytes = bytes}, out, bytes / 4),
            InvalidValue);
  EXPECT_EQ(cuFuncSetAttribute(function, maxDynamicShared, 228 << 10),
            InvalidValue);
  EXPECT_OK(cuFuncSetAttribute(function, maxDynamicShared, bytes));
  EXPECT_OK(launch("lastWord", {.sharedBytes = bytes}, out, bytes / 4));
  EXPECT_THAT(download<int>(out, 3), testing::ElementsAre(1, 0, 3));
}

TEST_F(Cooperating, AKernelThatStartsEarlyMayReadOnlyWhatNoKernelWrites) {
  constexpr int mayStartEarly = 6;
  DevicePointer weight = upload<int>({30}), result = upload<int>({12});
  Handle function = 0;
  EXPECT_OK(cuModuleGetFunction(&function, module, "dependent"));
  auto runEarly = [&](DevicePointer early, DevicePointer late) {
    LaunchAttribute attribute{mayStartEarly, {1}};
    LaunchConfig config{{1, 1, 1}, {1, 1, 1}, 0, 0, &attribute, 1};
    void *parameters[] = {&early, &late, &result};
    EXPECT_OK(cuLaunchKernelEx(&config, function, parameters, nullptr));
    return cuCtxSynchronize();
  };
  EXPECT_OK(runEarly(weight, result));
  EXPECT_OK(runEarly(weight, result));
  EXPECT_THAT(download<int>(result, 1), testing::ElementsAre(72));
  testing::internal::CaptureStderr();
  EXPECT_EQ(runEarly(result, weight), LaunchFailed);
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              HasSubstr("races with the kernel ahead"));
  ptxsimReset();
}

TEST_F(Cute, EveryMmaAndLdmatrixShape) {
  std::vector<float> a = randomIntegers(1024, 1), b = randomIntegers(1024, 2),
                     c = randomIntegers(1024, 3);
  for (std::string name :
       {"f16k8", "f16k16", "bf16k8T", "bf16k16T", "tf32k8"}) {
    SCOPED_TRACE(name);
    auto encode = [&](const std::vector<float> &values) {
      std::vector<uint16_t> halves;
      for (float value : values) {
        auto bits = std::bit_cast<uint32_t>(value);
        uint32_t f16 = value == 0
                           ? 0
                           : (bits >> 16 & 0x8000) |
                                 (((bits & 0x7FFFFFFF) >> 13) - (112 << 10));
        halves.push_back(name.starts_with("bf16") ? bits >> 16 : f16);
      }
      return name.starts_with("tf32") ? upload(values) : upload(halves);
    };
    auto at = [&](int row, int k) {
      return name.ends_with('T') ? k * 32 + row : row * 32 + k;
    };
    std::vector<float> expected = c;
    for (int i = 0; i < 1024; ++i)
      for (int k = 0; k < 32; ++k)
        expected[i] += a[at(i / 32, k)] * b[at(i % 32, k)];
    DevicePointer out = upload(c);
    EXPECT_OK(launch(name.c_str(), {}, encode(a), encode(b), out));
    EXPECT_EQ(download<float>(out, 1024), expected);
    // The rows are not padded. 32 matrices with rows 64 bytes apart conflict
    // 4 ways; 64 with rows 128 bytes apart, 8 ways.
    EXPECT_EQ(counter("bankConflicts"),
              name.starts_with("tf32") ? 64 * 7 : 32 * 3);
  }
}

} // namespace
} // namespace ptxsim
