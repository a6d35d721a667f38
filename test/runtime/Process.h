// What the system knows about this process.
#ifndef FUSEC_TEST_RUNTIME_PROCESS_H
#define FUSEC_TEST_RUNTIME_PROCESS_H

#include <bit>
#include <cstdint>
#include <ctime>
#include <filesystem>

#ifdef _WIN32
#include <windows.h>
// It needs windows.h first.
#include <tlhelp32.h>
#endif

namespace fusec::test {

#ifdef _WIN32
inline int64_t threadsOfProcess() {
  HANDLE all = CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0);
  THREADENTRY32 thread = {sizeof thread};
  int64_t count = 0;
  for (BOOL more = Thread32First(all, &thread); more;
       more = Thread32Next(all, &thread))
    count += thread.th32OwnerProcessID == GetCurrentProcessId();
  CloseHandle(all);
  return count;
}

inline double secondsOfCpu() {
  FILETIME unused, kernel, user;
  GetProcessTimes(GetCurrentProcess(), &unused, &unused, &kernel, &user);
  return 1e-7 * (std::bit_cast<int64_t>(kernel) + std::bit_cast<int64_t>(user));
}
#else
inline int64_t threadsOfProcess() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"),
                       {});
}

inline double secondsOfCpu() { return double(std::clock()) / CLOCKS_PER_SEC; }
#endif

} // namespace fusec::test

#endif // FUSEC_TEST_RUNTIME_PROCESS_H
