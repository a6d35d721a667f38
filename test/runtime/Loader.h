// Loads copies of the libraries that are built from affine.c.
#ifndef FUSEC_TEST_RUNTIME_LOADER_H
#define FUSEC_TEST_RUNTIME_LOADER_H

#include "Support.h"

#include <filesystem>
#include <fstream>
#include <sstream>

namespace fusec::test {

namespace fs = std::filesystem;

inline std::string contents(const fs::path &path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

inline std::string named(const std::string &name) {
  return "lib" + name + LIBRARY_SUFFIX;
}

inline std::string library(const std::string &name) {
  return contents(TEST_LIBRARIES "/" + named(name));
}

class Loader : public testing::Test {
protected:
  void SetUp() override {
    folder = fs::temp_directory_path() /
             ("fusec-test-" + std::to_string(std::random_device()()));
    ASSERT_TRUE(fs::create_directory(folder));
  }
  void TearDown() override {
    model.reset();
    fs::remove_all(folder);
  }

  /// Replaces the file the way the compiler does.
  fs::path write(const std::string &bytes,
                 const fs::path &name = named("model")) {
    std::ofstream(folder / "staged", std::ios::binary) << bytes;
    fs::rename(folder / "staged", folder / name);
    return folder / name;
  }

  Outcome load(const fs::path &path) {
    FusecModel *loaded = nullptr;
    Outcome result = attempt(fusec_model_load, path.string().c_str(), &loaded);
    EXPECT_EQ(loaded == nullptr, result.status != FUSEC_OK);
    model.reset(loaded);
    return result;
  }

  fs::path folder;
  ModelPointer model;
};

inline testing::AssertionResult scalesBy(const ModelPointer &model,
                                         float scale) {
  return Problem(2, 3).solve(makeContext(model, 1), scale);
}

} // namespace fusec::test

#endif // FUSEC_TEST_RUNTIME_LOADER_H
