// Loads, stores, atomics, ldmatrix and cp.async, and the checks on their
// addresses and their order.
#include "Decoder.h"

namespace ptxsim {
namespace {

enum class Direction { Load, Store };

/// One warp-wide access of `Size` bytes a lane, between memory and `data`.
template <int Size, Direction Way> class Access {
public:
  Access(Warp &warp, const Instruction &in, int operand, int64_t offset)
      : warp(warp), in(in) {
    Register base = in.operands[operand];
    if (base.wide)
      for (int lane = 0; lane < warpSize; ++lane)
        addresses[lane] = warp.cells<uint64_t>(base)[lane] + offset;
    else
      for (int lane = 0; lane < warpSize; ++lane)
        addresses[lane] = uint32_t(warp.cells<uint32_t>(base)[lane] + offset);
  }

  void run() {
    if (in.space == Space::Generic)
      return runGeneric();
    if (in.space == Space::Shared)
      return shared(warp.active);
    if (in.space == Space::Local)
      return local(warp.active);
    if (in.space == Space::Parameter)
      return parameter(warp.active);
    global(warp.active);
  }

  /// With `sizes`, a lane reads only that many bytes.
  void global(LaneMask lanes, const uint32_t *sizes = nullptr) {
    DeviceMemory &memory = warp.block->global;
    Allocation *allocation = nullptr;
    forEachLane(lanes, [&](int lane) {
      uint64_t address = addresses[lane], size = sizes ? sizes[lane] : Size;
      if (!allocation || !allocation->contains(address, size)) {
        allocation = memory.find(address);
        if (!allocation || !allocation->contains(address, size))
          globalFault(lane, IllegalAddress, "is out of bounds");
        if (allocation->kind != Allocation::Pinned &&
            allocation->device != warp.block->launch.device)
          globalFault(lane, IllegalAddress, "is on another device");
      }
      if (address % Size)
        globalFault(lane, Misaligned, "is misaligned");
      if ((warp.early >> lane & 1) && (isStore || allocation->isKernelOutput))
        globalFault(
            lane, LaunchFailed,
            "races with the kernel ahead: no griddepcontrol.wait before it");
      allocation->isKernelOutput |= isStore;
      uint64_t at = address - allocation->address;
      uint8_t *written =
          allocation->written ? &allocation->written[at] : nullptr;
      if (!(size == Size ? move(lane, &allocation->data[at], written, Size)
                         : move(lane, &allocation->data[at], written, size)))
        globalFault(lane, LaunchFailed, "reads uninitialized memory");
    });
    Counters &counters = warp.block->counters;
    if (in.space != Space::Constant)
      (isStore ? counters.stores : counters.loads)
          .add(addresses, lanes, Size, sizes);
  }

  enum SharedMode { Plain, Async, Matrix };

  void shared(LaneMask lanes, SharedMode mode = Plain) {
    const Layout &layout = warp.block->launch.kernel->shared;
    SharedMemory &memory = warp.block->shared;
    checkBounds(lanes, layout, "shared");
    forEachLane(lanes, [&](int lane) {
      uint32_t thread = mode == Matrix ? SharedMemory::wholeWarp
                                       : warp.firstThread + lane,
               at = offset(lane);
      if (!(isStore ? memory.store<Size>(at, thread, data[lane], mode == Async)
                    : memory.load<Size>(at, thread, data[lane])))
        fault(lane, LaunchFailed, "shared", describe(lane, layout),
              memory.explain(at, Size, thread, isStore));
    });
    warp.block->counters.addShared(bankCost(addresses, lanes, Size), in.line,
                                   warp.inLoop);
  }

  uint32_t offset(int lane) const { return addresses[lane] & offsetMask; }

  alignas(32) uint8_t data[warpSize][Size] = {};

private:
  static constexpr bool isStore = Way == Direction::Store;

  void runGeneric() {
    auto takeWindow = [&](uint64_t window) {
      LaneMask lanes = 0;
      for (int lane = 0; lane < warpSize; ++lane) {
        bool inside = (addresses[lane] - window) >> 32 == 0;
        addresses[lane] -= inside ? window : 0;
        lanes |= LaneMask(inside) << lane;
      }
      return lanes & warp.active;
    };
    LaneMask inShared = takeWindow(sharedWindow),
             inLocal = takeWindow(localWindow);
    if (inShared)
      shared(inShared);
    local(inLocal);
    global(warp.active & ~inShared & ~inLocal);
  }

  void local(LaneMask lanes) {
    const Layout &layout = warp.block->launch.kernel->local;
    checkBounds(lanes, layout, "local");
    forEachLane(lanes, [&](int lane) {
      size_t at = lane * layout.size + offset(lane);
      if (!move(lane, &warp.local[at], &warp.localWritten[at], Size))
        fault(lane, LaunchFailed, "local", describe(lane, layout),
              "reads uninitialized memory");
    });
  }

  void parameter(LaneMask lanes) {
    const Launch &launch = warp.block->launch;
    checkBounds(lanes, launch.kernel->parameters, "parameter");
    forEachLane(lanes, [&](int lane) {
      std::memcpy(data[lane], &launch.parameters[offset(lane)], Size);
    });
  }

  /// Returns false if it read bytes that were never written.
  [[gnu::always_inline]] bool move(int lane, uint8_t *bytes, uint8_t *written,
                                   size_t size) {
    static constexpr uint8_t ones[] = {1, 1, 1, 1, 1, 1, 1, 1,
                                       1, 1, 1, 1, 1, 1, 1, 1};
    if constexpr (isStore) {
      std::memcpy(bytes, data[lane], size);
      if (written)
        std::memset(written, 1, size);
      return true;
    } else {
      std::memcpy(data[lane], bytes, size);
      return !written || std::memcmp(written, ones, size) == 0;
    }
  }

  void checkBounds(LaneMask lanes, const Layout &layout, const char *space) {
    uint64_t start = 0, size = 0; // Of the variable that the last lane was in.
    forEachLane(lanes, [&](int lane) {
      auto inside = [&] {
        return size >= Size && addresses[lane] - start <= size - Size;
      };
      if (!inside()) {
        uint64_t number = addresses[lane] >> variableShift;
        if (number - 1 < layout.variables.size()) {
          const Variable &variable = layout.variables[number - 1];
          start = (number << variableShift) + variable.offset;
          size = sizeOf(variable);
        }
        if (!inside())
          fault(lane, IllegalAddress, space, describe(lane, layout),
                "is out of bounds");
      }
      if (addresses[lane] % Size)
        fault(lane, Misaligned, space, describe(lane, layout), "is misaligned");
    });
  }

  uint32_t sizeOf(const Variable &variable) const {
    return variable.dynamic ? warp.block->launch.dynamicShared : variable.size;
  }

  [[gnu::cold]] std::string describe(int lane, const Layout &layout) const {
    // Rounds, so that a small negative offset is told as one.
    uint64_t number = (addresses[lane] + offsetMask / 4) >> variableShift;
    if (number - 1 >= layout.variables.size())
      return hex(addresses[lane]);
    const Variable &variable = layout.variables[number - 1];
    int64_t distance =
        addresses[lane] - (number << variableShift) - variable.offset;
    return concat("offset ", distance, " of ", variable.name, " (",
                  sizeOf(variable), " bytes)");
  }

  [[noreturn, gnu::cold]] void fault(int lane, Status status, const char *space,
                                     const std::string &place,
                                     const std::string &problem) {
    warp.fault(lane, status, space, isStore ? " store of " : " load of ", Size,
               " bytes at ", place, " ", problem);
  }

  [[noreturn, gnu::cold]] void globalFault(int lane, Status status,
                                           const char *problem) {
    fault(lane, status, "global", warp.block->global.describe(addresses[lane]),
          problem);
  }

  Warp &warp;
  const Instruction &in;
  Addresses addresses;
};

template <class T> T elementAt(const uint8_t *bytes, int index) {
  T value;
  std::memcpy(&value, bytes + index * sizeof(T), sizeof(T));
  return value;
}

template <class T, int Count> void runLoad(Warp &warp, const Instruction &in) {
  Access<sizeof(T) * Count, Direction::Load> access(warp, in, Count,
                                                    in.offsets[0]);
  access.run();
  for (int i = 0; i < Count; ++i) {
    if (in.type.kind == Type::Signed)
      warp.writeAny(in.operands[i], [&](int lane) {
        return int64_t(elementAt<std::make_signed_t<T>>(access.data[lane], i));
      });
    else
      warp.writeAny(in.operands[i], [&](int lane) {
        return elementAt<T>(access.data[lane], i);
      });
  }
}

template <class T, int Count> void runStore(Warp &warp, const Instruction &in) {
  Access<sizeof(T) * Count, Direction::Store> access(warp, in, 0,
                                                     in.offsets[0]);
  for (int i = 0; i < Count; ++i)
    for (int lane = 0; lane < warpSize; ++lane) {
      T value = warp.readAny(in.operands[1 + i], lane);
      std::memcpy(access.data[lane] + i * sizeof(T), &value, sizeof(T));
    }
  access.run();
}

template <class T> Handler transferHandler(int count, bool isStore) {
  if constexpr (sizeof(T) < 8)
    if (count == 4)
      return isStore ? runStore<T, 4> : runLoad<T, 4>;
  if (count == 2)
    return isStore ? runStore<T, 2> : runLoad<T, 2>;
  return isStore ? runStore<T, 1> : runLoad<T, 1>;
}

bool takeShared(Decoder &d) {
  int spelling = d.takeOneOf({"shared", "shared::cta"});
  if (spelling == 1)
    d.require(0, 78);
  return spelling >= 0;
}

void takePrefetchHint(Decoder &d) {
  if (int size = d.takeOneOf({"L2::64B", "L2::128B", "L2::256B"}); size >= 0)
    d.require(size == 2 ? 80 : 75, 74);
}

Space takeSpace(Decoder &d, bool isStore) {
  if (takeShared(d))
    return Space::Shared;
  if (d.take("global"))
    return Space::Global;
  if (d.take("local"))
    return Space::Local;
  if (!isStore && d.take("param"))
    return Space::Parameter;
  return !isStore && d.take("const") ? Space::Constant : Space::Generic;
}

template <bool IsStore> void transfer(Decoder &d) {
  Instruction &in = d.instruction;
  in.space = takeSpace(d, IsStore);
  // Memory is sequentially consistent and has no caches, so these do nothing.
  if (d.takeOneOf({"relaxed", IsStore ? "release" : "acquire"}) >= 0) {
    d.expectOneOf({"cta", "gpu", "sys"});
  } else if (!d.take("volatile")) {
    d.take("weak");
    IsStore ? d.takeOneOf({"wb", "cg", "cs", "wt"})
            : d.takeOneOf({"ca", "cg", "cs", "lu", "cv"});
    if (!IsStore && in.space == Space::Global) {
      d.take("nc");
      takePrefetchHint(d);
    }
  }
  int count = 1 << (d.takeOneOf({"v2", "v4"}) + 1);
  Type type = in.type = d.takeType();
  d.checkType(
      (type.isInteger() || (type.kind == Type::Float && type.bits >= 32)) &&
      type.bits * count <= 128);
  if (!IsStore)
    d.destination(type.bits, count, Decoder::OrWider);
  d.address();
  if (IsStore)
    d.source(type.bits, count, Decoder::OrWider);
  if (type.bits == 8)
    in.run = transferHandler<uint8_t>(count, IsStore);
  else
    withBits(d, type,
             [&]<class T>(T) { in.run = transferHandler<T>(count, IsStore); });
}

/// Lanes 8m to 8m + 7 give the rows of matrix m. Lane l gets two elements of
/// each matrix, or of its transpose: row l / 4, from column 2 * (l % 4).
void runLoadMatrix(Warp &warp, const Instruction &in) {
  warp.expectWhole("ldmatrix");
  int64_t offset =
      in.offsets[0] - (in.space == Space::Generic ? sharedWindow : 0);
  Access<16, Direction::Load> access(warp, in, in.count, offset);
  access.shared(allLanes >> (warpSize - 8 * in.count), access.Matrix);
  for (int matrix = 0; matrix < in.count; ++matrix) {
    const auto *rows = &access.data[8 * matrix];
    if (!in.transpose) {
      std::memcpy(warp.cells<uint32_t>(in.operands[matrix]), rows,
                  8 * sizeof *rows);
      continue;
    }
    warp.write<uint32_t>(in.operands[matrix], [&](int lane) {
      int row = lane % 4 * 2, column = lane / 4;
      return elementAt<uint16_t>(rows[row], column) |
             uint32_t(elementAt<uint16_t>(rows[row + 1], column)) << 16;
    });
  }
}

void loadMatrix(Decoder &d) {
  Instruction &in = d.instruction;
  d.require(75, 65);
  for (const char *modifier : {"sync", "aligned", "m8n8", "b16"})
    d.expect(modifier);
  in.count = 1 << d.expectOneOf({"x1", "x2", "x4"});
  in.transpose = d.take("trans");
  in.space = takeShared(d) ? Space::Shared : Space::Generic;
  d.destination(32, in.count);
  d.address();
  in.run = runLoadMatrix;
}

/// The bytes move at once, but nobody may touch them until the wait.
template <int Size> void runCopy(Warp &warp, const Instruction &in) {
  const uint32_t *sizes = warp.cells<uint32_t>(in.operands[2]);
  LaneMask reading = 0;
  forEachLane(warp.active, [&](int lane) {
    if (sizes[lane] > Size)
      warp.fault(lane, IllegalInstruction, "cp.async of ", Size,
                 " bytes has a source size of ", sizes[lane]);
    reading |= LaneMask(sizes[lane] != 0) << lane;
  });
  Access<Size, Direction::Load> from(warp, in, 1, in.offsets[1]);
  from.global(reading, sizes);
  Access<Size, Direction::Store> to(warp, in, 0, in.offsets[0]);
  std::memcpy(to.data, from.data, sizeof to.data);
  to.shared(warp.active, to.Async);
  forEachLane(warp.active, [&](int lane) {
    warp.copies[lane].push_back(
        {to.offset(lane), Size, warp.committedGroups[lane]});
  });
}

void runCommit(Warp &warp, const Instruction &) {
  forEachLane(warp.active, [&](int lane) { ++warp.committedGroups[lane]; });
}

/// Lands all but the newest `in.count` committed groups.
void runWait(Warp &warp, const Instruction &in) {
  forEachLane(warp.active, [&](int lane) {
    std::vector<PendingCopy> &copies = warp.copies[lane];
    auto copy = copies.begin();
    for (; copy != copies.end() &&
           warp.committedGroups[lane] - copy->group > in.count;
         ++copy)
      warp.block->shared.land(copy->offset, copy->size,
                              warp.firstThread + lane);
    copies.erase(copies.begin(), copy);
  });
}

void copyAsync(Decoder &d) {
  Instruction &in = d.instruction;
  d.expect("async");
  d.require(80, 70);
  if (d.take("commit_group")) {
    in.run = runCommit;
  } else if (d.take("wait_group")) {
    in.count = std::min<uint64_t>(d.takeLiteral(), UINT8_MAX);
    in.run = runWait;
  } else if (d.take("wait_all")) {
    in.count = 0;
    in.run = [](Warp &warp, const Instruction &wait) {
      runCommit(warp, wait);
      runWait(warp, wait);
    };
  } else {
    bool onlyL2 = d.expectOneOf({"ca", "cg"});
    d.check(takeShared(d), "expected .shared");
    d.expect("global");
    takePrefetchHint(d);
    d.address();
    d.address();
    uint64_t size = d.takeLiteral();
    d.check(size == 16 || (!onlyL2 && (size == 4 || size == 8)),
            "unsupported size");
    d.operandsLeft() ? d.source(32) : d.constant(size);
    in.run = size == 4 ? runCopy<4> : size == 8 ? runCopy<8> : runCopy<16>;
  }
}

/// Takes the lanes one by one, since they may share an address.
template <uint32_t (*Update)(uint32_t, uint32_t)>
void runAtomic(Warp &warp, const Instruction &in) {
  Access<4, Direction::Load> from(warp, in, 1, in.offsets[0]);
  Access<4, Direction::Store> to(warp, in, 1, in.offsets[0]);
  Counters &counters = warp.block->counters;
  Traffic loads = counters.loads, stores = counters.stores;
  forEachLane(warp.active, [&](int lane) {
    from.global(1U << lane);
    uint32_t updated = Update(elementAt<uint32_t>(from.data[lane], 0),
                              warp.cells<uint32_t>(in.operands[2])[lane]);
    std::memcpy(to.data[lane], &updated, sizeof updated);
    to.global(1U << lane);
  });
  counters.loads = loads;
  counters.stores = stores;
  warp.write<uint32_t>(in.operands[0], [&](int lane) {
    return elementAt<uint32_t>(from.data[lane], 0);
  });
}

uint32_t addAround(uint32_t old, uint32_t most) {
  return old >= most ? 0 : old + 1;
}
uint32_t greater(uint32_t old, uint32_t other) {
  return std::max(int32_t(old), int32_t(other));
}

template <bool Returns> void atomic(Decoder &d) {
  d.takeOneOf({"relaxed", "release", "acquire", "acq_rel"});
  d.takeOneOf({"cta", "gpu", "sys"});
  d.expect("global");
  bool isMaximum = d.expectOneOf({"inc", "max"});
  d.expect(isMaximum ? "s32" : "u32");
  Returns ? d.destination(32) : d.sink();
  d.address();
  d.source(32);
  d.instruction.run = isMaximum ? runAtomic<greater> : runAtomic<addAround>;
}

/// Memory is sequentially consistent already.
void memoryBarrier(Decoder &d) {
  d.expectOneOf({"cta", "gl", "sys"});
  d.instruction.run = [](Warp &, const Instruction &) {};
}

void controlDependents(Decoder &d) {
  d.require(90, 78);
  if (d.expectOneOf({"launch_dependents", "wait"}))
    d.instruction.run = [](Warp &warp, const Instruction &) {
      warp.early &= ~warp.active;
    };
  else
    d.instruction.run = [](Warp &, const Instruction &) {};
}

} // namespace

OpcodeTable memoryOpcodes() {
  return {{"ld", transfer<false>},   {"st", transfer<true>},
          {"ldmatrix", loadMatrix},  {"cp", copyAsync},
          {"atom", atomic<true>},    {"red", atomic<false>},
          {"membar", memoryBarrier}, {"griddepcontrol", controlDependents}};
}

} // namespace ptxsim
