// macOS 11 and iOS 14, with public interfaces only.
#ifdef __APPLE__
#include "../Failure.h"
#include "../Memory.h"
#include "Posix.h"

#include <cerrno>
#include <cstring>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/sysctl.h>
#include <unistd.h>

namespace fusec::os {
namespace {

/// Where threads sleep, since a public futex came only with macOS 14.4.
struct Bedroom {
  /// The process that it is set up for, negated while that is under way.
  std::atomic<pid_t> owner;
  pthread_mutex_t lock;
  pthread_cond_t changed;
};

Bedroom &bedroomOf(const std::atomic<uint32_t> &word) {
  // A prime number of them, so that aligned words seldom share one.
  static constinit Bedroom rooms[61] = {};
  Bedroom &room = rooms[reinterpret_cast<uintptr_t>(&word) % std::size(rooms)];
  // The child of a fork has none of the threads that were in it.
  for (pid_t self = getpid(), seen; (seen = room.owner.load()) != self;)
    if (seen != -self && room.owner.compare_exchange_weak(seen, -self)) {
      pthread_mutex_init(&room.lock, nullptr);
      pthread_cond_init(&room.changed, nullptr);
      room.owner.store(self);
    }
  return room;
}

} // namespace

const Format HostFormat = Format::MachO;

bool kernelFlag(const char *name) {
  int value = 0;
  size_t size = sizeof value;
  return sysctlbyname(name, &value, &size, nullptr, 0) == 0 && value;
}

int describeFile(int descriptor, struct stat &status) {
  return fstat(descriptor, &status);
}

/// A program with the hardened runtime may load only absolute paths.
const char *literalPath(const char *path, const File &file,
                        char (&buffer)[MaxPath], FusecError *why) {
  if (fcntl(file.descriptor, F_GETPATH, buffer) != -1)
    return buffer;
  Failure(why, FUSEC_BAD_ARTIFACT) << std::strerror(errno);
  return nullptr;
}

void *loadCudaDriver(FusecError *why) {
  Failure(why, FUSEC_NO_DEVICE) << "there is none for Apple's systems";
  return nullptr;
}

std::span<std::byte> mapPages(size_t bytes, size_t spare) {
  size_t size =
      alignUp(std::max<size_t>(bytes + spare, 1), sysconf(_SC_PAGESIZE));
  void *mapping = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANON, -1, 0);
  if (mapping == MAP_FAILED)
    return {};
  return {static_cast<std::byte *>(mapping), size};
}

void populate(std::span<const std::byte> bytes) {}
std::span<const std::byte> segmentAround(const void *address) { return {}; }

void nameThread(const char *name) { pthread_setname_np(name); }

void sleepIf(std::atomic<uint32_t> &word, uint32_t value) {
  Bedroom &room = bedroomOf(word);
  pthread_mutex_lock(&room.lock);
  if (word.load() == value)
    pthread_cond_wait(&room.changed, &room.lock);
  pthread_mutex_unlock(&room.lock);
}

void wakeAll(std::atomic<uint32_t> &word) {
  Bedroom &room = bedroomOf(word);
  pthread_mutex_lock(&room.lock);
  pthread_cond_broadcast(&room.changed);
  pthread_mutex_unlock(&room.lock);
}

/// The C library caches this. A handler from pthread_atfork would outlive a
/// plug-in that is unloaded.
unsigned forkGeneration() { return getpid(); }

int64_t availableCpus() { return std::max(sysconf(_SC_NPROCESSORS_ONLN), 1L); }
int currentCpu() { return -1; }
void leaveCpu(int cpu, int64_t threads) {}

} // namespace fusec::os
#endif
