#include "Save.h"

#include "Npy.h"

#include <cerrno>
#include <cstring>
#include <fstream>
#include <random>

namespace fs = std::filesystem;

namespace fusec {
namespace {

[[noreturn]] void cannotWrite(const fs::path &path, const std::string &reason) {
  throw std::runtime_error("cannot write " + path.string() + ": " + reason);
}

/// Files that take their names only once all of them are whole.
class StagedFiles {
public:
  ~StagedFiles() {
    std::error_code ignored;
    for (const fs::path &path : paths)
      fs::remove(temporary(path), ignored);
  }

  /// The name under which to write `path`.
  fs::path add(const fs::path &path) {
    // Renaming would replace a device or a pipe, not write to it.
    if (fs::exists(path) && !fs::is_regular_file(path))
      cannotWrite(path, fs::is_directory(path) ? "it is a folder"
                                               : "it is not a regular file");
    paths.push_back(path);
    return temporary(path);
  }

  void commit() {
    for (const fs::path &path : paths)
      fs::rename(temporary(path), path);
  }

private:
  fs::path temporary(const fs::path &path) const {
    fs::path hidden = path.parent_path() / ".";
    return hidden.concat(path.filename().native()).concat("." + suffix);
  }

  std::string suffix = std::to_string(std::random_device()());
  std::vector<fs::path> paths;
};

} // namespace

void saveOutputs(const fs::path &folder, std::span<const FusecOutput> outputs) {
  std::error_code problem;
  fs::create_directories(folder, problem);
  if (problem)
    throw std::runtime_error("cannot create " + folder.string() + ": " +
                             problem.message());
  StagedFiles files;
  for (size_t index = 0; index < outputs.size(); ++index) {
    const FusecTensor &tensor = outputs[index].tensor;
    fs::path path = folder / ("output_" + std::to_string(index) + ".npy");
    std::string staged = files.add(path).string(), error;
    if (!writeNpy(staged, static_cast<FusecType>(tensor.type),
                  std::span(tensor.dims, tensor.rank), tensor.data, error))
      cannotWrite(path, error.substr((staged + ": ").size()));
  }
  files.commit();
}

void saveText(const fs::path &path, std::string_view text) {
  StagedFiles files;
  std::ofstream stream(files.add(path));
  stream << text;
  stream.close();
  if (!stream)
    cannotWrite(path, std::strerror(errno));
  files.commit();
}

} // namespace fusec
