// What Linux, Android, macOS and iOS have in common.
#ifndef _WIN32
#include "Posix.h"

#include "../Failure.h"

#include <algorithm>
#include <bit>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>
#include <utility>

namespace fusec::os {
namespace {

/// A number that changes when a path comes to name another file.
uint64_t fingerprint(const File &file) {
  struct stat status = {};
  describeFile(file.descriptor, status);
#ifdef __APPLE__
  const timespec &changed = status.st_mtimespec;
#else
  const timespec &changed = status.st_mtim;
#endif
  uint64_t hash = 0;
  for (uint64_t field : {uint64_t(status.st_dev), uint64_t(status.st_ino),
                         uint64_t(changed.tv_sec), uint64_t(changed.tv_nsec)})
    hash = (hash ^ field) * 0x9e3779b97f4a7c15;
  return hash;
}

/// dlopen returns any loaded library that was once asked for by the same
/// string, even if the file has since been replaced. So each file gets its own
/// spelling of the path, led by its fingerprint's bits as "./" and "/". Unlike
/// a descriptor's name, the path also leads a debugger to the file.
class UniquePath {
public:
  /// `path` is shorter than MaxPath.
  UniquePath(const char *path, uint64_t fingerprint) {
    char *end = stpcpy(buffer, path[0] == '/' ? "/" : "./");
    for (int bit = 0; bit < 64; ++bit)
      end = stpcpy(end, (fingerprint >> bit) & 1 ? "./" : "/");
    stpcpy(end, path);
  }

  const char *text() const { return buffer; }

  /// Removes this spelling from the start of a message from dlerror.
  const char *strip(const char *message) const {
    size_t length = std::strlen(buffer);
    if (std::strncmp(message, buffer, length) != 0)
      return message;
    return message + length + std::strspn(message + length, ": ");
  }

private:
  char buffer[2 + 2 * 64 + MaxPath];
};

} // namespace

int File::open(const char *path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  descriptor = ::open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  struct stat status;
  if (descriptor < 0 || describeFile(descriptor, status) != 0)
    return errno;
  isRegular = S_ISREG(status.st_mode);
  size = status.st_size;
  return 0;
}

void File::close() {
  if (descriptor >= 0)
    ::close(std::exchange(descriptor, -1));
}

bool File::read(uint64_t offset, void *into, size_t count) const {
  return pread(descriptor, into, count, static_cast<off_t>(offset)) ==
         static_cast<ssize_t>(count);
}

bool listFolder(const char *path, void (*visit)(void *user, const char *name),
                void *user) {
  DIR *folder = opendir(path);
  if (!folder)
    return false;
  while (const dirent *entry = readdir(folder))
    visit(user, entry->d_name);
  closedir(folder);
  return true;
}

void *loadLibrary(const char *path, File &file, FusecError *why) {
  char buffer[MaxPath];
  const char *literal = literalPath(path, file, buffer, why);
  if (!literal)
    return nullptr;
  UniquePath name(literal, fingerprint(file));
  void *library = dlopen(name.text(), RTLD_NOW | RTLD_LOCAL);
  if (!library)
    Failure(why, FUSEC_BAD_ARTIFACT) << name.strip(dlerror());
  file.close();
  return library;
}

void *findSymbol(void *library, const char *name) {
  return dlsym(library, name);
}

void unloadLibrary(void *library) { dlclose(library); }

void *allocate(size_t bytes, size_t alignment) {
  void *memory = nullptr;
  return posix_memalign(&memory, std::max(alignment, sizeof memory), bytes)
             ? nullptr
             : memory;
}

void deallocate(void *memory) { std::free(memory); }

void unmapPages(std::span<std::byte> pages) {
  if (!pages.empty())
    munmap(pages.data(), pages.size());
}

int Thread::start() {
  // The thread inherits this mask. The signals that a thread brings on itself
  // must stay open.
  sigset_t blocked, saved;
  sigfillset(&blocked);
  for (int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS, SIGPROF})
    sigdelset(&blocked, signal);
  pthread_sigmask(SIG_BLOCK, &blocked, &saved);
  auto run = [](void *thread) -> void * {
    nameThread("fusec-worker");
    const Thread &self = *static_cast<Thread *>(thread);
    self.body(self.argument);
    return nullptr;
  };
  pthread_t thread = {};
  int code = pthread_create(&thread, nullptr, run, this);
  handle = std::bit_cast<uintptr_t>(thread);
  pthread_sigmask(SIG_SETMASK, &saved, nullptr);
  return code;
}

void Thread::join() const {
  pthread_join(std::bit_cast<pthread_t>(handle), nullptr);
}

void yield() { sched_yield(); }

int64_t processId() { return getpid(); }

int64_t nowNs() {
  timespec time;
#ifdef __APPLE__
  // Apple's CLOCK_MONOTONIC counts whole microseconds.
  clock_gettime(CLOCK_UPTIME_RAW, &time);
#else
  clock_gettime(CLOCK_MONOTONIC, &time);
#endif
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

} // namespace fusec::os
#endif
