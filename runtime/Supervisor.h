#ifndef FUSEC_RUNTIME_SUPERVISOR_H
#define FUSEC_RUNTIME_SUPERVISOR_H

#include "Failure.h"

#include <atomic>

namespace fusec {

/// What the application has told a context about its runs.
struct Orders {
  /// How often it has cancelled. A run stops if this changes after its start,
  /// so there is no flag to clear, and no race with clearing it.
  std::atomic<uint32_t> cancels = 0;
  FusecProgress progress = nullptr;
  void *user = nullptr;
};
static_assert(std::atomic<uint32_t>::is_always_lock_free,
              "for signal handlers");

/// Tells one run whether to go on, and the application how far it has come.
class Supervisor {
public:
  Supervisor() = default;
  /// On the run's thread, while that is in the application's mode.
  explicit Supervisor(const Orders &orders);

  /// FusecCall::proceed.
  static int64_t proceed(void *supervisor, int64_t done, int64_t left);

  bool isCancelled() const {
    return isRefused ||
           orders->cancels.load(std::memory_order_relaxed) != cancelsBefore;
  }

  /// The status of a run that has done all of its work.
  FusecStatus conclude(FusecError *error);

private:
  void advance(int64_t done, int64_t estimate);
  bool isOverdue(int64_t done);

  const Orders *orders = nullptr;
  uint32_t cancelsBefore = 0;
  bool isRefused = false; ///< By the callback.
  uint64_t applicationMode = 0;
  int64_t left = 0;
  double fraction = 0, reported = -1;
  /// The first look at the clock since the last report, or 0, and the latest.
  int64_t silentSinceNs = 0, lookedAtNs = 0;
  int64_t lastDone = 0, skips = 0;
};

constexpr const char *CancelMessage = "the run was cancelled";

} // namespace fusec

#endif // FUSEC_RUNTIME_SUPERVISOR_H
