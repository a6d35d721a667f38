// Pools and products that have no tiles, where each result has many terms. The
// members of a team, in all the parts of a split, take turns at those.
#include "../Common/Scalars.h"
#include "Team.h"

namespace fusec::codegen {

template <> void emit(TermsAttr schedule, Launches &launches) {
  launches.add([&](const Kernel &kernel, Thread &self) -> Grid {
    Emitter &e = kernel.e;
    Vectors results(kernel, kernel.domain, schedule.getLanes());
    Team team(schedule.getTeam(), e, self, results.count());
    Position at = results.at(team.row);
    auto pool = dyn_cast<WindowOp>(kernel.anchor);
    Combiner combiner = pool ? pool.getCombiner() : Combiner::Add;
    Type element = elementOf(kernel.anchor->getResult(0));
    Value own = emitElement(kernel, kernel.anchor, at, team.turns());
    Values total =
        team.join({own}, {identity(e, combiner, element, at.lanes.width)},
                  [&](const Values &a, const Values &b) {
                    return Values{combine(e, combiner, element, a[0], b[0])};
                  });
    e.when(team.exists & (team.member < 1),
           [&] { kernel.finish(at, total[0]); });
    return {{team.blocks()}, schedule.getTeam().getThreads(), /*resident=*/1};
  });
}

} // namespace fusec::codegen
