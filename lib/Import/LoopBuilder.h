// Drafts a loop's body until its shapes are known, and builds the `fc.loop`.
#pragma once

#include "Draft.h"
#include "Loops.h"

namespace fusec::importer {

/// A null flag stands for true.
bool isTrue(Node &n, Value flag);
Value orTrue(Node &n, Value flag);

/// An axis of a carried value whose extent only a run reveals.
struct RaggedAxis {
  size_t index;
  int64_t axis;
  /// As Control.h defines it. The first iteration suggests it.
  std::optional<Dim> allowance;
};
using RaggedAxes = SmallVector<RaggedAxis>;

/// Each axis of a carried value keeps its extent, or grows steadily, so that a
/// formula of the counter gives it, or else is ragged, and has a symbol.
class LoopBuilder {
public:
  LoopBuilder(Node &n, const Loop &loop, LoopBody body, RaggedAxes ragged = {});

  /// Those that neither steady growth nor a first iteration could settle.
  RaggedAxes findRaggedAxes() const;

  /// The others that change. Only before `settle`.
  RaggedAxes findChangingAxes() const;

  /// Whether only the first iteration can tell a rank, or a scan output's
  /// shape.
  bool needsFirstIteration() const;

  SmallVector<Type> sliceTypes() const;

  /// Allows for steady growth. Returns whether the shapes are then as expected.
  bool settle();

  /// Only after `settle` has succeeded.
  Iteration build();

private:
  /// Of the carried value `index`. Its memory has the shape at the limit.
  Shape shapeAfter(size_t index, Dim steps) const;

  /// The same, but with the ragged extents that `value` has.
  Shape shapeAfter(size_t index, Dim steps, Value value) const;
  Value padToRoom(size_t index, Value value);

  /// They get the same names in the body as after the loop.
  void declareRaggedAxes();
  void draftBody();

  /// The axes that are not ragged, and that the draft leaves with another
  /// extent than `steps` iterations should.
  void
  forEachChange(function_ref<void(size_t, int64_t, Dim from, Dim to)> visit,
                Dim steps = 0) const;

  /// Whether the carried value `index` gains elements, at a trial size.
  bool seemsToGrow(size_t index) const;

  /// Only a loop with a limit has room for that.
  bool findGrowth();

  /// What the body gives for the carried value `index`, spelled as expected.
  Value nextValue(size_t index);

  /// Kernels write straight into a stack, so each slice must start aligned.
  Value aligned(Value slice);
  LoopOp emit(SmallVector<Value> inputs, ValueRange results, bool conditional);

  /// Cuts the loop's results down to what `steps` iterations have written.
  Iteration unpack(ValueRange outputs, ArrayRef<Shape> slices, Dim steps);

  Node &n;
  const Loop &loop;
  LoopBody body;
  RaggedAxes ragged;
  /// For each axis of each carried value: its first extent or its symbol, and
  /// what an iteration adds to that.
  SmallVector<Shape> starts, growth;
  bool grows = false;

  std::optional<Draft> draft;
  Dim step;
  SmallVector<Value> parameters;
  Iteration iteration;
};

} // namespace fusec::importer
