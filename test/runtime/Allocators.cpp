#include "Allocators.h"

#if !FUSEC_SANITIZED

#include <cerrno>
#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>

namespace {

bool granted() { return requests++ != refuseAt; }

template <typename Function> Function *original(const char *name) {
  return reinterpret_cast<Function *>(dlsym(RTLD_NEXT, name));
}

} // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,readability-inconsistent-*)
extern "C" {

void *__libc_malloc(size_t);
void *__libc_calloc(size_t, size_t);
void *__libc_memalign(size_t, size_t);

void *malloc(size_t size) noexcept {
  ++requests;
  return __libc_malloc(size);
}

void *calloc(size_t count, size_t size) noexcept {
  ++requests;
  return __libc_calloc(count, size);
}

int posix_memalign(void **result, size_t alignment, size_t size) noexcept {
  *result = granted() ? __libc_memalign(alignment, size) : nullptr;
  return *result ? 0 : ENOMEM;
}

void *mmap(void *address, size_t size, int protection, int flags, int file,
           off_t offset) noexcept {
  return granted() ? original<void *(void *, size_t, int, int, int, off_t)>(
                         "mmap")(address, size, protection, flags, file, offset)
                   : MAP_FAILED;
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                   void *(*main)(void *), void *argument) noexcept {
  using Create =
      int(pthread_t *, const pthread_attr_t *, decltype(main), void *);
  return granted() ? original<Create>("pthread_create")(thread, attributes,
                                                        main, argument)
                   : EAGAIN;
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-inconsistent-*)

#endif
