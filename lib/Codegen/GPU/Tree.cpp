// Reductions. The members of a team, in all the parts of a split, take turns at
// a row's vectors.
#include "../Common/Row.h"
#include "Team.h"

namespace fusec::codegen {
namespace {

/// This thread's share of one pass over the row.
Values sweep(TreeAttr schedule, const Kernel &kernel, const Row &row,
             const Team &team) {
  Emitter &e = kernel.e;
  bool isAcross = schedule.getTeam().getAcross();
  int64_t width = isAcross ? 1 : schedule.getLanes();
  ArrayRef<Row::Span> spans = row.spans();
  Indices extents;
  for (const Row::Span &span : spans)
    extents.push_back(
        ceilDiv(span.end - span.begin, &span == &spans.back() ? width : 1));
  auto positionOf = [&](Index number) {
    Position at = row.base();
    if (!isAcross) {
      at = {at.coordinates, width,
            kernel.domain.size() - 1 - spans.back().axis};
      at.lanes.isAligned = true;
    }
    Indices steps = delinearize(number, extents);
    steps.back() = steps.back() * width;
    for (auto [span, step] : llvm::zip(spans, steps))
      at.coordinates[span.axis] = span.begin + step;
    return at;
  };

  Index vectors = product(extents) * team.exists;
  auto [first, step] = team.turns();
  Values sums = row.start(isAcross ? row.base().lanes.width : width);
  // The loads of several terms come before the stores of any.
  auto take = [&](Index end, int64_t together) {
    sums =
        e.loop(first, end, step * together, sums, [&](Index next, Values now) {
          SmallVector<std::pair<Position, IRMapping>> terms;
          for (int64_t further : llvm::seq(together)) {
            Position at = positionOf(next + step * further);
            terms.emplace_back(
                at, kernel.preload(shapeOf(kernel.anchor->getOperand(0)), at));
          }
          for (const auto &[at, loaded] : terms)
            now = row.add(at, now, 0, loaded);
          return now;
        });
  };
  if (int64_t unroll = schedule.getUnroll(); unroll > 1) {
    Index end = vectors - step * (unroll - 1);
    take(end, unroll);
    first = first + ceilDiv(max(end - first, 0), step * unroll) * step * unroll;
  }
  take(vectors, 1);
  return row.collapse(sums, row.base().lanes.width);
}

} // namespace

template <> void emit(TreeAttr schedule, Launches &launches) {
  launches.add([&](const Kernel &kernel, Thread &self) -> Grid {
    TeamAttr attr = schedule.getTeam();
    Vectors rows(kernel, kernel.domain,
                 attr.getAcross() ? schedule.getLanes() : 1);
    Team team(attr, kernel.e, self, rows.count());
    Row row(kernel, rows.at(team.row));
    auto merge = [&](const Values &a, const Values &b) {
      return row.merge(a, b);
    };
    auto totals = [&] {
      Values own = sweep(schedule, kernel, row, team);
      return team.join(own, row.start(row.base().lanes.width), merge);
    };
    row.run(totals, team.exists & (team.member < 1));
    return {{team.blocks()}, attr.getThreads()};
  });
}

} // namespace fusec::codegen
