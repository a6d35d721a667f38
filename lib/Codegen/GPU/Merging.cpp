// Sorts, with a thread for each element.
//
// A line starts as sorted runs of one element, and each round merges a few
// neighbouring runs. An element's place in the merged run is its place in its
// own, plus what a binary search finds ahead of it in each of the others. No
// run keeps more elements than the result has.
#include "../Common/Sort.h"
#include "Emitters.h"

#include "fusec/Graph/Ranges.h"

namespace fusec::codegen {
namespace {

class MergeEmitter {
public:
  MergeEmitter(MergingAttr schedule, FusedOp op)
      : ways(schedule.getWays()), threads(schedule.getThreads()),
        lines(op.getDomain()) {
    auto sort = op.getAnchorAs<SortOp>();
    length = shapeOf(sort.getSource())[sort.getAxis()];
    count = std::exchange(lines[sort.getAxis()], 1);
    keyBytes = byteWidth(widen(elementOf(sort.getSource())));
    double longest = std::min<double>(Ranges(op).of(length).high, INT32_MAX);
    for (int64_t span = ways; double(span) < longest; span *= ways)
      laterBlocks.push_back(blocksFor(span) * min(max(length - span, 0), 1));
  }

  bool hasLaterRounds() const { return !laterBlocks.empty(); }
  /// Two copies of the keys, then two of their positions.
  Dim scratchBytes() const {
    return hasLaterRounds() ? 2 * entries() * (keyBytes + sizeof(int32_t)) : 0;
  }

  /// The first round reads the source, and the later ones the scratch.
  Grid emit(const Kernel &kernel, Thread &self, bool isFirst) const {
    Emitter &e = kernel.e;
    Index round = isFirst ? 0 : self.round + 1;
    auto grow = [&](Index, const Values &now) {
      return Values{e.value(e.index(now[0]) * ways)};
    };
    Index span =
        isFirst ? 1 : e.index(e.loop(0, round, 1, {e.value(1)}, grow)[0]);
    Index all = e.index(length), runs = (all - 1) / span + 1;
    Index pitch = isFirst ? 1 : min(span, e.index(count));
    auto sizeOf = [&](Index run) {
      return select(run < runs, min(all - run * span, pitch), 0);
    };
    Index held = (runs - 1) * pitch + sizeOf(runs - 1);
    Index line = self.number(threads) / held, own = self.number(threads) % held;

    Vectors(kernel, lines, 1).visit(line, [&](const Position &at) {
      LineSorter sorter(kernel, at);
      Index start = line * e.index(heldIn(ways)), copy = e.index(entries());
      Pointer keys = self.scratch.as(e.getIntegerType(8 * keyBytes));
      Pointer positions = (keys + copy + copy).as(e.getI32Type());
      Index from = (round + 1) % 2 * copy, to = round % 2 * copy;
      auto keyAt = [&](Index i) {
        return isFirst ? sorter.keyAt(i) : e.load(keys + from + (start + i));
      };
      Value key = keyAt(own);
      Index position =
          isFirst ? own : e.loadIndex(positions + from + (start + own));

      Index run = own / pitch, merged = run / ways, place = own % pitch;
      Index steps = isFirst ? 1
                            : 32 - e.index(math::CountLeadingZerosOp::create(
                                       e, e.value(pitch)));
      auto search = [&](Index step, Values found) {
        for (auto [way, ahead] : llvm::enumerate(found)) {
          Index other = merged * ways + int64_t(way);
          Index tried = e.index(ahead) + (1 << (steps - 1 - step));
          Index exists = (0 < (other ^ run)) & (tried <= sizeOf(other));
          Value met = keyAt(select(exists, other * pitch + tried - 1, own));
          // Equal keys keep their order.
          auto holds = [&](arith::CmpIPredicate test) {
            return e.holds(arith::CmpIOp::create(e, test, met, key));
          };
          Index less = holds(arith::CmpIPredicate::ult);
          Index precedes =
              select(other < run, holds(arith::CmpIPredicate::ule), less);
          ahead = e.value(select(exists & precedes, tried, e.index(ahead)));
        }
        return found;
      };
      for (Value ahead : e.loop(0, steps, 1, Values(ways, e.value(0)), search))
        place = place + e.index(ahead);

      auto keep = [&] {
        Index slot = start + merged * min(span * ways, sorter.count) + place;
        e.store(key, keys + to + slot);
        e.store(e.value(position), positions + to + slot);
      };
      e.when(place < sorter.count, [&] {
        e.when(runs <= ways, [&] { sorter.hold(place, position); }, keep);
      });
    });
    return {isFirst ? Shape{blocksFor(1)} : laterBlocks, threads};
  }

private:
  /// At least the elements of a line whose runs each come from `span` of them.
  Dim heldIn(int64_t span) const {
    return span == 1 ? length
                     : min(ceilDiv(length, span) * min(span, count), length);
  }
  Dim blocksFor(int64_t span) const {
    return ceilDiv(product(lines) * heldIn(span), threads);
  }
  /// In one copy. Whatever follows it is aligned.
  Dim entries() const { return roundUp(product(lines) * heldIn(ways), 4); }

  int64_t ways, threads, keyBytes;
  Shape lines, laterBlocks;
  /// Of the source, and of the result.
  Dim length, count;
};

} // namespace

template <> void emit(MergingAttr schedule, Launches &launches) {
  MergeEmitter merging(schedule, launches.op);
  launches.scratchBytes = merging.scratchBytes();
  for (bool isFirst : {true, false})
    if (isFirst || merging.hasLaterRounds())
      launches.add([&](const Kernel &kernel, Thread &self) {
        return merging.emit(kernel, self, isFirst);
      });
}

} // namespace fusec::codegen
