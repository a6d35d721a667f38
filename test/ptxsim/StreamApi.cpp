// Entry points for streams, events, captures and graphs.
#include "Driver.h"

#include <utility>

namespace ptxsim {
namespace {

/// The first query finds work unfinished. The second runs it, so that polling
/// ends.
void poll(Driver &driver, const TaskRef &task, int device) {
  if (task && !task->done && !std::exchange(task->polled, true))
    fail(NotReady);
  driver.wait(task);
  driver.checkHealth(device);
}

Event &uncapturedEvent(Driver &driver, Handle handle) {
  Event &event = lookUp(driver.events, handle);
  if (event.position.capture) {
    event.position.capture->invalidated = true;
    fail(CapturedEvent, "the event was last recorded in a capture");
  }
  driver.checkNoCapture();
  return event;
}

template <class T>
void destroy(Driver &driver, std::map<Handle, T> &objects, Handle handle) {
  int device = lookUp(objects, handle).device;
  objects.erase(handle);
  driver.checkHealth(device);
}

void checkMode(int mode) {
  if (mode < Capture::Global || mode > Capture::Relaxed)
    fail(InvalidValue, "unknown mode");
}

void waitInCapture(Position &waiter, const Position &event) {
  if (!event.isCapturing()) {
    if (!event.task)
      return;
    waiter.capture->invalidated = true;
    fail(CaptureIsolation,
         "a capturing stream cannot wait for work outside the capture");
  }
  if (!waiter.isCapturing()) {
    waiter.capture = event.capture;
    waiter.nodes.clear();
  } else if (waiter.capture != event.capture) {
    waiter.capture->invalidated = event.capture->invalidated = true;
    fail(CaptureMerge, "the stream and the event are in different captures");
  }
  waiter.nodes.insert(event.nodes.begin(), event.nodes.end());
}

/// In a capture, only an external event becomes a node of the graph.
void record(Driver &driver, Handle event, Handle stream, bool isExternal) {
  Event &found = lookUp(driver.events, event);
  Stream &queue = driver.stream(stream);
  if (found.device != queue.device)
    fail(InvalidHandle, "the event and the stream are in different contexts");
  driver.checkUsable(queue);
  bool isCapturing = queue.end.isCapturing();
  if (isExternal && !isCapturing)
    fail(IllegalState, "only a capture takes an external event");
  if (isCapturing && !isExternal) {
    found.position = queue.end;
    return;
  }
  found.time->reset();
  driver.enqueue(queue, [&driver, time = found.time] { *time = driver.clock; });
  found.position = {isCapturing ? nullptr : queue.end.task};
}

} // namespace

int cuStreamCreate(Handle *stream, unsigned flags) {
  return enter(__func__, Driver::Healthy, [&](Driver &driver) {
    Handle &result = deref(stream);
    if (flags > 1)
      fail(InvalidValue, "unknown flags");
    result = driver.add(driver.streams, {driver.currentDevice(), flags == 0});
  });
}

int cuStreamDestroy_v2(Handle stream) {
  return enter(__func__, Driver::Releases, [&](Driver &driver) {
    Position &end = lookUp(driver.streams, stream).end;
    if (end.isCapturing() && end.capture->origin == stream)
      driver.endCapture(*end.capture);
    destroy(driver, driver.streams, stream);
  });
}

int cuStreamSynchronize(Handle stream) {
  return enter(__func__, Driver::Initialized, [&](Driver &driver) {
    Stream &queue = driver.stream(stream);
    driver.checkNoCapture();
    driver.synchronize(queue);
  });
}

int cuStreamQuery(Handle stream) {
  return enter(__func__, Driver::Initialized, [&](Driver &driver) {
    Stream &queue = driver.stream(stream);
    driver.checkNoCapture();
    driver.checkUsable(queue);
    if (queue.end.isCapturing())
      driver.synchronize(queue); // Refuses, and invalidates the capture.
    poll(driver, queue.end.task, queue.device);
  });
}

int cuStreamWaitEvent(Handle stream, Handle event, unsigned flags) {
  return enter(__func__, Driver::Initialized, [&](Driver &driver) {
    Stream &queue = driver.stream(stream);
    const Position &position = lookUp(driver.events, event).position;
    if (flags)
      fail(InvalidValue, "flags are not simulated");
    driver.checkUsable(queue);
    if (position.capture && position.capture->ended)
      fail(InvalidValue, "the event was recorded in a capture that has ended");
    if (position.capture && queue.isLegacy)
      fail(CaptureImplicit, "the legacy stream cannot join a capture");
    if (position.capture || queue.end.isCapturing())
      waitInCapture(queue.end, position);
    else
      driver.enqueue(queue, nullptr, position.task);
  });
}

int cuEventCreate(Handle *event, unsigned flags) {
  return enter(__func__, Driver::Healthy, [&](Driver &driver) {
    Handle &result = deref(event);
    if (flags > 7)
      fail(InvalidValue, "unknown flags");
    constexpr unsigned withoutTiming = 2;
    result = driver.add(driver.events, {.device = driver.currentDevice(),
                                        .isTimed = !(flags & withoutTiming)});
  });
}

int cuEventRecord(Handle event, Handle stream) {
  return enter(__func__, Driver::Initialized, [&](Driver &driver) {
    record(driver, event, stream, /*isExternal=*/false);
  });
}

int cuEventRecordWithFlags(Handle event, Handle stream, unsigned flags) {
  return enter(__func__, Driver::Initialized, [&](Driver &driver) {
    if (flags > 1)
      fail(InvalidValue, "unknown flags");
    record(driver, event, stream, flags);
  });
}

int cuEventElapsedTime(float *milliseconds, Handle start, Handle end) {
  return enter(__func__, Driver::Initialized, [&](Driver &driver) {
    auto timeOf = [&](Handle handle) {
      const Event &event = uncapturedEvent(driver, handle);
      if (!event.isTimed)
        fail(InvalidHandle, "the event was created without timing");
      if (std::optional<uint64_t> time = *event.time)
        return double(*time);
      fail(NotReady);
    };
    deref(milliseconds) = float((timeOf(end) - timeOf(start)) / 1e6);
  });
}

int cuEventSynchronize(Handle event) {
  return enter(__func__, Driver::Initialized, [&](Driver &driver) {
    Event &found = uncapturedEvent(driver, event);
    driver.wait(found.position.task);
    driver.checkHealth(found.device);
  });
}

int cuEventQuery(Handle event) {
  return enter(__func__, Driver::Initialized, [&](Driver &driver) {
    Event &found = uncapturedEvent(driver, event);
    driver.checkHealth(found.device);
    poll(driver, found.position.task, found.device);
  });
}

int cuEventDestroy_v2(Handle event) {
  return enter(__func__, Driver::Releases,
               [&](Driver &driver) { destroy(driver, driver.events, event); });
}

int cuThreadExchangeStreamCaptureMode(int *mode) {
  return enter(__func__, Driver::Initialized, [&](Driver &driver) {
    checkMode(deref(mode));
    std::swap(*mode, driver.captureModes[thisThread()]);
  });
}

int cuStreamIsCapturing(Handle stream, int *status) {
  return enter(__func__, Driver::Initialized, [&](Driver &driver) {
    const Stream &queue = driver.stream(stream);
    driver.checkHealth(queue.device);
    for (Stream *other : driver.streamsOf(queue.device))
      if (queue.isLegacy && other->blocking && other->end.isCapturing())
        fail(CaptureImplicit);
    deref(status) =
        queue.end.isCapturing() ? 1 + queue.end.capture->invalidated : 0;
  });
}

int cuStreamBeginCapture_v2(Handle stream, int mode) {
  return enter(__func__, Driver::Initialized, [&](Driver &driver) {
    Stream &queue = driver.stream(stream);
    driver.checkHealth(queue.device);
    checkMode(mode);
    if (queue.isLegacy)
      fail(CaptureUnsupported, "the legacy stream cannot be captured");
    if (queue.end.isCapturing())
      fail(IllegalState, "the stream is already capturing");
    queue.end.capture = driver.captures.emplace_back(
        std::make_shared<Capture>(Capture{mode, stream, thisThread()}));
    queue.end.nodes.clear();
  });
}

int cuStreamEndCapture(Handle stream, Handle *graph) {
  return enter(__func__, Driver::Releases, [&](Driver &driver) {
    Stream &queue = driver.stream(stream);
    deref(graph) = 0;
    if (!queue.end.isCapturing())
      fail(IllegalState, "the stream is not capturing");
    Capture &capture = *queue.end.capture;
    if (capture.origin != stream)
      fail(CaptureUnmatched, "the capture began in another stream");
    if (capture.mode != Capture::Relaxed && capture.thread != thisThread())
      fail(CaptureWrongThread, "the capture began in another thread");
    driver.endCapture(capture);
    driver.checkHealth(queue.device);
    if (capture.invalidated)
      fail(CaptureInvalidated);
    if (queue.end.nodes.size() != capture.nodes.size())
      fail(CaptureUnjoined,
           "another stream's captured work was not waited for");
    if (!driver.callIsFailing)
      *graph =
          driver.add(driver.graphs, {queue.device, std::move(capture.nodes)});
  });
}

int cuGraphInstantiateWithFlags(Handle *executable, Handle graph,
                                unsigned long long flags) {
  return enter(__func__, Driver::Healthy, [&](Driver &driver) {
    Handle &result = deref(executable);
    if (flags)
      fail(InvalidValue, "flags are not simulated");
    result = driver.add(driver.executables, lookUp(driver.graphs, graph));
  });
}

int cuGraphLaunch(Handle executable, Handle stream) {
  return enter(__func__, Driver::Healthy, [&](Driver &driver) {
    Graph &graph = lookUp(driver.executables, executable);
    Stream &queue = driver.stream(stream);
    if (graph.device != queue.device)
      fail(InvalidValue, "the graph and the stream are in different contexts");
    if (queue.end.isCapturing()) {
      queue.end.capture->invalidated = true;
      fail(CaptureUnsupported, "a graph cannot be launched into a capture");
    }
    // Launches of one graph run in order, whatever their streams.
    driver.enqueue(
        queue,
        [nodes = graph.nodes] {
          for (const Work &node : nodes)
            node();
        },
        graph.lastLaunch);
    graph.lastLaunch = queue.end.task;
  });
}

int cuGraphDestroy(Handle graph) {
  return enter(__func__, Driver::Releases,
               [&](Driver &driver) { destroy(driver, driver.graphs, graph); });
}

int cuGraphExecDestroy(Handle executable) {
  return enter(__func__, Driver::Releases, [&](Driver &driver) {
    destroy(driver, driver.executables, executable);
  });
}

} // namespace ptxsim
