// The readers under test take paths, so each input goes through a file.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <span>

namespace fusec::fuzz {

/// Makes a finding of the current input, unless `condition` holds.
inline void expect(bool condition, const char *claim) {
  if (condition)
    return;
  std::fprintf(stderr, "expected that %s\n", claim);
  std::abort();
}

/// A temporary folder.
class Scratch {
public:
  Scratch() : folder(std::filesystem::temp_directory_path() / "fusec-XXXXXX") {
    expect(mkdtemp(folder.data()), "a temporary folder can be made");
  }
  Scratch(const Scratch &) = delete;
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(folder, ignored);
  }

  /// Returns the file's path.
  std::string write(const char *name, std::span<const uint8_t> bytes) const {
    std::string path = folder + "/" + name;
    // Some file systems flush a file that is cut short and written again.
    std::remove(path.c_str());
    std::ofstream(path, std::ios::binary)
        .write(reinterpret_cast<const char *>(bytes.data()), std::ssize(bytes));
    return path;
  }

private:
  std::string folder;
};

} // namespace fusec::fuzz
