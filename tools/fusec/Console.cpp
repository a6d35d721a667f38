#include "Console.h"

#include "Text.h"

#include <csignal>
#include <unistd.h>

namespace fusec {
namespace {

/// Worded in advance, since neither a signal handler nor a process without
/// memory may allocate.
struct LastWords {
  std::string interrupted, crashed, outOfMemory;
} lastWords;

void say(const std::string &text) {
  std::ignore = write(STDERR_FILENO, text.data(), text.size());
}

/// The process still ends by the signal, which is what a shell looks for.
template <const std::string &Text> void sayAndEnd(int signal) {
  say(Text);
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

std::string toLines(StringRef text) {
  SmallVector<StringRef> lines;
  text.split(lines, '\n');
  return llvm::join(llvm::map_to_vector(lines, toLine), "\n");
}

[[noreturn]] void runOutOfMemory() {
  say(lastWords.outOfMemory);
  _exit(1);
}

} // namespace

Console::Console(const Command &command) : command(command) {
  const char *terminal = std::getenv("TERM");
  if (!isQuiet() && llvm::errs().is_displayed() &&
      StringRef(terminal) != "dumb")
    eraser = "\r\033[K";

  auto error = [&](StringRef text) {
    return eraser.str() + format("error", text);
  };
  lastWords = {error("interrupted; no file is left half written"),
               error("internal fault: the compiler crashed\n"
                     "  note: this is a bug in fusec, not in the model"),
               error("out of memory")};
  for (int signal : {SIGHUP, SIGINT, SIGTERM})
    // Whoever ignores one, as nohup does, means it.
    if (std::signal(signal, sayAndEnd<lastWords.interrupted>) == SIG_IGN)
      std::signal(signal, SIG_IGN);
  for (int signal : {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV})
    std::signal(signal, sayAndEnd<lastWords.crashed>);
  // A file size limit should be a failed write, which is cleaned up after.
  std::signal(SIGXFSZ, SIG_IGN);
  std::set_new_handler(runOutOfMemory);
  llvm::install_bad_alloc_error_handler(
      [](void *, const char *, bool) { runOutOfMemory(); });
}

void Console::progress(StringRef activity) {
  if (!eraser.empty())
    print(activity.empty() ? "" : "fusec: " + activity.str());
}

void Console::inform(StringRef text) {
  if (!isQuiet())
    print(toLines(text) + "\n");
}

void Console::warn(StringRef text) {
  if (warnings.insert(text).second)
    print(format("warning", text));
}

void Console::fail(llvm::Error error) {
  llvm::handleAllErrors(
      std::move(error),
      [&](const UnboundInput &e) { print(format("error", e.text, e.input)); },
      [&](const llvm::ErrorInfoBase &e) {
        print(format("error", e.message()));
      });
}

std::string Console::format(StringRef severity, StringRef text,
                            std::optional<StringRef> unboundInput) const {
  if (!command.jsonMessages)
    return llvm::formatv("{0}: {1}: {2}\n", command.options.model, severity,
                         toLines(text));
  llvm::json::Object message{{"severity", severity}, {"message", toUtf8(text)}};
  if (unboundInput)
    message["needs_const"] = toUtf8(*unboundInput);
  return llvm::formatv("{0}\n", llvm::json::Value(std::move(message)));
}

/// A full disk behind standard error must not fail a compile, as LLVM's stream
/// would.
void Console::print(StringRef text) { say((eraser + text).str()); }

} // namespace fusec
