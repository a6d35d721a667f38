#include "Loader.h"
#include "fusec/runtime.hpp"

extern "C" float sum_from_c(const char *path);

namespace fusec::test {
namespace {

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
  EXPECT_EQ(sum_from_c(write(library("thrice")).string().c_str()), 48);
}

TEST_F(Loader, FindsTheArtifactAmongOtherFiles) {
  write(library("thrice"));
  write(library("foreign"), named("foreign"));
  write("int x;", "model.h");
  ASSERT_TRUE(load(folder).ok());
  EXPECT_STREQ(fusec_model_artifact(model.get())->name, "affine");
  EXPECT_TRUE(scalesBy(model, 3));
}

TEST_F(Loader, TakesABareFileNameAsRelative) {
  write(library("thrice"));
  fs::path before = fs::current_path();
  fs::current_path(folder);
  Outcome result = load(named("model"));
  fs::current_path(before);
  ASSERT_TRUE(result.ok());
  EXPECT_TRUE(scalesBy(model, 3));
}

TEST_F(Loader, NeedsExactlyOneArtifactInAFolder) {
  write(library("foreign"), named("foreign"));
  EXPECT_TRUE(load(folder).is(FUSEC_BAD_ARTIFACT, "holds no artifact"));
  write(library("twice"), named("a"));
  write(library("thrice"), named("b"));
  EXPECT_TRUE(load(folder).is(FUSEC_BAD_ARTIFACT, "several artifacts"));
  EXPECT_TRUE(load(folder / named("b")).ok());
}

TEST_F(Loader, RefusesWhatIsNoArtifact) {
  EXPECT_TRUE(load(folder / "x").is(FUSEC_BAD_ARTIFACT, "x: No such file"));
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

TEST_F(Loader, ReadsTheNote) {
  const std::string whole = library("twice");
  size_t version = whole.find(std::string_view("\2\0\0\0fusec_affine", 16));
  std::string bytes = whole;
  bytes[version] = 99;
  EXPECT_TRUE(load(write(bytes)).is(FUSEC_INCOMPATIBLE, "format version 99"));
  bytes = whole;
  bytes[version + 4] = 'X';
  for (const std::string &name : {named("model"), named("$LIB")})
    EXPECT_TRUE(
        load(write(bytes, name))
            .is(FUSEC_BAD_ARTIFACT, name + ": cannot load the artifact: "
                                           "undefined symbol: Xusec_affine"));
}

TEST_F(Loader, TakesAnyName) {
  fs::create_directory(folder / u8"modèle 模型");
  write(library("thrice"), u8"modèle 模型/权" LIBRARY_SUFFIX);
  for (const fs::path &path :
       {folder / u8"modèle 模型", write(library("thrice"), "bare")}) {
    ASSERT_TRUE(load(path).ok());
    EXPECT_TRUE(scalesBy(model, 3));
    EXPECT_STREQ(Model(path).inputs()[0]->name, "x");
  }
}

TEST_F(Loader, NeverTakesAReplacedFileForTheNewOne) {
  fs::path path = write(library("twice"));
  ASSERT_TRUE(load(path).ok());
  ModelPointer first = std::move(model);
  std::error_code refused;
  fs::rename(path, folder / "aside", refused);
  EXPECT_EQ(bool(refused), named("") == "lib.dll");
  if (refused)
    first.reset();
  ASSERT_TRUE(load(write(library("thrice"))).ok());
  EXPECT_TRUE(scalesBy(model, 3));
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
