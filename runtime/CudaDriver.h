// Opens the CUDA driver, finds cards, and checks calls.
#ifndef FUSEC_RUNTIME_CUDADRIVER_H
#define FUSEC_RUNTIME_CUDADRIVER_H

#include "CudaApi.h"
#include "Failure.h"

#include <type_traits>

namespace fusec::cuda {

template <typename... Parameters> struct Function {
  const char *name;
  Result (*address)(Parameters...);
};

// None of these may be called before a findCard has succeeded.
#define FUSEC_DECLARE(name, suffix, ...) extern Function<__VA_ARGS__> name;
FUSEC_CUDA_FUNCTIONS(FUSEC_DECLARE)
FUSEC_CUDA_EARLIER_FUNCTIONS(FUSEC_DECLARE)
FUSEC_CUDA_LATER_FUNCTIONS(FUSEC_DECLARE)
#undef FUSEC_DECLARE

struct Card {
  int64_t index;
  Device device;
  int capability; ///< 86 for compute capability 8.6.
  char name[128];
  /// Whether the driver can start a kernel while the one ahead still runs.
  bool overlapsKernels;
};

/// Opens the driver if need be. Messages don't name the card.
FusecStatus findCard(int64_t index, Card &card, FusecError *error);

/// A series of driver calls, which stops at its first failure:
///   call(cuMemAlloc, &address, size);
///   call(cuMemsetD8Async, address, 0, size, stream);
///   return call.status();
class Calls {
public:
  explicit Calls(FusecError *error) : error(error) {}
  Calls(const Calls &) = delete;
  Calls &operator=(const Calls &) = delete;

  template <typename... Parameters>
  bool operator()(const Function<Parameters...> &function,
                  std::type_identity_t<Parameters>... arguments) {
    return ok() && always(function, arguments...);
  }

  /// Makes the call even after a failure, to undo something.
  template <typename... Parameters>
  bool always(const Function<Parameters...> &function,
              std::type_identity_t<Parameters>... arguments) {
    Result result = function.address(arguments...);
    if (result)
      report(function.name, result);
    return !result;
  }

  /// As `always`, with a second try for the thread's own state. A failure still
  /// counts, but memory can then be freed and the caller's state restored.
  template <typename... Parameters>
  bool insist(const Function<Parameters...> &function,
              std::type_identity_t<Parameters>... arguments) {
    return always(function, arguments...) || always(function, arguments...);
  }

  /// Destroys `object`, if there is one. It is forgotten even if that fails,
  /// since the error may be an earlier kernel's.
  void release(const Function<Handle> &destroy, Handle &object);

  /// Only the first failure's status and message are kept.
  Failure fail(FusecStatus status);
  /// Describes a driver's error, and returns the message for more.
  Failure report(const char *function, Result result);

  bool ok() const { return outcome == FUSEC_OK; }
  FusecStatus status() const { return outcome; }

private:
  FusecError *error;
  FusecStatus outcome = FUSEC_OK;
};

/// Calls that leave the application's stream captures intact. In a thread's
/// default capture mode, to allocate, free or wait fails and ruins them.
class RelaxedCalls : public Calls {
public:
  explicit RelaxedCalls(FusecError *error);
  ~RelaxedCalls() { leave(); }

  /// Restores the thread's mode, and returns the status of all calls.
  FusecStatus leave();

private:
  int mode = CaptureRelaxed; ///< The one that the thread does not have.
  bool exchanged = false;
};

/// Relaxed calls for which `context` is the thread's current one.
class Scope : public RelaxedCalls {
public:
  Scope(Handle context, FusecError *error);
  ~Scope() { leave(); }

  /// Restores the caller's context too.
  FusecStatus leave();

private:
  Handle callers = nullptr;
  bool switched = false;
};

/// Ends the capture of `stream`, and gives an executable graph of it.
Handle endRecording(Calls &call, Handle stream);

} // namespace fusec::cuda

#endif // FUSEC_RUNTIME_CUDADRIVER_H
