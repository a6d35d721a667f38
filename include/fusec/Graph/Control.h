// Branches, loops, and extents that only a run reveals. Control.td defines and
// documents the ops.
#pragma once

#include "fusec/Graph/Ops.h"

#define GET_OP_CLASSES
#include "fusec/Graph/Control.h.inc"

namespace fusec {

/// On a function: an entry for each symbol that a run sets, in that function or
/// in those that call it. The entry is its greatest value, or else empty. Or it
/// is the symbol itself and then an allowance: a guess at that value, which
/// holds only in memory that the caller has sized by it.
constexpr llvm::StringLiteral BoundsAttrName = "fc.bounds";
/// No run has memory for more, so a symbol that has no bound fails above this.
constexpr int64_t LargestExtent = int64_t(1) << 40;

/// A random model reads FusecCall::seed as these symbols, the lowest bits
/// first. Each fits a GPU's indices.
constexpr std::array<llvm::StringLiteral, 3> SeedSymbols{"fc.seed0", "fc.seed1",
                                                         "fc.seed2"};
constexpr int64_t SeedSymbolBits = 22;

/// What is known, before a run, of the symbols that a function sets during it.
class Bounds {
public:
  explicit Bounds(func::FuncOp function);
  explicit Bounds(DictionaryAttr limits) : limits(limits) {}

  SmallVector<StringRef> symbols() const;
  /// Whether `dim` mentions any of them.
  bool varies(Dim dim) const;
  /// At least `size`, whatever they turn out to be. It is free of them, but for
  /// those that have no bound.
  Dim largest(Dim size) const;
  /// The same, where those have an allowance. None if one has neither.
  std::optional<Dim> allowed(Dim size) const;
  /// The greatest value that the run accepts for `symbol`.
  Dim limitOf(StringRef symbol) const;

private:
  struct Range {
    Dim low, high;
  };
  Range rangeOf(Dim dim) const;
  Range rangeOf(const Atom *atom) const;
  /// The least and the greatest value.
  std::pair<Real, Real> rangeOf(const Real &value) const;

  DictionaryAttr limits;
  bool takesAllowances = false;
};

/// Whether `dim` mentions a symbol for which `test` holds.
bool mentions(Dim dim, function_ref<bool(StringRef)> test);
/// Those that `op` sets for the ops after it.
SmallVector<StringRef> symbolsSetBy(Operation *op);
/// Whether `op` has results, and neither those nor a symbol of its own matter.
inline bool isDead(Operation *op) {
  return op->getNumResults() && op->use_empty() && symbolsSetBy(op).empty();
}
/// For a branch or a loop: each of those with its first or its second value.
SmallVector<std::pair<StringRef, Dim>> valuesSetBy(Operation *op, size_t which);
/// Whether `value` is a result of a branch or a loop, and mentions one of them.
bool isSizedByCallee(Value value);
/// Whether `value` is a result of a loop, which its iterations pass on.
bool isCarried(Value value);
/// The guards of `function` that wait for no symbol of its own.
/// They are checked on entry, since its memory is laid out for sizes that pass
/// them.
SmallVector<GuardOp> entryGuardsOf(func::FuncOp function);

/// The model, then its branches and loop bodies.
SmallVector<func::FuncOp> functionsOf(func::FuncOp model);
/// The kernels of all of those, in the order that numbers a run's steps.
SmallVector<FusedOp> kernelsOf(func::FuncOp model);
/// The functions that `op` may call: for a branch, the one for true first.
SmallVector<func::FuncOp, 2> calleesOf(Operation *op);

} // namespace fusec
