#include "Pages.h"
#include "Support.h"

#include <bit>
#include <cstring>
#include <elf.h>
#include <filesystem>
#include <fstream>
#include <link.h>
#include <sstream>

extern "C" float sum_from_c(const char *path);

namespace fusec::test {
namespace {

namespace fs = std::filesystem;

std::string contents(const fs::path &path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

std::string library(const std::string &name) {
  return contents(TEST_LIBRARIES "/lib" + name + ".so");
}

class Loader : public testing::Test {
protected:
  void SetUp() override {
    std::string pattern = fs::temp_directory_path() / "fusec-test-XXXXXX";
    ASSERT_TRUE(mkdtemp(pattern.data()));
    folder = pattern;
  }
  void TearDown() override { fs::remove_all(folder); }

  /// Replaces the file the way the compiler does.
  fs::path write(const std::string &bytes, const char *name = "libmodel.so") {
    std::ofstream(folder / "staged", std::ios::binary) << bytes;
    fs::rename(folder / "staged", folder / name);
    return folder / name;
  }

  Outcome load(const fs::path &path) {
    FusecModel *loaded = nullptr;
    Outcome result = attempt(fusec_model_load, path.c_str(), &loaded);
    EXPECT_EQ(loaded == nullptr, result.status != FUSEC_OK);
    model.reset(loaded);
    return result;
  }

  fs::path folder;
  ModelPointer model;
};

testing::AssertionResult scalesBy(const ModelPointer &model, float scale) {
  return Problem(2, 3).solve(makeContext(model, 1), scale);
}

Outcome link(const EditedArtifact &edited) {
  FusecModel *model = nullptr;
  Outcome result = attempt(fusec_model_from_artifact, &edited.artifact, &model);
  fusec_model_free(model);
  return result;
}

TEST(Host, SupportsItsOwnLevelAndNothingUnknown) {
  std::string level = fusec_host_processor();
  EXPECT_EQ(fusec_host_supports(level.c_str()), 1);
  EXPECT_EQ(fusec_host_supports((level + "+unknown").c_str()), 0);
  EXPECT_EQ(fusec_host_supports(level == "armv8-a" ? "x86-64" : "armv8-a"), 0);
  EXPECT_EQ(fusec_host_supports(""), 0);
  EXPECT_EQ(fusec_host_supports(nullptr), 0);
}

TEST_F(Loader, WorksFromC) {
  EXPECT_EQ(sum_from_c(write(library("thrice")).c_str()), 48);
}

TEST_F(Loader, FindsTheArtifactAmongOtherFiles) {
  write(library("thrice"));
  write(library("foreign"), "libforeign.so");
  write("int x;", "model.h");
  ASSERT_TRUE(load(folder).ok());
  EXPECT_STREQ(fusec_model_artifact(model.get())->name, "affine");
  fs::remove_all(folder);
  EXPECT_TRUE(scalesBy(model, 3));
}

TEST_F(Loader, TakesABareFileNameAsRelative) {
  write(library("thrice"));
  fs::path before = fs::current_path();
  fs::current_path(folder);
  Outcome result = load("libmodel.so");
  fs::current_path(before);
  ASSERT_TRUE(result.ok());
  EXPECT_TRUE(scalesBy(model, 3));
}

TEST_F(Loader, NeedsExactlyOneArtifactInAFolder) {
  write(library("foreign"), "libforeign.so");
  EXPECT_TRUE(load(folder).is(FUSEC_BAD_ARTIFACT, "holds no artifact"));
  write(library("twice"), "liba.so");
  write(library("thrice"), "libb.so");
  EXPECT_TRUE(load(folder).is(FUSEC_BAD_ARTIFACT, "several artifacts"));
  EXPECT_TRUE(load(folder / "libb.so").ok());
}

TEST_F(Loader, RefusesWhatIsNoArtifact) {
  EXPECT_TRUE(load(folder / "x").is(FUSEC_BAD_ARTIFACT, "/x: No such file"));
  EXPECT_TRUE(load(std::string(9000, 'x')).is(FUSEC_BAD_ARTIFACT, "xxx"));
  for (const std::string &bytes : {library("foreign"), std::string("text")})
    EXPECT_TRUE(load(write(bytes)).is(FUSEC_BAD_ARTIFACT, "not a fusec"));
}

TEST_F(Loader, RefusesATruncatedFile) {
  std::string whole = library("twice");
  for (size_t size = 0; size < whole.size(); size += size < 70 ? 3 : 211) {
    write(whole.substr(0, size));
    ASSERT_TRUE(load(folder).is(FUSEC_BAD_ARTIFACT, "truncated")) << size;
  }
  whole.pop_back();
  EXPECT_TRUE(load(write(whole)).is(FUSEC_BAD_ARTIFACT, "truncated"));
}

TEST_F(Loader, RefusesAnotherArchitecture) {
  std::string bytes = library("twice");
  char &machine = bytes[offsetof(Elf64_Ehdr, e_machine)];
  machine = static_cast<char>(machine == EM_X86_64 ? EM_AARCH64 : EM_X86_64);
  Outcome result = load(write(bytes));
  EXPECT_TRUE(result.is(FUSEC_INCOMPATIBLE, "AArch64"));
  EXPECT_TRUE(result.is(FUSEC_INCOMPATIBLE, "x86-64"));
}

TEST_F(Loader, ReadsTheNote) {
  const std::string whole = library("twice");
  size_t version = whole.find(std::string_view("fusec\0\0\0", 8)) + 8;
  std::string bytes = whole;
  bytes[version] = 99;
  EXPECT_TRUE(load(write(bytes)).is(FUSEC_INCOMPATIBLE, "format version 99"));
  bytes = whole;
  bytes[version + 4] = 'X';
  for (const char *name : {"libmodel.so", "$LIB.so"})
    EXPECT_TRUE(load(write(bytes, name))
                    .is(FUSEC_BAD_ARTIFACT,
                        name + std::string(": cannot load the artifact: "
                                           "undefined symbol: Xusec_affine")));
}

TEST_F(Loader, TakesTheSystemLoadersTokensLiterally) {
  std::vector<std::pair<ModelPointer, float>> held;
  for (std::string token : {"$ORIGIN", "${ORIGIN}", "$LIB", "${LIB}",
                            "$PLATFORM", "a${PLATFORM}b", "$OTHER"}) {
    fs::create_directory(folder / token);
    for (const std::string &name : {token + "/libmodel.so", token + ".so"})
      for (auto [version, scale] : {std::pair{"twice", 2}, {"thrice", 3}}) {
        ASSERT_TRUE(load(write(library(version), name.c_str())).ok());
        held.emplace_back(std::move(model), scale);
      }
    EXPECT_TRUE(load(folder / token).ok());
  }
  for (const auto &[loaded, scale] : held)
    EXPECT_TRUE(scalesBy(loaded, scale));
}

TEST_F(Loader, AlwaysLoadsTheFileThatIsThereNow) {
  const std::string versions[] = {library("twice"), library("thrice")};
  std::array<std::pair<ModelPointer, float>, 3> held;
  std::mt19937 generator(1); // NOLINT(bugprone-random-generator-seed)
  int current = 0;
  write(versions[current]);
  for (int step = 0; step < 600; ++step) {
    auto &[slot, scale] = held[generator() % held.size()];
    unsigned action = generator() % 3;
    if (action == 0) {
      current ^= 1;
      write(versions[current]);
    } else if (action == 1) {
      slot.reset();
    } else {
      ASSERT_TRUE(load(folder).ok());
      slot = std::move(model);
      scale = static_cast<float>(2 + current);
    }
    for (const auto &[loaded, expected] : held)
      ASSERT_TRUE(!loaded || scalesBy(loaded, expected)) << "step " << step;
  }
  held = {};
  EXPECT_EQ(contents("/proc/self/maps").find(folder), std::string::npos);
}

TEST_F(Loader, FindsTheCodeOfEveryLoadedObject) {
  ASSERT_TRUE(load(write(library("twice"))).ok());
  std::vector<std::span<const std::byte>> segments;
  auto collect = [](dl_phdr_info *object, size_t, void *found) {
    for (const auto &each : std::span(object->dlpi_phdr, object->dlpi_phnum))
      if (each.p_type == PT_LOAD && each.p_flags & PF_X)
        static_cast<decltype(segments) *>(found)->emplace_back(
            std::bit_cast<std::byte *>(object->dlpi_addr + each.p_vaddr),
            each.p_memsz);
    return 0;
  };
  dl_iterate_phdr(collect, &segments);
  ASSERT_GE(segments.size(), 3U); // The program, the runtime and the model.
  for (auto expected : segments) {
    auto actual = segmentAround(&expected.back());
    EXPECT_EQ(actual.data(), expected.data());
    EXPECT_EQ(actual.size(), expected.size());
  }
  EXPECT_TRUE(segmentAround(&segments).empty());
}

TEST(Descriptor, TakesTheFirstVariantThatCanRun) {
  EditedArtifact edited;
  edited.variant.processor = "x86-64-v9";
  EXPECT_TRUE(link(edited).is(FUSEC_INCOMPATIBLE, "needs processor x86-64-v9"));
  edited.artifact.variant_count = 2;
  ModelPointer model = makeModel(&edited.artifact);
  EXPECT_STREQ(fusec_context_placement(makeContext(model, 1).get())->processor,
               edited.variants[1]->processor);
}

#if defined(__x86_64__)
TEST(Descriptor, AgreesWithTheCompilersFeatureTest) {
  EditedArtifact edited;
  edited.variant.processor = "x86-64-v3";
  EXPECT_EQ(link(edited).status == FUSEC_OK,
            __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"));
  edited.variant.processor = "x86-64-v4";
  EXPECT_EQ(link(edited).status == FUSEC_OK,
            __builtin_cpu_supports("avx512vl") != 0);
}
#endif

TEST(Descriptor, MayGrowButNotShrink) {
  EditedArtifact edited;
  edited.artifact.struct_size += 8;
  EXPECT_TRUE(link(edited).ok());
  edited.artifact.struct_size = 16;
  EXPECT_TRUE(link(edited).is(FUSEC_BAD_ARTIFACT, "too short"));
  edited.artifact.format_version = 3;
  EXPECT_TRUE(link(edited).is(FUSEC_INCOMPATIBLE, "format version 3"));
}

TEST(Descriptor, MustBeConsistent) {
  EditedArtifact edited;
  edited.artifact.symbol_count = 1;
  EXPECT_TRUE(link(edited).is(FUSEC_BAD_ARTIFACT, "unknown symbol"));
  edited.artifact.input_count = 0;
  EXPECT_TRUE(link(edited).is(FUSEC_BAD_ARTIFACT, "belongs to no input"));

  FusecTensorInfo output = *edited.artifact.outputs[0];
  const FusecTensorInfo *outputs[] = {&output, &output};
  output.type = 99;
  edited.artifact.outputs = outputs;
  EXPECT_TRUE(link(edited).is(FUSEC_INCOMPATIBLE, "'y' has element type 99"));
}

} // namespace
} // namespace fusec::test
