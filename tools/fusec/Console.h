// What the compiler says on standard error.
#pragma once

#include "Command.h"

#include "llvm/ADT/StringSet.h"

namespace fusec {

class Console {
public:
  /// Also arranges a last word for an interrupt, a crash or a lack of memory.
  explicit Console(const Command &command);

  /// On a terminal, shows `activity` until the next call of any of these.
  void progress(StringRef activity);
  /// Left out if the command is quiet.
  void inform(StringRef text);
  /// Says each text only once.
  void warn(StringRef text);
  void fail(llvm::Error error);

  bool isQuiet() const { return command.isQuiet || command.jsonMessages; }

private:
  std::string format(StringRef severity, StringRef text,
                     std::optional<StringRef> unboundInput = {}) const;
  void print(StringRef text);

  const Command &command;
  /// What takes the progress line away, or "" if there is never one.
  StringRef eraser;
  llvm::StringSet<> warnings;
};

} // namespace fusec
