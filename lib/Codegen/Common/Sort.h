// One line of a sort.
#pragma once

#include "Kernel.h"

namespace fusec::codegen {

class LineSorter {
public:
  /// It looks at `lanes` elements at a time.
  LineSorter(const Kernel &kernel, const Position &line, int64_t lanes = 1);

  /// Needs no memory but the result.
  void sortInPlace();

  /// Unsigned integers that rise in the sorted order, from position `i` on.
  Value keyAt(Index i, Lanes active = {}) const;
  void hold(Index slot, Index position) const;

  /// Of the source, and of the result.
  const Index length, count;

private:
  void listFlags();
  void sortByHeap();
  /// Puts `position` at or below `slot` in a heap of `size`.
  void sink(Index position, Index slot, Index size);
  Index untilUnchanged(Index start, function_ref<Index(Index)> step);
  /// Whether position `i` of the source sorts before position `j`.
  Index precedes(Index i, Index j);
  Index held(Index slot) const;
  Position at(Index i, Lanes active = {}) const;

  /// Carries `state` through `visit(position, state)` at each position from
  /// `first` on whose key passes `test`.
  Index forEachPassing(Index first, Index state,
                       function_ref<Value(Value)> test,
                       function_ref<Index(Index, Index)> visit);

  const Kernel &kernel;
  Emitter &e;
  mutable SortOp op;
  Position line;
  int64_t lanes;
};

} // namespace fusec::codegen
