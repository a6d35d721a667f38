#ifndef FUSEC_RUNTIME_REGION_H
#define FUSEC_RUNTIME_REGION_H

#include <cstddef>
#include <cstdint>

namespace fusec {

/// The bytes of a tensor. An empty one may be anywhere.
struct Region {
  const void *data;
  size_t size; ///< From its first byte to the end of its last.
  /// Unless `pitch` is 0, it has only the first `row` of every `pitch` bytes.
  size_t row = 0, pitch = 0;

  uintptr_t begin() const { return reinterpret_cast<uintptr_t>(data); }
  std::byte *at(size_t offset) const {
    return static_cast<std::byte *>(const_cast<void *>(data)) + offset;
  }

  /// Of one that has a pitch, and is not empty.
  size_t rowCount() const { return (size - 1) / pitch + 1; }

  /// Whether they share a byte. Two crops of one image need not.
  bool overlaps(const Region &other) const;
};

} // namespace fusec

#endif // FUSEC_RUNTIME_REGION_H
