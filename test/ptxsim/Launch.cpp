// Schedules a launch's thread blocks, warps and diverged lanes.
#include "Warp.h"

#include <algorithm>
#include <cfenv>

namespace ptxsim {

template <class T>
static void blendCells(T *to, const void *values, LaneMask lanes) {
  const T *from = static_cast<const T *>(values);
  for (int lane = 0; lane < warpSize; ++lane) {
    T chosen = -T(lanes >> lane & 1);
    to[lane] = (from[lane] & chosen) | (to[lane] & ~chosen);
  }
}

void Warp::blend(Register reg, const void *values) {
  if (reg.wide)
    blendCells(cells<uint64_t>(reg), values, active);
  else
    blendCells(cells<uint32_t>(reg), values, active);
}

namespace {

std::string list(const Dim3 &dims) {
  return concat("[", dims[0], ",", dims[1], ",", dims[2], "]");
}

uint64_t product(const Dim3 &dims) {
  return uint64_t(dims[0]) * dims[1] * dims[2];
}

Dim3 unflatten(uint64_t index, const Dim3 &dims) {
  return {uint32_t(index % dims[0]), uint32_t(index / dims[0] % dims[1]),
          uint32_t(index / dims[0] / dims[1])};
}

/// The calling thread may flush subnormals or round in another way.
struct DefaultFloatEnvironment {
  DefaultFloatEnvironment() {
    std::fegetenv(&saved);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatEnvironment() { std::fesetenv(&saved); }
  std::fenv_t saved;
};

class Executor {
public:
  Executor(const Launch &launch, DeviceMemory &memory)
      : launch(launch), kernel(*launch.kernel),
        block{launch, memory,
              SharedMemory(launch.dynamicShared
                               ? maxSharedBytes + launch.dynamicShared
                               : kernel.shared.size)},
        threadCount(product(launch.threads)),
        warpCount((threadCount + warpSize - 1) / warpSize),
        // Without barriers the warps run in turn, and one set of registers
        // serves all.
        warps(kernel.hasBarrier ? warpCount : 1) {
    for (Warp &warp : warps) {
      warp.block = &block;
      warp.rows.resize(kernel.rows);
      warp.local.resize(size_t(kernel.local.size) * warpSize);
      warp.active = allLanes;
      for (const auto &constant : kernel.constants)
        warp.writeAny(constant.first, [&](int) { return constant.second; });
      broadcast(warp, NtidRow, launch.threads);
      broadcast(warp, NctaidRow, launch.grid);
      warp.write<uint32_t>({LaneRow}, [](int lane) { return lane; });
    }
    for (int thread = 0; thread < warpCount * warpSize; ++thread)
      threadIds.push_back(unflatten(thread, launch.threads));
  }

  Counters run() {
    DefaultFloatEnvironment environment;
    try {
      for (uint64_t index = 0, count = product(launch.grid); index < count;
           ++index) {
        blockId = unflatten(launch.runsBackwards ? count - 1 - index : index,
                            launch.grid);
        runBlock();
      }
    } catch (Error &error) {
      error.message = concat("kernel ", kernel.name, ", PTX line ", line,
                             ", block ", list(blockId), ", thread ",
                             current->firstThread + current->faultLane, ": ",
                             error.message);
      throw;
    }
    return std::move(block.counters);
  }

private:
  static void broadcast(Warp &warp, uint32_t row, const Dim3 &dims) {
    for (uint32_t dim : dims)
      std::ranges::fill(warp.rows[row++].cells, dim);
  }

  void start(Warp &warp, int index) {
    warp.firstThread = index * warpSize;
    warp.present = warp.live =
        allLanes >> std::max(warp.firstThread + warpSize - threadCount, 0);
    warp.paths = {{0, 0, warp.live}};
    for (int lane = 0; lane < warpSize; ++lane) {
      for (int axis = 0; axis < 3; ++axis)
        warp.rows[TidRow + axis].cells[lane] =
            threadIds[warp.firstThread + lane][axis];
      warp.copies[lane].clear();
    }
    broadcast(warp, CtaidRow, blockId);
    std::ranges::fill(warp.rows[WarpRow].cells, index);
    warp.early = launch.startsEarly ? warp.present : 0;
    warp.instructions = 0;
    warp.localWritten.assign(warp.local.size(), 0);
  }

  void runBlock() {
    block.shared.clear(
        launch.dynamicShared && !kernel.shared.size ? maxSharedBytes : 0);
    for (int index = 0; index < warpCount; ++index) {
      Warp &warp = warps[index % warps.size()];
      start(warp, index);
      if (!kernel.hasBarrier)
        runToBarrier(warp);
    }
    while (const BasicBlock *barrier = runToBarrier(warps[0])) {
      for (Warp &warp : std::span(warps).subspan(1))
        expectBarrier(warp, barrier);
      block.shared.barrier();
    }
    for (Warp &warp : std::span(warps).subspan(1))
      expectBarrier(warp, nullptr);
  }

  void expectBarrier(Warp &warp, const BasicBlock *expected) {
    const BasicBlock *reached = runToBarrier(warp);
    auto describe = [](const BasicBlock *barrier) {
      return barrier ? concat("waits at line ", barrier->line) : "has exited";
    };
    if (reached != expected)
      warp.fault(0, LaunchFailed, "divergent barrier: this thread ",
                 describe(reached), ", but thread 0 ", describe(expected));
  }

  static LaneMask passing(const Warp &warp, Guard guard) {
    if (!guard.row)
      return allLanes;
    LaneMask lanes = 0;
    for (int lane = 0; lane < warpSize; ++lane)
      lanes |= (warp.rows[guard.row].cells[lane] & 1) << lane;
    return guard.negated ? ~lanes : lanes;
  }

  /// Keeps the paths sorted, with the lowest rank last.
  void schedule(Warp &warp, const BasicBlock &from, int to, LaneMask lanes) {
    if (!lanes)
      return;
    const BasicBlock &next = kernel.blocks[to];
    if (next.body.empty() && next.end == BasicBlock::Exit && !next.guard.row) {
      warp.live &= ~lanes;
      line = next.line ? next.line : line;
      return;
    }
    int rank = next.rank > from.rank ? next.rank
                                     : std::max(next.repeatRank, next.rank);
    auto place = std::ranges::find_if(
        warp.paths, [&](const Warp::Path &path) { return path.rank <= rank; });
    if (place != warp.paths.end() && place->rank == rank)
      place->lanes |= lanes;
    else
      warp.paths.insert(place, {rank, to, lanes});
  }

  /// Returns the basic block that ends with the barrier, or null at the warp's
  /// end.
  const BasicBlock *runToBarrier(Warp &warp) {
    current = &warp;
    while (!warp.paths.empty()) {
      Warp::Path path = warp.paths.back();
      warp.paths.pop_back();
      const BasicBlock &code = kernel.blocks[path.block];
      warp.inLoop = code.inLoop;
      uint64_t count = code.body.size() + (code.end != BasicBlock::Next);
      block.counters.instructions += count;
      block.counters.longestWarp =
          std::max(block.counters.longestWarp, warp.instructions += count);
      for (const Instruction &instruction : code.body) {
        line = instruction.line;
        warp.active = path.lanes & passing(warp, instruction.guard);
        if (warp.active)
          instruction.run(warp, instruction);
      }

      line = code.line ? code.line : line;
      LaneMask taken = code.end == BasicBlock::Next
                           ? 0
                           : path.lanes & passing(warp, code.guard);
      if (code.end == BasicBlock::Barrier && taken) {
        if (taken != warp.present)
          warp.fault(std::countr_zero(warp.present & ~taken), LaunchFailed,
                     "divergent barrier: this thread does not reach it");
        schedule(warp, code, path.block + 1, taken);
        return &code;
      }
      if (code.end == BasicBlock::Exit)
        warp.live &= ~taken;
      else
        schedule(warp, code, code.target, taken);
      schedule(warp, code, path.block + 1, path.lanes & ~taken);
    }
    if (warp.early == warp.present)
      warp.fault(
          0, LaunchFailed,
          "the kernel starts early and ends with no griddepcontrol.wait, so "
          "the next might overtake the one ahead");
    return nullptr;
  }

  const Launch &launch;
  const Kernel &kernel;
  ThreadBlock block;
  int threadCount, warpCount;
  std::vector<Warp> warps;
  std::vector<Dim3> threadIds;

  // Where a fault happened.
  Dim3 blockId{};
  Warp *current = nullptr;
  int line = 0;
};

} // namespace

void checkLimits(const Launch &launch) {
  const Kernel &kernel = *launch.kernel;
  auto refuse = [&](const auto &...parts) {
    fail(InvalidValue, "kernel ", kernel.name, ": ", parts...);
  };
  constexpr Dim3 maxGrid{INT32_MAX, 65535, 65535}, maxBlock{1024, 1024, 64};
  for (int axis = 0; axis < 3; ++axis) {
    if (launch.grid[axis] - 1 >= maxGrid[axis])
      refuse("the grid ", list(launch.grid), " is empty or exceeds ",
             list(maxGrid));
    if (launch.threads[axis] - 1 >= maxBlock[axis])
      refuse("the block ", list(launch.threads), " is empty or exceeds ",
             list(maxBlock));
  }
  if (uint32_t limit = std::min(kernel.maxThreads, 1024U);
      product(launch.threads) > limit)
    refuse("the block ", list(launch.threads), " has more than ", limit,
           " threads");
  if (kernel.requiredThreads[0] && kernel.requiredThreads != launch.threads)
    refuse("the block ", list(launch.threads), " is not the required ",
           list(kernel.requiredThreads));
  if (uint32_t most = kernel.mostDynamicShared.value_or(maxSharedBytes -
                                                        kernel.shared.size);
      launch.dynamicShared > most)
    refuse(uint64_t(kernel.shared.size) + launch.dynamicShared,
           " bytes of shared memory exceed ", kernel.shared.size + most);
}

Counters execute(const Launch &launch, DeviceMemory &memory) {
  return Executor(launch, memory).run();
}

std::string reportLaunch(const Launch &launch, const Counters &counters) {
  std::string json = concat(
      R"({"event":"launch","kernel":")", launch.kernel->name, R"(","grid":)",
      list(launch.grid), R"(,"block":)", list(launch.threads));
  auto add = [&](const char *key, uint64_t value) {
    json += concat(",\"", key, "\":", value);
  };
  add("device", launch.device);
  add("sharedBytes", launch.kernel->shared.size + launch.dynamicShared);
  add("instructions", counters.instructions);
  add("longestWarp", counters.longestWarp);
  add("loadBytes", counters.loads.bytes);
  add("loadSectors", counters.loads.sectors);
  add("storeBytes", counters.stores.bytes);
  add("storeSectors", counters.stores.sectors);
  add("sharedPhases", counters.sharedPhases);
  add("bankConflicts", counters.bankConflicts);
  add("loopBankConflicts", counters.loopBankConflicts);
  std::string lines;
  for (auto [line, count] : counters.conflictsByLine)
    lines += concat(lines.empty() ? "\"" : ",\"", line, "\":", count);
  return concat(json, R"(,"conflictsByLine":{)", lines, "}}");
}

} // namespace ptxsim
