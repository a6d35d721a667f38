#ifndef FUSEC_RUNTIME_ARENA_H
#define FUSEC_RUNTIME_ARENA_H

#include "system/System.h"

#include <utility>

namespace fusec {

/// One page-aligned block that grows as needed.
class Arena {
public:
  Arena() = default;
  Arena(const Arena &) = delete;
  Arena &operator=(const Arena &) = delete;
  ~Arena() { release(); }

  /// Growing discards the contents. A failure changes nothing.
  [[nodiscard]] bool reserve(size_t bytes) {
    if (data() && bytes <= size())
      return true;
    std::span larger = os::mapPages(bytes);
    if (!larger.empty())
      os::unmapPages(std::exchange(pages, larger));
    return !larger.empty();
  }
  void release() { os::unmapPages(std::exchange(pages, {})); }

  std::byte *data() const { return pages.data(); }
  size_t size() const { return pages.size(); }

private:
  std::span<std::byte> pages;
};

} // namespace fusec

#endif // FUSEC_RUNTIME_ARENA_H
