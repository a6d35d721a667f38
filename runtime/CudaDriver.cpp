#include "CudaDriver.h"

#include "Lock.h"

#include <utility>

namespace fusec::cuda {

#define FUSEC_DEFINE(name, suffix, ...)                                        \
  Function<__VA_ARGS__> name = {#name suffix};
FUSEC_CUDA_FUNCTIONS(FUSEC_DEFINE)
FUSEC_CUDA_EARLIER_FUNCTIONS(FUSEC_DEFINE)
FUSEC_CUDA_LATER_FUNCTIONS(FUSEC_DEFINE)

namespace {

/// Set once, by openLibrary.
FusecError whyNoLibrary;
const char *missingFunction;

template <typename... Parameters>
void resolve(void *library, Function<Parameters...> &function) {
  function.address = reinterpret_cast<decltype(function.address)>(
      os::findSymbol(library, function.name));
  if (!function.address && !missingFunction)
    missingFunction = function.name;
}

/// It is never closed, since the driver starts threads of its own.
void openLibrary() {
  static Mutex mutex = 0;
  static bool hasTried = false;
  Lock lock(mutex);
  if (std::exchange(hasTried, true))
    return;
  void *library = os::loadCudaDriver(&whyNoLibrary);
  if (!library)
    return;
#define FUSEC_RESOLVE(name, ...) resolve(library, name);
  FUSEC_CUDA_LATER_FUNCTIONS(FUSEC_RESOLVE)
  missingFunction = nullptr;
  FUSEC_CUDA_FUNCTIONS(FUSEC_RESOLVE)
  FUSEC_CUDA_EARLIER_FUNCTIONS(FUSEC_RESOLVE)
}

/// As in "out of memory (CUDA_ERROR_OUT_OF_MEMORY)".
Failure describe(Failure message, Result result) {
  const char *name = nullptr, *text = nullptr;
  if (cuGetErrorName.address(result, &name) ||
      cuGetErrorString.address(result, &text))
    return message << "error " << result;
  return message << text << " (" << name << ")";
}

/// For the errors that mean that this driver compiles no such PTX, or null.
const char *whyNoCompiler(Result result) {
  switch (result) {
  case JitNotFound:
    return "the NVIDIA driver cannot find its PTX compiler, "
           "libnvidia-ptxjitcompiler.so";
  case UnsupportedPtxVersion:
    return "the NVIDIA driver is too old for the artifact's PTX";
  case JitDisabled:
    return "the NVIDIA driver's PTX compiler is disabled, as by "
           "CUDA_DISABLE_PTX_JIT";
  default:
    return nullptr;
  }
}

/// Whether an ancestor got to the driver first. Its threads may have held the
/// driver's locks and ours during the fork.
bool isDriverInherited() {
  static std::atomic<int64_t> firstUser;
  int64_t user = 0, self = os::processId();
  return !firstUser.compare_exchange_strong(user, self) && user != self;
}

/// Returns how many cards there are.
int startDriver(Calls &call, int &version) {
  bool isInherited = isDriverInherited();
  if (!isInherited)
    openLibrary();
  int count = 0;
  if (*whyNoLibrary.message)
    call.fail(FUSEC_NO_DEVICE) << "no NVIDIA driver: " << whyNoLibrary.message;
  else if (missingFunction)
    call.fail(FUSEC_NO_DEVICE)
        << "the NVIDIA driver is too old: it has no " << missingFunction;
  else if (isInherited)
    call.fail(FUSEC_NO_DEVICE)
        << "CUDA does not work in the child of a fork whose parent has used it";
  if (!call.ok())
    return 0;

  Result started = cuInit.address(0);
  if (started == StubLibrary)
    call.fail(FUSEC_NO_DEVICE)
        << "no NVIDIA driver: libcuda.so.1 is the CUDA toolkit's stub";
  else if (started && started != NoDevice)
    describe(call.fail(FUSEC_NO_DEVICE) << "the NVIDIA driver cannot start: ",
             started);
  if (started)
    return 0;
  if (call(cuDriverGetVersion, &version) && version < OldestDriver)
    call.fail(FUSEC_NO_DEVICE)
        << "the NVIDIA driver is too old: it offers CUDA " << version / 1000
        << "." << version % 1000 / 10 << ", and fusec needs 11.4";
  call(cuDeviceGetCount, &count);
  return count;
}

} // namespace

FusecStatus findCard(int64_t index, Card &card, FusecError *error) {
  Calls call(error);
  int version = 0, count = startDriver(call, version), major = 0, minor = 0;
  if (index < 0 || index >= count)
    call.fail(FUSEC_NO_DEVICE) << "no such device: the NVIDIA driver sees "
                               << count << (count == 1 ? " GPU" : " GPUs");
  card = {.index = index,
          .overlapsKernels =
              version >= OverlappingDriver && cuLaunchKernelEx.address};
  call(cuDeviceGet, &card.device, static_cast<int>(index));
  call(cuDeviceGetName, card.name, sizeof card.name - 1, card.device);
  call(cuDeviceGetAttribute, &major, CapabilityMajor, card.device);
  call(cuDeviceGetAttribute, &minor, CapabilityMinor, card.device);
  card.capability = 10 * major + minor;
  return call.status();
}

void Calls::release(const Function<Handle> &destroy, Handle &object) {
  if (object)
    always(destroy, std::exchange(object, nullptr));
}

Failure Calls::fail(FusecStatus status) {
  if (!ok())
    return {nullptr, outcome};
  outcome = status;
  return {error, status};
}

Failure Calls::report(const char *function, Result result) {
  if (result == OutOfMemory)
    return fail(FUSEC_NO_RESOURCES) << "out of memory in " << function;
  if (const char *cause = whyNoCompiler(result))
    return fail(FUSEC_NO_DEVICE) << cause;
  return describe(fail(FUSEC_DEVICE_FAILED) << function << " failed: ", result);
}

RelaxedCalls::RelaxedCalls(FusecError *error) : Calls(error) {
  exchanged = insist(cuThreadExchangeStreamCaptureMode, &mode);
}

FusecStatus RelaxedCalls::leave() {
  if (std::exchange(exchanged, false))
    insist(cuThreadExchangeStreamCaptureMode, &mode);
  return status();
}

// Setting the context, unlike pushing and popping it, is safe to repeat.
Scope::Scope(Handle context, FusecError *error) : RelaxedCalls(error) {
  switched = insist(cuCtxGetCurrent, &callers) && callers != context &&
             insist(cuCtxSetCurrent, context);
}

FusecStatus Scope::leave() {
  if (std::exchange(switched, false))
    insist(cuCtxSetCurrent, callers);
  return RelaxedCalls::leave();
}

Handle endRecording(Calls &call, Handle stream) {
  Handle recording = nullptr, graph = nullptr;
  call.always(cuStreamEndCapture, stream, &recording);
  call(cuGraphInstantiateWithFlags, &graph, recording, 0);
  call.release(cuGraphDestroy, recording);
  return graph;
}

} // namespace fusec::cuda

FusecStatus fusec_cuda_capability(int64_t index, int64_t *capability,
                                  FusecError *error) {
  if (!capability)
    return fusec::Failure(error, FUSEC_BAD_ARGUMENT)
           << "the place for the capability is NULL";
  fusec::cuda::Card card = {};
  FusecStatus status = fusec::cuda::findCard(index, card, error);
  *capability = status ? 0 : card.capability;
  return status;
}
