// Linux with glibc, musl or Android's bionic.
#ifdef __linux__
#include "../Failure.h"
#include "../Memory.h"
#include "Posix.h"

#include <array>
#include <climits>
#include <cstdio>
#include <cstring>
#include <dlfcn.h>
#include <elf.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/// The linker's name for the ELF header of the file that holds this code.
[[gnu::weak, gnu::visibility("hidden")]]
extern const Elf64_Ehdr ownHeader asm("__ehdr_start");

namespace fusec::os {
namespace {

constexpr size_t HugePage = size_t{2} << 20;
/// A run that needs more is long enough to take its faults, on all its threads.
constexpr size_t MostPopulated = 2 * HugePage;

/// MADV_POPULATE_READ and MADV_POPULATE_WRITE, which older headers lack. Before
/// Linux 5.14 they do nothing.
constexpr int PopulateRead = 22, PopulateWrite = 23;

/// FUTEX_WAIT_PRIVATE and FUTEX_WAKE_PRIVATE, whose header musl lacks.
constexpr int FutexWait = 128, FutexWake = 129;

void futex(std::atomic<uint32_t> &word, int operation, uint32_t value) {
  syscall(SYS_futex, &word, operation, value, nullptr, nullptr, 0);
}

} // namespace

const Format HostFormat = Format::Elf;

/// glibc has a symbol for fstat only from 2.33 on.
int describeFile(int descriptor, struct stat &status) {
  return static_cast<int>(syscall(SYS_fstat, descriptor, &status));
}

const char *literalPath(const char *path, const File &file,
                        char (&buffer)[MaxPath], FusecError *why) {
  // dlopen replaces these, and has no way to escape one.
  if (std::ranges::none_of(
          std::array{"$ORIGIN", "$LIB", "$PLATFORM", "${"},
          [&](const char *token) { return std::strstr(path, token); }))
    return path;
  // Under /proc/self, a debugger would read a file of its own.
  char process[16] = "";
  if (readlink("/proc/self", process, sizeof process - 1) < 0) {
    Failure(why, FUSEC_BAD_ARTIFACT)
        << "dlopen would expand the '$' in its path; rename it, or mount /proc";
    return nullptr;
  }
  std::snprintf(buffer, MaxPath, "/proc/%s/fd/%d", process, file.descriptor);
  return buffer;
}

void *loadCudaDriver(FusecError *why) {
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library)
    Failure(why, FUSEC_NO_DEVICE) << dlerror();
  return library;
}

std::span<std::byte> mapPages(size_t bytes, size_t spare) {
  // Huge pages spare the TLB, but only whole, aligned ones are used, and each
  // is cleared in full. So an end that would fill under half of one gets small
  // pages.
  size_t hugeBytes = (bytes + HugePage / 2) / HugePage * HugePage;
  size_t page = sysconf(_SC_PAGESIZE);
  size_t used = std::max({hugeBytes, alignUp(bytes, page), page});
  size_t size = std::max(used, alignUp(bytes + spare, page));
  size_t slack = hugeBytes ? HugePage : 0;
  void *mapping = mmap(nullptr, size + slack, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED)
    return {};

  auto address = reinterpret_cast<uintptr_t>(mapping);
  size_t before = alignUp(address, std::max(slack, page)) - address;
  std::byte *start = static_cast<std::byte *>(mapping) + before;
  unmapPages({start - before, before});
  unmapPages({start + size, slack - before});
  if (hugeBytes)
    madvise(start, hugeBytes, MADV_HUGEPAGE);
  madvise(start, std::min(used, MostPopulated), PopulateWrite);
  return {start, size};
}

void populate(std::span<const std::byte> bytes) {
  auto *start = const_cast<std::byte *>(bytes.data());
  size_t offset = reinterpret_cast<uintptr_t>(start) % sysconf(_SC_PAGESIZE);
  if (!bytes.empty())
    madvise(start - offset, bytes.size() + offset, PopulateRead);
}

// dl_iterate_phdr would be shorter, but the child of a fork inherits its lock
// as another thread held it. glibc resets that of dladdr.
std::span<const std::byte> segmentAround(const void *address) {
  Dl_info object = {};
  dladdr(address, &object);
  // A fully static program has no loader to ask, and is the only object.
  const auto *start = static_cast<const std::byte *>(
      object.dli_fbase ? object.dli_fbase : &ownHeader);
  const auto *header = reinterpret_cast<const Elf64_Ehdr *>(start);
  if (!header || std::memcmp(header->e_ident, ELFMAG, SELFMAG) != 0)
    return {};
  const Elf64_Phdr *first = nullptr;
  for (const Elf64_Phdr &segment :
       std::span(reinterpret_cast<const Elf64_Phdr *>(start + header->e_phoff),
                 header->e_phnum)) {
    if (segment.p_type != PT_LOAD)
      continue;
    first = first ? first : &segment; // It starts with the header.
    const std::byte *begin = start + (segment.p_vaddr - first->p_vaddr);
    if (address >= begin && address < begin + segment.p_memsz)
      return {begin, segment.p_memsz};
  }
  return {};
}

void nameThread(const char *name) { prctl(PR_SET_NAME, name); }

void sleepIf(std::atomic<uint32_t> &word, uint32_t value) {
  futex(word, FutexWait, value);
}

void wakeAll(std::atomic<uint32_t> &word) { futex(word, FutexWake, INT_MAX); }

unsigned forkGeneration() {
  static std::atomic<unsigned> count = 0;
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once,
               [] { pthread_atfork(nullptr, nullptr, [] { ++count; }); });
  return count.load(std::memory_order_relaxed);
}

int64_t availableCpus() {
  cpu_set_t allowed;
  int64_t count = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                      ? CPU_COUNT(&allowed)
                      : std::max(sysconf(_SC_NPROCESSORS_ONLN), 1L);
  return std::min(count, cpuQuota("/proc/self/cgroup", "/sys/fs/cgroup"));
}

int currentCpu() { return sched_getcpu(); }

void leaveCpu(int cpu, int64_t threads) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) ||
      CPU_COUNT(&allowed) < threads)
    return;
  cpu_set_t others = allowed;
  CPU_CLR(cpu, &others);
  if (sched_setaffinity(0, sizeof others, &others) == 0)
    sched_setaffinity(0, sizeof allowed, &allowed);
}

} // namespace fusec::os
#endif
