// The work of a kernel of reductions at one position of their results.
#pragma once

#include "Kernel.h"

namespace fusec::codegen {

/// A row is the terms that one result combines. It is swept once, and again for
/// whatever needs the totals of the sweep before, as Softmax needs its maximum
/// and its sum. Each sweep computes its maps afresh, unless told otherwise.
class Row {
public:
  /// If `position` has several lanes, each is a row.
  Row(const Kernel &kernel, const Position &position);

  /// One loop over terms.
  struct Span {
    size_t axis;
    Index begin, end;
  };
  /// Outermost first.
  ArrayRef<Span> spans() const { return loops; }
  /// The position of a term, but for the axes of the spans.
  const Position &base() const { return origin; }

  /// Has later sweeps load the terms of reduction `number` from `memory`.
  /// Returns the bytes that this takes. For lanes along a row of one span.
  Dim keepTerms(int64_t number, Pointer memory, int64_t width);

  /// The scalar type of the sums of `reduce`.
  static Type sumType(ReduceOp reduce) {
    return widen(scalarType(reduce.getTotalType()));
  }
  /// The current sweep's sums before any term.
  Values start(int64_t width) const;
  /// Takes in the term at `at`, and stores what this sweep computes of it. The
  /// lanes of `at` are the row's own, or else terms, of which the first
  /// `repeated` have been taken in already. `terms` has what is loaded there.
  Values add(const Position &at, const Values &sums, Index repeated = 0,
             IRMapping terms = {}) const;
  Values merge(ArrayRef<Value> first, ArrayRef<Value> second) const;
  /// Merges the lanes of each sum, until it has `width`.
  Values collapse(Values sums, int64_t width = 1) const;

  using Step = function_ref<Values(const Position &, const Values &)>;
  /// Carries `sums` through `step` at each position of `spans`, from `at`.
  Values fold(ArrayRef<Span> spans, Position at, const Values &sums,
              Step step) const;

  /// Runs every sweep through `sweep`, which gives its totals, and then stores
  /// the reduced results if `stores` holds.
  void run(function_ref<Values()> sweep, Index stores = 1);
  /// The same, a term at a time.
  void run();

private:
  bool isReduced(Value tensor) const {
    return shapeOf(tensor) == kernel.domain;
  }
  /// Ends the spans at the `lengths` of `reduce`, where nothing needs the rest.
  void shorten(ReduceOp reduce);
  void beginSweep();
  /// Adds what earlier sweeps have left for the term at `at` to `terms`.
  void recall(const Position &at, IRMapping &terms) const;

  const Kernel &kernel;
  Emitter &e;
  Position position, origin;
  SmallVector<Span> loops;
  /// How many sweeps must come before each tensor of the kernel is known.
  DenseMap<Value, int> needs;
  int current = 0, sweeps;
  /// Those of the current sweep.
  SmallVector<ReduceOp> reductions;
  /// The reduced tensors that are known so far.
  IRMapping known;
  Value kept;
  Pointer keptTerms;
};

} // namespace fusec::codegen
