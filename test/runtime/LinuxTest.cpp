// What the runtime promises only on Linux.
#include "Loader.h"
#include "system/Posix.h"

#include <link.h>
#include <sched.h>
#include <thread>

namespace fusec::test {
namespace {

TEST_F(Loader, LetsTheFileBeDeleted) {
  ASSERT_TRUE(load(write(library("thrice"))).ok());
  fs::remove_all(folder);
  EXPECT_TRUE(scalesBy(model, 3));
}

TEST_F(Loader, TakesTheSystemLoadersTokensLiterally) {
  std::vector<std::pair<ModelPointer, float>> held;
  for (std::string token : {"$ORIGIN", "${ORIGIN}", "$LIB", "${LIB}",
                            "$PLATFORM", "a${PLATFORM}b", "$OTHER"}) {
    fs::create_directory(folder / token);
    for (const std::string &name : {token + "/libmodel.so", token + ".so"})
      for (auto [version, scale] : {std::pair{"twice", 2}, {"thrice", 3}}) {
        ASSERT_TRUE(load(write(library(version), name)).ok());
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
    auto actual = os::segmentAround(&expected.back());
    EXPECT_EQ(actual.data(), expected.data());
    EXPECT_EQ(actual.size(), expected.size());
  }
  EXPECT_TRUE(os::segmentAround(&segments).empty());
}

TEST(Affinity, GivesTheDefaultNumberOfThreads) {
  ModelPointer model = makeModel();
  int64_t quota = os::cpuQuota("/proc/self/cgroup", "/sys/fs/cgroup");
  std::thread([&] {
    cpu_set_t mask;
    ASSERT_EQ(sched_getaffinity(0, sizeof mask, &mask), 0);
    EXPECT_EQ(fusec_context_threads(makeContext(model, 0).get()),
              std::min<int64_t>(CPU_COUNT(&mask), quota));
    CPU_ZERO(&mask);
    CPU_SET(sched_getcpu(), &mask);
    ASSERT_EQ(sched_setaffinity(0, sizeof mask, &mask), 0);
    EXPECT_EQ(fusec_context_threads(makeContext(model, 0).get()), 1);
  }).join();
}

TEST(Affinity, IsLeftAsItWas) {
  cpu_set_t before, after;
  ASSERT_EQ(sched_getaffinity(0, sizeof before, &before), 0);
  os::leaveCpu(sched_getcpu(), 2);
  ASSERT_EQ(sched_getaffinity(0, sizeof after, &after), 0);
  EXPECT_TRUE(CPU_EQUAL(&before, &after));
}

class Quota : public Loader {
protected:
  void set(const std::string &file, const std::string &text) {
    fs::create_directories((folder / file).parent_path());
    write(text + "\n", file);
  }
  int64_t cpus(const std::string &groups) {
    return os::cpuQuota(write(groups, "cgroup").c_str(), folder.c_str());
  }
};

TEST_F(Quota, IsTheLeastOfAGroupAndItsAncestorsRoundedUp) {
  set("pod/app/cpu.max", "max 100000");
  EXPECT_EQ(cpus("0::/pod/app\n"), INT64_MAX);
  set("pod/cpu.max", "400000 100000");
  EXPECT_EQ(cpus("0::/pod/app\n"), 4);
  set("pod/app/cpu.max", "125000 50000");
  EXPECT_EQ(cpus("0::/pod/app\n"), 3);
  EXPECT_EQ(cpus("0::/pod/other\n"), 4);
  set("cpu.max", "1000 100000");
  EXPECT_EQ(cpus("0::/pod/app\n"), 1);
  EXPECT_EQ(cpus("0::/\n"), 1);
}

TEST_F(Quota, ComesFromTheCpuControllerInVersion1) {
  const std::string groups = "5:cpuset:/a\n4:cpuacct,cpu:/docker/b:c\n0::/\n";
  for (std::string group : {"cpu", "cpu/a", "cpu/docker/b:c"}) {
    set(group + "/cpu.cfs_period_us", "100000");
    set(group + "/cpu.cfs_quota_us", group == "cpu/a" ? "100000" : "-1");
  }
  EXPECT_EQ(cpus(groups), INT64_MAX);
  set("cpu/docker/b:c/cpu.cfs_quota_us", "600000");
  EXPECT_EQ(cpus(groups), 6);
  // From inside, the container's group is the root.
  fs::remove_all(folder / "cpu/docker");
  set("cpu/cpu.cfs_quota_us", "150000");
  EXPECT_EQ(cpus(groups), 2);
}

TEST_F(Quota, IsNoneIfTheFilesMakeNoSense) {
  EXPECT_EQ(os::cpuQuota((folder / "none").c_str(), folder.c_str()), INT64_MAX);
  for (const char *text :
       {"", "5", "5 0", "0 5", "x y", "99999999999999999999 1"}) {
    set("cpu.max", text);
    for (const std::string &groups :
         {std::string("0::/"), std::string(9000, 'x'), std::string("\n:")})
      EXPECT_EQ(cpus(groups), INT64_MAX) << text;
  }
}

} // namespace
} // namespace fusec::test
