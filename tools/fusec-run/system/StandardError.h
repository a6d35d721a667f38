// What standard C++ can't do with the standard error.
#ifndef FUSEC_TOOLS_RUN_SYSTEM_STANDARDERROR_H
#define FUSEC_TOOLS_RUN_SYSTEM_STANDARDERROR_H

#include <span>
#include <tuple>

#ifdef _WIN32
#include <io.h>
#else
#include <unistd.h>
#endif

namespace fusec {

constexpr int StandardError = 2;

inline bool standardErrorIsTerminal() { return isatty(StandardError); }

/// A signal handler may call it.
inline void writeToStandardError(std::span<const char> text) {
  std::ignore =
      write(StandardError, text.data(), static_cast<unsigned>(text.size()));
}

} // namespace fusec

#endif // FUSEC_TOOLS_RUN_SYSTEM_STANDARDERROR_H
