#include "Arena.h"

#include "Memory.h"
#include "Pages.h"

#include <cstdint>
#include <sys/mman.h>
#include <unistd.h>

namespace fusec {
namespace {

constexpr size_t HugePage = size_t{2} << 20;
/// A run that needs more is long enough to take its faults, on all its threads.
constexpr size_t MostPopulated = 2 * HugePage;

void unmap(std::byte *data, size_t size) {
  if (size)
    munmap(data, size);
}

} // namespace

void Arena::release() {
  unmap(start, capacity);
  start = nullptr;
  capacity = 0;
}

bool Arena::reserve(size_t bytes) {
  if (start && bytes <= capacity)
    return true;
  // Huge pages spare the TLB, but only whole, aligned ones are used, and each
  // is cleared in full. So an end that would fill under half of one gets small
  // pages.
  size_t hugeBytes = (bytes + HugePage / 2) / HugePage * HugePage;
  size_t page = sysconf(_SC_PAGESIZE);
  size_t newSize = std::max({hugeBytes, alignUp(bytes, page), page});
  size_t slack = hugeBytes ? HugePage : 0;
  void *mapping = mmap(nullptr, newSize + slack, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED)
    return false;

  unmap(start, capacity);
  auto address = reinterpret_cast<uintptr_t>(mapping);
  size_t before = alignUp(address, std::max(slack, page)) - address;
  start = static_cast<std::byte *>(mapping) + before;
  capacity = newSize;
  unmap(start - before, before);
  unmap(start + capacity, slack - before);
  if (hugeBytes)
    madvise(start, hugeBytes, MADV_HUGEPAGE);
  populateForWriting(start, std::min(capacity, MostPopulated));
  return true;
}

} // namespace fusec
