#include "Profile.h"

#include "tools/Terminal.h"

#include <algorithm>
#include <array>
#include <cstdio>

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

/// Drops what starts at each `open`, up to the next `close`.
std::string without(std::string text, const char *open,
                    const std::string &close) {
  for (size_t at = 0; (at = text.find(open, at)) != text.npos;
       at += close.size())
    text.erase(at, text.find(close, at) - at);
  return text;
}

} // namespace

void printProfile(std::span<const Timeline> timelines,
                  const StepShapes &shapes) {
  constexpr size_t WidestLabel = 21;
  struct Row {
    /// The number, the kind, the algorithm and the shape.
    std::array<std::string, 4> labels;
    FusecStep step;
  };
  std::vector<Timeline> runs(timelines.size());
  std::ranges::transform(timelines, runs.begin(), sumByKernel);
  std::vector<Row> rows{{{"#", "kind", "algorithm", "shape"}}};
  std::map<std::string, FusecStep> totals;
  FusecStep total = {};
  for (size_t index = 0; index < runs.front().size(); ++index) {
    const FusecStep &step = tenthPercentile(runs, [&](const Timeline &run) {
      return durationNs(run[index]);
    })[index];
    // `tiled + narrow`, for `tiled 6x16 + narrow 1x8`.
    std::string algorithm = step.info->algorithm;
    std::string family = without(algorithm, " ", " + ");
    rows.push_back({{std::to_string(step.index), step.info->kind,
                     algorithm.size() > WidestLabel ? family : algorithm,
                     shapes.contains(step.index) ? shapes.at(step.index)
                                                 : step.info->shape},
                    step});
    accumulate(totals[family], step);
    accumulate(total, step);
  }
  for (const auto &[family, sum] : totals)
    rows.push_back({{"", "total", family}, sum});
  std::ranges::sort(std::span(rows).last(totals.size()), std::greater(),
                    [](const Row &row) { return durationNs(row.step); });
  rows.push_back({{"", "total"}, total});

  std::array<int, 4> widths{4};
  for (Row &row : rows)
    for (size_t column = 0; column < widths.size(); ++column) {
      std::string &label = row.labels[column];
      label = clip(printable(label), WidestLabel);
      widths[column] = std::max(widths[column], int(label.size()));
    }
  auto ratio = [](int64_t part, int64_t whole) {
    return whole ? static_cast<double>(part) / static_cast<double>(whole) : 0;
  };
  for (const auto &[labels, step] : rows) {
    size_t used = std::printf("%*s", widths[0], labels[0].c_str());
    for (size_t column = 1; column < widths.size(); ++column)
      used += std::printf("  %-*s", widths[column], labels[column].c_str());
    int64_t ns = durationNs(step);
    std::string nodes = step.info ? "  " + printable(step.info->nodes) : "";
    if (labels[0] == "#")
      std::printf(" %9s %6s %7s %6s  nodes", "ms", "share", "GFLOP/s", "GB/s");
    else
      used += std::printf(" %9.4f %5.1f%% %7.1f %6.1f", ratio(ns, 1'000'000),
                          ratio(100 * ns, durationNs(total)),
                          ratio(step.operations, ns), ratio(step.bytes, ns));
    // Without room for the names, the operators say the most.
    size_t room = Columns - std::min(used, Columns);
    std::puts(
        clip(nodes.size() > room ? without(nodes, " '", ", ") : nodes, room)
            .c_str());
  }
}

const Timeline &typicalRun(std::span<const Timeline> runs) {
  return tenthPercentile(runs, [](const Timeline &run) {
    return run.empty() ? 0 : run.back().end_ns - run.front().start_ns;
  });
}

} // namespace fusec
