#ifndef FUSEC_RUNTIME_ARENA_H
#define FUSEC_RUNTIME_ARENA_H

#include <cstddef>

namespace fusec {

/// One page-aligned block that grows as needed.
class Arena {
public:
  Arena() = default;
  Arena(const Arena &) = delete;
  Arena &operator=(const Arena &) = delete;
  ~Arena() { release(); }

  /// Growing discards the contents. A failure changes nothing.
  [[nodiscard]] bool reserve(size_t bytes);
  void release();

  std::byte *data() const { return start; }
  size_t size() const { return capacity; }

private:
  std::byte *start = nullptr;
  size_t capacity = 0;
};

} // namespace fusec

#endif // FUSEC_RUNTIME_ARENA_H
