#include "Processor.h"

#include <algorithm>
#include <sched.h>
#include <string_view>
#include <unistd.h>

#if defined(__x86_64__)
#include <cpuid.h>
#else
#include <sys/auxv.h>
#endif

namespace fusec {
namespace {

#if defined(__x86_64__)

/// Each includes the ones before it.
constexpr const char *Levels[] = {"x86-64", "x86-64-v2", "x86-64-v3",
                                  "x86-64-v4"};

struct CpuidLeaf {
  explicit CpuidLeaf(unsigned leaf, unsigned subleaf = 0) {
    __get_cpuid_count(leaf, subleaf, &eax, &ebx, &ecx, &edx);
  }
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
};

bool hasAll(unsigned bits, unsigned wanted) {
  return (bits & wanted) == wanted;
}

/// The register files that the operating system saves (XCR0). Needs OSXSAVE.
unsigned savedRegisters() {
  unsigned low = 0, high = 0;
  asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
}

int hostLevel() {
  constexpr unsigned YmmState = 0x06, ZmmState = 0xe6;
  CpuidLeaf basic(1), structured(7), extended(0x80000001);
  if (!hasAll(basic.ecx, bit_SSE3 | bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 |
                             bit_POPCNT | bit_CMPXCHG16B) ||
      !hasAll(extended.ecx, bit_LAHF_LM))
    return 0;
  if (!hasAll(basic.ecx,
              bit_AVX | bit_FMA | bit_F16C | bit_MOVBE | bit_OSXSAVE) ||
      !hasAll(structured.ebx, bit_AVX2 | bit_BMI | bit_BMI2) ||
      !hasAll(extended.ecx, bit_LZCNT) || !hasAll(savedRegisters(), YmmState))
    return 1;
  if (!hasAll(structured.ebx, bit_AVX512F | bit_AVX512BW | bit_AVX512CD |
                                  bit_AVX512DQ | bit_AVX512VL) ||
      !hasAll(savedRegisters(), ZmmState))
    return 2;
  return 3;
}

bool hasFeature(std::string_view name) {
  if (name == "avx512vnni")
    return hasAll(CpuidLeaf(7).ecx, bit_AVX512VNNI);
  return name == "avxvnni" && hasAll(CpuidLeaf(7, 1).eax, bit_AVXVNNI);
}

/// MXCSR: all exceptions masked; flush to zero, and denormals are zero.
constexpr uint64_t PlainMode = 0x1f80, FlushBits = 0x8000 | 0x40;

uint64_t floatMode() { return __builtin_ia32_stmxcsr(); }
void setFloatMode(uint64_t mode) { __builtin_ia32_ldmxcsr(mode); }

#else

constexpr const char *Levels[] = {"armv8-a"};

int hostLevel() { return 0; }

bool hasFeature(std::string_view name) {
  return name == "dotprod" && (getauxval(AT_HWCAP) & HWCAP_ASIMDDP);
}

/// FPCR: flush to zero.
constexpr uint64_t PlainMode = 0, FlushBits = 1 << 24;

uint64_t floatMode() {
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void setFloatMode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }

#endif

} // namespace

const char *hostProcessor() { return Levels[hostLevel()]; }

bool hostSupports(const char *processor) {
  std::string_view rest = processor;
  for (size_t plus; (plus = rest.rfind('+')) != rest.npos;) {
    if (!hasFeature({rest.data() + plus + 1, rest.size() - plus - 1}))
      return false;
    rest.remove_suffix(rest.size() - plus);
  }
  return std::count(Levels, Levels + hostLevel() + 1, rest) > 0;
}

int64_t availableCpus() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
    return CPU_COUNT(&allowed);
  return std::max(sysconf(_SC_NPROCESSORS_ONLN), 1L);
}

void leaveCpu(int cpu, int64_t threads) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) ||
      CPU_COUNT(&allowed) < threads)
    return;
  cpu_set_t others = allowed;
  CPU_CLR(cpu, &others);
  if (sched_setaffinity(0, sizeof others, &others) == 0)
    sched_setaffinity(0, sizeof allowed, &allowed);
}

FloatMode::FloatMode(Subnormals subnormals)
    : wanted(PlainMode | (subnormals == Subnormals::Flush ? FlushBits : 0)) {
  resume();
}

FloatMode::~FloatMode() { suspend(); }

void FloatMode::suspend() const { setFloatMode(saved); }

void FloatMode::resume() {
  saved = floatMode();
  setFloatMode(wanted);
}

} // namespace fusec
