#include "CudaObserver.h"

#include "Model.h"

#include <utility>

namespace fusec::cuda {

FusecStatus Observer::set(const Program &program, FusecObserver callback,
                          void *user, FusecError *error) {
  if (callback && !sharedBytesOf(*program.variant))
    return Failure(error, FUSEC_INCOMPATIBLE)
           << "the artifact does not report its steps on a GPU; compile it "
              "again";
  Scope call(program.context, error);
  for (Handle *event : {&started, &ended})
    if (callback && !*event)
      call(cuEventCreate, event, 0);
  if (FusecStatus failed = call.leave())
    return failed;
  this->callback = callback;
  this->user = user;
  return FUSEC_OK;
}

void Observer::open(Calls &call, Handle spare) {
  if (recorder || !call(cuStreamBeginCapture, spare, CaptureRelaxed))
    return;
  recorder = spare;
  call(cuEventRecordWithFlags, started, spare, EventRecordExternal);
}

void Observer::close(Calls &call, Handle stream, FusecStep step) {
  float milliseconds = 0;
  if (recorder) {
    call(cuEventRecordWithFlags, ended, recorder, EventRecordExternal);
    Handle graph = endRecording(call, std::exchange(recorder, nullptr));
    call(cuGraphLaunch, graph, stream);
    call(cuStreamSynchronize, stream);
    call(cuEventElapsedTime, &milliseconds, started, ended);
    call.release(cuGraphExecDestroy, graph);
  }
  step.end_ns = os::nowNs();
  step.start_ns = step.end_ns - static_cast<int64_t>(milliseconds * 1e6F);
  if (call.ok())
    callback(user, &step);
}

void Observer::release(Calls &call) {
  for (Handle *event : {&started, &ended})
    call.release(cuEventDestroy, *event);
}

} // namespace fusec::cuda
