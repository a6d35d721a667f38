// Entry points for initialization, devices and contexts.
#include "Driver.h"

#include <cstdio>

namespace ptxsim {

static int describe(int status, const char **result, bool wantsName) {
  if (!result)
    return InvalidValue;
  switch (status) {
#define PTXSIM_CASE(id, code, name, text)                                      \
  case id:                                                                     \
    *result = wantsName ? (name) : (text);                                     \
    return Success;
    PTXSIM_STATUSES(PTXSIM_CASE)
#undef PTXSIM_CASE
  default:
    *result = nullptr;
    return InvalidValue;
  }
}

int Driver::capabilityOf(int device) const {
  if (device < 0 || device >= std::ssize(settings.devices))
    fail(InvalidDevice);
  return settings.devices[device];
}

static int deviceOf(Driver &driver, Handle context) {
  if (context - firstContext >= maxDevices ||
      !driver.contexts[context - firstContext].references)
    fail(InvalidContext, hex(context), " is not a live context");
  return context - firstContext;
}

/// Those of a T4, an A100, an A10 and an H100.
int Driver::attributeOf(int attribute, int device) const {
  int capability = capabilityOf(device);
  int card = capability < 80    ? 0
             : capability == 80 ? 1
             : capability < 90  ? 2
                                : 3;
  auto pick = [&](std::array<int, 4> values) { return values[card]; };
  const std::map<int, int> attributes = {
      {1, 1024},                            // MAX_THREADS_PER_BLOCK
      {2, 1024},                            // MAX_BLOCK_DIM_X
      {3, 1024},                            // MAX_BLOCK_DIM_Y
      {4, 64},                              // MAX_BLOCK_DIM_Z
      {5, INT32_MAX},                       // MAX_GRID_DIM_X
      {6, 65535},                           // MAX_GRID_DIM_Y
      {7, 65535},                           // MAX_GRID_DIM_Z
      {8, maxSharedBytes},                  // MAX_SHARED_MEMORY_PER_BLOCK
      {10, warpSize},                       // WARP_SIZE
      {12, 65536},                          // MAX_REGISTERS_PER_BLOCK
      {16, pick({40, 108, 72, 132})},       // MULTIPROCESSOR_COUNT
      {18, 0},                              // INTEGRATED
      {19, 1},                              // CAN_MAP_HOST_MEMORY
      {20, 0},                              // COMPUTE_MODE
      {39, pick({1024, 2048, 1536, 2048})}, // MAX_THREADS_PER_MULTIPROCESSOR
      {41, 1},                              // UNIFIED_ADDRESSING
      {75, capability / 10},                // COMPUTE_CAPABILITY_MAJOR
      {76, capability % 10},                // COMPUTE_CAPABILITY_MINOR
      {97,
       pick({64, 163, 99, 227}) * 1024}, // MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
  };
  if (!attributes.contains(attribute))
    fail(InvalidValue, "attribute ", attribute, " is not simulated");
  return attributes.at(attribute);
}

int cuGetErrorName(int status, const char **name) {
  return describe(status, name, true);
}

int cuGetErrorString(int status, const char **text) {
  return describe(status, text, false);
}

int cuInit(unsigned flags) {
  return enter(__func__, Driver::Nothing, [&](Driver &driver) {
    if (flags)
      fail(InvalidValue, "the flags must be 0");
    if (driver.settings.devices.empty())
      fail(NoDevice);
    driver.initialized = true;
  });
}

int cuDriverGetVersion(int *version) {
  return enter(__func__, Driver::Nothing, [&](Driver &driver) {
    deref(version) = driver.settings.driverVersion;
  });
}

int cuDeviceGet(int *device, int ordinal) {
  return enter(__func__, Driver::Initialized, [&](Driver &driver) {
    driver.capabilityOf(ordinal);
    deref(device) = ordinal;
  });
}

int cuDeviceGetCount(int *count) {
  return enter(__func__, Driver::Initialized, [&](Driver &driver) {
    deref(count) = driver.settings.devices.size();
  });
}

int cuDeviceGetName(char *name, int size, int device) {
  return enter(__func__, Driver::Initialized, [&](Driver &driver) {
    if (size <= 0)
      fail(InvalidValue, "the buffer is empty");
    std::snprintf(&deref(name), size, "ptxsim simulated sm_%d",
                  driver.capabilityOf(device));
  });
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
  return enter(__func__, Driver::Initialized, [&](Driver &driver) {
    deref(value) = driver.attributeOf(attribute, device);
  });
}

int cuDevicePrimaryCtxRetain(Handle *context, int device) {
  return enter(__func__, Driver::Initialized, [&](Driver &driver) {
    driver.capabilityOf(device);
    if (!driver.contexts[device].references)
      driver.checkNoCapture(); // Making a context allocates.
    deref(context) = firstContext + device;
    ++driver.contexts[device].references;
  });
}

int cuDevicePrimaryCtxRelease_v2(int device) {
  return enter(__func__, Driver::Releases, [&](Driver &driver) {
    driver.capabilityOf(device);
    if (--driver.contexts[deviceOf(driver, firstContext + device)].references)
      return;
    driver.destroyContext(device);
    driver.checkNoCapture(); // That freed memory.
  });
}

int cuCtxPushCurrent_v2(Handle context) {
  return enter(__func__, Driver::Initialized, [&](Driver &driver) {
    driver.contextStack().push_back(deviceOf(driver, context));
  });
}

int cuCtxPopCurrent_v2(Handle *context) {
  return enter(__func__, Driver::Releases, [&](Driver &driver) {
    std::vector<int> &stack = driver.contextStack();
    if (stack.empty())
      fail(InvalidContext, "this thread has no current context");
    if (context)
      *context = firstContext + stack.back();
    stack.pop_back();
  });
}

int cuCtxGetCurrent(Handle *context) {
  return enter(__func__, Driver::Initialized, [&](Driver &driver) {
    std::vector<int> &stack = driver.contextStack();
    deref(context) = stack.empty() ? 0 : firstContext + stack.back();
  });
}

int cuCtxSetCurrent(Handle context) {
  return enter(__func__, Driver::Initialized, [&](Driver &driver) {
    int device = context ? deviceOf(driver, context) : 0;
    std::vector<int> &stack = driver.contextStack();
    if (!stack.empty())
      stack.pop_back();
    if (context)
      stack.push_back(device);
  });
}

int cuCtxSynchronize() {
  return enter(__func__, Driver::Healthy, [&](Driver &driver) {
    int device = driver.currentDevice();
    for (Stream *stream : driver.streamsOf(device))
      if (stream->end.isCapturing())
        driver.synchronize(*stream); // Refuses, and invalidates the capture.
    driver.waitForAll(device);
    driver.checkHealth(device);
  });
}

} // namespace ptxsim
