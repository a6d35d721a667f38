// The compiler's command line.
#pragma once

#include "fusec/Verify/Verify.h"

namespace fusec {

enum class ExplainFormat : uint8_t { Text, Json, Dot };

/// What the user asked for. No file has been read yet.
struct Command {
  CompileOptions options;
  bool wantsHelp = false, wantsVersion = false, wantsTuning = false;
  bool jsonMessages = false, isQuiet = false;
  std::optional<ExplainFormat> explain;
  std::string depfile;
  /// The .npy file of each input that `--const` binds.
  std::map<std::string, std::string> constantFiles;
  std::string tuningFile;
  std::map<std::string, int64_t> tuningSizes;
  bool wantsDescription = false, wantsVerify = false;
  /// Its inputs are still these files, each with a name or "".
  VerifyOptions verify;
  std::vector<std::pair<std::string, std::string>> inputFiles;

  bool writesArtifact() const {
    return options.stage == Stage::Artifact && !options.folder.empty();
  }
};

extern const StringLiteral Help;

/// `words` are those after the program's name.
llvm::Expected<Command> parseCommand(ArrayRef<const char *> words);

/// Returns the exit status.
int run(const Command &command);

} // namespace fusec
