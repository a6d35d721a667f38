#ifndef PTXSIM_SHAREDMEMORY_H
#define PTXSIM_SHAREDMEMORY_H

#include "Error.h"

#include <algorithm>
#include <cstring>
#include <vector>

namespace ptxsim {

/// A thread block's shared memory, with each byte's last write and reads.
/// Barriers divide time into epochs. Two threads race if they touch a byte in
/// one epoch and one of them writes, whichever happened to run first.
class SharedMemory {
public:
  /// The reader of ldmatrix, where the data goes to other lanes.
  static constexpr uint32_t wholeWarp = 1025;

  explicit SharedMemory(size_t size) : data(size), writes(size), reads(size) {}

  /// Nothing below `first` has been touched.
  void clear(size_t first) {
    std::fill(writes.begin() + first, writes.end(), 0);
    std::fill(reads.begin() + first, reads.end(), 0);
    epoch = firstEpoch;
  }

  void barrier() {
    epoch += firstEpoch;
    if (epoch != inFlight)
      return;
    for (uint32_t &stamp : writes)
      stamp = stamp < inFlight ? std::min(stamp, firstEpoch) : stamp;
    std::ranges::fill(reads, 0);
    epoch = 2 * firstEpoch;
  }

  /// Returns false if the bytes may not be read.
  template <int Size> bool load(uint32_t offset, uint32_t thread, void *to) {
    // Spelled out in vectors, because kernels spend most of their time here.
    constexpr int width = std::min(Size, 8);
    using Stamps = typename Vector<width>::Type;
    const uint32_t *allWritten = &writes[offset];
    uint32_t *allRead = &reads[offset], now = epoch, me = now | thread;
    Stamps bad = {}, written, read;
    for (int i = 0; i < Size; i += width) {
      std::memcpy(&written, allWritten + i, sizeof written);
      std::memcpy(&read, allRead + i, sizeof read);
      bad |= Stamps((written - 1 >= now - 1) & (written != me));
      auto alone = Stamps((read < now) | (read == me));
      read = (alone & me) | (~alone & (now | several));
      std::memcpy(allRead + i, &read, sizeof read);
    }
    std::memcpy(to, &data[offset], Size);
    uint32_t anyBad = 0;
    for (int i = 0; i < width; ++i)
      anyBad |= bad[i];
    return !anyBad;
  }

  /// Returns false if the bytes may not be written. After an asynchronous
  /// store nobody may touch them until land().
  template <int Size>
  bool store(uint32_t offset, uint32_t thread, const void *from, bool async) {
    uint32_t *written = &writes[offset];
    const uint32_t *read = &reads[offset];
    uint32_t now = epoch, me = now | thread, otherWriter = 0, bad = 0;
    for (int i = 0; i < Size; ++i) {
      otherWriter |= (written[i] >= now) & (written[i] != me);
      bad |= (written[i] >= inFlight) | ((read[i] >= now) & (read[i] != me));
    }
    // Plain stores of the same value give the same result in either order.
    if (bad ||
        (otherWriter && (async || std::memcmp(&data[offset], from, Size) != 0)))
      return false;
    std::fill_n(written, Size,
                async         ? inFlight | thread
                : otherWriter ? now | several
                              : me);
    std::memcpy(&data[offset], from, Size);
    return true;
  }

  void land(uint32_t offset, uint32_t size, uint32_t thread) {
    std::fill_n(&writes[offset], size, epoch | thread);
  }

  /// Says why load() or store() refused.
  std::string explain(uint32_t offset, uint32_t size, uint32_t thread,
                      bool isStore) const {
    auto who = [](uint32_t stamp) {
      stamp %= firstEpoch;
      return stamp < several ? concat("thread ", stamp) : "other threads";
    };
    for (uint32_t at = offset; at < offset + size; ++at) {
      if (writes[at] >= inFlight)
        return concat("races with a cp.async of ", who(writes[at]),
                      " that was not waited for");
      if (writes[at] >= epoch && writes[at] != (epoch | thread))
        return concat("races with a write by ", who(writes[at]),
                      ": no barrier between them");
      if (isStore && reads[at] >= epoch && reads[at] != (epoch | thread))
        return concat("races with a read by ", who(reads[at]),
                      ": no barrier between them");
    }
    return "reads uninitialized memory";
  }

private:
  template <int Width> struct Vector {
    typedef uint32_t Type __attribute__((vector_size(4 * Width)));
  };

  // A stamp is an epoch above an 11-bit thread, or 0 for never.
  static constexpr uint32_t several = 1024, firstEpoch = 2048,
                            inFlight = -firstEpoch;

  std::vector<uint8_t> data;
  std::vector<uint32_t> writes, reads;
  uint32_t epoch = firstEpoch;
};

} // namespace ptxsim

#endif
