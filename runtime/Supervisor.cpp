#include "Supervisor.h"

#include "system/Cpu.h"
#include "system/System.h"

#include <algorithm>
#include <utility>

namespace fusec {
namespace {

/// The callback hears of each gain of this much, and after this long anyway.
constexpr double Gain = 0.001;
constexpr int64_t SilenceNs = 10'000'000;

/// Reading the clock can take longer than a loop's iteration. While it is read
/// more often than this, that many calls with the same work go without.
constexpr int64_t RapidNs = 20'000, Skips = 7;

/// Where a run waits that outlasts its estimate. As a float it is below 1 too.
constexpr double Almost = 0.9999;

} // namespace

Supervisor::Supervisor(const Orders &orders)
    : orders(&orders),
      cancelsBefore(orders.cancels.load(std::memory_order_relaxed)),
      applicationMode(orders.progress ? cpu::floatMode() : 0) {}

int64_t Supervisor::proceed(void *supervisor, int64_t done, int64_t left) {
  auto &self = *static_cast<Supervisor *>(supervisor);
  if (self.orders->progress && !self.isCancelled())
    self.advance(done, left);
  return self.isCancelled();
}

/// Work takes its share of the fraction that remains, so a new estimate changes
/// the pace and never the position.
void Supervisor::advance(int64_t done, int64_t estimate) {
  if (done > 0) {
    double share =
        static_cast<double>(done) / static_cast<double>(std::max(left, done));
    fraction = std::min(fraction + (1 - fraction) * share, Almost);
    left -= std::min(left, done);
  }
  if (estimate >= 0)
    left = estimate;
  if (fraction < reported + Gain && !isOverdue(done))
    return;

  reported = fraction;
  uint64_t kernelMode = cpu::floatMode();
  cpu::setFloatMode(applicationMode);
  isRefused = orders->progress(orders->user, reported);
  cpu::setFloatMode(kernelMode);
  silentSinceNs = 0;
}

bool Supervisor::isOverdue(int64_t done) {
  if (std::exchange(lastDone, done) == done && skips-- > 0)
    return false;
  int64_t now = os::nowNs();
  skips = now - std::exchange(lookedAtNs, now) < RapidNs ? Skips : 0;
  if (!silentSinceNs)
    silentSinceNs = now;
  return now >= silentSinceNs + SilenceNs;
}

FusecStatus Supervisor::conclude(FusecError *error) {
  if (orders->progress && !isCancelled())
    isRefused = orders->progress(orders->user, 1);
  if (isCancelled())
    return Failure(error, FUSEC_CANCELLED) << CancelMessage;
  return FUSEC_OK;
}

} // namespace fusec
