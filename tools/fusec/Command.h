// The compiler's command line.
#pragma once

#include "fusec/Driver/Compile.h"

namespace fusec {

/// What the user asked for. No file has been read yet.
struct Command {
  CompileOptions options;
  bool wantsHelp = false, wantsVersion = false, wantsTuning = false;
  bool jsonMessages = false;
  /// The .npy file of each input that `--const` binds.
  std::map<std::string, std::string> constantFiles;
  std::string tuningFile;
  std::map<std::string, int64_t> tuningSizes;
};

extern const StringLiteral Help;

/// `words` are those after the program's name.
llvm::Expected<Command> parseCommand(ArrayRef<const char *> words);

/// Returns the exit status.
int run(const Command &command);

} // namespace fusec
