// Scans, and sorts of flags, which are a scan that counts those that go first.
//
// A team takes as many elements of its line at a time as it has members. If the
// line is split, a first launch leaves each part's total in the scratch.
#include "../Common/Sort.h"
#include "Team.h"

namespace fusec::codegen {
namespace {

class PrefixEmitter {
public:
  PrefixEmitter(TeamAttr attr, const Kernel &kernel, Thread &self)
      : kernel(kernel), e(kernel.e), scan(dyn_cast<ScanOp>(kernel.anchor)),
        axis(cast<SerialOp>(kernel.anchor).getAxis()),
        length(shapeOf(kernel.anchor->getOperand(0))[axis]),
        lines(kernel, linesOf(kernel.domain), 1),
        team(attr, e, self, lines.count()), line(lines.at(team.row)),
        combiner(scan ? scan.getCombiner() : Combiner::Add),
        element(scan ? elementOf(scan) : e.getI32Type()),
        neutral(identity(e, combiner, element, 1)),
        totals(self.scratch.as(neutral.getType()) +
               team.row * e.index(team.part.count)) {}

  /// 1 if there is a first launch, and else 0.
  Dim needsTotals() const { return scan ? min(team.part.count - 1, 1) : 1; }
  Dim scratchBytes() const {
    return needsTotals() * lines.count() * team.part.count *
           byteWidth(neutral.getType());
  }
  Dim blocks() const { return team.blocks(); }

  void emitTotals() {
    Value own = forEachStep(
        neutral, [&](Index i, Value sum) { return merge(sum, load(i)); });
    Value total = totalOf(own);
    e.when(team.exists & (team.member < 1),
           [&] { e.store(total, totals + team.part.number); });
  }

  void emitScan() {
    Index leading = scan ? 0 : e.index(sumOfParts(e.index(team.part.count)));
    forEachStep(sumOfParts(team.part.number), [&](Index i, Value carried) {
      Value own = load(i);
      Values earlier{neutral};
      Value total = totalOf(own, &earlier);
      Value before = merge(carried, earlier[0]);
      e.when(team.exists & (i < e.index(length)), [&] {
        if (scan)
          return kernel.result().store(merge(before, own), at(i));
        Index slot = select(e.index(own), e.index(before),
                            leading + i - e.index(before));
        LineSorter sorter(kernel, line);
        e.when(slot < sorter.count, [&] { sorter.hold(slot, i); });
      });
      return merge(carried, total);
    });
  }

private:
  Shape linesOf(Shape shape) const {
    shape[axis] = 1;
    return shape;
  }
  Position at(Index i) const {
    Position position = line;
    position.coordinates[axis] = i;
    return position;
  }
  Value merge(Value first, Value second) const {
    return reduceStep(e, combiner, element, first, second);
  }
  Value totalOf(Value own, Values *earlier = nullptr) const {
    auto both = [&](const Values &a, const Values &b) {
      return Values{merge(a[0], b[0])};
    };
    return team.total({own}, both, earlier)[0];
  }

  Value load(Index i) const {
    auto read = [&]() -> Value {
      if (scan)
        return e.convert(kernel.operand(0).load(at(i)), neutral.getType());
      Value key = LineSorter(kernel, line).keyAt(i);
      return e.value(e.index(e.extend(key, element, /*isUnsigned=*/true)) ^ 1);
    };
    return e.choose(team.exists & (i < e.index(length)), read, neutral);
  }

  Value forEachStep(Value start, function_ref<Value(Index, Value)> step) const {
    auto [first, end] = team.part.share(e, ceilDiv(length, team.members));
    return e.loop(first, end, 1, {start}, [&](Index number, const Values &now) {
      return Values{step(number * team.members + team.member, now[0])};
    })[0];
  }

  Value sumOfParts(Index count) const {
    if (count.is(0))
      return neutral;
    return totalOf(e.loop(team.member, count, team.members, {neutral},
                          [&](Index part, const Values &sum) {
                            return Values{merge(sum[0], e.load(totals + part))};
                          })[0]);
  }

  const Kernel &kernel;
  Emitter &e;
  /// Null for a sort.
  ScanOp scan;
  size_t axis;
  Dim length;
  Vectors lines;
  Team team;
  Position line;
  Combiner combiner;
  Type element;
  Value neutral;
  /// Of this line's parts.
  Pointer totals;
};

} // namespace

template <> void emit(PrefixAttr schedule, Launches &launches) {
  TeamAttr team = schedule.getTeam();
  if (team.getSplit().mayCut() || sortsFlags(launches.op.getAnchor()))
    launches.add([&](const Kernel &kernel, Thread &self) -> Grid {
      PrefixEmitter prefix(team, kernel, self);
      prefix.emitTotals();
      launches.scratchBytes = prefix.scratchBytes();
      return {{prefix.needsTotals() * prefix.blocks()}, team.getThreads()};
    });
  launches.add([&](const Kernel &kernel, Thread &self) -> Grid {
    PrefixEmitter prefix(team, kernel, self);
    prefix.emitScan();
    return {{prefix.blocks()}, team.getThreads()};
  });
}

} // namespace fusec::codegen
