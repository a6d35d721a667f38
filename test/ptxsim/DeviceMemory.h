#ifndef PTXSIM_DEVICEMEMORY_H
#define PTXSIM_DEVICEMEMORY_H

#include "Error.h"

#include <cstdlib>
#include <map>
#include <memory>

namespace ptxsim {

struct Allocation {
  enum Kind { Device, Pinned, ModuleVariable };
  struct Free {
    void operator()(uint8_t *bytes) const { std::free(bytes); }
  };

  Kind kind;
  int device;
  uint64_t address, size;
  std::unique_ptr<uint8_t[], Free> data;
  /// 1 for each byte that was written. Null for pinned memory, whose writes
  /// by the host cannot be seen.
  std::unique_ptr<uint8_t[], Free> written;
  /// Whether a kernel has ever stored to it.
  bool isKernelOutput = false;

  bool contains(uint64_t start, uint64_t length) const {
    return start - address <= size && length <= size - (start - address);
  }
  void write(uint64_t start, const void *from, uint64_t length);
  /// Bytes that were never written come out as 0xFF: a NaN in every format.
  void read(uint64_t start, void *to, uint64_t length) const;
};

/// The one address space of all devices and pinned memory. Device addresses are
/// far apart, never reused, and outside what the host can map.
class DeviceMemory {
public:
  Allocation &allocate(Allocation::Kind kind, int device, uint64_t size);
  Allocation *find(uint64_t address);
  uint64_t bytesUsed(int device) const;
  /// Places an address relative to the nearest allocation.
  std::string describe(uint64_t address) const;
  static bool isDeviceAddress(uint64_t address) {
    return address >= firstAddress;
  }

  std::map<uint64_t, Allocation> allocations;

private:
  static constexpr uint64_t firstAddress = 0xC0ULL << 48, gap = 1ULL << 30;
  uint64_t nextAddress = firstAddress + gap;
};

} // namespace ptxsim

#endif
