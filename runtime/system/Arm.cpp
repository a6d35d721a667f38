#if defined(__aarch64__) || defined(_M_ARM64)
#include "Cpu.h"

#if defined(_WIN32)
#include <intrin.h>
#include <windows.h>
#elif defined(__APPLE__)
#include "Posix.h"
#include <TargetConditionals.h>
#else
#include <sys/auxv.h>
#endif

namespace fusec::cpu {
namespace {

bool hasDotProduct() {
#if defined(_WIN32)
  constexpr DWORD Feature = 43; // PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE
  return IsProcessorFeaturePresent(Feature);
#elif defined(__APPLE__)
  // Every Mac has it. The flag came with iOS 15.
  return TARGET_OS_OSX || os::kernelFlag("hw.optional.arm.FEAT_DotProd");
#else
  constexpr unsigned long Feature = 1 << 20; // HWCAP_ASIMDDP
  return getauxval(AT_HWCAP) & Feature;
#endif
}

bool hasByteMatrices() {
#if defined(_WIN32)
  constexpr DWORD Feature = 66; // PF_ARM_V82_I8MM_INSTRUCTIONS_AVAILABLE
  return IsProcessorFeaturePresent(Feature);
#elif defined(__APPLE__)
  return os::kernelFlag("hw.optional.arm.FEAT_I8MM");
#else
  constexpr unsigned long Feature = 1 << 13; // HWCAP2_I8MM
  return getauxval(AT_HWCAP2) & Feature;
#endif
}

} // namespace

const Architecture HostArchitecture = Architecture::Arm;

std::span<const char *const> levels() {
  static constexpr const char *Levels[] = {"armv8-a"};
  return Levels;
}

bool hasFeature(std::string_view name) {
  return name == "dotprod" ? hasDotProduct()
                           : name == "i8mm" && hasByteMatrices();
}

/// FPCR: flush to zero.
uint64_t plainFloatMode(bool flushesSubnormals) {
  return flushesSubnormals ? 1 << 24 : 0;
}

// To pause, `isb` takes about as long as x86's `pause`, while most cores treat
// `yield` as a no-op.
#if defined(_MSC_VER) && !defined(__clang__)
uint64_t floatMode() { return _ReadStatusReg(ARM64_FPCR); }
void setFloatMode(uint64_t mode) { _WriteStatusReg(ARM64_FPCR, mode); }
void pause() { __isb(_ARM64_BARRIER_SY); }
#else
uint64_t floatMode() {
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void setFloatMode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
void pause() { asm volatile("isb"); }
#endif

} // namespace fusec::cpu
#endif
