// Everything that depends on the processor's architecture.
#ifndef FUSEC_RUNTIME_PROCESSOR_H
#define FUSEC_RUNTIME_PROCESSOR_H

#include <cstdint>
#include <elf.h>

namespace fusec {

#if defined(__x86_64__)
constexpr uint16_t HostMachine = EM_X86_64;
inline void spinPause() { asm volatile("pause"); }
#elif defined(__aarch64__)
constexpr uint16_t HostMachine = EM_AARCH64;
// Most cores treat `yield` as a no-op, while `isb` takes about as long as
// x86's `pause`.
inline void spinPause() { asm volatile("isb"); }
#else
#error "fusec runs on x86-64 and AArch64"
#endif

/// The highest level of FusecVariant::processor that this machine has.
const char *hostProcessor();

/// Whether it has that level, and each feature after it.
bool hostSupports(const char *processor);

/// How many CPUs the calling thread may run on.
int64_t availableCpus();

/// Moves the calling thread off `cpu`, if its affinity mask has room for
/// `threads` threads. The mask ends as it was.
void leaveCpu(int cpu, int64_t threads);

enum class Subnormals : bool { Keep, Flush };

/// While one lives, its thread rounds to nearest and traps nothing. The whole
/// mode is set so that every thread gives the same bits.
class FloatMode {
public:
  /// The default is the kernels' mode.
  explicit FloatMode(Subnormals subnormals = Subnormals::Flush);
  FloatMode(const FloatMode &) = delete;
  FloatMode &operator=(const FloatMode &) = delete;
  ~FloatMode();

  /// Between these two, the thread is in its earlier mode.
  void suspend() const;
  void resume();

private:
  uint64_t wanted, saved;
};

} // namespace fusec

#endif // FUSEC_RUNTIME_PROCESSOR_H
