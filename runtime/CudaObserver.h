#ifndef FUSEC_RUNTIME_CUDAOBSERVER_H
#define FUSEC_RUNTIME_CUDAOBSERVER_H

#include "CudaProgram.h"

namespace fusec::cuda {

/// Times each step of a run on the GPU, and tells the caller's observer.
///
/// A step's launches are recorded into a graph between two events, which runs
/// alone. Launched one by one, their time would be mostly the host's.
class Observer {
public:
  /// `callback` may be null.
  FusecStatus set(const Program &program, FusecObserver callback, void *user,
                  FusecError *error);
  explicit operator bool() const { return callback; }

  /// Comes before each launch, which must then go to `spare`.
  void open(Calls &call, Handle spare);
  /// Runs what has been recorded, on `stream`, and reports it as `step`.
  void close(Calls &call, Handle stream, FusecStep step);

  void release(Calls &call);

private:
  FusecObserver callback = nullptr;
  void *user = nullptr;
  Handle started = nullptr, ended = nullptr; ///< Events.
  Handle recorder = nullptr;                 ///< The stream, while it records.
};

} // namespace fusec::cuda

#endif // FUSEC_RUNTIME_CUDAOBSERVER_H
