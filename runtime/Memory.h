// Owned memory that needs no C++ library, and whose allocation can fail.
#ifndef FUSEC_RUNTIME_MEMORY_H
#define FUSEC_RUNTIME_MEMORY_H

#include "system/System.h"

#include <algorithm>
#include <memory>
#include <type_traits>

namespace fusec {

/// Storage for `count` objects, value-initialized, or null.
template <typename T> T *create(size_t count = 1) {
  if (count > SIZE_MAX / sizeof(T))
    return nullptr;
  void *storage =
      os::allocate(std::max<size_t>(count, 1) * sizeof(T), alignof(T));
  if (!storage)
    return nullptr;
  std::uninitialized_value_construct_n(static_cast<T *>(storage), count);
  return static_cast<T *>(storage);
}

/// Undoes create() for one object.
struct Destroy {
  template <typename T> void operator()(T *object) const {
    if (object)
      object->~T();
    os::deallocate(object);
  }
};

template <typename T> using Owned = std::unique_ptr<T, Destroy>;

template <typename T> class Array {
  static_assert(std::is_trivially_destructible_v<T>);

public:
  [[nodiscard]] bool allocate(size_t count) {
    items.reset(create<T>(count));
    return items != nullptr;
  }

  T *data() const { return items.get(); }
  T &operator[](size_t index) const { return items[index]; }

private:
  struct Free {
    void operator()(void *storage) const { os::deallocate(storage); }
  };
  std::unique_ptr<T[], Free> items;
};

template <typename T> constexpr T alignUp(T value, size_t alignment) {
  return (value + alignment - 1) / alignment * alignment;
}

} // namespace fusec

#endif // FUSEC_RUNTIME_MEMORY_H
