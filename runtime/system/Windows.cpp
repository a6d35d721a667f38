// Windows 10 and later.
#ifdef _WIN32
#include "../Failure.h"
#include "../Memory.h"
#include "System.h"

#include <bit>
#include <cerrno>
#include <cwchar>
#include <fcntl.h>
#include <io.h>
#include <malloc.h>
#include <process.h>
#include <sys/stat.h>
#include <utility>
#include <windows.h>

namespace fusec::os {
namespace {

/// With room for a short ending.
using WidePath = wchar_t[MaxPath + 2];

/// Makes `path` absolute. Returns its length, or 0 and sets errno.
size_t widen(const char *path, WidePath &wide) {
  WidePath given;
  if (!MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, given,
                           MaxPath)) {
    errno = GetLastError() == ERROR_INSUFFICIENT_BUFFER ? ENAMETOOLONG : EILSEQ;
    return 0;
  }
  DWORD length = GetFullPathNameW(given, MaxPath, wide, nullptr);
  errno = length ? ENAMETOOLONG : ENOENT;
  return length < MaxPath ? length : 0;
}

template <size_t Size> bool narrow(const wchar_t *wide, char (&text)[Size]) {
  return WideCharToMultiByte(CP_UTF8, 0, wide, -1, text, Size, nullptr,
                             nullptr) != 0;
}

void *loadQuietly(const wchar_t *name, DWORD flags, Failure why) {
  // Windows would otherwise show a dialog about a damaged file.
  DWORD mode = 0;
  SetThreadErrorMode(SEM_FAILCRITICALERRORS, &mode);
  HMODULE library = LoadLibraryExW(name, nullptr, flags);
  DWORD code = GetLastError();
  SetThreadErrorMode(mode, nullptr);
  if (library)
    return library;
  wchar_t wide[256] = L"";
  char text[3 * std::size(wide)] = "";
  FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS |
                     FORMAT_MESSAGE_MAX_WIDTH_MASK,
                 nullptr, code, 0, wide, DWORD{std::size(wide)}, nullptr);
  narrow(wide, text);
  why << text << "(Windows error " << code << ")";
  return nullptr;
}

} // namespace

const Format HostFormat = Format::Pe;

int File::open(const char *path) {
  WidePath wide;
  if (!widen(path, wide))
    return errno;
  descriptor = _wopen(wide, _O_RDONLY | _O_BINARY | _O_NOINHERIT);
  struct _stat64 status;
  if (descriptor < 0 || _fstat64(descriptor, &status) != 0)
    return errno;
  isRegular = (status.st_mode & _S_IFMT) == _S_IFREG;
  size = status.st_size;
  return 0;
}

void File::close() {
  if (descriptor >= 0)
    _close(std::exchange(descriptor, -1));
}

bool File::read(uint64_t offset, void *into, size_t count) const {
  return _lseeki64(descriptor, offset, SEEK_SET) >= 0 &&
         _read(descriptor, into, static_cast<unsigned>(count)) ==
             static_cast<int>(count);
}

bool listFolder(const char *path, void (*visit)(void *user, const char *name),
                void *user) {
  WidePath pattern;
  size_t length = widen(path, pattern);
  if (!length)
    return false;
  std::wcscpy(pattern + length, pattern[length - 1] == L'\\' ? L"*" : L"\\*");
  WIN32_FIND_DATAW entry;
  HANDLE search = FindFirstFileW(pattern, &entry);
  if (search == INVALID_HANDLE_VALUE)
    return false;
  do {
    if (char name[3 *MAX_PATH]; narrow(entry.cFileName, name))
      visit(user, name);
  } while (FindNextFileW(search, &entry));
  FindClose(search);
  return true;
}

/// Windows returns any loaded library of the same path, even if that file was
/// renamed to make room for another. While `file` is open, it can't be.
void *loadLibrary(const char *path, File &file, FusecError *why) {
  WidePath wide;
  size_t length = widen(path, wide);
  // Without the dot, a name that has no extension would get ".dll".
  bool hasExtension = false;
  for (wchar_t letter : std::span(wide, length))
    hasExtension = letter == L'.' || (hasExtension && letter != L'\\');
  std::wcscpy(wide + length, hasExtension ? L"" : L".");
  return loadQuietly(wide, 0, Failure(why, FUSEC_BAD_ARTIFACT));
}

void *loadCudaDriver(FusecError *why) {
  FusecError reason;
  void *library = loadQuietly(L"nvcuda.dll", LOAD_LIBRARY_SEARCH_SYSTEM32,
                              Failure(&reason, FUSEC_NO_DEVICE));
  if (!library)
    Failure(why, FUSEC_NO_DEVICE) << "nvcuda.dll: " << reason.message;
  return library;
}

void *findSymbol(void *library, const char *name) {
  return reinterpret_cast<void *>(
      GetProcAddress(static_cast<HMODULE>(library), name));
}

void unloadLibrary(void *library) {
  FreeLibrary(static_cast<HMODULE>(library));
}

void *allocate(size_t bytes, size_t alignment) {
  return _aligned_malloc(bytes, alignment);
}

void deallocate(void *memory) { _aligned_free(memory); }

std::span<std::byte> mapPages(size_t bytes, size_t spare) {
  constexpr size_t Page = 4096;
  size_t size = alignUp((bytes ? bytes : 1) + spare, Page);
  void *pages =
      VirtualAlloc(nullptr, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
  return {static_cast<std::byte *>(pages), pages ? size : 0};
}

void unmapPages(std::span<std::byte> pages) {
  if (!pages.empty())
    VirtualFree(pages.data(), 0, MEM_RELEASE);
}

void populate(std::span<const std::byte> bytes) {}
std::span<const std::byte> segmentAround(const void *address) { return {}; }

int Thread::start() {
  auto run = [](void *thread) -> unsigned {
    const Thread &self = *static_cast<Thread *>(thread);
    self.body(self.argument);
    return 0;
  };
  handle = _beginthreadex(nullptr, 0, run, this, 0, nullptr);
  return handle ? 0 : EAGAIN;
}

void Thread::join() const {
  WaitForSingleObject(std::bit_cast<HANDLE>(handle), INFINITE);
  CloseHandle(std::bit_cast<HANDLE>(handle));
}

void sleepIf(std::atomic<uint32_t> &word, uint32_t value) {
  WaitOnAddress(&word, &value, sizeof value, INFINITE);
}

void wakeAll(std::atomic<uint32_t> &word) { WakeByAddressAll(&word); }
void yield() { SwitchToThread(); }

int64_t availableCpus() {
  // The mask is empty once the process has threads in several groups of CPUs.
  DWORD_PTR allowed = 0, all = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all);
  return allowed ? std::popcount(allowed)
                 : int64_t{GetActiveProcessorCount(ALL_PROCESSOR_GROUPS)};
}

int currentCpu() { return -1; }
void leaveCpu(int cpu, int64_t threads) {}

unsigned forkGeneration() { return 0; }
int64_t processId() { return GetCurrentProcessId(); }

int64_t nowNs() {
  constexpr int64_t Second = 1'000'000'000;
  LARGE_INTEGER ticks, rate;
  QueryPerformanceCounter(&ticks);
  QueryPerformanceFrequency(&rate);
  return ticks.QuadPart / rate.QuadPart * Second +
         ticks.QuadPart % rate.QuadPart * Second / rate.QuadPart;
}

} // namespace fusec::os
#endif
