#include "Profile.h"

#include <algorithm>
#include <cctype>
#include <cstdio>
#include <cstring>
#include <map>
#include <string>

namespace fusec {
namespace {

int64_t durationNs(const FusecStep &step) {
  return step.end_ns - step.start_ns;
}

void accumulate(FusecStep &total, const FusecStep &step) {
  total.end_ns += durationNs(step);
  total.operations += step.operations;
  total.bytes += step.bytes;
}

template <typename Measure>
const Timeline &tenthPercentile(std::span<const Timeline> runs,
                                Measure measure) {
  std::vector<std::pair<int64_t, const Timeline *>> ranked;
  for (const Timeline &run : runs)
    ranked.emplace_back(measure(run), &run);
  auto chosen = ranked.begin() + std::ssize(ranked) / 10;
  std::ranges::nth_element(ranked, chosen);
  return *chosen->second;
}

/// One entry for each kernel that ran, however often a loop repeated it.
Timeline sumByKernel(const Timeline &run) {
  std::map<int64_t, FusecStep> totals;
  for (const FusecStep &step : run) {
    FusecStep &total = totals[step.index];
    total.index = step.index;
    total.info = step.info;
    accumulate(total, step);
  }
  Timeline sums;
  for (const auto &[index, total] : totals)
    sums.push_back(total);
  return sums;
}

/// Node names come from the model, and must not drive the terminal.
std::string printable(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char byte) { return std::iscntrl(byte); }, '?');
  return text;
}

} // namespace

void printProfile(std::span<const Timeline> timelines) {
  static constexpr FusecStepInfo Heading = {sizeof Heading, "kind", "algorithm",
                                            "shape", "nodes"};
  static constexpr FusecStepInfo Total = {sizeof Total, "total", "", "", ""};
  std::vector<Timeline> runs(timelines.size());
  std::ranges::transform(timelines, runs.begin(), sumByKernel);
  Timeline steps;
  FusecStep total = {.info = &Total};
  for (size_t index = 0; index < runs.front().size(); ++index) {
    const FusecStep &step = tenthPercentile(runs, [&](const Timeline &run) {
      return durationNs(run[index]);
    })[index];
    steps.push_back(step);
    accumulate(total, step);
  }

  auto printLabels = [&](const std::string &number, const FusecStepInfo &info) {
    std::printf("%4s", number.c_str());
    for (auto field : {&FusecStepInfo::kind, &FusecStepInfo::algorithm,
                       &FusecStepInfo::shape}) {
      size_t width =
          std::max(std::strlen(Heading.*field), std::strlen(Total.*field));
      for (const FusecStep &step : steps)
        width = std::max(width, std::strlen(step.info->*field));
      std::printf("  %-*s", static_cast<int>(width),
                  printable(info.*field).c_str());
    }
  };
  auto printRow = [&](const std::string &number, const FusecStep &step) {
    auto ratio = [](int64_t part, int64_t whole) {
      return whole ? static_cast<double>(part) / static_cast<double>(whole) : 0;
    };
    int64_t ns = durationNs(step);
    printLabels(number, *step.info);
    std::printf(" %10.4f %5.1f%% %8.1f %7.1f%s%s\n", ratio(ns, 1'000'000),
                ratio(100 * ns, durationNs(total)), ratio(step.operations, ns),
                ratio(step.bytes, ns), *step.info->nodes ? "  " : "",
                printable(step.info->nodes).c_str());
  };
  printLabels("#", Heading);
  std::printf(" %10s %6s %8s %7s  %s\n", "ms", "share", "GFLOP/s", "GB/s",
              Heading.nodes);
  for (const FusecStep &step : steps)
    printRow(std::to_string(step.index), step);
  printRow("", total);
}

const Timeline &typicalRun(std::span<const Timeline> runs) {
  return tenthPercentile(runs, [](const Timeline &run) {
    return run.empty() ? 0 : run.back().end_ns - run.front().start_ns;
  });
}

} // namespace fusec
