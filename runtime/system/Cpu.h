// All that depends on the processor's architecture.
#ifndef FUSEC_RUNTIME_SYSTEM_CPU_H
#define FUSEC_RUNTIME_SYSTEM_CPU_H

#include <cstdint>
#include <span>
#include <string_view>

#if !(defined(__x86_64__) || defined(_M_X64) || defined(__aarch64__) ||        \
      defined(_M_ARM64))
#error "fusec runs on x86-64 and AArch64"
#endif

namespace fusec::cpu {

enum class Architecture : uint8_t { Other, X86, Arm };
extern const Architecture HostArchitecture;

/// The levels of FusecVariant::processor that this machine has, lowest first.
std::span<const char *const> levels();
bool hasFeature(std::string_view name);

/// The floating-point mode that rounds to nearest and traps nothing.
uint64_t plainFloatMode(bool flushesSubnormals);
uint64_t floatMode();
void setFloatMode(uint64_t mode);

/// One step of a polling loop.
void pause();

} // namespace fusec::cpu

#endif // FUSEC_RUNTIME_SYSTEM_CPU_H
