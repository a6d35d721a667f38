// Settings, injected errors, and the accounts of calls and objects.
#include "Driver.h"

#include <algorithm>
#include <atomic>
#include <charconv>
#include <cstdio>

#pragma GCC visibility push(default)
#include "ptxsim.h"
#pragma GCC visibility pop

namespace ptxsim {
namespace {

bool matches(std::string_view pattern, std::string_view function) {
  auto stem = [](std::string_view name) {
    return name.substr(0, name.rfind("_v2"));
  };
  return pattern == "*" || stem(pattern) == stem(function);
}

bool isSticky(int code) {
  return code == IllegalAddress || code == LaunchTimeout ||
         (code >= StackError && code <= LaunchFailed);
}

/// One environment variable. A mistake in it ends the process, because a test
/// that ran with other settings than it meant would prove nothing.
struct Setting {
  Setting(const char *name, const char *fallback) : name(name) {
    const char *value = std::getenv(name);
    text = value ? value : fallback;
  }

  void check(bool condition) const {
    if (condition)
      return;
    std::fprintf(stderr, "ptxsim: cannot read %s='%s'\n", name, text.c_str());
    std::_Exit(2);
  }

  std::vector<std::string> split(char separator) const {
    std::vector<std::string> parts(!text.empty());
    for (char c : text)
      if (c == separator)
        parts.emplace_back();
      else
        parts.back() += c;
    return parts;
  }

  int64_t number(const std::string &digits) const {
    int64_t value = 0;
    const char *end = digits.data() + digits.size();
    auto result = std::from_chars(digits.data(), end, value);
    check(result.ec == std::errc() && result.ptr == end && value >= 0);
    return value;
  }
  int64_t number() const { return number(text); }

  const char *name;
  std::string text;
};

template <class Map> std::string jsonObject(const Map &counts) {
  std::string members;
  for (const auto &[key, count] : counts)
    members += concat(members.empty() ? "\"" : ",\"", key, "\":", count);
  return "{" + members + "}";
}

/// Runs after the destructors of the program's static objects.
[[gnu::destructor]] void reportAtExit() {
  Driver &driver = Driver::get();
  std::lock_guard lock(driver.mutex);
  if (!driver.calls.empty())
    driver.report(concat(R"({"event":"exit","live":)",
                         jsonObject(driver.liveObjects()), R"(,"calls":)",
                         jsonObject(driver.calls), "}"));
}

} // namespace

ThreadId thisThread() {
  static std::atomic<ThreadId> count;
  thread_local ThreadId id = count++;
  return id;
}

Driver::Driver() {
  for (int device = 0; device < maxDevices; ++device)
    contexts[device].legacy = {device, true, true};
  readEnvironment();
}

Driver &Driver::get() {
  // Never destroyed: callers may release things from their own destructors.
  static Driver &driver = *new Driver;
  return driver;
}

void Driver::readEnvironment() {
  Setting devices("PTXSIM_DEVICES", "80");
  settings.devices.clear();
  for (const std::string &device : devices.split(','))
    settings.devices.push_back(devices.number(device));
  devices.check(settings.devices.size() <= maxDevices);
  settings.driverVersion = Setting("PTXSIM_DRIVER_VERSION", "13000").number();
  settings.memory = Setting("PTXSIM_MEMORY", "17179869184").number();
  Setting order("PTXSIM_BLOCK_ORDER", "forwards");
  settings.runsBackwards = order.text == "backwards";
  order.check(settings.runsBackwards || order.text == "forwards");
  settings.reportPath = Setting("PTXSIM_REPORT", "").text;

  Setting failure("PTXSIM_FAIL", "");
  std::vector<std::string> parts = failure.split(':');
  failure.check(parts.empty() || parts.size() == 3);
  if (!parts.empty() && injection.function.empty())
    injection = {parts[0], failure.number(parts[1]), 0,
                 int(failure.number(parts[2]))};
}

void Driver::report(const std::string &line) const {
  if (settings.reportPath.empty())
    return;
  if (std::FILE *file = std::fopen(settings.reportPath.c_str(), "a")) {
    std::fprintf(file, "%s\n", line.c_str());
    std::fclose(file);
  } else {
    std::fprintf(stderr, "ptxsim: cannot write %s\n",
                 settings.reportPath.c_str());
  }
}

int Driver::call(std::string_view name, Needs needs,
                 const std::function<void(Driver &)> &body) {
  std::lock_guard lock(mutex);
  if (name == "cuInit" && !initialized)
    readEnvironment();
  ++calls[name];
  int injected = 0;
  if (matches(injection.function, name) &&
      (++injection.seen == injection.nth || injection.nth == 0))
    injected = injection.code;
  if (isSticky(injected) && !contextStack().empty())
    contexts[contextStack().back()].stickyError = Status(injected);
  if (injected && needs != Releases)
    return injected;

  int status = Success;
  callIsFailing = injected != 0;
  try {
    if (needs != Nothing && !initialized)
      fail(NotInitialized, "cuInit has not succeeded");
    if (needs == Healthy)
      checkHealth(currentDevice());
    body(*this);
  } catch (const Error &error) {
    if (!error.message.empty())
      std::fprintf(stderr, "ptxsim: %s\n",
                   concat(name, ": ", error.message).c_str());
    status = error.status;
  } catch (const std::bad_alloc &) {
    status = OutOfMemory;
  }
  return injected ? injected : status;
}

std::vector<int> &Driver::contextStack() { return contextStacks[thisThread()]; }

int Driver::currentDevice() {
  if (contextStack().empty())
    fail(InvalidContext, "this thread has no current context");
  if (!contexts[contextStack().back()].references)
    fail(ContextDestroyed, "the current context was released");
  return contextStack().back();
}

void Driver::checkHealth(int device) {
  if (Status status = contexts[device].stickyError)
    fail(status);
}

std::map<std::string, int64_t> Driver::liveObjects() const {
  std::map<std::string, int64_t> live = {{"contexts", 0},
                                         {"deviceMemory", 0},
                                         {"hostMemory", 0},
                                         {"modules", modules.size()},
                                         {"streams", streams.size()},
                                         {"events", events.size()},
                                         {"graphs", graphs.size()},
                                         {"graphExecs", executables.size()}};
  for (const Context &context : contexts)
    live["contexts"] += context.references;
  for (const auto &[address, allocation] : memory.allocations)
    if (allocation.kind != Allocation::ModuleVariable)
      ++live[allocation.kind == Allocation::Pinned ? "hostMemory"
                                                   : "deviceMemory"];
  for (const auto &[kind, count] : abandoned)
    live[kind] += count;
  return live;
}

void Driver::destroyContext(int device) {
  waitForAll(device);
  for (Stream *stream : streamsOf(device))
    if (stream->end.isCapturing())
      endCapture(*stream->end.capture);
  std::map<std::string, int64_t> before = liveObjects();
  auto erase = [&](auto &...objects) {
    (std::erase_if(
         objects,
         [&](const auto &entry) { return entry.second.device == device; }),
     ...);
  };
  erase(memory.allocations, modules, streams, events, graphs, executables);
  for (const auto &[kind, count] : liveObjects())
    abandoned[kind] += before[kind] - count;
  contexts[device].perThread.clear();
}

} // namespace ptxsim

using ptxsim::Driver;

void ptxsimFail(const char *function, int nth, int code) {
  Driver &driver = Driver::get();
  std::lock_guard lock(driver.mutex);
  driver.injection = {function ? function : "", nth, 0, code};
}

int64_t ptxsimLiveObjects() {
  Driver &driver = Driver::get();
  std::lock_guard lock(driver.mutex);
  int64_t total = 0;
  for (const auto &[kind, count] : driver.liveObjects())
    total += count;
  return total;
}

int64_t ptxsimCallCount(const char *function) {
  Driver &driver = Driver::get();
  std::lock_guard lock(driver.mutex);
  int64_t total = 0;
  for (const auto &[name, count] : driver.calls)
    total += ptxsim::matches(function, name) ? count : 0;
  return total;
}

void ptxsimReset() {
  Driver &driver = Driver::get();
  std::lock_guard lock(driver.mutex);
  for (int device = 0; device < ptxsim::maxDevices; ++device)
    if (driver.contexts[device].stickyError) {
      driver.waitForAll(device); // Drops the work that the error stopped.
      driver.contexts[device].stickyError = ptxsim::Success;
    }
  driver.calls.clear();
  driver.abandoned.clear();
  driver.injection = {};
  driver.readEnvironment();
}
