#if defined(__x86_64__) || defined(_M_X64)
#include "Cpu.h"

#include <emmintrin.h>

#ifdef _MSC_VER
#include <intrin.h>
#else
#include <cpuid.h>
#endif
#ifdef __APPLE__
#include "Posix.h"
#endif

namespace fusec::cpu {
namespace {

/// The bits of CPUID's answers, by leaf and register.
enum : unsigned {
  // 1, ecx
  Sse3 = 1 << 0,
  Ssse3 = 1 << 9,
  Fma = 1 << 12,
  Cmpxchg16b = 1 << 13,
  Sse41 = 1 << 19,
  Sse42 = 1 << 20,
  Movbe = 1 << 22,
  Popcnt = 1 << 23,
  Osxsave = 1 << 27,
  Avx = 1 << 28,
  F16c = 1 << 29,
  // 7, ebx
  Bmi1 = 1 << 3,
  Avx2 = 1 << 5,
  Bmi2 = 1 << 8,
  Avx512f = 1 << 16,
  Avx512dq = 1 << 17,
  Avx512cd = 1 << 28,
  Avx512bw = 1 << 30,
  Avx512vl = 1U << 31,
  // 7, ecx
  Avx512vnni = 1 << 11,
  // 7.1, eax
  AvxVnni = 1 << 4,
  // 0x80000001, ecx
  Lahf = 1 << 0,
  Lzcnt = 1 << 5,
};

struct Leaf {
  unsigned eax, ebx, ecx, edx;
};

/// Zeros for a leaf that the processor lacks.
Leaf cpuid(unsigned leaf, unsigned subleaf = 0) {
  Leaf answer = {};
#ifdef _MSC_VER
  int words[4];
  __cpuid(words, leaf & 0x80000000);
  if (static_cast<unsigned>(words[0]) >= leaf)
    __cpuidex(reinterpret_cast<int *>(&answer), leaf, subleaf);
#else
  __get_cpuid_count(leaf, subleaf, &answer.eax, &answer.ebx, &answer.ecx,
                    &answer.edx);
#endif
  return answer;
}

constexpr unsigned YmmState = 0x06, ZmmState = 0xe6;

/// The register files that the operating system saves (XCR0). Needs Osxsave.
unsigned savedRegisters() {
#ifdef _MSC_VER
  return static_cast<unsigned>(_xgetbv(0));
#else
  unsigned low = 0, high = 0;
  asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
#ifdef __APPLE__
  // macOS turns AVX-512 on for a thread only when that first uses it.
  if (os::kernelFlag("hw.optional.avx512f"))
    low |= ZmmState;
#endif
  return low;
#endif
}

bool hasAll(unsigned bits, unsigned wanted) {
  return (bits & wanted) == wanted;
}

size_t levelCount() {
  Leaf basic = cpuid(1), structured = cpuid(7), extended = cpuid(0x80000001);
  if (!hasAll(basic.ecx, Sse3 | Ssse3 | Sse41 | Sse42 | Popcnt | Cmpxchg16b) ||
      !hasAll(extended.ecx, Lahf))
    return 1;
  if (!hasAll(basic.ecx, Avx | Fma | F16c | Movbe | Osxsave) ||
      !hasAll(structured.ebx, Avx2 | Bmi1 | Bmi2) ||
      !hasAll(extended.ecx, Lzcnt) || !hasAll(savedRegisters(), YmmState))
    return 2;
  if (!hasAll(structured.ebx,
              Avx512f | Avx512bw | Avx512cd | Avx512dq | Avx512vl) ||
      !hasAll(savedRegisters(), ZmmState))
    return 3;
  return 4;
}

} // namespace

const Architecture HostArchitecture = Architecture::X86;

std::span<const char *const> levels() {
  static constexpr const char *Levels[] = {"x86-64", "x86-64-v2", "x86-64-v3",
                                           "x86-64-v4"};
  return {Levels, levelCount()};
}

bool hasFeature(std::string_view name) {
  if (name == "avx512vnni")
    return hasAll(cpuid(7).ecx, Avx512vnni);
  return name == "avxvnni" && hasAll(cpuid(7, 1).eax, AvxVnni);
}

/// MXCSR: all exceptions masked; flush to zero, and denormals are zero.
uint64_t plainFloatMode(bool flushesSubnormals) {
  return 0x1f80 | (flushesSubnormals ? 0x8000 | 0x40 : 0);
}
uint64_t floatMode() { return _mm_getcsr(); }
void setFloatMode(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }

void pause() { _mm_pause(); }

} // namespace fusec::cpu
#endif
