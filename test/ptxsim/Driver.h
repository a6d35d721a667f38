// The driver's state, which one lock guards, and the frame of every entry
// point.
#ifndef PTXSIM_DRIVER_H
#define PTXSIM_DRIVER_H

#include "CudaApi.h"
#include "Launch.h"

#include <mutex>
#include <optional>
#include <set>

namespace ptxsim {

/// Unlike the system's, these are never reused.
using ThreadId = uint64_t;
ThreadId thisThread();

using Work = std::function<void()>;

/// Work in a stream. It runs only when something waits for it.
struct Task {
  int device;
  Work work;
  std::vector<std::shared_ptr<Task>> dependencies;
  uint64_t sequence = 0;
  bool done = false, polled = false;
};
using TaskRef = std::shared_ptr<Task>;

struct Capture {
  enum Mode { Global, ThreadLocal, Relaxed };
  int mode;
  Handle origin;
  ThreadId thread;
  std::vector<Work> nodes;
  bool invalidated = false, ended = false;
};

/// A point in a stream: after a task, or after some nodes of a capture.
struct Position {
  TaskRef task;
  std::shared_ptr<Capture> capture;
  std::set<size_t> nodes;

  bool isCapturing() const { return capture && !capture->ended; }
};

struct Stream {
  int device;
  bool blocking = true, isLegacy = false;
  Position end;
};

struct Event {
  int device;
  Position position;
  bool isTimed = false;
  /// The driver's clock when it was last reached.
  std::shared_ptr<std::optional<uint64_t>> time =
      std::make_shared<std::optional<uint64_t>>();
};

struct Module {
  int device;
  std::vector<Kernel> kernels;
  std::vector<uint64_t> variables;
  Handle firstFunction = 0; ///< The kernels' handles count up from here.
};

struct Graph {
  int device;
  std::vector<Work> nodes;
  TaskRef lastLaunch;
};

/// A device's primary context.
struct Context {
  int references = 0;
  Status stickyError = Success;
  Stream legacy;
  std::map<ThreadId, Stream> perThread;
  std::map<uint64_t, TaskRef> pending;
  /// What the legacy stream must wait for: the newest work of blocking streams.
  std::vector<TaskRef> sinceLegacy;
};

struct Settings {
  std::vector<int> devices; ///< Their compute capabilities.
  int driverVersion = 0;
  uint64_t memory = 0;
  std::string reportPath;
  bool runsBackwards = false;
};

struct Injection {
  std::string function;
  int64_t nth = 0, seen = 0;
  int code = 0;
};

constexpr int maxDevices = 16;
constexpr Handle firstContext = 0x100;

struct Driver {
  /// What an entry point needs before its body runs.
  enum Needs {
    Nothing,
    Initialized,
    /// A current context without a sticky error.
    Healthy,
    /// The call gives something back. It does so even if it reports an injected
    /// error, so that what stays live is the caller's fault.
    Releases,
  };

  Driver();
  static Driver &get();
  int call(std::string_view name, Needs needs,
           const std::function<void(Driver &)> &body);
  void readEnvironment();
  void report(const std::string &line) const;
  std::map<std::string, int64_t> liveObjects() const;

  int capabilityOf(int device) const;
  int attributeOf(int attribute, int device) const;
  int currentDevice();
  std::vector<int> &contextStack();
  void checkHealth(int device);
  void destroyContext(int device);

  // In Queue.cpp.
  Stream &stream(Handle handle);
  std::vector<Stream *> streamsOf(int device);
  /// Throws if the stream cannot take work because of a capture.
  void checkUsable(Stream &stream);
  /// For calls that a capture forbids, depending on its mode and this
  /// thread's.
  void checkNoCapture();
  void endCapture(Capture &capture);
  void enqueue(Stream &stream, Work work, const TaskRef &after = nullptr);
  void wait(const TaskRef &task);
  void waitForAll(int device);
  void synchronize(Stream &stream);

  template <class T> Handle add(std::map<Handle, T> &objects, T object) {
    objects.emplace(nextHandle, std::move(object));
    return nextHandle++;
  }

  std::mutex mutex;
  Settings settings;
  Injection injection;
  bool initialized = false;
  std::map<std::string_view, int64_t> calls;
  bool callIsFailing =
      false; ///< The current call will report an injected error.
  std::map<ThreadId, std::vector<int>> contextStacks;
  std::map<ThreadId, int> captureModes; ///< Capture::Global until exchanged.

  DeviceMemory memory;
  std::array<Context, maxDevices> contexts;
  std::map<Handle, Module> modules;
  std::map<Handle, Stream> streams;
  std::map<Handle, Event> events;
  std::map<Handle, Graph> graphs, executables;
  std::vector<std::shared_ptr<Capture>> captures;
  std::map<std::string, int64_t>
      abandoned; ///< Objects that outlived their context.
  Handle nextHandle = 0x1000;
  uint64_t nextSequence = 0;
  /// Counts the warps' instructions, each of which passes for a nanosecond.
  uint64_t clock = 0;
};

inline int enter(std::string_view name, Driver::Needs needs,
                 const std::function<void(Driver &)> &body) {
  return Driver::get().call(name, needs, body);
}

template <class T> T &lookUp(std::map<Handle, T> &objects, Handle handle) {
  auto found = objects.find(handle);
  if (found == objects.end())
    fail(InvalidHandle, hex(handle), " is not a live handle of this kind");
  return found->second;
}

/// The target of a pointer argument.
template <class T> T &deref(T *pointer) {
  if (!pointer)
    fail(InvalidValue, "a pointer argument is null");
  return *pointer;
}

} // namespace ptxsim

#endif
