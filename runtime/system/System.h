// All that the runtime asks of an operating system. Only the files of this
// folder include a system's headers, or use a compiler's extensions. Each of
// them compiles to nothing for a system or processor that is not its own.
#ifndef FUSEC_RUNTIME_SYSTEM_SYSTEM_H
#define FUSEC_RUNTIME_SYSTEM_SYSTEM_H

#include "fusec/runtime.h"

#include <atomic>
#include <span>

namespace fusec::os {

// --- Files and libraries. Paths are UTF-8. -----------------------------------

constexpr size_t MaxPath = 4096;

enum class Format : uint8_t { Elf, Pe, MachO };
extern const Format HostFormat;

/// A file that is open for reading.
class File {
public:
  File() = default;
  File(const File &) = delete;
  File &operator=(const File &) = delete;
  ~File() { close(); }

  /// Returns 0 or an errno value.
  int open(const char *path);
  void close();
  bool read(uint64_t offset, void *into, size_t count) const;

  int descriptor = -1;
  bool isRegular = false;
  uint64_t size = 0;
};

/// Visits the name of each entry. Returns false if `path` is no folder, or
/// can't be read.
bool listFolder(const char *path, void (*visit)(void *user, const char *name),
                void *user);

/// Loads the library that `file` was opened on, or returns null and says why.
/// If this leaves `file` open, it must stay so until the library is unloaded.
void *loadLibrary(const char *path, File &file, FusecError *why);
void *loadCudaDriver(FusecError *why);
void *findSymbol(void *library, const char *name);
void unloadLibrary(void *library);

// --- Memory ------------------------------------------------------------------

void *allocate(size_t bytes, size_t alignment);
void deallocate(void *memory);

/// At least one page and at least `bytes + spare`, or nothing. The spare part
/// takes no memory until it is touched.
std::span<std::byte> mapPages(size_t bytes, size_t spare = 0);
void unmapPages(std::span<std::byte> pages);

/// A hint to map pages in one call, which costs less than a fault on each.
void populate(std::span<const std::byte> bytes);
/// The loaded segment that holds `address`, for `populate`, or nothing.
std::span<const std::byte> segmentAround(const void *address);

// --- Threads and time --------------------------------------------------------

/// It receives none of the application's signals, and must not move.
struct Thread {
  /// Returns 0 or an errno value.
  int start();
  void join() const;

  void (*body)(void *argument) = nullptr;
  void *argument = nullptr;
  uintptr_t handle = 0;
};

/// Sleeps if `word` holds `value`, until `wakeAll` or for no reason.
void sleepIf(std::atomic<uint32_t> &word, uint32_t value);
void wakeAll(std::atomic<uint32_t> &word);
void yield();

/// How many CPUs the calling thread may keep busy.
int64_t availableCpus();
/// The calling thread's CPU, or -1 where `leaveCpu` does nothing.
int currentCpu();
/// Moves the calling thread off `cpu`, if its affinity mask has room for
/// `threads` threads. The mask ends as it was.
void leaveCpu(int cpu, int64_t threads);

/// Differs in the child of a fork from what its ancestors got. Only the first
/// call may allocate or ask the system.
unsigned forkGeneration();
int64_t processId();

int64_t nowNs();

} // namespace fusec::os

#endif // FUSEC_RUNTIME_SYSTEM_SYSTEM_H
