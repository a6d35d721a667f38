// Branches, loops, and extents that only a run reveals. Control.td defines and
// documents the ops.
#pragma once

#include "fusec/Graph/Ops.h"

#define GET_OP_CLASSES
#include "fusec/Graph/Control.h.inc"

namespace fusec {

/// On a function: the greatest value, in the inputs' symbols, of each symbol
/// that a bind or a loop sets, in that function or in those that call it.
constexpr llvm::StringLiteral BoundsAttrName = "fc.bounds";

/// What is known, before a run, of the symbols that a function sets during it.
class Bounds {
public:
  explicit Bounds(func::FuncOp function);
  explicit Bounds(DictionaryAttr limits) : limits(limits) {}

  SmallVector<StringRef> symbols() const;
  /// Whether `dim` mentions any of them.
  bool varies(Dim dim) const;
  /// At least `size`, whatever they turn out to be, and free of them.
  Dim largest(Dim size) const;

private:
  struct Range {
    Dim low, high;
  };
  Range rangeOf(Dim dim) const;
  Range rangeOf(const Atom *atom) const;
  /// The least and the greatest value.
  std::pair<Real, Real> rangeOf(const Real &value) const;

  DictionaryAttr limits;
};

/// Whether `dim` mentions a symbol for which `test` holds.
bool mentions(Dim dim, function_ref<bool(StringRef)> test);
/// The guards of `function` that wait for none of its binds. They are checked
/// on entry, since its memory is laid out for sizes that pass them.
SmallVector<GuardOp> entryGuardsOf(func::FuncOp function);

/// The model, then its branches and loop bodies.
SmallVector<func::FuncOp> functionsOf(func::FuncOp model);
/// The kernels of all of those, in the order that numbers a run's steps.
SmallVector<KernelOp> kernelsOf(func::FuncOp model);
/// The functions that `op` may call: for a branch, the one for true first.
SmallVector<func::FuncOp, 2> calleesOf(Operation *op);

/// The bytes of the arena of a function whose memory is planned.
Dim ownArenaOf(func::FuncOp function);
/// The same with its callees', each of which starts where its caller's ends.
Dim stackedArenaOf(func::FuncOp function);

} // namespace fusec
