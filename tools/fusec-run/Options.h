#ifndef FUSEC_TOOLS_RUN_OPTIONS_H
#define FUSEC_TOOLS_RUN_OPTIONS_H

#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace fusec {

/// A mistake on the command line. Any other exception is a failed run.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct RunOptions {
  /// A compiled folder or its library.
  std::string artifact;
  /// FILE or NAME=FILE. Which one depends on the model's input names.
  std::vector<std::string> inputs;
  /// The shapes of random inputs, by name.
  std::map<std::string, std::vector<int64_t>> shapes;
  /// Where to write the outputs; empty for nowhere.
  std::string saveFolder;
  /// auto, cpu, cuda or cuda:N.
  std::string device = "auto";
  /// Zero means one for each CPU.
  int64_t threads = 0;
  /// For the model's random operators.
  uint64_t seed = 0;
  /// Time the whole model.
  bool bench = false;
  /// Print a table of the kernels' times.
  bool profile = false;
  /// Where to write a timeline of the kernels; empty for nowhere.
  std::string traceFile;
  /// Say which device was chosen, and why.
  bool verbose = false;
  /// Print this and do nothing else, for --help and --version.
  std::string reply;

  bool timesKernels() const { return profile || !traceFile.empty(); }
  /// Whether missing inputs are drawn at random.
  bool drawsInputs() const { return bench || timesKernels(); }
};

/// An argument as a path. On Windows, a plain string would not count as UTF-8.
inline std::filesystem::path toPath(const std::string &argument) {
  return std::u8string(argument.begin(), argument.end());
}

RunOptions parseOptions(std::span<char *const> arguments);

} // namespace fusec

#endif // FUSEC_TOOLS_RUN_OPTIONS_H
