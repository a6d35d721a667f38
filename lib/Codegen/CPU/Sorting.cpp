// Sorts: by a heap for the first few, and by digits for more.
#include "../Common/Sort.h"
#include "Emitters.h"

namespace fusec::codegen {
namespace {

constexpr int64_t DigitBits = 8, Digits = 1 << DigitBits;

/// A stable pass for each digit, from the lowest, in which the keys differ. The
/// order so far is in one of two lists, and the last pass writes the result.
void sortByDigits(Emitter &e, const LineSorter &sorter, Pointer scratch) {
  Type word = e.getI64Type();
  Pointer counters = scratch.as(word), lists = counters + Digits;
  Index length = sorter.length;
  auto keyAt = [&](Index i) {
    return e.extend(sorter.keyAt(i), word, /*isUnsigned=*/true);
  };
  Value first = keyAt(0);
  // The lowest bit gives equal keys a pass too.
  Index differences = e.index(
      e.loop(1, length, 1, {e.value(1)}, [&](Index i, const Values &bits) {
        return Values{arith::OrIOp::create(
            e, bits[0], arith::XOrIOp::create(e, keyAt(i), first))};
      })[0]);

  auto pass = [&](Index shift, Index done) {
    auto counterOf = [&](Index i) {
      return counters + (e.index(keyAt(i)) >> shift) % Digits;
    };
    auto take = [&](Pointer counter, Index amount) {
      Index before = e.loadIndex(counter);
      e.store(e.value(before + amount), counter);
      return before;
    };
    e.loop(0, Digits, [&](Index d) { e.store(e.value(0), counters + d); });
    e.loop(0, length, [&](Index i) { take(counterOf(i), 1); });
    e.loop(0, Digits, 1, {e.value(0)}, [&](Index d, const Values &below) {
      Value own = e.load(counters + d);
      e.store(below[0], counters + d);
      return Values{e.add(below[0], own)};
    });
    Pointer to = lists + done % 2 * length,
            from = lists + (1 - done % 2) * length;
    Index isLast = (differences >> shift >> DigitBits) < 1;
    e.loop(0, length, [&](Index i) {
      Index position = e.index(
          e.choose(0 < done, [&] { return e.load(from + i); }, e.value(i)));
      Index slot = take(counterOf(position), 1);
      e.when(
          isLast,
          [&] {
            e.when(slot < sorter.count, [&] { sorter.hold(slot, position); });
          },
          [&] { e.store(e.value(position), to + slot); });
    });
    return e.value(done + 1);
  };
  e.loop(0, word.getIntOrFloatBitWidth(), DigitBits, {e.value(0)},
         [&](Index shift, const Values &done) {
           return Values{e.choose(
               0 < (differences >> shift) % Digits,
               [&] { return pass(shift, e.index(done[0])); }, done[0])};
         });
}

} // namespace

template <>
Dim emit(SortingAttr schedule, const Kernel &kernel, const Task &task) {
  Emitter &e = kernel.e;
  auto op = cast<SortOp>(kernel.anchor);
  Shape lines = kernel.domain;
  Dim count = std::exchange(lines[op.getAxis()], 1);
  Dim length = shapeOf(op.getSource())[op.getAxis()];
  Index byDigits = !elementOf(op.getSource()).isInteger(1);
  byDigits = byDigits & (schedule.getLeastCount() <= e.index(count));
  byDigits =
      byDigits & (e.index(length) <= e.index(count * schedule.getMostRatio()));
  sweepShare(kernel, task, lines, /*width=*/1, [&](const Position &line) {
    LineSorter sorter(kernel, line, schedule.getLanes());
    e.when(
        byDigits, [&] { sortByDigits(e, sorter, task.scratch); },
        [&] { sorter.sortInPlace(); });
  });
  Dim longest = min(length, count * schedule.getMostRatio());
  return byDigits.is(0) ? 0 : (Digits + 2 * longest) * int64_t(sizeof(int64_t));
}

} // namespace fusec::codegen
