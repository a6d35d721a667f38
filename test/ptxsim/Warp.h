// What an instruction sees while it runs.
#ifndef PTXSIM_WARP_H
#define PTXSIM_WARP_H

#include "Launch.h"
#include "SharedMemory.h"

#include <cstring>

namespace ptxsim {

/// The type of the cell that holds a T. The bits above T's mean nothing.
template <class T>
using Cell = std::conditional_t<(sizeof(T) < 4), uint32_t, T>;

template <class F> void forEachLane(LaneMask lanes, F function) {
  for (; lanes; lanes &= lanes - 1)
    function(std::countr_zero(lanes));
}

/// What the warps of a thread block share.
struct ThreadBlock {
  const Launch &launch;
  DeviceMemory &global;
  SharedMemory shared;
  Counters counters;
};

/// A cp.async that its thread has not waited for.
struct PendingCopy {
  uint32_t offset, size, group;
};

struct Warp {
  struct alignas(64) Row {
    uint32_t cells[warpSize];
  };

  /// Lanes that are about to run the same basic block.
  struct Path {
    int rank, block;
    LaneMask lanes;
  };

  template <class T> T *cells(Register reg) {
    return reinterpret_cast<T *>(&rows[reg.row]);
  }

  /// Sets the active lanes of `reg` to `value(lane)`. So that the loop is
  /// vectorized, `value` is called for every lane, and must not trap.
  template <class T, class F> void write(Register reg, F value) {
    T values[warpSize];
    // Unrolled first, it would stay scalar.
#pragma GCC unroll 1
    for (int lane = 0; lane < warpSize; ++lane)
      values[lane] = T(value(lane));
    if (active == allLanes)
      std::memcpy(cells<T>(reg), values, sizeof values);
    else
      blend(reg, values);
  }

  /// For code that learns the register's width only as it runs.
  template <class F> void writeAny(Register reg, F value) {
    reg.wide ? write<uint64_t>(reg, value) : write<uint32_t>(reg, value);
  }
  uint64_t readAny(Register reg, int lane) {
    return reg.wide ? cells<uint64_t>(reg)[lane] : cells<uint32_t>(reg)[lane];
  }

  void blend(Register reg, const void *values);

  /// Stops the kernel, naming the thread of `lane`.
  template <class... Parts>
  [[noreturn]] void fault(int lane, Status status, const Parts &...parts) {
    faultLane = lane;
    fail(status, parts...);
  }

  void expectWhole(const char *opcode) {
    if (active != allLanes)
      fault(std::countr_one(active), IllegalInstruction, opcode,
            " needs the whole warp, but this thread does not run it");
  }

  ThreadBlock *block = nullptr;
  std::vector<Row> rows;
  int firstThread = 0;
  LaneMask present = 0; ///< Lanes that have a thread.
  LaneMask live = 0;    ///< Those that have not exited.
  LaneMask active = 0;  ///< Those that run the current instruction.
  LaneMask early = 0;   ///< Those that may be running beside the kernel ahead.
  uint64_t instructions = 0;
  std::vector<Path> paths;
  bool inLoop = false;
  int faultLane = 0;

  std::vector<uint8_t> local, localWritten; ///< Lane after lane.
  std::array<std::vector<PendingCopy>, warpSize> copies;
  std::array<uint32_t, warpSize> committedGroups{};
};

} // namespace ptxsim

#endif
