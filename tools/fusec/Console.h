// What the compiler says on standard error.
#pragma once

#include "Command.h"

#include "llvm/ADT/StringSet.h"

namespace fusec {

class Console {
public:
  explicit Console(const Command &command) : command(command) {}

  /// Says each text only once.
  void warn(StringRef text);
  void fail(llvm::Error error);

private:
  void say(StringRef severity, StringRef text,
           std::optional<StringRef> unboundInput = {});

  const Command &command;
  llvm::StringSet<> warnings;
};

} // namespace fusec
