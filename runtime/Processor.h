// Which code the processor can run, and in which floating-point mode.
#ifndef FUSEC_RUNTIME_PROCESSOR_H
#define FUSEC_RUNTIME_PROCESSOR_H

#include <cstdint>

namespace fusec {

/// The highest level of FusecVariant::processor that this machine has.
const char *hostProcessor();

/// Whether it has that level, and each feature after it.
bool hostSupports(const char *processor);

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
