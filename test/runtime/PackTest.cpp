#include "Processor.h"
#include "Support.h"

#include <cfenv>
#include <limits>

namespace fusec::test {
namespace {

TEST(Pack, RunsAtLoadAndOnceForAllContexts) {
  EditedArtifact edited;
  addPacking(edited.variant);
  ModelPointer model = makeModel(&edited.artifact);
  EXPECT_EQ(packCount, 1);
  for (int threads : {1, 3})
    EXPECT_TRUE(Problem(5, 7).solve(makeContext(model, threads), 6));
  EXPECT_EQ(packCount, 1);
}

TEST(Pack, SkipsAVariantThatCannotRun) {
  EditedArtifact edited;
  addPacking(edited.variant);
  edited.variant.processor = "x86-64-v9";
  edited.artifact.variant_count = 2;
  EXPECT_TRUE(Problem(5, 7).solve(makeContext(makeModel(&edited.artifact), 1)));
  EXPECT_EQ(packCount, 0);
}

TEST(Pack, IsNotReadFromFormat1) {
  EditedArtifact edited;
  addPacking(edited.variant);
  edited.artifact.format_version = 1;
  edited.variant.struct_size = offsetof(FusecVariant, pack);
  EXPECT_TRUE(Problem(5, 7).solve(makeContext(makeModel(&edited.artifact), 1)));
  EXPECT_EQ(packCount, 0);
}

TEST(Pack, RoundsToNearestAndKeepsSubnormalsWhateverTheCallerDoes) {
  static volatile float smallest = std::numeric_limits<float>::min(), half;
  static int rounding;
  EditedArtifact edited;
  edited.variant.pack = [](const void *, void *, void *) {
    half = smallest / 2;
    rounding = smallest + 1 == 1 ? FE_TONEAREST : FE_UPWARD;
  };
  {
    FloatMode callers(Subnormals::Flush);
    std::fesetround(FE_UPWARD);
    makeModel(&edited.artifact);
    EXPECT_EQ(smallest / 2, 0);
    EXPECT_GT(smallest + 1, 1);
    std::fesetround(FE_TONEAREST);
  }
  EXPECT_EQ(half * 2, smallest);
  EXPECT_EQ(rounding, FE_TONEAREST);
}

TEST(Pack, ReportsALackOfMemory) {
  for (auto size :
       {&FusecVariant::packed_size, &FusecVariant::pack_scratch_size}) {
    EditedArtifact edited;
    addPacking(edited.variant);
    edited.variant.*size = int64_t{1} << 60;
    FusecModel *model = nullptr;
    EXPECT_TRUE(attempt(fusec_model_from_artifact, &edited.artifact, &model)
                    .is(FUSEC_NO_RESOURCES, "out of memory: the weights need"));
    EXPECT_EQ(model, nullptr);
    EXPECT_EQ(packCount, 0);
  }
}

} // namespace
} // namespace fusec::test
