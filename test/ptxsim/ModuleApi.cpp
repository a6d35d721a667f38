// Entry points for modules and launches.
#include "Driver.h"

#include <algorithm>
#include <cstdio>
#include <cstring>

namespace ptxsim {

/// CUDA 11.x reads PTX 7.x, and so on, but for two runs of exceptions.
static int newestPtx(int driverVersion) {
  int major = driverVersion / 1000, minor = driverVersion % 1000 / 10;
  if (major == 10)
    return 63 + minor;
  return (major - 4) * 10 + minor - (major == 12 && minor >= 6);
}

/// Fills one of the JIT's logs. Its size is the option after its buffer, and
/// comes back as the length of the text.
static void writeLog(std::span<const int> options, void **values,
                     int bufferOption, const std::string &text) {
  size_t buffer = std::ranges::find(options, bufferOption) - options.begin();
  size_t size = std::ranges::find(options, bufferOption + 1) - options.begin();
  if (buffer == options.size() || size == options.size() || !values[buffer])
    return;
  auto capacity = unsigned(reinterpret_cast<uintptr_t>(values[size]));
  std::snprintf(static_cast<char *>(values[buffer]), capacity, "%s",
                text.c_str());
  uintptr_t length = capacity ? std::min<size_t>(text.size(), capacity - 1) : 0;
  std::memcpy(static_cast<void *>(&values[size]), &length, sizeof length);
}

static void freeVariables(Driver &driver, const Module &module) {
  for (uint64_t address : module.variables)
    driver.memory.allocations.erase(address);
}

static Kernel *findKernel(Driver &driver, Handle function, int device) {
  for (auto &[handle, module] : driver.modules)
    if (module.device == device &&
        function - module.firstFunction < module.kernels.size())
      return &module.kernels[function - module.firstFunction];
  return nullptr;
}

int cuModuleLoadDataEx(Handle *module, const void *image, unsigned count,
                       const int *options, void **values) {
  return enter(__func__, Driver::Healthy, [&](Driver &driver) {
    constexpr int infoLog = 3, errorLog = 5;
    Handle &result = deref(module);
    const char *text = &deref(static_cast<const char *>(image));
    if (count && (!options || !values))
      fail(InvalidValue, "the options are null");
    driver.checkNoCapture();
    Module loaded{driver.currentDevice()};
    auto allocate = [&](std::span<const uint8_t> bytes) {
      if (bytes.empty())
        fail(InvalidPtx, "a variable has no size");
      Allocation &allocation = driver.memory.allocate(
          Allocation::ModuleVariable, loaded.device, bytes.size());
      allocation.write(allocation.address, bytes.data(), bytes.size());
      return loaded.variables.emplace_back(allocation.address);
    };
    writeLog({options, count}, values, infoLog, "");
    try {
      loaded.kernels = parseModule(
          text, {driver.capabilityOf(loaded.device),
                 newestPtx(driver.settings.driverVersion), allocate});
    } catch (const Error &error) {
      freeVariables(driver, loaded);
      writeLog({options, count}, values, errorLog, error.message);
      throw;
    }
    writeLog({options, count}, values, errorLog, "");
    loaded.firstFunction = driver.nextHandle;
    driver.nextHandle += loaded.kernels.size();
    result = driver.add(driver.modules, std::move(loaded));
  });
}

int cuModuleGetFunction(Handle *function, Handle module, const char *name) {
  return enter(__func__, Driver::Healthy, [&](Driver &driver) {
    const Module &found = lookUp(driver.modules, module);
    auto kernel = std::ranges::find(found.kernels, std::string(&deref(name)),
                                    &Kernel::name);
    if (kernel == found.kernels.end())
      fail(NotFound, "the module has no kernel ", name);
    deref(function) = found.firstFunction + (kernel - found.kernels.begin());
  });
}

int cuFuncSetAttribute(Handle function, int attribute, int value) {
  return enter(__func__, Driver::Healthy, [&](Driver &driver) {
    constexpr int maxDynamicShared = 8, maxSharedOptIn = 97;
    Kernel *kernel = findKernel(driver, function, driver.currentDevice());
    if (!kernel)
      fail(InvalidHandle, hex(function), " is not a function of this context");
    if (attribute != maxDynamicShared)
      fail(InvalidValue, "attribute ", attribute, " is not simulated");
    int most = driver.attributeOf(maxSharedOptIn, driver.currentDevice());
    if (value < 0 || value > most - int(kernel->shared.size))
      fail(InvalidValue, "kernel ", kernel->name, ": ", value,
           " bytes of dynamic shared memory exceed the card's ", most);
    kernel->mostDynamicShared = value;
  });
}

int cuModuleUnload(Handle module) {
  return enter(__func__, Driver::Releases, [&](Driver &driver) {
    driver.currentDevice();
    const Module &found = lookUp(driver.modules, module);
    int device = found.device;
    driver.checkNoCapture();
    driver.waitForAll(device);
    freeVariables(driver, found);
    driver.modules.erase(module);
    driver.checkHealth(device);
  });
}

static std::vector<uint8_t> packParameters(const Layout &layout,
                                           void **parameters, void **extra) {
  std::vector<uint8_t> bytes(layout.size);
  if (parameters && extra)
    fail(InvalidValue, "the parameters are given twice");
  if (extra) {
    constexpr uintptr_t bufferKey = 1, sizeKey = 2;
    std::map<uintptr_t, void *> entries;
    for (; *extra; extra += 2)
      entries[reinterpret_cast<uintptr_t>(extra[0])] = extra[1];
    size_t size = deref(static_cast<size_t *>(entries[sizeKey]));
    if (size < layout.size)
      fail(InvalidValue, "the kernel takes ", layout.size,
           " bytes of parameters, not ", size);
    std::copy_n(&deref(static_cast<uint8_t *>(entries[bufferKey])), layout.size,
                bytes.begin());
    return bytes;
  }
  for (const Variable &variable : layout.variables) {
    std::copy_n(&deref(static_cast<uint8_t *>(deref(parameters))),
                variable.size, bytes.begin() + variable.offset);
    ++parameters;
  }
  return bytes;
}

static void queueKernel(Driver &driver, const LaunchConfig &config,
                        Handle function, void **parameters, void **extra) {
  constexpr int mayStartEarly = 6;
  Stream &queue = driver.stream(config.stream);
  const Kernel *kernel = findKernel(driver, function, queue.device);
  if (!kernel)
    fail(InvalidHandle, hex(function),
         " is not a function of the stream's context");
  Launch launch{kernel,
                queue.device,
                std::to_array(config.grid),
                std::to_array(config.block),
                config.sharedBytes,
                packParameters(kernel->parameters, parameters, extra)};
  for (const LaunchAttribute &attribute :
       std::span(config.attributes, config.attributeCount)) {
    if (attribute.id != mayStartEarly)
      fail(InvalidValue, "attribute ", attribute.id, " is not simulated");
    launch.startsEarly = attribute.value[0];
  }
  launch.runsBackwards = driver.settings.runsBackwards;
  checkLimits(launch);
  driver.enqueue(queue, [&driver, function, launch = std::move(launch)] {
    if (!findKernel(driver, function, launch.device))
      fail(LaunchFailed, "a graph launches a kernel whose module was unloaded");
    Counters counters = execute(launch, driver.memory);
    driver.clock += counters.instructions;
    driver.report(reportLaunch(launch, counters));
  });
}

int cuLaunchKernel(Handle function, unsigned gridX, unsigned gridY,
                   unsigned gridZ, unsigned blockX, unsigned blockY,
                   unsigned blockZ, unsigned sharedBytes, Handle stream,
                   void **parameters, void **extra) {
  return enter(__func__, Driver::Healthy, [&](Driver &driver) {
    queueKernel(
        driver,
        {{gridX, gridY, gridZ}, {blockX, blockY, blockZ}, sharedBytes, stream},
        function, parameters, extra);
  });
}

int cuLaunchKernelEx(const LaunchConfig *config, Handle function,
                     void **parameters, void **extra) {
  return enter(__func__, Driver::Healthy, [&](Driver &driver) {
    queueKernel(driver, deref(config), function, parameters, extra);
  });
}

} // namespace ptxsim
