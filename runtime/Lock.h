#ifndef FUSEC_RUNTIME_LOCK_H
#define FUSEC_RUNTIME_LOCK_H

#include "system/System.h"

namespace fusec {

/// Zero while no Lock has it.
using Mutex = std::atomic<uint32_t>;

/// For work that is rare: releasing it always asks the system.
class Lock {
public:
  explicit Lock(Mutex &mutex) : mutex(mutex) {
    while (mutex.exchange(1))
      os::sleepIf(mutex, 1);
  }
  Lock(const Lock &) = delete;
  Lock &operator=(const Lock &) = delete;
  ~Lock() {
    mutex.store(0);
    os::wakeAll(mutex);
  }

private:
  Mutex &mutex;
};

} // namespace fusec

#endif // FUSEC_RUNTIME_LOCK_H
