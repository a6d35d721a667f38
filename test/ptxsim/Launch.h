#ifndef PTXSIM_LAUNCH_H
#define PTXSIM_LAUNCH_H

#include "Counters.h"
#include "DeviceMemory.h"

namespace ptxsim {

struct Launch {
  const Kernel *kernel;
  int device;
  Dim3 grid, threads;
  uint32_t dynamicShared;
  std::vector<uint8_t> parameters;
  /// Whether it may run beside the kernel ahead, up to its griddepcontrol.wait.
  bool startsEarly = false;
  /// Whether its last block runs first.
  bool runsBackwards = false;
};

/// Throws if the card or the kernel does not allow these sizes.
void checkLimits(const Launch &launch);

/// Runs the thread blocks one after another. Throws at the first fault.
Counters execute(const Launch &launch, DeviceMemory &memory);

/// One line of JSON.
std::string reportLaunch(const Launch &launch, const Counters &counters);

} // namespace ptxsim

#endif
