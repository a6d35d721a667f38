// Stand-ins for the C library's allocators, to count calls and to fail them.
#ifndef FUSEC_TEST_RUNTIME_ALLOCATORS_H
#define FUSEC_TEST_RUNTIME_ALLOCATORS_H

#include <atomic>
#include <cstdint>

// Sanitizers have stand-ins of their own, and nothing is then counted.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define FUSEC_SANITIZED 1
#else
#define FUSEC_SANITIZED 0
#endif

inline std::atomic<int64_t> requests = 0;
/// The value of `requests` at which one is refused.
inline std::atomic<int64_t> refuseAt = -1;

#endif // FUSEC_TEST_RUNTIME_ALLOCATORS_H
