#ifndef FUSEC_TOOLS_RUN_PROGRESSBAR_H
#define FUSEC_TOOLS_RUN_PROGRESSBAR_H

#include "fusec/runtime.h"

#include <chrono>

namespace fusec {

/// Shows how far a context's runs have come, if they are long and the standard
/// error is a terminal. It leaves the line empty, after Ctrl-C too.
class ProgressBar {
public:
  explicit ProgressBar(FusecContext *context);
  ProgressBar(const ProgressBar &) = delete;
  ProgressBar &operator=(const ProgressBar &) = delete;
  ~ProgressBar();

  bool hasAppeared() const { return wasShown; }

private:
  using Clock = std::chrono::steady_clock;

  void update(double fraction);
  void hide();

  FusecContext *context;
  bool isRunning = false, isShown = false, wasShown = false;
  Clock::time_point start, nextDraw;
  void (*onInterrupt)(int) = nullptr; ///< What Ctrl-C did before it was shown.
};

} // namespace fusec

#endif // FUSEC_TOOLS_RUN_PROGRESSBAR_H
