// What stops a context's runs from Python, and reports their progress there.
#pragma once

#include "fusec/runtime.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <nanobind/nanobind.h>
#include <set>
#include <utility>

namespace fusec::python {

namespace nb = nanobind;

/// Only `proceed` is called without the GIL.
class Supervisor {
public:
  Supervisor() { all.insert(this); }
  Supervisor(const Supervisor &) = delete;
  Supervisor &operator=(const Supervisor &) = delete;
  ~Supervisor() { all.erase(this); }

  /// Stops the runs that are under way with these RunOptions.
  static void terminate(nb::handle options) {
    for (Supervisor *supervisor : all)
      if (supervisor->run.options.is(options))
        supervisor->isTerminated = true;
  }

  /// Calls `body` without the GIL. Throws what a signal's handler or `progress`
  /// raised meanwhile. `options` and `progress` may be None.
  template <typename Body>
  FusecStatus supervise(nb::handle options, nb::handle progress,
                        bool handlesSignals, Body body) {
    run = {options, progress, handlesSignals, Clock::now() + ShortestWait};
    isTerminated = false;
    if (!options.is_none() && nb::bool_(options.attr("terminate")))
      return FUSEC_CANCELLED;
    FusecStatus status = [&] {
      nb::gil_scoped_release unlocked;
      return body();
    }();
    if (run.raised)
      std::rethrow_exception(std::exchange(run.raised, nullptr));
    return status;
  }

  /// A FusecProgress.
  static int proceed(void *user, double fraction) {
    auto &self = *static_cast<Supervisor *>(user);
    if (!self.isTerminated && self.run.isDue(fraction))
      self.run.enterPython(fraction);
    return self.isTerminated || self.run.raised;
  }

private:
  using Clock = std::chrono::steady_clock;

  /// Between two visits to Python. A busy thread gives up the GIL only after
  /// 5 ms, so after such a wait the run goes on for `WorkPerWait` times as
  /// long.
  static constexpr Clock::duration ShortestWait = std::chrono::milliseconds(10),
                                   LongestWait = std::chrono::milliseconds(80);
  static constexpr int WorkPerWait = 12;

  struct Run {
    bool isDue(double fraction) const {
      if (fraction == 1)
        return !progress.is_none();
      return (handlesSignals || !progress.is_none()) && Clock::now() >= due;
    }

    void enterPython(double fraction) {
      // The GIL would end a daemon thread in the midst of the runtime.
      if (!Py_IsInitialized())
        return;
      Clock::time_point start = Clock::now();
      nb::gil_scoped_acquire locked;
      Clock::duration waited = Clock::now() - start;
      try {
        if (PyErr_CheckSignals() != 0)
          throw nb::python_error();
        if (!progress.is_none())
          progress(fraction);
      } catch (...) {
        raised = std::current_exception();
      }
      due = Clock::now() +
            std::clamp(waited * WorkPerWait, ShortestWait, LongestWait);
    }

    nb::handle options, progress; ///< The caller holds them during the run.
    bool handlesSignals = false;
    Clock::time_point due;
    std::exception_ptr raised = nullptr;
  };

  static inline std::set<Supervisor *> all;
  Run run;
  std::atomic<bool> isTerminated = false;
};

} // namespace fusec::python
